//! Puts a chip on its bench, with probes, and starts the simulator.

use std::{fs, path::Path};

use anyhow::{Context, Result};

use super::{
    build::{Build, Simulator},
    dram::{self, Dram},
    process::Process,
    profile, stall,
};
use crate::{compiler::Program, config::Config, error::refuse, isa::Link, machine, text};

const WISHBONE_BENCH: &str = include_str!("../../tb/wishbone_bench.v");
const PINS_BENCH: &str = include_str!("../../tb/pins_bench.v");

/// With fewer multiplier-cycles than this, optimising the C++ takes longer than it saves.
const LONG_RUN: u64 = 2_000_000;
const MAX_SOURCE_BYTES: u64 = 256 << 20;

/// The name and the text of each Verilog file, in the order in which they are compiled.
pub type Sources = Vec<(String, String)>;

#[derive(Clone, Debug, Default)]
pub enum UnderTest {
    #[default]
    Generated,
    /// A copy of the generated Verilog, which may be edited but keeps its hierarchy.
    Copy(Sources),
    /// Anything with the ports of the chip's top. It gets no probes, so it has no profile.
    Netlist(Sources),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub simulator: Simulator,
    pub design: UnderTest,
    /// From the chip's pins to an external memory and back.
    pub return_delay_ns: f64,
    /// Reach an external memory through the chip's host link, in place of the model's array.
    pub load_over_link: bool,
    /// For a chip on AXI.
    pub dram: Dram,
    /// Record a waveform.
    pub wave: bool,
    /// Count which lines run, which only Verilator can.
    pub coverage: bool,
    /// About how many examples will run, which decides how hard the simulation is optimised.
    pub examples: u64,
}

impl Options {
    /// What Tiny Tapeout has measured, out through its multiplexer and back.
    pub const TYPICAL_RETURN_DELAY_NS: f64 = 20.0;
}

impl UnderTest {
    /// The Verilog files of a folder that `generate` wrote, or of its `rtl/`.
    pub fn read(folder: &Path) -> Result<Self> {
        let inner = folder.join("rtl");
        let folder = if inner.is_dir() { &inner } else { folder };
        let mut sources = Sources::new();
        for file in
            fs::read_dir(folder).with_context(|| format!("cannot read the folder {}", folder.display()))?
        {
            let (path, name) =
                file.map(|file| (file.path(), file.file_name().to_string_lossy().into_owned()))?;
            if [".v", ".sv", ".vh"].iter().any(|ending| name.ends_with(ending)) && !name.starts_with('.') {
                // The name ends up in a makefile.
                let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.', "_");
                sources.push((name, text::read(&path, MAX_SOURCE_BYTES, "Verilog file")?));
            }
        }
        if sources.is_empty() {
            refuse!(
                "{} has no Verilog files: give the rtl folder that `tapegrad generate` wrote",
                folder.display()
            );
        }
        sources.sort();
        Ok(Self::Copy(sources))
    }
}

pub(super) fn start(
    config: &Config,
    context: usize,
    program: &Program,
    options: &Options,
) -> Result<Process> {
    let chip = &program.chip;
    let top = chip.top_name();
    let sources = match &options.design {
        UnderTest::Generated => machine::verilog(chip)?,
        UnderTest::Copy(sources) | UnderTest::Netlist(sources) => sources.clone(),
    };
    if !sources.iter().any(|(_, text)| text.contains(&top)) {
        refuse!(
            "the Verilog has no module {top}, which is this config's top: generate it from the same config"
        );
    }
    let probes = match options.design {
        UnderTest::Netlist(_) => String::new(),
        _ => profile::probe(program),
    };
    let [memory, memory_ports] = dram::instance(program);
    let bench = if chip.link() == Link::Spi { PINS_BENCH } else { WISHBONE_BENCH }
        .replace("__ADDRESS_BITS__", &program.addresses.word_address_bits().to_string())
        .replace("__PROBES__", &probes)
        .replace("__MEMORY__", &memory)
        .replace("__MEMORY_PORTS__", &memory_ports)
        .replace("__TOP__", &top)
        + if memory.is_empty() { "" } else { dram::MODEL };
    let simulation = machine::of(chip).simulation();
    let cycles = program.issue_cycles(context.div_ceil(2)) * simulation.cycles_for_an_issue;
    // With no model's array to fill, all that is loaded takes the link, at over a hundred cycles a byte.
    let is_loaded_slowly = chip.link() == Link::Spi && simulation.device.is_none();
    let optimise =
        is_loaded_slowly || options.examples.saturating_mul(cycles * chip.multipliers() as u64) > LONG_RUN;

    let Options { simulator, wave, coverage, return_delay_ns, .. } = *options;
    let device = simulation.device.as_ref();
    let mut command =
        Build { simulator, bench, sources, device, has_dram: !memory.is_empty(), wave, coverage, optimise }
            .command()?;
    command.args(options.dram.arguments());
    command.args([
        format!("+half_period_ps={}", chip.half_period_ps()),
        format!("+return_delay_ps={:.0}", 1e3 * return_delay_ns),
        format!("+seed={}", config.train.seed),
    ]);
    // Only Verilog that a user may have edited can hold a loop that never ends.
    if !matches!(options.design, UnderTest::Copy(_)) {
        return Process::spawn(command);
    }
    command.arg(if simulator == Simulator::Icarus { "+pulse=4" } else { "+pulse=256" });
    Ok(Process::spawn(command)?.with_patience(stall::patience_seconds(chip)))
}
