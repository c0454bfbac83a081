//! What the compiler asks of a kind of memory.

use super::{Lowering, Task};
use crate::isa::{AddressMap, Chip};

pub trait Target {
    fn address_map(&self, chip: &Chip) -> AddressMap;

    /// The first lines of the data memory, which a program of this length takes.
    fn program_lines(&self, chip: &Chip, instructions: usize) -> usize;

    /// Cuts and orders the tasks to suit the memory. No result may change.
    fn arrange(&self, tasks: Vec<Task>, lowering: &Lowering) -> Vec<Task>;
}

/// How far the chip may follow the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    /// The chip exists, so advice is about the model alone.
    Made,
    /// The config gives its sizes.
    Given,
    /// Its memories shrink to what the program needs.
    ToModel,
}
