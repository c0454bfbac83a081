//! The dense core: its hardware, its compiler and its cycle model. `isa/dense/` has its instruction set.

mod check;
mod compiler;
mod cycles;
mod durations;
mod footprint;
pub mod hardware;
#[cfg(test)]
mod interpreter;
mod listing;
mod program;
#[cfg(test)]
mod tests;

pub use self::{
    check::check,
    compiler::compile,
    cycles::{DenseCycles, cycles},
    program::{DenseEntry, DenseProgram, Home, Part, Queue, Tile},
};
