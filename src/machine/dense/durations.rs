//! How long each instruction takes when it has the scratchpad and the bus to itself.

use crate::{
    isa::dense::{Combine, DenseCore, Multiply, Operation, Transfer, Vector, VectorLoop},
    numerics::mx::BLOCK_LENGTH,
};

/// The cycles from a request on the bus to its data, which `estimate` assumes.
pub const ROUND_TRIP: u64 = 40;

#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// The cycles until its unit can start the next instruction.
    pub busy: u64,
    /// The further cycles until it has finished.
    pub latency: u64,
}

impl Timing {
    /// For an example of `length` tokens.
    pub fn of(core: &DenseCore, operation: &Operation, length: usize) -> Self {
        match operation {
            Operation::Load(transfer) | Operation::Store(transfer) => transfer_timing(core, transfer, length),
            Operation::Multiply(multiply) => multiply_timing(core, multiply, length),
            Operation::Vector(vector) => vector_timing(core, vector, length),
            Operation::Control(_) => Self { busy: ROUND_TRIP, latency: 0 },
        }
    }
}

pub fn transfer_bytes(transfer: &Transfer, length: usize) -> usize {
    let rows = transfer.rows.turns(length);
    let scale_rows = if transfer.ids.is_some() { rows } else { rows.div_ceil(BLOCK_LENGTH) };
    transfer.panels() * transfer.row_bytes() * (rows + transfer.scales.map_or(0, |_| scale_rows))
}

fn transfer_timing(core: &DenseCore, transfer: &Transfer, length: usize) -> Timing {
    let lines = transfer.rows.turns(length) * transfer.halfwords.div_ceil(core.banks().min(32));
    Timing {
        busy: (transfer_bytes(transfer, length) / core.bus_bytes()).max(lines) as u64 + 2,
        latency: ROUND_TRIP + 12,
    }
}

fn multiply_timing(core: &DenseCore, multiply: &Multiply, length: usize) -> Timing {
    let [rows, columns, depth] =
        [multiply.rows, multiply.columns, multiply.depth].map(|each| each.turns(length));
    let blocks = depth.div_ceil(BLOCK_LENGTH) * usize::from(rows * columns > 0);
    let cells = columns.div_ceil(core.cells) * rows.max(core.cells);
    let cutter = (rows + columns) * BLOCK_LENGTH / core.cutter_width();
    Timing {
        busy: (blocks * cells.max(cutter)) as u64 + 2,
        latency: (rows * BLOCK_LENGTH / core.cutter_width()) as u64 + 50,
    }
}

fn vector_timing(core: &DenseCore, vector: &Vector, length: usize) -> Timing {
    let outer = vector.outer.turns(length);
    let inner = vector.inner.turns(length);
    let row = |turn: usize| match vector.key {
        Some(VectorLoop::Inner) => {
            inner.min((vector.outer.start + turn + 1).saturating_sub(vector.inner.start))
        }
        _ => inner,
    };
    let least = if vector.combine == Combine::Each { 1 } else { 6 };
    let busy: usize = (0..outer).map(|turn| row(turn).div_ceil(core.lanes).max(least)).sum();
    Timing { busy: busy as u64 + 4, latency: 25 }
}
