//! The addresses that the chip works out from an instruction's fields.
//!
//! A *line* is the `side` elements that memory gives in one access. A *panel* is the lines that hold `side` columns
//! of a matrix, one line for each row. The *queue* holds the examples in the chip's memory, each in a *slot*.

use std::ops::Range;

use crate::isa::{Placement, SLOT_LINES};

/// One line that an operand touches.
pub struct TouchedLine {
    pub row: usize,
    pub panel: usize,
    /// A bit for each column of the line that the operand touches.
    pub columns: u64,
    /// The line's number in memory.
    pub line: i64,
}

/// The line that holds one row of one panel. For an operand in the queue, the slot takes the place of the row.
pub fn line_of(placement: Placement, slot: usize, row: usize, panel: usize) -> i64 {
    let row = if placement.queued { slot * SLOT_LINES } else { row };
    placement.line + (row + (panel << placement.pitch)) as i64
}

/// A bit for each of `columns` that lies in `panel`. At least one must.
pub fn column_mask(columns: Range<usize>, panel: usize, side: usize) -> u64 {
    let start = columns.start.saturating_sub(panel * side);
    let end = side.min(columns.end - panel * side);
    u64::MAX >> (u64::BITS as usize - (end - start)) << start
}
