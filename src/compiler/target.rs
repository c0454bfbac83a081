//! What the compiler needs to know of a kind of machine, and how far it may change the chip.
//!
//! A *machine* is a chip's kind of memory, with the units that reach it. A *line* is the elements that memory gives
//! in one access.

use crate::isa::{AddressMap, FixedChip};

pub trait Target {
    /// The lines that so many instructions take at the start of the data's memory. It is zero if the program is
    /// stored elsewhere.
    fn program_lines(&self, _: &FixedChip, _instructions: usize) -> usize {
        0
    }

    /// Where the host finds the program and the data.
    fn address_map(&self, chip: &FixedChip) -> AddressMap;
}

/// Where the sizes of the chip's memories come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    /// The chip already exists. A refusal may advise changes to the model, but not to the chip.
    Made,
    /// The config gives the sizes.
    Given,
    /// The memories shrink to what the program needs.
    ToModel,
}
