//! The chip, written in the HDL.
//!
//! `sequencer` and `datapath` are the core. `sram` and `psram` each give it a memory, the walker that suits
//! that memory, and a host port.

mod datapath;
mod fields;
mod indices;
pub mod link;
#[cfg(test)]
mod periphery_tests;
pub mod pipeline;
pub mod psram;
mod sequencer;
mod sram;
#[cfg(test)]
mod tests;
pub mod tiny_tapeout;
pub mod uart_top;
mod wiring;

use crate::{
    config::Memory,
    hdl::{Definition, Error},
    isa::Chip,
};

/// The whole chip. With PSRAM its top is Tiny Tapeout's.
pub fn build(chip: &Chip) -> Result<Definition, Error> {
    match chip.memory {
        Memory::Sram => sram::top(chip),
        Memory::Psram => tiny_tapeout::top(&chip.top_name(), &chip.name, &psram::core(chip)?),
    }
}
