//! The sizes and the arithmetic that every chip has, and the widths that follow from them.
//!
//! A *line* is the `side` elements that memory gives in one access. An *operand* is as wide as a multiplier's input,
//! and a *word* is the widest element in memory. The *array* of multipliers has rows and *lanes*, its columns. The
//! *queue* holds the examples in the chip's memory, each in a *slot*. *Write-back* adds an *addend*, such as a bias,
//! to each exact sum and rounds it.

use crate::numerics::{GUARD_BITS, LOG_INTEGER_BITS, Tables};

/// The longest line of memory, and so the most rows and the most lanes of an array.
pub const MAX_SIDE: usize = 64;
/// The shortest line of memory.
pub const MIN_SIDE: usize = 4;
/// On-chip RAM has a bank for each element of a line. Each bank takes at least one RAM macro, and a few large macros
/// are smaller than many small ones. So a chip with macros may have shorter lines.
pub const MIN_SIDE_WITH_MACROS: usize = 2;

/// What a chip has whichever kind of memory it uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoreSpec {
    /// The prefix of every module's name.
    pub name: String,
    /// The array of multipliers is `rows` by `lanes`. Its first row also does all work that is no matrix product.
    pub rows: usize,
    pub lanes: usize,
    /// The elements in a line of memory. This is also the number of banks of on-chip RAM, and the side of a PSRAM
    /// chip's square buffers.
    pub side: usize,
    /// The lines of the data memory.
    pub lines: usize,
    /// The most instructions that a program may have.
    pub instructions: usize,
    /// The examples that the queue holds.
    pub queue: usize,
    /// The most indices that a loop may have.
    pub max_dimension: usize,
    /// The width of a factor of a matrix product.
    pub operand_bits: u32,
    /// The width of the widest element in memory, such as a master weight.
    pub word_bits: u32,
    /// With the Adam option, the first row multiplies a word by a factor of this many bits.
    pub adam_factor_bits: Option<u32>,
    /// The first row has the lookup tables for GELU and its slope.
    pub gelu: bool,
    pub stochastic_rounding: bool,
    /// The first row compares token ids as wide as a word, and not just as wide as an operand.
    pub wide_ids: bool,
    /// The width of the multipliers in each row but the first, if they are narrower than an operand.
    pub narrow_bits: Option<u32>,
}

impl CoreSpec {
    pub fn multipliers(&self) -> usize {
        self.rows * self.lanes
    }

    pub fn tables(&self) -> Tables {
        Tables::new(self.operand_bits)
    }

    /// The width of the factors in each row but the first.
    pub fn factor_bits(&self) -> u32 {
        self.narrow_bits.unwrap_or(self.operand_bits)
    }

    /// The widths of `a` and `b` in the array's first row.
    pub fn vector_bits(&self) -> (u32, u32) {
        let a_bits = if self.reads_words() { self.word_bits } else { self.operand_bits };
        let b_bits = self.adam_factor_bits.unwrap_or(self.operand_bits);
        (a_bits, b_bits)
    }

    /// Whether the first row's `a` may be a whole word.
    pub fn reads_words(&self) -> bool {
        self.adam_factor_bits.is_some() || self.wide_ids
    }

    /// The width of a loop's index.
    pub fn index_bits(&self) -> u32 {
        index_bits_for(self.max_dimension)
    }

    /// The width of a line's number.
    pub fn line_bits(&self) -> u32 {
        bits_to_count(self.lines)
    }

    /// The width of a column's number within a line.
    pub fn side_bits(&self) -> u32 {
        self.side.ilog2()
    }

    /// The width of the program counter.
    pub fn counter_bits(&self) -> u32 {
        bits_to_count(self.instructions)
    }

    /// The width of a slot's number in the queue.
    pub fn slot_bits(&self) -> u32 {
        self.queue.ilog2()
    }

    /// The width of an operand's [`super::Placement::pitch`].
    pub fn pitch_bits(&self) -> u32 {
        /// The queue's lines can outnumber a loop's indices. A pitch of this many bits allows a queue of up to 32,768
        /// lines.
        const LEAST_PITCH_BITS: u32 = 4;
        bits_to_count(self.index_bits() as usize + 1).max(LEAST_PITCH_BITS)
    }

    /// The width that holds the longest dot product of factors of `factor_bits`.
    pub fn dot_product_bits(&self, factor_bits: u32) -> u32 {
        2 * factor_bits + self.index_bits() - 1
    }

    /// The width that holds any sum: a dot product, one product of the first row, or the first row's `a` times the
    /// largest power of two that a logarithm can ask for.
    pub fn sum_bits(&self) -> u32 {
        let (a_bits, b_bits) = self.vector_bits();
        let octaves = 1 << LOG_INTEGER_BITS;
        self.dot_product_bits(self.operand_bits).max(a_bits + b_bits).max(a_bits + octaves)
    }

    /// Write-back aligns a sum or an addend with a fixed shift left of this many bits, and then a variable shift
    /// right. So one shifter serves for both directions.
    pub fn lift_bits(&self) -> u32 {
        GUARD_BITS + self.word_bits - 2
    }

    /// The width of an aligned addend, which may reach well beyond the result's range.
    pub fn aligned_bits(&self) -> u32 {
        GUARD_BITS + self.word_bits + Tables::log_fraction_for(self.operand_bits)
    }

    pub fn operand_bytes(&self) -> usize {
        self.operand_bits.div_ceil(8) as usize
    }

    pub fn word_bytes(&self) -> usize {
        self.word_bits.div_ceil(8) as usize
    }

    /// The width of a [`super::Half`] of a word.
    pub fn half_bits(&self) -> u32 {
        self.word_bits / 2
    }

    /// The bits that an element takes in a memory that has a plane for each byte. The number of planes is a power
    /// of two, so that the top bits of an address choose the plane.
    pub fn planar_element_bits(&self) -> usize {
        8 * self.word_bytes().next_power_of_two()
    }
}

/// The width of an index of a loop that has at most `max_dimension` indices.
pub(super) fn index_bits_for(max_dimension: usize) -> u32 {
    bits_to_count(max_dimension + 1)
}

/// The width of a counter from 0 to `count - 1`.
pub(super) fn bits_to_count(count: usize) -> u32 {
    (usize::BITS - count.saturating_sub(1).leading_zeros()).max(1)
}
