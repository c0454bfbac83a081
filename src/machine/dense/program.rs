//! A finished program for a dense core, with the places in memory where a host finds each tensor.
//!
//! The chip's memory holds, in this order: the program, the queue of examples, the tensors that have a *home*, and
//! the tiles that wait there because the scratchpad is full. The program is:
//!
//! ```text
//!           Jump to `forward` or `newest`, if the host asked for one of them
//! step:     the prologue
//! example:  BeginExample, the forward and backward passes, EndExample
//!           the epilogue, EndStep
//! forward:  BeginExample, the weights' copies, the forward pass, Halt
//! newest:   BeginExample, the forward pass for the last position, Halt
//! ```
//!
//! Several cores all run this program. Each jumps over the other cores' examples, and over their shares of the
//! prologue and the epilogue. A barrier lies on each side of the examples. Core 0 runs a forward pass alone.

use std::ops::Range;

use crate::{
    compiler::NodeId,
    graph::{Graph, TensorId},
    isa::dense::{Command, DenseCore, MemoryMatrix, Window},
};

#[derive(Clone, Debug)]
pub struct DenseProgram {
    pub core: DenseCore,
    pub cores: usize,
    /// The graph, with the compiler's own tensors after the original ones.
    pub graph: Graph,
    pub entries: Vec<DenseEntry>,
    pub tiles: Vec<Tile>,
    /// By tensor. A host loads the weights, the optimizer's state and the patterns. It writes the inputs into each
    /// slot, where it then finds the loss. It reads the outputs after a forward pass.
    pub homes: Vec<Option<Home>>,
    pub queue: Queue,
    /// The bytes in which tiles wait, which end the chip's memory. Each core has an equal piece of them.
    pub spill: Range<usize>,
}

/// One instruction, with where it came from.
#[derive(Clone, Copy, Debug)]
pub struct DenseEntry {
    pub command: Command,
    pub part: Part,
    /// The core whose share of a prologue or an epilogue it is in, if there are several cores.
    pub core: Option<usize>,
    /// The node that the instruction computes a piece of, or for which it moves a tile.
    pub source: Option<NodeId>,
    /// The tiles that it reads, as indices of [`DenseProgram::tiles`]: those of `a`, `b` and `c`, or that of a store.
    pub reads: [Option<usize>; 3],
    pub writes: Option<usize>,
    /// For the vector unit: the row and the column of its first result, in the tensor that it writes.
    pub first_result: Option<(usize, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// The jumps with which every run starts.
    Start,
    Prologue,
    Example,
    Epilogue,
    Forward,
    Newest,
}

/// A piece of a tensor that is in the scratchpad whole or not at all.
#[derive(Clone, Debug)]
pub struct Tile {
    pub tensor: TensorId,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub is_wide: bool,
}

impl Tile {
    /// The tile as it lies in the scratchpad from this line on.
    pub fn window(&self, line: usize) -> Window {
        Window { line, pitch: self.rows.len(), column: 0, rotation: 0, is_wide: self.is_wide }
    }

    /// The halfwords of one row.
    pub fn halfwords(&self) -> usize {
        self.columns.len() * self.window(0).halfwords()
    }

    pub fn lines(&self, core: &DenseCore) -> usize {
        self.halfwords().div_ceil(core.banks()) * self.rows.len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home {
    pub matrix: MemoryMatrix,
    /// Whether each slot of the queue has this tensor. Its address then counts from the slot's start.
    pub is_in_slot: bool,
}

/// The slots in which the host puts examples. Both sizes are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Queue {
    pub address: usize,
    pub slots: usize,
    pub slot_bytes: usize,
}

impl DenseProgram {
    /// The bytes of the system's memory that the host must give the chip.
    pub fn memory_bytes(&self) -> usize {
        self.spill.end
    }

    pub fn encode(&self, chip_id: u16) -> Vec<u8> {
        self.entries.iter().flat_map(|entry| entry.command.encode(chip_id)).collect()
    }

    /// The entries of one part, which follow one another.
    pub fn part(&self, part: Part) -> &[DenseEntry] {
        let start = self.entries.iter().position(|entry| entry.part == part).unwrap_or(0);
        let count = self.entries[start..].iter().take_while(|entry| entry.part == part).count();
        &self.entries[start..][..count]
    }

    /// The entries of one part, from each barrier to the next.
    pub fn phases(&self, part: Part) -> impl Iterator<Item = &[DenseEntry]> {
        self.part(part).split_inclusive(|entry| entry.command.operation.is_barrier())
    }

    /// Whether a forward pass for the newest position computes only that one. Otherwise it computes all of them.
    pub fn keeps_keys(&self) -> bool {
        !self.part(Part::Newest).is_empty()
    }
}
