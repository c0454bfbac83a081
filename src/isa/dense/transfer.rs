//! The instruction of the load unit and of the store unit.

use super::{Extent, PANEL_BYTES, PANEL_HALFWORDS, Window};
use crate::numerics::mx::BLOCK_LENGTH;

/// Moves rows of neighbouring panels of a [matrix in memory](super::MemoryMatrix), to or from the scratchpad.
///
/// A transfer reads or writes each row of a panel whole. A load drops the halfwords beyond `halfwords`, and a store
/// writes zeros there. An access at or beyond the host's limit is not made, and ends the run with a fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Transfer {
    /// Where the first row that moves lies in the scratchpad. Its column is zero.
    pub window: Window,
    /// The rows in memory.
    pub rows: Extent,
    /// The halfwords that each row has in the scratchpad, from 1 to twice [`Extent::MOST`].
    pub halfwords: usize,
    /// The byte at which row 0 of the first panel lies. This and the other addresses are multiples of 32.
    pub address: usize,
    /// The bytes from one panel to the next.
    pub pitch: usize,
    /// Whether `address` counts from the current slot, and not from the start of the chip's memory.
    pub is_in_slot: bool,
    /// Whether the bytes are among those of which each core has its own. `address` is then that of core 0.
    pub is_spill: bool,
    /// Whether the example's last position is added to each row's index.
    pub is_at_last_position: bool,
    /// For a load from a table: where an array of 32-bit ids lies in the current slot. The row's index then chooses
    /// an id, and that id is the row which is read.
    pub ids: Option<usize>,
    /// For a load of blocks: the byte at which the scale of row 0 of the first panel lies. The scales' panels are a
    /// 32nd of `pitch` apart, which is a multiple of 32 too. Each element becomes a BF16 value, which must hold it
    /// exactly and not be subnormal.
    pub scales: Option<usize>,
}

impl Transfer {
    pub fn panels(&self) -> usize {
        self.halfwords.div_ceil(PANEL_HALFWORDS)
    }

    /// The bytes that cross the bus, for an example of `length` tokens.
    pub fn bus_bytes(&self, length: usize) -> usize {
        self.panels() * self.panel_bytes(length)
    }

    /// The part of [`Self::bus_bytes`] that belongs to one panel. Scales are read 32 at a time.
    pub fn panel_bytes(&self, length: usize) -> usize {
        let rows = self.rows.turns(length);
        let scale_reads = match (self.scales, self.ids) {
            (None, _) => 0,
            (Some(_), Some(_)) => rows,
            (Some(_), None) => (self.rows.start % BLOCK_LENGTH + rows).div_ceil(BLOCK_LENGTH),
        };
        rows * self.row_bytes() + scale_reads * BLOCK_LENGTH
    }

    /// The bytes of one row of a panel, in memory.
    pub fn row_bytes(&self) -> usize {
        if self.scales.is_some() { BLOCK_LENGTH } else { PANEL_BYTES }
    }
}
