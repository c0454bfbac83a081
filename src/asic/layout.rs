//! `harden`: from the Verilog to GDS, with a verdict on the layout's checks (its sign-off), a gate-level test, power
//! and a picture.

use std::{collections::BTreeMap, fs};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    cells::{layout_cells, netlist_cells},
    design::Design,
    fit::misfit,
    flow::{Flow, State, read_text},
    gate_level::{CellNetlist, icarus_for},
    library::Library,
    librelane::LibreLane,
    limits::{self, Reason},
    notches::notches,
    picture::draw,
    power::PowerFigures,
    precheck::Precheck,
    signoff::Signoff,
    support_tools::tile_template,
    synthesis,
};
use crate::{
    error::Failure,
    files::OutputDir,
    process::{RamMacro, TileContents},
    tools,
    train::Job,
};

const LAST_STEP: &str = "Misc.ReportManufacturability";
const TIMING_STEP: &str = "OpenROAD.STAPostPNR";

#[derive(Debug, Serialize, Deserialize)]
pub struct Hardened {
    pub format_version: u32,
    pub top: String,
    pub verilog_sha256: String,
    pub librelane_version: String,
    pub tiles: String,
    pub price_eur: u32,
    pub clock_mhz: f64,
    pub gds: String,
    pub netlist: String,
    pub picture: String,
    /// LibreLane's logs and reports.
    pub reports: String,
    #[serde(flatten)]
    pub signoff: Signoff,
    /// The violations of slew, capacitance and fanout, each summed over its pins.
    #[serde(default)]
    pub violations: Vec<Reason>,
    pub synthesised_area_um2: f64,
    /// The area of the cells after routing, without fill cells and well taps.
    pub area_um2: f64,
    pub units: BTreeMap<String, f64>,
    /// The area of the RAM macros, which `area_um2` leaves out.
    #[serde(default)]
    pub macro_area_um2: f64,
    /// The share of the core, the die inside its margins, that the cells and the well taps take. The macros' area is
    /// not counted as core.
    pub utilization: Option<f64>,
    /// How many training steps the routed netlist took with exactly the software reference's results. Verilator trains
    /// the config's model, and Icarus a tiny one.
    pub verilator_steps: u64,
    pub icarus_steps: u64,
    /// This field and the next three are copied from [`PowerFigures`].
    pub power_mw: Option<f64>,
    pub energy_nj_per_step: Option<f64>,
    pub energy_nj_per_token: Option<f64>,
    pub cycles_per_token: Option<f64>,
}

impl Hardened {
    pub const FILE_NAME: &str = "harden.json";
    pub const PICTURE_NAME: &str = "layout.svg";
    pub const VIOLATIONS_NAME: &str = "violations.csv";
}

/// Lays the design out, checks it, and writes the results to `out`. A layout that fails its sign-off is still `Ok`,
/// with [`Signoff::passed`] false.
pub fn harden(job: &Job, design: &Design, out: &OutputDir) -> Result<Hardened> {
    let tiles = design.require_tiles()?;
    // These files have the names that Tiny Tapeout's precheck expects.
    let [gds, lef, powered] = ["gds", "lef", "v"].map(|ending| format!("{}.{ending}", design.top));
    out.check([
        Hardened::FILE_NAME,
        Hardened::PICTURE_NAME,
        Hardened::VIOLATIONS_NAME,
        &gds,
        &lef,
        &powered,
    ])?;
    let librelane = LibreLane::find(design.process)?;
    let precheck = Precheck::find(design.process, &librelane);
    // The simulators are needed only after the layout, which takes an hour. Report a missing one now.
    [tools::VERILATOR, tools::MAKE, tools::CXX, icarus_for(design.process), tools::VVP]
        .iter()
        .try_for_each(|tool| tool.find().map(drop))?;
    if let Err(missing) = &precheck {
        log::warn!("KLayout's DRC and the precheck will not run: {missing}");
    }
    let (settings, files) = design.layout_inputs(tile_template(tiles)?)?;
    let flow = Flow::open(design.process, librelane, out, settings, &files)?;

    let synthesised = read_text(&flow.run_to(synthesis::LAST_STEP)?.view("nl")?)?;
    let library = Library::of_run(&flow.resolved()?)?;
    let synthesised_area_um2 =
        library.area_by_unit(&netlist_cells(&design.process.cells, &synthesised))?.values().sum();
    let macros = &design.macros;
    if let Some(problem) = misfit(TileContents { logic_um2: synthesised_area_um2, macros }, tiles) {
        return Err(Failure::Check(problem).into());
    }
    log::info!(
        "{synthesised_area_um2:.0} um^2 fit {tiles} tiles. If the layout is interrupted, the same command resumes it"
    );

    if let Some(earlier) = flow.reached(LAST_STEP)? {
        flow.redo(&Signoff::judge(&flow, &design.top, earlier.metrics())?.unfinished_steps)?;
    }
    let state = flow.run_to(LAST_STEP)?;
    let keep = |kind: &str, name: &str| -> Result<String> {
        let path = state.view(kind)?;
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(out.write(name, bytes)?.display().to_string())
    };
    keep("lef", &lef)?;
    let netlist_view = if design.process.cells.models_have_supplies { "pnl" } else { "nl" };
    let def = read_text(&state.view("def")?)?;
    let (cells, placed_macros): (Vec<_>, Vec<_>) =
        layout_cells(&def).into_iter().partition(|cell| cell.kind.starts_with(design.process.cells.prefix));
    let kind_of = |name| macros.iter().find(|kind| kind.name == name);
    let placed_macros =
        Vec::from_iter(placed_macros.iter().filter_map(|cell| Some((cell.place_um, *kind_of(cell.kind)?))));
    let (width, height) = tiles.die_um();
    let caption =
        format!("{}: {tiles} tiles, {width:.0} × {height:.0} µm of {}", design.top, design.process.name);
    let picture =
        out.write(Hardened::PICTURE_NAME, draw(&cells, &placed_macros, &library, tiles, &caption)?)?;
    let units = library.area_by_unit(&cells)?;
    let excesses = limits::excesses(&flow)?;
    out.write(Hardened::VIOLATIONS_NAME, limits::table(&excesses)?)?;

    let mut layout = Hardened {
        format_version: 1,
        top: design.top.clone(),
        verilog_sha256: design.verilog_sha256(),
        librelane_version: flow.librelane_version()?,
        tiles: tiles.to_string(),
        price_eur: tiles.price_eur(),
        clock_mhz: design.chip.clock_mhz(),
        gds: keep("gds", &gds)?,
        netlist: keep(netlist_view, &powered)?,
        picture: picture.display().to_string(),
        reports: flow.steps_folder().display().to_string(),
        signoff: Signoff::judge(&flow, &design.top, state.metrics())?,
        violations: limits::reasons(&excesses),
        synthesised_area_um2,
        area_um2: units.values().sum(),
        units,
        macro_area_um2: RamMacro::total_um2(macros),
        utilization: state.metrics()["design__instance__utilization__stdcell"].as_f64(),
        verilator_steps: 0,
        icarus_steps: 0,
        power_mw: None,
        energy_nj_per_step: None,
        energy_nj_per_token: None,
        cycles_per_token: None,
    };
    if cells.is_empty() || !def.trim_end().ends_with("END DESIGN") {
        layout.signoff.fail(format!("{} is cut short, or places no cells", state.view("def")?.display()));
    }
    notches(&design.process.cells, &cells).into_iter().for_each(|reason| layout.signoff.fail(reason));

    // The remaining checks are slow, and are left out for a layout that has failed already.
    match precheck {
        Ok(precheck) if layout.signoff.passed => {
            let [gds, lef, netlist] = [state.view("gds")?, state.view("lef")?, state.view(netlist_view)?];
            layout.signoff.add_precheck(precheck.run(&flow, design, [&gds, &lef, &netlist])?);
        }
        precheck => layout.signoff.skip_precheck(precheck.err().map(|missing| missing.to_string())),
    }
    if layout.signoff.passed {
        let text = read_text(&state.view("nl")?)?;
        train_netlist(&mut layout, &CellNetlist::new(&flow, design, &library, &text), job, &state)?;
    } else {
        layout.signoff.not_run.push("gate-level training".into());
    }
    layout.signoff.not_run.extend(layout.power_mw.is_none().then(|| "power".into()));
    out.write(Hardened::FILE_NAME, serde_json::to_string_pretty(&layout)? + "\n")?;
    Ok(layout)
}

/// Trains on the routed netlist in both simulators, and measures its power. A run that an earlier `harden` has passed
/// is not repeated.
fn train_netlist(layout: &mut Hardened, netlist: &CellNetlist, job: &Job, state: &State) -> Result<()> {
    let CellNetlist { flow, design, .. } = netlist;
    // The metrics stand for the wires, on which the power depends.
    let inputs = format!("{} {}", netlist.training_inputs(job), state.metrics());
    let in_verilator = flow.remembered("verilator", &inputs, || {
        let (trained, activity) = netlist.train_in_verilator(job)?;
        let analysis = flow.analyse("power", TIMING_STEP, state, design.process.typical_corner, &activity)?;
        Ok((trained.steps, PowerFigures::new(&analysis, &trained, &design.chip)?))
    });
    if let Some((steps, power)) = passed_in("Verilator", in_verilator, &mut layout.signoff)? {
        layout.verilator_steps = steps;
        layout.power_mw = Some(power.power_mw);
        layout.cycles_per_token = Some(power.cycles_per_token);
        layout.energy_nj_per_step = Some(power.energy_nj_per_step);
        layout.energy_nj_per_token = Some(power.energy_nj_per_token);
    }
    let models = netlist.pdk_models()?;
    let in_icarus =
        flow.remembered("icarus", &(inputs + &models), || Ok(netlist.train_in_icarus(job, &models)?.steps));
    layout.icarus_steps = passed_in("Icarus", in_icarus, &mut layout.signoff)?.unwrap_or(0);
    Ok(())
}

/// The result of training in `simulator`. If the netlist failed, that fails the sign-off instead.
fn passed_in<T>(simulator: &str, result: Result<T>, signoff: &mut Signoff) -> Result<Option<T>> {
    match result.as_ref().map_err(anyhow::Error::downcast_ref) {
        Err(Some(Failure::Check(failure))) => {
            signoff.fail(format!("gate-level training in {simulator}: {failure}"));
            Ok(None)
        }
        _ => result.map(Some),
    }
}
