//! How long each instruction takes when it has the scratchpad's ports to itself, and how much it uses them.

use crate::{
    isa::dense::{Combine, DenseCore, Multiply, Operation, Transfer, Vector, VectorLoop, timing},
    numerics::mx::BLOCK_LENGTH,
};

/// The cycles from a request on the bus to its data, which `estimate` assumes.
pub const ROUND_TRIP: u64 = 40;
/// The cycles in which a unit's queue and its state machine pass from one instruction to the next.
const HANDOVER: usize = 6;
/// The stages between a transfer's queue and the bus, there and back.
const TRANSFER_STAGES: usize = 20;
/// The stages of the cutter, and of the buffers between it and the cells.
const CUTTER_STAGES: usize = 20;
/// The stages of the vector unit's walker and buffers, and of its write.
const VECTOR_STAGES: usize = 12;
/// A load from a table reads so many ids in one request.
const IDS_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// The cycles until its unit can start the next instruction.
    pub busy: u64,
    /// The further cycles until it has finished.
    pub latency: u64,
    /// The cycles in which it uses the scratchpad's read port, and its write port.
    pub reads: u64,
    pub writes: u64,
}

impl Timing {
    /// For an example of `length` tokens.
    pub fn of(core: &DenseCore, operation: &Operation, length: usize) -> Self {
        match operation {
            Operation::Load(load) => {
                let timing = transfer_timing(core, load, length);
                Self { reads: 0, ..timing }
            }
            Operation::Store(store) => Self { writes: 0, ..transfer_timing(core, store, length) },
            Operation::Multiply(multiply) => multiply_timing(core, multiply, length),
            Operation::Vector(vector) => vector_timing(core, vector, length),
            Operation::Control(_) => Self::new(ROUND_TRIP as usize + TRANSFER_STAGES, 0, 0, 0),
        }
    }

    fn new(busy: usize, latency: usize, reads: usize, writes: usize) -> Self {
        Self {
            busy: busy.max(HANDOVER) as u64,
            latency: latency as u64,
            reads: reads as u64,
            writes: writes as u64,
        }
    }
}

/// The bytes that cross the bus. Scales are read 32 at a time.
pub fn transfer_bytes(transfer: &Transfer, length: usize) -> usize {
    let rows = transfer.rows.turns(length);
    let scale_reads = if transfer.ids.is_some() { rows } else { rows.div_ceil(BLOCK_LENGTH) };
    transfer.panels() * transfer.row_bytes() * (rows + transfer.scales.map_or(0, |_| scale_reads))
}

fn transfer_timing(core: &DenseCore, transfer: &Transfer, length: usize) -> Timing {
    let rows = transfer.rows.turns(length);
    if rows == 0 {
        return Timing::new(0, 0, 0, 0);
    }
    let latency = ROUND_TRIP as usize + TRANSFER_STAGES;
    let accesses = rows * transfer.halfwords.div_ceil(core.access_halfwords());
    let beats = transfer_bytes(transfer, length) / core.bus_bytes();
    let waits_for_ids = transfer.ids.map_or(0, |_| rows.div_ceil(IDS_AT_ONCE) * latency);
    Timing::new(beats.max(accesses) + waits_for_ids, latency, accesses, accesses)
}

fn multiply_timing(core: &DenseCore, multiply: &Multiply, length: usize) -> Timing {
    let [rows, columns, depth] =
        [multiply.rows, multiply.columns, multiply.depth].map(|each| each.turns(length));
    if rows * columns * depth == 0 {
        return Timing::new(0, 0, 0, 0);
    }
    let cells = columns.div_ceil(core.cells) * rows.max(core.shortest_pass());
    let block_lengths = (0..depth).step_by(BLOCK_LENGTH).map(|start| BLOCK_LENGTH.min(depth - start));
    let cuts = block_lengths.map(|elements| elements.div_ceil(core.cutter_width()));
    // For each block of the depth, the cutter or the cells take longer. A read serves the cutter for two cycles.
    let busy: usize = cuts.clone().map(|cut| cells.max((rows + columns) * cut + 2)).sum();
    let reads: usize = cuts.map(|cut| (rows + columns) * cut.div_ceil(2)).sum();
    let first_cut = depth.min(BLOCK_LENGTH).div_ceil(core.cutter_width());
    let before_cells = (rows + columns.min(core.cells)) * first_cut + timing::SCRATCHPAD_READ + CUTTER_STAGES;
    Timing::new(busy, before_cells + core.cells + timing::CELL, reads, 0)
}

/// The vector unit cuts the inner loop into *strips* of a line's length, and takes a *turn* for each index of the
/// outer loop in each strip.
fn vector_timing(core: &DenseCore, vector: &Vector, length: usize) -> Timing {
    /// The walker offers a turn in every second cycle.
    const WALK: usize = 2;
    let outer = vector.outer.turns(length);
    let inner = if outer == 0 { 0 } else { vector.inner.turns(length) };
    let [mut lanes, mut walker, mut reads, mut writes] = [0, HANDOVER, 0, 0];
    for first in (0..inner).step_by(core.banks()) {
        let elements = core.banks().min(inner - first);
        let first_index = vector.inner.start + first;
        let turns = match vector.key {
            None => outer,
            Some(VectorLoop::Outer) => {
                outer.min((first_index + core.banks()).saturating_sub(vector.outer.start))
            }
            Some(VectorLoop::Inner) => outer.saturating_sub(first_index.saturating_sub(vector.outer.start)),
        };
        let turns = turns.max(1);
        let lines = |is_wide: bool| (elements * (1 + usize::from(is_wide))).div_ceil(core.banks());
        let strip_reads: usize = vector
            .reads()
            .map(|operand| match (operand.follows(VectorLoop::Outer), operand.follows(VectorLoop::Inner)) {
                (true, true) => turns * lines(operand.window.is_wide),
                (true, false) => turns.div_ceil(core.banks()) * operand.window.halfwords(),
                (false, _) => lines(operand.window.is_wide),
            })
            .sum();
        let is_each = vector.combine == Combine::Each;
        let beats = if is_each { elements.div_ceil(core.lanes) } else { timing::LANE_ADDER };
        lanes += (turns * beats).max(strip_reads);
        walker += turns * WALK + 1;
        reads += strip_reads;
        writes += lines(vector.out.window.is_wide) * if is_each { turns } else { 1 };
    }
    let latency = VECTOR_STAGES + timing::SCRATCHPAD_READ + timing::FUNCTION + timing::LANE;
    Timing::new(lanes.max(walker), if inner == 0 { 0 } else { latency }, reads, writes)
}
