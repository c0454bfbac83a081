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

/// The whole chip. With PSRAM its top is Tiny Tapeout's, called `tiny_tapeout_top`; otherwise it is `NAME_top`.
pub fn build(chip: &Chip, tiny_tapeout_top: &str) -> Result<Definition, Error> {
    match chip.memory {
        Memory::Sram => sram::top(chip),
        Memory::Psram => tiny_tapeout::top(tiny_tapeout_top, &chip.name, &psram::core(chip)?),
    }
}
