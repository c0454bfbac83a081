//! The kinds of machine. Each is one folder that implements [`MachineKind`], with its hardware, its address map,
//! its own compiler passes and its cycle model. [`crate::isa::Machine`] holds each kind's options.
//!
//! A *machine* is a chip's kind of memory, with the units that reach it.

mod arithmetic;
mod axi;
mod chip_file;
mod cycles;
pub mod dense;
mod describe;
mod kind;
mod macros;
mod on_chip;
mod passes;
mod psram;
mod sram;
#[cfg(test)]
mod tests;

use anyhow::Result;

pub use arithmetic::require_arithmetic;
pub use axi::TYPICAL_LATENCY;
pub use chip_file::{from_toml, to_toml};
pub use cycles::Cycles;
pub use describe::{describe, describe_for};
pub use kind::{Device, MachineKind, Simulation};

use self::passes::ProgramUse;
use crate::{
    compiler::{Program, Sizing},
    config::{Config, Memory, ProcessName},
    graph::Graph,
    isa::Chip,
    process,
};

fn has_ram_macros(process: ProcessName) -> bool {
    process::of(process).rams.is_some()
}

fn kind(memory: Memory, process: ProcessName) -> &'static dyn MachineKind {
    match memory {
        Memory::Sram if has_ram_macros(process) => &macros::Macros,
        Memory::Sram => &sram::Sram,
        Memory::Psram => &psram::Psram,
        Memory::Axi => &axi::Axi,
    }
}

pub fn of(chip: &Chip) -> &'static dyn MachineKind {
    kind(chip.machine().memory(), chip.process())
}

pub fn of_config(config: &Config) -> &'static dyn MachineKind {
    kind(config.hardware.memory, config.tapeout.process)
}

/// The kind of each RAM macro in the chip, once for each instance.
pub fn macro_kinds(chip: &Chip) -> Vec<&'static process::RamMacro> {
    of(chip).macros(chip).into_iter().map(|(_, kind)| kind).collect()
}

/// The `hardware.memory` to advise to whoever needs a chip on Tiny Tapeout's pins.
pub fn memory_for_tiny_tapeout(process: ProcessName) -> Memory {
    if has_ram_macros(process) { Memory::Sram } else { Memory::Psram }
}

/// Compiles for `existing`, or else for the chip that the config describes. The program has passed the checker.
pub fn compile(config: &Config, graph: &Graph, existing: Option<&Chip>) -> Result<Program> {
    compile_for(ProgramUse::Run, config, graph, existing)
}

/// Gives the same program as [`compile`] without checking it, for a caller that only counts its cycles and its memory.
pub fn compile_for_estimate(config: &Config, graph: &Graph, existing: Option<&Chip>) -> Result<Program> {
    compile_for(ProgramUse::Estimate, config, graph, existing)
}

fn compile_for(
    program_use: ProgramUse,
    config: &Config,
    graph: &Graph,
    existing: Option<&Chip>,
) -> Result<Program> {
    require_arithmetic(config, existing)?;
    let (chip, sizing) = match existing {
        Some(chip) => (chip.clone(), Sizing::Made),
        None if of_config(config).is_sized_to_model(&config.hardware) => {
            (describe_for(config, graph.needs())?, Sizing::ToModel)
        }
        None => (describe_for(config, graph.needs())?, Sizing::Given),
    };
    passes::run(config, graph, chip, sizing, program_use)
}

/// The name and the text of each file of the chip's Verilog, the top last.
pub fn verilog(chip: &Chip) -> Result<Vec<(String, String)>> {
    Ok(crate::chip::files(&of(chip).build(chip)?))
}

/// Far more cycles than an example of `length` tokens can take. A chip that runs for longer has hung.
pub fn most_cycles(program: &Program, length: usize) -> u64 {
    let Simulation { most_cycles_for_an_issue, most_cycles_for_an_instruction, .. } =
        of(&program.chip).simulation();
    let transfers = program.entries.iter().filter_map(|entry| entry.instruction.transfer());
    let half_lines: usize = transfers.map(|transfer| transfer.half_lines(length)).sum();
    // On a slow bus, one memory access of a load or a store may take as long as fetching an instruction.
    most_cycles_for_an_issue * program.issue_cycles(length)
        + most_cycles_for_an_instruction * (program.entries.len() + half_lines) as u64
}
