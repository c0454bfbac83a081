//! The kinds of machine, each in a folder with its hardware, its own compiler passes and its cycle model.
//!
//! A *machine* is a chip's kind of memory, with the units that reach it. The fixed-point machines share one datapath,
//! and each implements [`MachineKind`]. The machine in `dense/` computes in block-scaled arithmetic, and has a datapath
//! and a compiler of its own. [`Chip`] and [`Program`] hold either.

mod arithmetic;
mod chip;
mod chip_file;
mod cycles;
pub mod dense;
mod describe;
mod kind;
mod macros;
mod on_chip;
mod passes;
mod program;
mod psram;
mod rams;
mod sram;
#[cfg(test)]
mod tests;

use anyhow::Result;

pub use arithmetic::require_arithmetic;
pub use chip::Chip;
pub use chip_file::{from_toml, to_toml};
pub use cycles::Cycles;
pub use describe::describe_fixed;
pub use kind::{Device, MachineKind, Simulation};
pub use program::Program;
pub use rams::{RamInstance, rams};

use self::passes::ProgramUse;
use crate::{
    compiler::{FixedProgram, Sizing},
    config::{Config, Memory, ProcessName},
    error::{Failure, refuse},
    graph::{Graph, ModelNeeds},
    isa::{DenseChip, FixedChip},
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
        Memory::Axi => unreachable!("no fixed-point machine is on AXI"),
    }
}

pub fn of(chip: &FixedChip) -> &'static dyn MachineKind {
    kind(chip.machine().memory(), chip.process())
}

fn of_config(config: &Config) -> &'static dyn MachineKind {
    kind(config.hardware.memory, config.tapeout.process)
}

/// What a simulator must know of the chips with this memory.
pub fn simulation(memory: Memory, process: ProcessName) -> &'static Simulation {
    const DENSE: Simulation = Simulation { device: None, has_dram: true, multiply_adds_per_second: 2e7 };
    if memory == Memory::Axi { &DENSE } else { kind(memory, process).simulation() }
}

/// The `hardware.memory` to advise to whoever needs a chip on Tiny Tapeout's pins.
pub fn memory_for_tiny_tapeout(process: ProcessName) -> Memory {
    if has_ram_macros(process) { Memory::Sram } else { Memory::Psram }
}

/// The chip of a config, without the units and sizes that it would gain for the sake of a model.
pub fn describe(config: &Config) -> Result<Chip> {
    require_arithmetic(config, None)?;
    match config.numerics.is_fixed() {
        true => describe_fixed(config, ModelNeeds::default()).map(Chip::from),
        false => dense::describe(config).map(Chip::Dense),
    }
}

/// Compiles for `existing`, or else for the chip that the config describes. The program has passed the checker.
pub fn compile(config: &Config, graph: &Graph, existing: Option<&Chip>) -> Result<Program> {
    compile_for(ProgramUse::Run, config, graph, existing)
}

/// Gives the same program as [`compile`] without checking it, for a caller that only counts its cycles and its memory.
pub fn compile_for_estimate(config: &Config, graph: &Graph, existing: Option<&Chip>) -> Result<Program> {
    compile_for(ProgramUse::Estimate, config, graph, existing)
}

/// [`compile`], for a caller that knows only fixed-point chips.
pub fn compile_fixed(config: &Config, graph: &Graph, existing: Option<&Chip>) -> Result<FixedProgram> {
    match compile(config, graph, existing)? {
        Program::Fixed(program) => Ok(*program),
        Program::Dense(..) => refuse!("this needs a chip that computes in fixed point, and not one on AXI"),
    }
}

fn compile_for(
    program_use: ProgramUse,
    config: &Config,
    graph: &Graph,
    existing: Option<&Chip>,
) -> Result<Program> {
    require_arithmetic(config, existing)?;
    let (chip, sizing) = match existing {
        Some(Chip::Dense(chip)) => return compile_dense(program_use, config, graph, chip.clone()),
        None if !config.numerics.is_fixed() => {
            return compile_dense(program_use, config, graph, dense::describe(config)?);
        }
        Some(Chip::Fixed(chip)) => (FixedChip::clone(chip), Sizing::Made),
        None if of_config(config).is_sized_to_model(&config.hardware) => {
            (describe_fixed(config, graph.needs())?, Sizing::ToModel)
        }
        None => (describe_fixed(config, graph.needs())?, Sizing::Given),
    };
    passes::run(config, graph, chip, sizing, program_use).map(Program::from)
}

fn compile_dense(
    program_use: ProgramUse,
    config: &Config,
    graph: &Graph,
    chip: DenseChip,
) -> Result<Program> {
    let program = dense::compile(graph, chip.core(), chip.cores(), dense::queue_slots(config)?)?;
    if let Some(most) = config.hardware.memory_bytes.filter(|&most| program.memory_bytes() > most) {
        refuse!(
            "the model needs {} bytes of memory, and hardware.memory_bytes is {most}: raise it, leave it out, or make \
             the model smaller",
            program.memory_bytes()
        );
    }
    if program_use == ProgramUse::Run {
        dense::check(&program)
            .map_err(|fault| Failure::Check(format!("{fault}. Please report it with the config")))?;
    }
    Ok(Program::Dense(chip, program.into()))
}
