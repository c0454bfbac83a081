//! Puts a chip on its bench, with probes, and starts the simulator.

use std::{fs, path::Path};

use anyhow::{Context, Result};

use super::{
    build::{Build, Simulator},
    process::Process,
    profile, stall,
};
use crate::{
    compiler::{Program, issue_cycles},
    config::{Config, Memory},
    error::refuse,
    isa::Chip,
    text,
};

const WISHBONE_BENCH: &str = include_str!("../../tb/wishbone_bench.v");
const PINS_BENCH: &str = include_str!("../../tb/pins_bench.v");

/// With fewer multiplier-cycles than this, optimising the C++ takes longer than it saves.
const LONG_RUN: u64 = 2_000_000;
/// Roughly, the clocks of a PSRAM chip for each cycle of its array.
const PSRAM_SLOWDOWN: u64 = 8;
const MAX_SOURCE_BYTES: u64 = 256 << 20;

/// The name and the text of each Verilog file, in the order in which they are compiled.
pub type Sources = Vec<(String, String)>;

#[derive(Clone, Debug, Default)]
pub enum Design {
    #[default]
    Generated,
    /// A copy of the generated Verilog, which may be edited but keeps its hierarchy.
    Copy(Sources),
    /// Anything with the ports of a PSRAM chip's top. It gets no probes, so it has no profile.
    Netlist(Sources),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub simulator: Simulator,
    pub design: Design,
    /// From a PSRAM chip's pins to the PSRAM and back.
    pub return_delay_ns: f64,
    /// Reach a PSRAM through the chip's host link, in place of the model's array.
    pub load_over_link: bool,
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

impl Design {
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

pub fn generated_sources(chip: &Chip) -> Result<Sources> {
    Ok(crate::chip::build(chip)?.files())
}

pub(super) fn start(config: &Config, program: &Program, options: &Options) -> Result<Process> {
    let chip = &program.chip;
    let top = chip.top_name();
    let sources = match &options.design {
        Design::Generated => generated_sources(chip)?,
        Design::Copy(sources) | Design::Netlist(sources) => sources.clone(),
    };
    if !sources.iter().any(|(_, text)| text.contains(&top)) {
        refuse!(
            "the Verilog has no module {top}, which is this config's top: generate it from the same config"
        );
    }
    let probes = match (&options.design, chip.memory) {
        (Design::Netlist(_), _) => String::new(),
        (_, Memory::Sram) => store_probe(chip) + &profile::probe(chip),
        (_, Memory::Psram) => profile::probe(chip),
    };
    let has_psram = chip.memory == Memory::Psram;
    let address_bits = (4 * chip.region_bytes() / Chip::HOST_WORD_BYTES).ilog2();
    let bench = if has_psram { PINS_BENCH } else { WISHBONE_BENCH }
        .replace("__ADDRESS_BITS__", &address_bits.to_string())
        .replace("__PROBES__", &probes)
        .replace("__TOP__", &top);
    let cycles =
        array_cycles(program, config.model.context.div_ceil(2)) * if has_psram { PSRAM_SLOWDOWN } else { 1 };
    let optimise = options.examples.saturating_mul(cycles * chip.multipliers() as u64) > LONG_RUN;

    let Options { simulator, wave, coverage, return_delay_ns, .. } = *options;
    let mut command = Build { simulator, bench, sources, has_psram, wave, coverage, optimise }.command()?;
    command.args([
        format!("+half_period_ps={}", chip.half_period_ps()),
        format!("+return_delay_ps={:.0}", 1e3 * return_delay_ns),
        format!("+seed={}", config.train.seed),
    ]);
    // Only Verilog that a user may have edited can hold a loop that never ends.
    if !matches!(options.design, Design::Copy(_)) {
        return Process::spawn(command);
    }
    command.arg(if simulator == Simulator::Icarus { "+pulse=4" } else { "+pulse=256" });
    Ok(Process::spawn(command)?.with_patience(stall::patience_seconds(chip)))
}

/// Far more cycles than an example of `length` tokens can take: beyond them, the chip hangs.
pub fn most_cycles(program: &Program, length: usize) -> u64 {
    let (for_each_issue, for_each_instruction) = match program.chip.memory {
        Memory::Sram => (4, 64),
        Memory::Psram => (200, 5000),
    };
    for_each_issue * array_cycles(program, length) + for_each_instruction * program.entries.len() as u64
}

fn array_cycles(program: &Program, length: usize) -> u64 {
    program.entries.iter().map(|entry| issue_cycles(&entry.instruction, &program.chip, length)).sum()
}

/// Prints each element that reaches the write port of the on-chip RAM.
fn store_probe(chip: &Chip) -> String {
    let side = chip.side;
    let lane = |lane| {
        format!(
            "        if (chip.memory.write_mask{bit} !== 1'b0)\n            \
             $display(\"store %0h %0h %0h\", cycles, first_element + {lane} * lane_step, chip.memory.write_data_{lane});\n",
            bit = if chip.lanes == 1 { String::new() } else { format!("[{lane}]") }
        )
    };
    format!(
        "    reg [31:0] first_element, lane_step;\n    \
         always @(posedge clk) if (watching && counting) begin\n        \
         first_element = chip.memory.write_line * {side} + chip.memory.write_column;\n        \
         lane_step = chip.memory.write_down ? {side} : 1;\n{}    end\n",
        (0..chip.lanes).map(lane).collect::<String>()
    )
}
