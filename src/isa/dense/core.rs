//! The sizes of a dense core. None of them follows from a model.

use crate::numerics::mx::{BLOCK_LENGTH, Element};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DenseCore {
    pub element: Element,
    /// The cells of the matrix unit, from 1 to 128. Each multiplies one pair of blocks in a cycle.
    pub cells: usize,
    /// The results that the vector unit gives in a cycle: a power of two up to 16, which divides `cells`.
    pub lanes: usize,
    /// The scratchpad's lines. A line has one halfword, which is two bytes, in each bank.
    pub lines: usize,
    /// The width of the AXI master's data: 32, 64, 128 or 256.
    pub bus_bits: u32,
}

impl DenseCore {
    pub const MOST_CELLS: usize = 128;
    pub const MOST_LANES: usize = 16;
    pub const MOST_LINES: usize = 1 << 16;
    /// Four BF16 tiles of a block's length each way, which is the most that one instruction needs.
    pub const FEWEST_SCRATCHPAD_BYTES: usize = 8192;
    /// The sums that each cell keeps in each of its two sets of accumulators.
    pub const ACCUMULATORS: usize = 1024;
    pub const ACCUMULATOR_SETS: usize = 2;
    /// The instructions that can wait in each unit's queue.
    pub const QUEUE_LENGTH: usize = 16;

    /// The multiply-adds of a cycle.
    pub fn multipliers(&self) -> usize {
        self.cells * BLOCK_LENGTH
    }

    /// The scratchpad has one port that reads and one that writes. Each moves a line in a cycle, which is four
    /// cycles' work for the vector unit, so that all units can share them.
    pub fn banks(&self) -> usize {
        4 * self.lanes
    }

    /// The elements that the matrix unit cuts into blocks in a cycle.
    pub fn cutter_width(&self) -> usize {
        2 * self.lanes
    }

    /// The most rows of one matrix product. The matrix unit keeps a block of each row while the columns pass.
    pub fn most_rows(&self) -> usize {
        match self.cells {
            1 => 32,
            2..=15 => 64,
            16..=63 => 128,
            _ => 256,
        }
    }

    /// The scratchpad's size.
    pub fn halfwords(&self) -> usize {
        self.banks() * self.lines
    }

    pub fn scratchpad_bytes(&self) -> usize {
        2 * self.halfwords()
    }

    pub fn bus_bytes(&self) -> usize {
        self.bus_bits as usize / 8
    }
}
