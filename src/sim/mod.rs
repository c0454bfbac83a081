//! Runs a chip's Verilog in Verilator or Icarus, and compares it with the golden model, the bit-exact software
//! reference.
//!
//! The simulator is a child process. Its harness (in `tb/`) clocks a test bench that holds the chip, and takes
//! [`commands`] in batches. A [`Session`] sends those commands, and plays the part of the chip's host.

mod bench;
mod build;
mod commands;
mod compare;
mod coverage;
mod dram;
mod link;
mod mismatch;
mod plain;
mod process;
mod profile;
mod session;
mod stall;
mod stores;
#[cfg(test)]
mod tests;

pub use bench::{Options, UnderTest};
#[cfg(test)]
pub(crate) use build::Optimisation;
pub use build::Simulator;
#[cfg(test)]
pub(crate) use commands::Commands;
pub use compare::{EarlierSteps, ReadBack};
pub use coverage::Coverage;
pub use dram::Dram;
pub use link::transfer_cycles;
pub use mismatch::Mismatch;
pub use plain::{PlainEngine, plain_engine};
pub use profile::ProfileRow;
pub use session::Session;
