//! What the compiler asks of a kind of memory.

use anyhow::Result;

use super::{Lowering, Program, Task};
use crate::{config::Config, graph::Graph, isa::Chip};

pub trait Target {
    /// Adds the tasks and the tensors that this memory needs. No result may change.
    fn prepare(&self, tasks: Vec<Task>, _: &mut Graph, _: &Chip) -> Vec<Task> {
        tasks
    }

    /// Cuts and orders the tasks to suit the memory, places their tensors, and lowers them.
    fn assemble(
        &self,
        config: &Config,
        tasks: Vec<Task>,
        lowering: &Lowering,
        sizing: Sizing,
    ) -> Result<Program>;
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
