//! The dense core's timing, for a cycle model. The Verilog is built from these numbers, or a test holds it to them.

use super::DenseCore;
use crate::numerics::mx::BLOCK_LENGTH;

/// The cycles from a granted read of the scratchpad to its data.
pub const SCRATCHPAD_READ: usize = 6;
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
/// The bursts that may be open in each direction.
pub const OPEN_BURSTS: usize = 16;
/// The most beats of a burst. Bursts are cut at multiples of so many beats.
pub const LONGEST_BURST: usize = 32;
/// A load starts no burst while so many of its beats are still to come. That fills the bus at up to 100 cycles of
/// latency, and bounds how long a fetch waits behind loads.
pub const OPEN_LOAD_BEATS: usize = 128;
/// The instructions that may have been asked for, and not yet have reached the dispatcher.
pub const FETCHED_AHEAD: usize = 8;

impl DenseCore {
    /// The halfwords that a transfer or the cutter moves in one access of the scratchpad.
    pub fn access_halfwords(&self) -> usize {
        self.banks().min(BLOCK_LENGTH)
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
        (groups * self.cells).min((8 * self.cells).max(32)).next_power_of_two()
    }
}
