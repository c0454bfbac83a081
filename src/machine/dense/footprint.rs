//! What an instruction reads and writes, for an example that fills the context.

use std::ops::Range;

use crate::isa::dense::{
    DenseCore, Factor, Operation, PANEL_BYTES, Source, Strided, Transfer, Vector, Window,
};

/// Some lines of the scratchpad, one set of accumulators, or some bytes of the chip's memory.
#[derive(Clone, Debug)]
pub enum Region {
    Lines(Range<usize>),
    Accumulators(usize),
    /// The bytes in a slot count as if the slot were the first of the queue.
    Bytes(Range<usize>),
}

impl Region {
    /// The rows of the chip's memory that the region touches. A row is 64 bytes of a panel, the least that a store writes.
    pub fn memory_rows(&self) -> Range<usize> {
        match self {
            Self::Bytes(bytes) => bytes.start / PANEL_BYTES..bytes.end.div_ceil(PANEL_BYTES),
            Self::Lines(_) | Self::Accumulators(_) => 0..0,
        }
    }
}

#[derive(Default)]
pub struct Footprint {
    /// What `a`, `b` and `c` read, or what a transfer does.
    pub reads: [Vec<Region>; 3],
    pub writes: Vec<Region>,
}

impl Footprint {
    /// `queue` is the byte at which the queue of examples starts.
    pub fn of(operation: &Operation, core: &DenseCore, queue: usize) -> Self {
        let in_scratchpad =
            |transfer: &Transfer| lines(core, transfer.window, transfer.rows.count, transfer.halfwords);
        match operation {
            Operation::Load(load) => {
                Self { reads: [bytes(load, queue), Vec::new(), Vec::new()], writes: in_scratchpad(load) }
            }
            Operation::Store(store) => {
                Self { reads: [in_scratchpad(store), Vec::new(), Vec::new()], writes: bytes(store, queue) }
            }
            Operation::Multiply(multiply) => {
                let depth = multiply.depth.count;
                let read = |factor: Factor, count: usize| match factor.is_transposed {
                    true => lines(core, factor.window, depth, count),
                    false => lines(core, factor.window, count, depth),
                };
                let reads = [
                    read(multiply.a, multiply.rows.count),
                    read(multiply.b, multiply.columns.count),
                    Vec::new(),
                ];
                Self { reads, writes: vec![Region::Accumulators(multiply.set)] }
            }
            Operation::Vector(vector) => {
                let reads = [vector.a, vector.b, vector.c].map(|source| match source {
                    Source::Constant(_) => Vec::new(),
                    Source::Scratchpad(strided) => strided_lines(core, vector, strided),
                    Source::Accumulators { set } => vec![Region::Accumulators(set)],
                });
                Self { reads, writes: strided_lines(core, vector, vector.out) }
            }
            Operation::Control(_) => Self::default(),
        }
    }
}

/// The lines of a window's first rows, up to so many halfwords along each.
fn lines(core: &DenseCore, window: Window, rows: usize, halfwords: usize) -> Vec<Region> {
    let panels = (window.column + halfwords).div_ceil(core.banks());
    if rows == window.pitch {
        return vec![Region::Lines(window.line..window.line + panels * rows)];
    }
    let starts = (0..panels).map(|panel| window.line + panel * window.pitch);
    starts.map(|start| Region::Lines(start..start + rows)).collect()
}

fn strided_lines(core: &DenseCore, vector: &Vector, strided: Strided) -> Vec<Region> {
    let (last_row, last_column) = strided.element(vector.outer.count - 1, vector.inner.count - 1);
    lines(core, strided.window, last_row + 1, (last_column + 1) * strided.window.halfwords())
}

/// The bytes of a transfer's elements. Nothing writes the scales or the ids that it may also read.
fn bytes(transfer: &Transfer, queue: usize) -> Vec<Region> {
    let start = transfer.address + if transfer.is_in_slot { queue } else { 0 };
    if transfer.ids.is_some() || transfer.is_at_last_position {
        return vec![Region::Bytes(start..start + transfer.panels() * transfer.pitch)];
    }
    let row_bytes = transfer.row_bytes();
    let starts =
        (0..transfer.panels()).map(|panel| start + panel * transfer.pitch + transfer.rows.start * row_bytes);
    starts.map(|start| Region::Bytes(start..start + transfer.rows.count * row_bytes)).collect()
}
