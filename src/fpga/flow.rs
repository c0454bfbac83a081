//! Runs Yosys, nextpnr and the packer that writes the bitstream, and reads their reports.
//!
//! The Pmod is a plug-in board with the external RAM that some chips use. That RAM sets a lowest clock.

use std::{collections::BTreeMap, fs, ops::RangeInclusive, path::Path};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Board, BoardFlags, Family, board::ports_held_high, family::Clock, top};
use crate::{
    error::{Failure, refuse},
    files::OutputDir,
    isa::{Link, host::BAUD},
    machine::{self, Chip},
    tools::{self, Tool, YOSYS},
};

/// After a design misses its clock, the next try asks for this share of the clock that it reached. Each placement
/// reaches a somewhat different clock, so asking for all of it would often fail again.
const MARGIN: f64 = 0.97;
/// The clocks among which an error message looks for the slowest that can time the UART.
const SUGGESTED_MHZ: RangeInclusive<u32> = 9..=100;
const SUMMARY: &str = "fpga.json";
const FORMAT_VERSION: u32 = 1;

/// How many cells of one kind the design uses, and how many the device has.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct CellCount {
    pub used: u64,
    pub available: u64,
}

/// The result of a build, as `fpga.json` holds it.
#[derive(Debug, Serialize)]
pub struct Implementation {
    format_version: u32,
    pub device: String,
    /// Four-input LUTs, those of carry chains included.
    pub luts: CellCount,
    pub flip_flops: CellCount,
    pub dsps: CellCount,
    pub block_rams: CellCount,
    /// An iCE40's SPRAMs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub large_rams: Option<CellCount>,
    /// The clock that the chip gets.
    pub clock_mhz: f64,
    /// The fastest clock at which the routed design meets timing.
    pub max_clock_mhz: f64,
    /// The bitstream's path. There is no bitstream if timing fails, or for a chip on AXI, which needs an SoC.
    pub bitstream: Option<String>,
    /// nextpnr's log, which ends with the critical path.
    pub log: String,
    /// The versions of Yosys and nextpnr.
    tools: [String; 2],
    /// A clock of an SoC, other than the chip's, that misses its frequency.
    #[serde(skip)]
    slow_clock: Option<(String, Frequency)>,
}

impl Implementation {
    fn meets_timing(&self) -> bool {
        self.max_clock_mhz >= self.clock_mhz && self.slow_clock.is_none()
    }

    pub fn check(&self) -> Result<()> {
        if self.meets_timing() {
            return Ok(());
        }
        if let Some((name, Frequency { achieved, constraint })) = &self.slow_clock {
            return Err(Failure::Check(format!(
                "the SoC's clock {name} reaches {achieved:.1} MHz, and needs {constraint:.1}: try another --seed, or \
                 lower hardware.multipliers. The critical path is in {}",
                self.log
            ))
            .into());
        }
        Err(Failure::Check(format!(
            "the design reaches {:.1} MHz, and its clock is {:.1}: lower hardware.clock_mhz. The critical path is in {}",
            self.max_clock_mhz, self.clock_mhz, self.log
        ))
        .into())
    }
}

/// The part of nextpnr's `--report` that is used.
#[derive(Deserialize)]
struct NextpnrReport {
    utilization: BTreeMap<String, CellCount>,
    fmax: BTreeMap<String, Frequency>,
}

/// In MHz.
#[derive(Debug, Deserialize)]
struct Frequency {
    achieved: f64,
    constraint: f64,
}

/// A design whose sources are in the output folder.
pub(super) struct Placement<'a> {
    pub family: &'a dyn Family,
    pub board: Board<'a>,
    pub seed: u32,
    pub top: &'a str,
    /// The path of each Verilog file in the output folder.
    pub sources: &'a [String],
    pub constraints: &'a str,
    /// The chip's clock.
    pub clock_mhz: f64,
    /// In a design with other clocks too, a part of the name of the chip's.
    pub chip_clock: Option<&'a str>,
    pub has_dense_core: bool,
    pub wants_bitstream: bool,
}

/// Writes the Verilog, `chip.toml` and, if timing is met, the bitstream.
pub fn implement(
    chip: &Chip,
    family: &dyn Family,
    flags: &BoardFlags,
    out: &OutputDir,
) -> Result<Implementation> {
    let board = flags.board(family);
    let first_clock_mhz = family.facts().first_clock_mhz;
    family.check(chip, &board)?;
    let lowest_mhz = chip.lowest_clock_mhz();
    let clock_up_to = |mhz: f64| family.clock(chip.name(), board.oscillator_mhz, mhz);
    // The PLL rounds down, so the first try stays 1 MHz above the lowest clock that the Pmod's RAM allows.
    let highest_first_try_mhz = first_clock_mhz.unwrap_or(f64::MAX).max(lowest_mhz + 1.0);
    let Some(mut clock) = clock_up_to(chip.clock_mhz().min(highest_first_try_mhz))? else {
        let slowest =
            SUGGESTED_MHZ.into_iter().find(|&mhz| clock_up_to(mhz.into()).is_ok_and(|clock| clock.is_some()));
        refuse!(
            "{} MHz cannot time a UART at {BAUD} baud: {}",
            chip.clock_mhz(),
            slowest.map_or("check --oscillator-mhz".into(), |mhz| format!(
                "set hardware.clock_mhz to {mhz} or more"
            ))
        );
    };
    if clock.mhz < lowest_mhz {
        refuse!(
            "the PLL makes {:.1} MHz, and the Pmod's RAM needs {lowest_mhz}: raise hardware.clock_mhz",
            clock.mhz
        );
    }
    loop {
        let implementation = attempt(chip, family, flags, &clock, out)?;
        let reached_mhz = implementation.max_clock_mhz;
        if implementation.meets_timing() || first_clock_mhz.is_none() {
            return Ok(implementation);
        }
        // If the clock with a margin is too slow for the Pmod's RAM, the next try goes without the margin.
        let slower = [MARGIN, 1.0].into_iter().filter_map(|share| clock_up_to(share * reached_mhz).ok()?);
        clock = match slower.into_iter().find(|slower| slower.mhz >= lowest_mhz) {
            Some(slower) => slower,
            None if lowest_mhz == 0.0 => return Ok(implementation),
            None => {
                let advice = "lower hardware.multipliers, or try another --seed";
                let cause =
                    format!("the design reaches {reached_mhz:.1} MHz, and the Pmod's RAM needs {lowest_mhz}");
                return Err(Failure::Check(format!("{cause}: {advice}")).into());
            }
        };
        log::info!("it reaches {reached_mhz:.1} MHz, so once more for {:.1}", clock.mhz);
    }
}

/// Builds the design once, for one clock.
fn attempt(
    chip: &Chip,
    family: &dyn Family,
    flags: &BoardFlags,
    clock: &Clock,
    out: &OutputDir,
) -> Result<Implementation> {
    let facts = family.facts();
    let constraints = flags.constraints(family, chip.link() == Link::Spi)?;

    let mut files: Vec<_> = top::files(chip, family, clock, &ports_held_high(family, &constraints))?
        .into_iter()
        .map(|(name, text)| (format!("rtl/{name}"), text))
        .collect();
    let sources: Vec<_> = files.iter().map(|(name, _)| name.clone()).collect();
    let pins = format!("pins.{}", facts.constraints);
    let description = machine::to_toml(&chip.with_clock(clock.mhz))?;
    files.extend([(pins, constraints.clone()), ("chip.toml".into(), description)]);
    out.check([facts.bitstream, SUMMARY])?;
    out.write_all(&files)?;
    let placement = Placement {
        family,
        board: flags.board(family),
        seed: flags.seed,
        top: &top::top_name(chip),
        sources: &sources,
        constraints: &constraints,
        clock_mhz: clock.mhz,
        chip_clock: None,
        has_dense_core: chip.is_on_axi(),
        wants_bitstream: !chip.is_on_axi(),
    };
    run_tools(&placement, out)
}

/// Synthesises, places and routes a design. It writes the summary and, if timing is met, the bitstream.
pub(super) fn run_tools(placement: &Placement<'_>, out: &OutputDir) -> Result<Implementation> {
    let &Placement { family, board, constraints, clock_mhz, .. } = placement;
    let facts = family.facts();
    let pins = format!("pins.{}", facts.constraints);
    let sources = Vec::from_iter(placement.sources.iter().map(|name| format!("../{name}")));
    out.check([facts.bitstream, SUMMARY])?;

    // The tools are looked for only now, so that a user who lacks them still gets the sources.
    let nextpnr = installed(facts.nextpnr);
    let packer = installed(facts.packer);
    packer.find()?;
    let versions = [YOSYS.version()?, last_line(&tools::run(nextpnr.command()?.arg("--version"))?)];
    let work = out.work_folder("work")?;
    // An earlier run's files must not stand in for those of a tool that stops early.
    for name in ["netlist.json", "routed.config", "report.json", "packed.bit"] {
        if work.join(name).exists() {
            fs::remove_file(work.join(name))?;
        }
    }
    // The WebAssembly tools cannot always read files above their working folder, so they get a copy of the constraint
    // file.
    fs::write(work.join(&pins), constraints)?;
    let run = |tool: Tool, arguments: &[&str]| tools::run(tool.command()?.current_dir(&work).args(arguments));

    log::info!("synthesising with Yosys");
    // `-run :check` leaves out the last part of Yosys's script. That part only renames the cells, and in some
    // releases of Yosys takes the longest.
    let script = format!(
        "read_verilog {}; {}{} -top {} -run :check; stat; blackbox =A:whitebox; write_json netlist.json",
        sources.join(" "),
        if placement.has_dense_core { facts.dense_settings } else { "" },
        facts.synthesis,
        placement.top
    );
    run(YOSYS, &["-q", "-l", "yosys.log", "-p", &script])?;
    let placer_flags = family.floorplan(&work.join("netlist.json"), placement.top, &board)?;
    let log = work.join("nextpnr.log");
    log::info!("placing and routing, which takes minutes: see {}", log.display());
    let arguments = format!(
        "{} --json netlist.json --{} {pins} {} routed.config --report report.json --timing-allow-fail --seed {} \
         --quiet --log nextpnr.log",
        family.device_flags(&board),
        facts.constraints,
        facts.routed_flag,
        placement.seed
    );
    let arguments = Vec::from_iter(arguments.split(' ').chain(placer_flags.iter().copied()));
    run(nextpnr, &arguments).map_err(|error| overfull(&log).unwrap_or(error))?;
    let report: NextpnrReport = serde_json::from_slice(&fs::read(work.join("report.json"))?)
        .map_err(|error| Failure::Tool(format!("cannot understand nextpnr's report: {error}")))?;
    let missing = |what: &str| Failure::Tool(format!("nextpnr's report lacks {what}"));
    let usage = |cell: &str| report.utilization.get(cell).copied().with_context(|| missing(cell));
    let (chip_clocks, other_clocks): (Vec<_>, Vec<_>) = report
        .fmax
        .into_iter()
        .partition(|(name, _)| name.contains(placement.chip_clock.unwrap_or_default()));
    let max_clock_mhz = chip_clocks
        .iter()
        .map(|(_, clock)| clock.achieved)
        .reduce(f64::min)
        .ok_or_else(|| missing("a clock"))?;
    let slow_clock = other_clocks.into_iter().find(|(_, clock)| clock.achieved < clock.constraint);

    let mut bitstream = None;
    if max_clock_mhz >= clock_mhz && slow_clock.is_none() && placement.wants_bitstream {
        run(packer, &[facts.packer_flags, &["routed.config", "packed.bit"]].concat())?;
        bitstream =
            Some(out.write(facts.bitstream, fs::read(work.join("packed.bit"))?)?.display().to_string());
    }
    let [luts, flip_flops, dsps, block_rams] = facts.cells.map(usage);
    let implementation = Implementation {
        format_version: FORMAT_VERSION,
        device: family.describe(&board),
        luts: luts?,
        flip_flops: flip_flops?,
        dsps: dsps?,
        block_rams: block_rams?,
        large_rams: facts.large_ram_cell.map(usage).transpose()?,
        clock_mhz,
        max_clock_mhz,
        bitstream,
        log: log.display().to_string(),
        tools: versions,
        slow_clock,
    };
    out.write(SUMMARY, serde_json::to_string_pretty(&implementation)?)?;
    Ok(implementation)
}

/// A native build is faster, so it is used if there is one.
fn installed((portable, native_program): (Tool, &'static str)) -> Tool {
    let native = Tool { program: native_program, ..portable };
    if native.find().is_ok() { native } else { portable }
}

/// A tool's version is the last line that it prints. A WebAssembly tool prints a notice first, on its first run.
fn last_line(output: &str) -> String {
    output.trim_end().lines().last().unwrap_or_default().into()
}

/// An error that names the kind of cell of which the design needs more than the device has, if there is one.
/// nextpnr's log has a line for each kind, such as `Info: DP16KD: 300/ 208 144%`.
fn overfull(log: &Path) -> Option<anyhow::Error> {
    let text = fs::read_to_string(log).ok()?;
    text.lines().find_map(|line| {
        let words: Vec<_> = line.split([' ', '\t', ':', '/']).filter(|word| !word.is_empty()).collect();
        let ["Info", cell, used, available, _] = words[..] else { return None };
        let message = format!(
            "the design needs {used} {cell} cells, and the device has {available}: lower hardware.multipliers, \
             or make the model smaller"
        );
        (used.parse::<u64>().ok()? > available.parse().ok()?).then(|| Failure::Check(message).into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_design_that_overfills_the_device_is_told_what_it_lacks() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let fits = "Info: Device utilisation:\nInfo: \t          TRELLIS_IO:       4/    365     1%\n";
        fs::write(&log, fits).unwrap();
        assert!(overfull(log.path()).is_none());
        fs::write(&log, format!("{fits}Info: \t              DP16KD:     300/    208   144%\n")).unwrap();
        let error = overfull(log.path()).unwrap().to_string();
        assert!(error.starts_with("the design needs 300 DP16KD cells, and the device has 208"), "{error}");
    }
}
