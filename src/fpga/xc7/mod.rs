//! Xilinx's 7-series. Yosys counts what a chip takes of a device, and a script packages the chip for Vivado. Nothing
//! is placed or routed.

mod package;

use std::{collections::BTreeMap, fs};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{BoardFlags, Resources, flow::CellCount};
use crate::{
    chip::{axi_lite_top::axi_lite_top, wishbone_top::wishbone_top},
    error::{Failure, refuse},
    files::OutputDir,
    hdl::Definition,
    isa::Link,
    machine::Chip,
    tools::{self, YOSYS},
};

const SUMMARY: &str = "xc7.json";
const SCRIPT: &str = "package_ip.tcl";
const FORMAT_VERSION: u32 = 1;
const DEFAULT_DEVICE: &str = "xc7a100t";
/// Each device's name, a package and speed grade that it comes in, and what it has. A block RAM has 36 kbit.
const DEVICES: [(&str, &str, Resources); 5] = [
    ("xc7a35t", "csg324-1", Resources { luts: 20_800, flip_flops: 41_600, dsps: 90, block_rams: 50 }),
    ("xc7a50t", "csg324-1", Resources { luts: 32_600, flip_flops: 65_200, dsps: 120, block_rams: 75 }),
    ("xc7a100t", "csg324-1", Resources { luts: 63_400, flip_flops: 126_800, dsps: 240, block_rams: 135 }),
    ("xc7a200t", "sbg484-1", Resources { luts: 134_600, flip_flops: 269_200, dsps: 740, block_rams: 365 }),
    ("xc7z020", "clg400-1", Resources { luts: 53_200, flip_flops: 106_400, dsps: 220, block_rams: 140 }),
];

/// What a chip takes of a device, as `xc7.json` holds it.
#[derive(Debug, Serialize)]
pub struct Xc7Counts {
    format_version: u32,
    pub device: &'static str,
    /// Six-input LUTs, with those that serve as RAM or as shift registers.
    pub luts: CellCount,
    pub flip_flops: CellCount,
    pub dsps: CellCount,
    /// Block RAMs of 36 kbit. Two of 18 kbit count as one.
    pub block_rams: CellCount,
    /// The DSPs that add to their product, and so hold a sum.
    pub summing_dsps: u64,
    /// How many cells of each kind Yosys has made.
    cells: BTreeMap<String, u64>,
    /// The path of the script for Vivado.
    pub script: String,
    /// The version of Yosys.
    tools: [String; 1],
}

impl Xc7Counts {
    /// Each count, with its name for a reader.
    pub fn named(&self) -> [(&'static str, CellCount); 4] {
        [
            ("LUTs", self.luts),
            ("Flip-flops", self.flip_flops),
            ("DSPs", self.dsps),
            ("Block RAMs", self.block_rams),
        ]
    }

    pub fn check(&self) -> Result<()> {
        let Some((name, count)) = self.named().into_iter().find(|(_, count)| count.used > count.available)
        else {
            return Ok(());
        };
        Err(Failure::Check(format!(
            "{name}: the chip needs {}, and the {} has {}. Give a larger --device, or make the chip smaller",
            count.used, self.device, count.available
        ))
        .into())
    }
}

/// The part of Yosys's `stat -json` that is used.
#[derive(Deserialize)]
struct YosysStatistics {
    design: DesignStatistics,
}

#[derive(Deserialize)]
struct DesignStatistics {
    num_cells_by_type: BTreeMap<String, u64>,
}

/// Writes the Verilog of the chip behind its AXI4-Lite port and the script for Vivado, and then synthesises the chip.
pub fn count_for_xc7(chip: &Chip, flags: &BoardFlags, out: &OutputDir) -> Result<Xc7Counts> {
    let wanted = flags.device_without_board()?.unwrap_or(DEFAULT_DEVICE);
    let Some((device, package, available)) = DEVICES.into_iter().find(|(name, ..)| *name == wanted) else {
        refuse!(
            "this target has no --device {wanted}: choose from {}",
            DEVICES.map(|(name, ..)| name).join(", ")
        );
    };
    if chip.link() != Link::Wishbone {
        refuse!(
            "this chip has pins for Tiny Tapeout, and no bus for Vivado's IP: use --target ecp5 or ice40"
        );
    }
    let top: Definition = axi_lite_top(chip.name(), &wishbone_top(chip.name(), &chip.build()?)?)?.into();
    let files = crate::chip::files(&top).into_iter().map(|(name, text)| (format!("rtl/{name}"), text));
    let files = Vec::from_iter(files);
    let sources = Vec::from_iter(files.iter().map(|(name, _)| name.as_str()));
    out.check([SCRIPT, SUMMARY])?;
    out.write_all(&files)?;
    let script = out.write(SCRIPT, package::script(chip, &top, &sources, &format!("{device}{package}"))?)?;

    let version = YOSYS.version()?;
    let (cells, summing_dsps) = synthesise(top.name(), &sources, out)?;
    let total = |kinds: &[&str]| kinds.iter().filter_map(|&kind| cells.get(kind)).sum::<u64>();
    let luts = cells.iter().map(|(kind, count)| Ok(count * luts_of(kind)?)).sum::<Result<u64>>()?;
    let of = |used: u64, available: usize| CellCount { used, available: available as u64 };
    let counts = Xc7Counts {
        format_version: FORMAT_VERSION,
        device,
        luts: of(luts, available.luts),
        flip_flops: of(total(&["FDRE", "FDSE"]), available.flip_flops),
        dsps: of(total(&["DSP48E1"]), available.dsps),
        block_rams: of(total(&["RAMB36E1"]) + total(&["RAMB18E1"]).div_ceil(2), available.block_rams),
        summing_dsps,
        cells,
        script: script.display().to_string(),
        tools: [version],
    };
    out.write(SUMMARY, serde_json::to_string_pretty(&counts)?)?;
    Ok(counts)
}

/// Runs Yosys. Returns the number of cells of each kind, and how many of the DSPs hold a sum.
fn synthesise(top: &str, sources: &[&str], out: &OutputDir) -> Result<(BTreeMap<String, u64>, u64)> {
    log::info!("synthesising with Yosys");
    let work = out.work_folder("work")?;
    // `-run :check` leaves out the last part of Yosys's script, which only renames and checks the cells.
    let script = format!(
        "read_verilog ../{}; synth_xilinx -flatten -noiopad -noclkbuf -top {top} -run :check; \
         tee -q -o cells.json stat -json; tee -q -o dsps.txt dump t:DSP48E1",
        sources.join(" ../")
    );
    tools::run(YOSYS.command()?.current_dir(&work).args(["-q", "-l", "yosys.log", "-p", &script]))?;
    let statistics: YosysStatistics = serde_json::from_slice(&fs::read(work.join("cells.json"))?)
        .map_err(|error| Failure::Tool(format!("cannot understand Yosys's statistics: {error}")))?;
    // The three high bits of OPMODE choose what a DSP adds to its product, and are zero for nothing.
    let dsps = fs::read_to_string(work.join("dsps.txt"))?;
    let modes = dsps.lines().filter_map(|line| line.trim().strip_prefix("connect \\OPMODE "));
    let summing_dsps = modes.filter(|mode| !mode.starts_with("7'000")).count() as u64;
    Ok((statistics.design.num_cells_by_type, summing_dsps))
}

/// The LUTs that one cell of this kind takes.
fn luts_of(kind: &str) -> Result<u64> {
    Ok(match kind {
        "INV" | "LUT1" | "LUT2" | "LUT3" | "LUT4" | "LUT5" | "LUT6" => 1,
        "SRL16E" | "SRLC32E" | "RAM32X1S" | "RAM64X1S" => 1,
        "RAM32X1D" | "RAM64X1D" | "RAM128X1S" => 2,
        "RAM32M" | "RAM64M" | "RAM128X1D" | "RAM256X1S" => 4,
        "CARRY4" | "MUXF7" | "MUXF8" | "FDRE" | "FDSE" | "DSP48E1" | "RAMB18E1" | "RAMB36E1" => 0,
        // Yosys keeps one of these, with no logic, for each instance that it has flattened.
        "$scopeinfo" => 0,
        _ => return Err(Failure::Tool(format!("Yosys has made a cell of an unknown size: {kind}")).into()),
    })
}
