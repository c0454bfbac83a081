//! An instruction that moves lines between the system's memory and a scratchpad.
//!
//! The *scratchpad* is the on-chip RAM that the chip computes in. A *line* is the `side` words that it gives in one
//! access, and a *half line* is the low or the high half of each of them. A *panel* is the lines that hold `side`
//! columns of a matrix, one line for each row.

use super::{LoopRange, Placement};

/// Moves one half of each word, in some rows of some neighbouring panels of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineTransfer {
    pub direction: TransferDirection,
    /// The rows that move in each panel. The addresses below are those of the row `rows.start`.
    pub rows: LoopRange,
    pub panels: usize,
    /// Where the first line lies in the system's memory, in half lines from the chip's base address.
    pub address: usize,
    pub offset: AddressOffset,
    /// The panels lie `2^system_pitch` half lines apart in the system's memory.
    pub system_pitch: u32,
    /// Where the first line lies in the scratchpad, and which half of the words moves.
    pub scratchpad: Placement,
    /// One bit for the RAM of the scratchpad that holds the lines.
    pub rams: u32,
    /// The transfer starts once fewer than so many earlier instructions have results to write.
    pub wait: u32,
    pub open: OpenTransfers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransferDirection {
    /// From the system's memory to the scratchpad.
    Load,
    Store,
}

/// What the chip adds to a transfer's address as it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressOffset {
    None,
    /// The offset of the current example's slot in the queue of examples.
    Slot,
    /// The token that an earlier instruction loaded into the sequencer's `key` register. This reads one row of an
    /// embedding table.
    Token,
}

/// An instruction starts once at most so many of the earlier loads, and of the earlier stores, are unfinished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpenTransfers {
    pub loads: usize,
    pub stores: usize,
}

impl LineTransfer {
    /// The half lines that move in each panel, for an example of `length` tokens. At least one always does.
    pub fn rows_moved(&self, length: usize) -> usize {
        self.rows.last_in(length).saturating_sub(self.rows.start) + 1
    }

    /// The half lines that move in all panels.
    pub fn half_lines(&self, length: usize) -> usize {
        self.rows_moved(length) * self.panels
    }
}
