//! Puts a chip in its test bench, and starts the simulator. The bench has probes, which read signals inside the chip to
//! count each instruction's cycles. The harness is the code in the simulator that clocks the bench.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64},
    },
};

use anyhow::{Context, Result};

use super::{
    build::{Build, Optimisation, Simulator},
    dram::Dram,
    process::SimulatorProcess,
    profile, stall,
};
use crate::{
    config::Config,
    error::refuse,
    host::dram,
    isa::Link,
    machine::{Chip, Program},
    text,
    tools::{ICARUS, Tool},
};

const WISHBONE_BENCH: &str = include_str!("../../tb/wishbone_bench.v");
const PINS_BENCH: &str = include_str!("../../tb/pins_bench.v");

/// The least [work](Program::simulation_work) of a run that repays the time to optimise the simulator's C++, quickly
/// and fully.
const WORK_FOR_QUICK_OPTIMISATION: u64 = 2_000_000;
const WORK_FOR_FULL_OPTIMISATION: u64 = 50_000_000;
/// The cycles between a harness's signs of life. Icarus runs far fewer cycles in a second than Verilator does.
const ICARUS_PULSE_CYCLES: u32 = 4;
const VERILATOR_PULSE_CYCLES: u32 = 256;
const MAX_SOURCE_BYTES: u64 = 256 << 20;

/// The name and the text of each Verilog file, in the order in which they are compiled.
pub type Sources = Vec<(String, String)>;

/// The Verilog that is simulated.
#[derive(Clone, Debug, Default)]
pub enum UnderTest {
    #[default]
    Generated,
    /// A copy of the generated Verilog, which may be edited but keeps its hierarchy.
    Copy(Sources),
    /// Any module with the ports of the chip's top. The probes need the hierarchy, so a netlist gives no counts for
    /// each instruction.
    Netlist(Sources),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub simulator: Simulator,
    pub design: UnderTest,
    /// The time that a signal takes from the chip's pins to an external memory and back.
    pub return_delay_ns: f64,
    /// Load and read an external memory through the chip's host link, as a board does. Otherwise the host accesses
    /// the memory model's array directly, which is much faster.
    pub load_over_link: bool,
    /// How the system's memory behaves, for a chip on AXI.
    pub dram: Dram,
    /// Record a waveform.
    pub wave: bool,
    /// Count which lines of the Verilog run. Only Verilator can.
    pub coverage: bool,
    /// About how many examples will run, which decides how hard the simulation is optimised.
    pub examples: u64,
    /// Another thread sets this to make the simulation stop soon, with an error.
    pub stop: Arc<AtomicBool>,
    /// The cycles of training so far, which another thread may read to show progress.
    pub clocked_cycles: Arc<AtomicU64>,
    /// The Icarus that the Verilog needs, if the usual one will not do.
    pub icarus: Option<Tool>,
    /// Overrules `examples`, so that a test's many short runs share one build.
    #[cfg(test)]
    pub optimisation: Option<Optimisation>,
    /// The number of the mutant that is active, if a test has planted some in the Verilog.
    #[cfg(test)]
    pub mutant: usize,
}

impl Options {
    /// The round trip through Tiny Tapeout's multiplexer, as Tiny Tapeout has measured it.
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
                // The name goes into a makefile, where other characters could have a meaning.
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

/// Starts `count` simulators, which are all alike.
pub(super) fn start(
    count: usize,
    config: &Config,
    context: usize,
    program: &Program,
    options: &Options,
) -> Result<Vec<SimulatorProcess>> {
    let chip = &program.chip();
    let top = chip.top_name();
    let sources = match &options.design {
        UnderTest::Generated => chip.verilog()?,
        UnderTest::Copy(sources) | UnderTest::Netlist(sources) => sources.clone(),
    };
    if !sources.iter().any(|(_, text)| text.contains(&top)) {
        refuse!(
            "the Verilog has no module {top}, which is this config's top: generate it from the same config"
        );
    }
    let (probes, back_door) = match options.design {
        UnderTest::Netlist(_) => (String::new(), chip.back_door().unwrap_or_default()),
        _ => (profile::probe(program), String::new()),
    };
    let simulation = chip.simulation();
    let memory = chip
        .bus_bits()
        .map(|bits| dram::wiring("dram", "chip_reset", bits, chip.cores(), program.memory_bytes()));
    let memory = memory.transpose()?.unwrap_or_default();
    let bench = if chip.link() == Link::Spi { PINS_BENCH } else { WISHBONE_BENCH }
        .replace("__ADDRESS_BITS__", &program.word_address_bits().to_string())
        .replace("__PROBES__", &probes)
        .replace("__BACK_DOOR__", &back_door)
        .replace("__MEMORY__", &memory.instance)
        .replace("__MEMORY_PORTS__", &memory.chip_ports)
        .replace("__TOP__", &top)
        + if simulation.has_dram { dram::MODEL } else { "" };
    // Without a back door, a chip of RAM macros has no memory model to fill directly. Its whole program and all its
    // weights go over the link, at over a hundred cycles a byte, which makes even one step a long run.
    let is_loaded_slowly = chip.link() == Link::Spi && simulation.device.is_none() && back_door.is_empty();
    let optimisation = match options.examples.saturating_mul(program.simulation_work(context.div_ceil(2))) {
        WORK_FOR_FULL_OPTIMISATION.. => Optimisation::Full,
        work if work >= WORK_FOR_QUICK_OPTIMISATION || is_loaded_slowly => Optimisation::Quick,
        _ => Optimisation::None,
    };
    #[cfg(test)]
    let optimisation = options.optimisation.unwrap_or(optimisation);

    let Options { simulator, wave, coverage, .. } = *options;
    let device = simulation.device.as_ref();
    let has_dram = simulation.has_dram;
    let icarus = options.icarus.unwrap_or(ICARUS);
    let build = Build { simulator, icarus, bench, sources, device, has_dram, wave, coverage, optimisation };
    (0..count).map(|_| spawn(build.command()?, config, chip, options)).collect()
}

fn spawn(mut command: Command, config: &Config, chip: &Chip, options: &Options) -> Result<SimulatorProcess> {
    command.args(options.dram.arguments());
    #[cfg(test)]
    command.arg(format!("+mutant={}", options.mutant));
    command.args([
        format!("+half_period_ps={}", chip.half_period_ps()),
        format!("+return_delay_ps={:.0}", 1e3 * options.return_delay_ns),
        format!("+seed={}", config.train.seed),
    ]);
    // Only Verilog that a user may have edited can have a loop that never ends, so only that is watched for one.
    if !matches!(options.design, UnderTest::Copy(_)) {
        return SimulatorProcess::spawn(command);
    }
    let pulse_cycles =
        if options.simulator == Simulator::Icarus { ICARUS_PULSE_CYCLES } else { VERILATOR_PULSE_CYCLES };
    command.arg(format!("+pulse={pulse_cycles}"));
    Ok(SimulatorProcess::spawn(command)?.with_patience(stall::patience_seconds(chip)))
}
