//! The dense core's timing, for a cycle model. The Verilog is built from these numbers, or a test holds it to them.
//!
//! An instruction's *work* is the cycles that it takes among others of its unit that need not wait. Its *latency* is
//! what it takes beyond that when it runs alone, from its start to its finish. Both assume that it has the scratchpad's
//! ports and the bus to itself. The read port serves the matrix unit first, then the store unit, then the vector unit.
//! The write port serves the vector unit before the load unit. The bus reads instructions before a load's data.

use super::{Combine, DenseCore, Multiply, Transfer, Vector, VectorLoop};
use crate::numerics::mx::BLOCK_LENGTH;

/// The cycles from an instruction's finish to the start of one that waits for it.
pub const WAIT: usize = 2;
/// A load's and a store's latency, without the bus's own.
pub const LOAD_LATENCY: usize = 18;
pub const STORE_LATENCY: usize = 18;
pub const VECTOR_LATENCY: usize = 36;
/// A matrix product's latency, without the time in which only its cutter works, or only its later cells.
const PRODUCT_LATENCY: usize = 46;
/// The cycles that a buffer of rows is held beyond its cutting and its passes. There are two such buffers.
const BUFFER_ROUND_TRIP: usize = 28;

/// The cycles from a granted read of the scratchpad to its data, for the vector unit.
pub const SCRATCHPAD_READ: usize = 6;
/// The same for the matrix unit and the store unit. They go first, in that order, and so are granted a cycle earlier.
pub const EARLY_SCRATCHPAD_READ: usize = SCRATCHPAD_READ + 1;
/// The stages of a lane's adder. A sum keeps so many results in each lane, so that the adder never waits.
pub const LANE_ADDER: usize = 4;
/// The stages of a lane's function table, which every `b` passes.
pub const FUNCTION: usize = 9;
/// The stages of the rest of a lane: the product, the term, the adder and the finish.
pub const LANE: usize = 3 + LANE_ADDER;
/// The turns that the vector unit may have between its walker and its lanes.
pub const OPEN_TURNS: usize = 8;
/// The stages of a cell's adder.
pub const CELL_ADDER: usize = 6;
/// The cycles from a block at a cell's input to the write of its accumulator.
pub const CELL: usize = 12 + CELL_ADDER;
/// The cycles from a read of the accumulators by the vector unit to its data.
pub const ACCUMULATOR_READ: usize = 5;
/// The depth of the queue of open bursts, in each direction. One more burst can be open, at the queue's head.
pub const OPEN_BURSTS: usize = 16;
/// The most beats of a burst. Bursts are cut at multiples of so many beats.
pub const LONGEST_BURST: usize = 32;
/// A load starts no burst while so many of its beats are still to come. That fills the bus at up to 100 cycles of
/// latency, and bounds how long a fetch waits behind loads.
pub const OPEN_LOAD_BEATS: usize = 128;
/// The instructions that may have been asked for, and not yet have reached the dispatcher.
pub const FETCHED_AHEAD: usize = 8;

/// A vector instruction's work, and the cycles in which it uses each of the scratchpad's ports.
pub struct VectorWork {
    pub cycles: usize,
    pub reads: usize,
    pub writes: usize,
}

impl DenseCore {
    /// The halfwords that a transfer or the cutter moves in one access of the scratchpad.
    pub fn access_halfwords(&self) -> usize {
        self.banks().min(BLOCK_LENGTH)
    }

    /// The work of a load or a store of at least one row, for an example of `length` tokens. A load from a table also
    /// waits for the bus before each eight ids.
    pub fn transfer_work(&self, transfer: &Transfer, length: usize) -> usize {
        let rows = transfer.rows.turns(length);
        let beats = transfer.panel_bytes(length) / self.bus_bytes();
        let accesses = rows * BLOCK_LENGTH / self.access_halfwords() + 1;
        // An address channel takes a burst in every third cycle.
        transfer.panels() * beats.max(accesses).max(3)
    }

    /// The work and the latency of a matrix product with no empty loop.
    pub fn product_cycles(&self, multiply: &Multiply, length: usize) -> (usize, usize) {
        let [rows, columns, depth] =
            [multiply.rows, multiply.columns, multiply.depth].map(|each| each.turns(length));
        let pieces = |start: usize| (depth - start).min(BLOCK_LENGTH).div_ceil(self.cutter_width());
        let passes = columns.div_ceil(self.cells) * rows.max(self.shortest_pass());
        let first_cuts = |start| (rows + columns.min(self.cells)) * pieces(start);
        // The walker pauses for two cycles in each slice of the depth, and for three more in an instruction's first.
        let cuts = |start| (rows + columns) * pieces(start) + if start == 0 { 5 } else { 2 };
        let slice = |start| passes.max(cuts(start)).max((first_cuts(start) + passes + BUFFER_ROUND_TRIP) / 2);
        let work = (0..depth).step_by(BLOCK_LENGTH).map(slice).sum();
        let last_pass_start =
            (first_cuts(0) + passes - rows.max(self.shortest_pass())).max((rows + columns) * pieces(0));
        (work, (last_pass_start + rows + pieces(0) + self.cells + PRODUCT_LATENCY).saturating_sub(slice(0)))
    }

    /// The work of a vector instruction with no empty loop. It is the most of what the lanes, the scratchpad's read
    /// port and the walker need. The inner loop is cut into strips of as many elements as there are banks.
    pub fn vector_work(&self, vector: &Vector, length: usize) -> VectorWork {
        let banks = self.banks();
        let inner = vector.inner.turns(length);
        let mut outer = vector.outer.start..vector.outer.start + vector.outer.turns(length);
        let [mut beats, mut reads, mut writes, mut all_turns] = [0; 4];
        for first in (0..inner).step_by(banks) {
            let elements = banks.min(inner - first);
            let index = vector.inner.start + first;
            let turns = match vector.key {
                Some(VectorLoop::Outer) => {
                    outer.len().min((index + banks).saturating_sub(outer.start)).max(1)
                }
                _ => outer.len(),
            };
            let last_beats = elements.div_ceil(self.lanes);
            beats += last_beats
                + (turns - 1) * if vector.combine == Combine::Each { last_beats } else { LANE_ADDER };
            for operand in vector.reads() {
                let halfwords = operand.window.halfwords();
                reads += match [VectorLoop::Outer, VectorLoop::Inner].map(|each| operand.follows(each)) {
                    [true, true] => turns * (elements * halfwords).div_ceil(banks),
                    [false, true] => (elements * halfwords).div_ceil(banks),
                    [true, false] => turns.div_ceil(banks) * halfwords,
                    [false, false] => 1,
                };
            }
            let results = if vector.combine == Combine::Each { turns } else { 1 };
            writes += results * (elements * vector.out.window.halfwords()).div_ceil(banks);
            all_turns += turns;
            if vector.key == Some(VectorLoop::Inner) && outer.start <= index && outer.len() > banks {
                outer.start += banks;
            }
        }
        // The walker takes two cycles for a turn, one more for a strip, and three more for an instruction.
        let walk = 2 * all_turns + inner.div_ceil(banks) + 3;
        VectorWork { cycles: beats.max(reads).max(walk), reads, writes }
    }

    /// The bits of an instruction that the dispatcher takes in a cycle.
    pub fn dispatch_bits(&self) -> u32 {
        self.bus_bits.min(64)
    }

    /// The fewest cycles for which the cells keep a group of columns. Each cell needs a cycle of its own to take its
    /// next block, and a sum must be back in its accumulator before it is read again.
    pub fn shortest_pass(&self) -> usize {
        self.cells.max(CELL_ADDER + 4)
    }

    /// The blocks of `b` that may wait for the cells. They keep the cells busy while the next blocks of `a` are cut.
    pub fn column_blocks(&self) -> usize {
        let groups = BLOCK_LENGTH / self.cutter_width() + 2;
        // An FPGA would make a shorter buffer of LUTs.
        (groups.min(8) * self.cells).max(64).next_power_of_two()
    }
}
