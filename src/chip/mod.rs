//! The chip, written in the HDL.

pub mod link;
#[cfg(test)]
mod periphery_tests;
pub mod psram;
pub mod tiny_tapeout;
