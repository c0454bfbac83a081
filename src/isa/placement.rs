//! Where things lie in memory.
//!
//! Memory is a row of *lines*, each `side` elements long. A matrix is cut into *panels* of `side` columns.
//! A panel's rows are consecutive lines, and its neighbour starts `2^pitch` lines on.

use super::Chip;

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
    /// In `Control`, the bit above the rate's shift, which is set in the last example of a step.
    pub const ENDS_STEP_BIT: u32 = 6;
    /// The nine bits above that, which tell a slot that was filled from blank or random memory.
    pub const MARK: u32 = 0x0b5;
    pub const MARK_AT: u32 = 7;
    pub const MARK_BITS: u32 = 9;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// The line of row 0, column 0. It is negative for some matrices of which only a later part is stored.
    pub line: i64,
    pub pitch: u32,
    /// In the queue: the current example's slot is added to the line.
    pub queued: bool,
    /// Where memory has planes, it has a word's and not just an operand's.
    pub wide: bool,
    pub half: Half,
}

/// The part of each word that a matrix has, on a chip that packs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Half {
    #[default]
    Both = 0,
    Low = 1,
    High = 2,
}

impl Chip {
    /// Whether some tensors take fewer planes than others.
    pub fn has_narrow_planes(&self) -> bool {
        self.machine().has_planes() && self.word_bytes() > self.operand_bytes()
    }

    /// The bits of memory that an element takes.
    pub fn element_bits(&self) -> usize {
        if self.machine().has_planes() { self.planar_element_bits() } else { self.word_bits as usize }
    }

    /// The size of so many lines, counting each element once.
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
