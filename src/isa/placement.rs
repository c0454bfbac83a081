//! Where matrices and examples lie in memory.
//!
//! Memory is a sequence of *lines*, each `side` elements long. A matrix is cut into *panels* of `side` columns.
//! A panel's rows are consecutive lines, and the next panel starts `2^pitch` lines later.
//!
//! The *queue* holds the examples in the chip's memory, each in a *slot*. An *operand* is as wide as a multiplier's
//! input, and a *word* is the widest element in memory. A memory with *planes* keeps each byte of an element in a
//! region of its own. A chip that *packs* can keep an operand in each half of a word.

use super::FixedChip;

/// Each example in the queue has this many lines, in the order of [`SlotLine`].
pub const SLOT_LINES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotLine {
    Tokens,
    Targets,
    TargetWeights,
    LastPosition,
    Key,
    Control,
    Rate,
    Decay,
}

impl SlotLine {
    pub const ALL: [Self; SLOT_LINES] = {
        use SlotLine::*;
        [Tokens, Targets, TargetWeights, LastPosition, Key, Control, Rate, Decay]
    };
    /// The bit of the `Control` line that is set in the last example of a step. The learning rate's exponent, as a
    /// shift, lies below it.
    pub const ENDS_STEP_BIT: u32 = 6;
    /// The host writes this into the `Control` line, above `ENDS_STEP_BIT`. Without it the chip faults, so it never
    /// trains on a slot that was not filled.
    pub const MARK: u32 = 0x0b5;
    pub const MARK_AT: u32 = 7;
    pub const MARK_BITS: u32 = 9;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// The line of row 0, column 0. If only a later part of the matrix is stored, this is where that element would lie,
    /// and it may be negative.
    pub line: i64,
    /// The panels lie `2^pitch` lines apart.
    pub pitch: u32,
    /// The matrix lies in the queue. The chip adds the lines of the slots before the current one.
    pub queued: bool,
    /// In a memory with planes, the matrix has all planes of a word, and not just those of an operand.
    pub wide: bool,
    pub half: Half,
}

/// The part of each word that a matrix takes, on a chip that packs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Half {
    #[default]
    Both = 0,
    Low = 1,
    High = 2,
}

impl FixedChip {
    /// Whether an operand takes fewer planes than a word.
    pub fn has_narrow_planes(&self) -> bool {
        self.machine().has_planes() && self.word_bytes() > self.operand_bytes()
    }

    /// The bits of memory that an element takes.
    pub fn element_bits(&self) -> usize {
        if self.machine().has_planes() { self.planar_element_bits() } else { self.word_bits as usize }
    }

    /// The size of so many lines, with all of their planes.
    pub fn bytes_of(&self, lines: usize) -> usize {
        (lines * self.side * self.element_bits()).div_ceil(8)
    }

    /// The size of the data memory.
    pub fn memory_bytes(&self) -> usize {
        self.bytes_of(self.lines)
    }

    /// An element's place among all elements: `line * side + column within the line`.
    pub fn element_index(&self, placement: Placement, row: usize, column: usize) -> usize {
        let line = placement.line + row as i64 + (((column / self.side) as i64) << placement.pitch);
        line as usize * self.side + column % self.side
    }
}
