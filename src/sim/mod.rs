//! Runs a chip's Verilog in Verilator or Icarus, and compares it with the golden model.
//!
//! The simulator is a child process that clocks a bench (`tb/`) and takes [`commands`] in batches.
//! A [`Session`] is the host on the other end.

mod bench;
mod build;
mod commands;
mod compare;
mod coverage;
mod host;
mod mismatch;
mod process;
mod profile;
#[cfg(test)]
mod psram_tests;
mod session;
mod stall;
mod stores;

pub use bench::{Design, Options, generated_sources, most_cycles};
pub use build::Simulator;
pub use coverage::Coverage;
pub use mismatch::Mismatch;
pub use profile::ProfileRow;
pub use session::Session;
