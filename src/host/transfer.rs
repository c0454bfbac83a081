//! What a host writes to a chip of either arithmetic, and reads back. `fixed.rs` and `dense.rs` have each one's layout.
//!
//! A *block* here is bytes at consecutive addresses. An element's *units* are the integer that stands for it: in fixed
//! point a count of its last bit, and in block-scaled arithmetic the bits of its `f32`.

use std::ops::Range;

use anyhow::Result;

use super::Slot;
use crate::{
    engine::Tensors,
    graph::{Graph, Tensor, TensorId},
    isa::HostBytes,
    machine::Program,
    numerics::Encoding,
};

impl Program {
    /// All that a host loads before the first examples: the code, the weights and the optimizer's state.
    pub fn load_blocks(&self, graph: &Graph, tensors: &Tensors) -> Result<Vec<HostBytes>> {
        match self {
            Self::Fixed(program) => program.load_blocks(graph, tensors),
            Self::Dense(chip, program) => program.load_blocks(chip.id(), tensors),
        }
    }

    /// One of the tensors of [`Self::load_blocks`].
    pub fn value_blocks(&self, graph: &Graph, id: TensorId, tensors: &Tensors) -> Result<Vec<HostBytes>> {
        match self {
            Self::Fixed(program) => program.value_blocks(graph, id, tensors),
            Self::Dense(_, program) => Ok(vec![program.value_block(id, tensors)?]),
        }
    }

    /// The bytes that put `slots` into the queue, from slot `first` on. They must not run past the queue's end.
    pub fn queue_blocks(&self, graph: &Graph, first: usize, slots: &[Slot]) -> Vec<HostBytes> {
        match self {
            Self::Fixed(program) => program.queue_blocks(graph, first, slots),
            Self::Dense(_, program) => program.queue_blocks(first, slots),
        }
    }

    /// Blocks of zeros that cover at least these rows of a tensor, for the host to read into. `slot` is that of the
    /// example which ran last.
    pub fn blank_row_blocks(
        &self,
        graph: &Graph,
        id: TensorId,
        rows: Range<usize>,
        slot: usize,
    ) -> Vec<HostBytes> {
        match self {
            Self::Fixed(program) => program.blank_tensor_blocks(graph, id),
            Self::Dense(_, program) => program.blank_row_blocks(id, rows, slot),
        }
    }

    /// The units of those rows, row after row, from the blocks of [`Self::blank_row_blocks`].
    pub fn read_rows(
        &self,
        graph: &Graph,
        id: TensorId,
        rows: Range<usize>,
        blocks: &[HostBytes],
    ) -> Vec<i32> {
        let columns = graph[id].columns.end;
        match self {
            Self::Fixed(program) => {
                program.read_tensor(graph, id, blocks)[rows.start * columns..rows.end * columns].into()
            }
            Self::Dense(_, program) => {
                program.read_rows(id, rows.len(), blocks).into_iter().map(float_units).collect()
            }
        }
    }
}

/// The units of a value in block-scaled arithmetic.
pub fn float_units(value: f32) -> i32 {
    value.to_bits() as i32
}

/// The units of a value that `tensor` holds exactly.
pub fn units_of(tensor: &Tensor, value: f64) -> i32 {
    match tensor.encoding {
        Encoding::Fixed(_) => tensor.quantize(value),
        Encoding::Mx(_) => float_units(value as f32),
    }
}

/// The real value of an element of `tensor`.
pub fn value_of(tensor: &Tensor, units: i32) -> f64 {
    match tensor.encoding {
        Encoding::Fixed(_) => tensor.value(units),
        Encoding::Mx(_) => f32::from_bits(units as u32).into(),
    }
}
