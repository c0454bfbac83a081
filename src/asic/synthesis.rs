//! `synth`: LibreLane's synthesis, with the area of each of the chip's main modules (its units) and a first figure for
//! timing.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    cells::netlist_cells,
    design::Design,
    flow::{Flow, read_text},
    gate_level::CellNetlist,
    library::Library,
    librelane::LibreLane,
    power::PowerFigures,
};
use crate::{
    files::OutputDir,
    process::{RamMacro, ShuttleTiles, TileContents},
    train::Job,
};

/// LibreLane's last step that checks the synthesised netlist.
pub(super) const LAST_STEP: &str = "Checker.NetlistAssignStatements";
const TIMING_STEP: &str = "OpenROAD.STAPrePNR";

#[derive(Debug, Serialize, Deserialize)]
pub struct Synthesis {
    pub format_version: u32,
    pub top: String,
    pub verilog_sha256: String,
    pub librelane_version: String,
    /// The area of the logic, without RAM.
    pub area_um2: f64,
    pub cells: usize,
    pub units: BTreeMap<String, f64>,
    /// The size of the on-chip RAM. Timing and power include the RAM only if it is made of the process's macros,
    /// whose area is `macro_area_um2`.
    pub ram_bits: usize,
    #[serde(default)]
    pub macro_area_um2: f64,
    /// The smallest Tiny Tapeout size that holds the chip. `None` if none does, or if the chip has a bus port.
    pub tiles: Option<String>,
    pub price_eur: Option<u32>,
    /// Whether the chip fits `tapeout.tiles`.
    pub fits: Option<bool>,
    pub clock_mhz: f64,
    /// The worst setup slack at the slow corner, with an ideal clock and estimated wires.
    pub setup_slack_ns: Option<f64>,
    /// OpenSTA's report of the worst paths.
    pub timing_report: String,
    #[serde(flatten)]
    pub power: Option<PowerFigures>,
}

impl Synthesis {
    pub const FILE_NAME: &str = "synth.json";
}

/// Synthesises the design, and writes the results to `out`. With a `power_job`, the netlist also trains that job's
/// first steps, whose switching activity gives the power.
pub fn synthesise(design: &Design, out: &OutputDir, power_job: Option<&Job>) -> Result<Synthesis> {
    let process = design.process;
    let wire_model = design.process.flow.wire_model;
    out.check([Synthesis::FILE_NAME])?;
    let librelane = LibreLane::find(process)?;
    let flow = Flow::open(process, librelane, out, design.synthesis_settings()?, &design.flow_files())?;
    let state = flow.run_to(LAST_STEP)?;
    let library = Library::of_run(&flow.resolved()?)?;
    let text = read_text(&state.view("nl")?)?;
    let cells = netlist_cells(&process.cells, &text);
    let units = library.area_by_unit(&cells)?;
    let area_um2 = units.values().sum();

    let rams = design.ram_sources().map(|(name, _)| name.trim_end_matches(".v"));
    let logic =
        flow.with_netlist(&state, &rams.fold(text.clone(), |text, ram| without_instances(&text, ram)))?;
    let timing = flow.analyse("timing", TIMING_STEP, &logic, process.slow_corner, wire_model)?;
    let power = power_job.map(|job| {
        let (trained, activity) = CellNetlist::new(&flow, design, &library, &text).train_in_verilator(job)?;
        let script = activity + wire_model;
        PowerFigures::new(
            &flow.analyse("power", TIMING_STEP, &logic, process.typical_corner, &script)?,
            &trained,
            &design.chip,
        )
    });
    let macros = &design.macros;
    let contents = TileContents { logic_um2: area_um2, macros };
    let tiles = design.tiles().and_then(|_| ShuttleTiles::smallest_for(process, contents));
    let synthesis = Synthesis {
        format_version: 1,
        top: design.top.clone(),
        verilog_sha256: design.verilog_sha256(),
        librelane_version: flow.librelane_version()?,
        area_um2,
        cells: cells.len(),
        units,
        ram_bits: design.ram_bits(),
        macro_area_um2: RamMacro::total_um2(macros),
        tiles: tiles.map(|tiles| tiles.to_string()),
        price_eur: tiles.map(ShuttleTiles::price_eur),
        fits: design.tiles().map(|tiles| tiles.holds(contents)),
        clock_mhz: design.chip.clock_mhz(),
        setup_slack_ns: timing.metrics()[format!("timing__setup__ws__corner:{}", process.slow_corner)]
            .as_f64(),
        timing_report: timing.folder().join(process.slow_corner).join("max.rpt").display().to_string(),
        power: power.transpose()?,
    };
    out.write(Synthesis::FILE_NAME, serde_json::to_string_pretty(&synthesis)? + "\n")?;
    Ok(synthesis)
}

/// Removes the instances of the black box `module` from a netlist, with their `defparam` statements. OpenSTA cannot
/// read those.
fn without_instances(netlist: &str, module: &str) -> String {
    let is_kept = |statement: &&str| {
        statement.split_whitespace().next().is_none_or(|word| ![module, "defparam"].contains(&word))
    };
    netlist.split_inclusive(';').filter(is_kept).collect()
}
