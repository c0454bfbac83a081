//! Runs a chip's Verilog in Verilator or Icarus.

mod build;
mod commands;
mod process;
#[cfg(test)]
mod psram_tests;
