//! The dense core: its hardware, its compiler and its cycle model. `isa/dense/` has its instruction set.

mod check;
mod compiler;
mod costs;
mod cycles;
mod describe;
mod durations;
mod footprint;
pub mod hardware;
#[cfg(test)]
mod interpreter;
mod listing;
mod probes;
mod program;
#[cfg(test)]
mod tests;

pub use self::{
    check::check,
    compiler::compile,
    costs::{Buses, DRAM_NANOJOULES_A_BYTE},
    describe::{describe, queue_slots},
    durations::ROUND_TRIP,
    probes::probes,
    program::{DenseEntry, DenseProgram, Home, Part, Queue, Tile},
};
