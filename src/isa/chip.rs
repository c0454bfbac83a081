//! The description of a chip: all that its Verilog depends on.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Link, Options, Pipeline};
use crate::{
    config::{Memory, ProcessName},
    numerics::{GUARD_BITS, Tables},
};

/// The version of the instruction set, which `chip.toml` records and the ID covers.
pub const ISA_VERSION: u32 = 2;
/// One for each read port.
pub const MOST_RAMS: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chip {
    /// The prefix of every module.
    pub name: String,
    /// The top module of a chip on Tiny Tapeout's pins, by which a shuttle knows it, unless that follows from the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub top: Option<String>,
    pub memory: Memory,
    /// Whose latches or RAM macros the Verilog names.
    #[serde(default, skip_serializing_if = "ProcessName::is_default")]
    pub process: ProcessName,
    pub clock_mhz: f64,
    /// The MAC array is `rows` by `lanes`. Its first row also does the vector work.
    pub rows: usize,
    pub lanes: usize,
    /// Elements in a line of memory: the number of banks, or the side of the buffers.
    pub side: usize,
    pub lines: usize,
    pub instructions: usize,
    /// Examples in the queue.
    pub queue: usize,
    pub max_dimension: usize,
    pub operand_bits: u32,
    pub word_bits: u32,
    /// With the Adam option, the first row multiplies a word by this many bits.
    pub adam_factor_bits: Option<u32>,
    pub gelu: bool,
    pub stochastic_rounding: bool,
    /// The first row compares token ids of up to a word.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wide_ids: bool,
    /// The width of the multipliers in each row but the first, if they are narrower than an operand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub narrow_bits: Option<u32>,
    /// The logarithm units, if the lanes share them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_logarithms: Option<usize>,
    /// The array's first two rows can also work side by side, as one row of twice the lanes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub folds: bool,
    /// The lines of each on-chip RAM, in the order of their addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rams: Vec<usize>,
    /// Each of them either reads or writes in a cycle.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub single_port: bool,
    /// Each half of a word can hold a narrow element of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub packs: bool,
    /// The width of an AXI master's data. On-chip RAM is then a scratchpad.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bus_bits: Option<u32>,
    /// `b` and the addend go to the arithmetic byte by byte, as they come off the bus.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub streams: bool,
    /// It keeps one square of `a` in place of two, sums two rows of results at a time, and takes four cycles to round a result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compact: bool,
    /// They follow from `memory`.
    #[serde(skip)]
    pub options: Options,
}

impl Chip {
    /// Rounded up, so that a simulated clock is never faster than the chip's.
    pub fn half_period_ps(&self) -> u64 {
        (500_000.0 / self.clock_mhz).ceil() as u64
    }

    /// What the chip reports, and what a program checks first. The name and the clock do not change it.
    pub fn id(&self) -> u16 {
        let facts = [
            ISA_VERSION as usize,
            self.memory as usize,
            self.rows,
            self.lanes,
            self.side,
            self.lines,
            self.instructions,
            self.queue,
            self.index_bits() as usize,
            self.operand_bits as usize,
            self.word_bits as usize,
            self.adam_factor_bits.unwrap_or(0) as usize,
            usize::from(self.gelu),
            usize::from(self.stochastic_rounding),
        ];
        // An option that a chip lacks adds nothing, so chips keep their IDs as options are added.
        let named = |name: &str, is_present: bool| is_present.then(|| name.to_owned());
        let options = [
            named("wide_ids", self.wide_ids),
            self.narrow_bits.map(|bits| format!("narrow_bits {bits}")),
            self.shared_logarithms.map(|count| format!("shared_logarithms {count}")),
            named("folds", self.folds),
            named("single_port", self.single_port),
            named("packs", self.packs),
            named("streams", self.streams),
            named("compact", self.compact),
            self.bus_bits.map(|bits| format!("bus_bits {bits}")),
            named("program_in_data", self.options.has_program_in_data),
        ];
        let rams = self.rams.iter().map(|lines| format!("ram {lines}"));
        let options = Vec::from_iter(options.into_iter().flatten().chain(rams)).join(", ");
        let facts = facts.map(|fact| (fact as u64).to_le_bytes());
        let digest = Sha256::new().chain_update(facts.as_flattened()).chain_update(options).finalize();
        // All zeros and all ones are what a host reads when no chip answers.
        u16::from_le_bytes([digest[0], digest[1]]).clamp(1, u16::MAX - 1)
    }

    pub fn top_name(&self) -> String {
        match self.options.link {
            Link::Wishbone => format!("{}_top", self.name),
            Link::Spi => self.top.clone().unwrap_or_else(|| format!("tt_um_{}", self.name)),
        }
    }

    pub fn pipeline(&self) -> Pipeline {
        self.options.pipeline
    }

    pub fn multipliers(&self) -> usize {
        self.rows * self.lanes
    }

    /// The width of the factors in each row but the first.
    pub fn factor_bits(&self) -> u32 {
        self.narrow_bits.unwrap_or(self.operand_bits)
    }

    /// The RAMs, one bit each, in which a run for the array's rows may go on into the next square, as an attention
    /// head's features do. Two rows seldom need that, and the RAM that a folded array reads cannot.
    pub fn crossing_rams(&self) -> u32 {
        match self.rows {
            1 => 0,
            2 if self.folds => 0,
            _ => u32::MAX << u32::from(self.folds),
        }
    }

    /// The squares of `a` that a chip that streams can keep.
    pub fn kept_squares(&self) -> usize {
        if self.compact { 1 } else { 2 }
    }

    /// The rows of results that a chip with planes sums at a time.
    pub fn block_rows(&self) -> usize {
        if self.compact { 2 } else { self.side }
    }

    /// The cycles from one result to the next, in each lane of write-back.
    pub fn cycles_a_result(&self) -> usize {
        if self.compact { 4 } else { 1 }
    }

    pub fn logarithms(&self) -> usize {
        self.shared_logarithms.unwrap_or(self.lanes)
    }

    /// The cycles that a row of logarithms spends in write-back.
    pub fn logarithm_passes(&self) -> usize {
        self.lanes / self.logarithms()
    }

    pub fn tables(&self) -> Tables {
        Tables::new(self.operand_bits)
    }

    /// The width of a loop's index.
    pub fn index_bits(&self) -> u32 {
        bits_to_count(self.max_dimension + 1)
    }

    pub fn line_bits(&self) -> u32 {
        bits_to_count(self.lines)
    }

    pub fn side_bits(&self) -> u32 {
        self.side.ilog2()
    }

    pub fn counter_bits(&self) -> u32 {
        bits_to_count(self.instructions)
    }

    pub fn slot_bits(&self) -> u32 {
        self.queue.ilog2()
    }

    /// The widths of `a` and `b` in the array's first row.
    pub fn vector_bits(&self) -> (u32, u32) {
        let a = if self.reads_words() { self.word_bits } else { self.operand_bits };
        (a, self.adam_factor_bits.unwrap_or(self.operand_bits))
    }

    /// Whether the first row's `a` may be a whole word.
    pub fn reads_words(&self) -> bool {
        self.adam_factor_bits.is_some() || self.wide_ids
    }

    /// The width of an operand's pitch, which is the logarithm of its rows.
    pub fn pitch_bits(&self) -> u32 {
        bits_to_count(self.index_bits() as usize + 1).max(4)
    }

    /// Holds the longest dot product of factors of so many bits.
    pub fn dot_product_bits(&self, factor_bits: u32) -> u32 {
        2 * factor_bits + self.index_bits() - 1
    }

    /// Holds any sum: that, a product of the first row, or its `a` scaled by sixteen octaves.
    pub fn sum_bits(&self) -> u32 {
        let (a, b) = self.vector_bits();
        self.dot_product_bits(self.operand_bits).max(a + b).max(a + 16)
    }

    /// A sum or an addend is aligned by a shift left of this many bits, then a variable shift right.
    pub fn lift_bits(&self) -> u32 {
        GUARD_BITS + self.word_bits - 2
    }

    /// The width of an aligned addend, which may reach well beyond the result's range.
    pub fn aligned_bits(&self) -> u32 {
        GUARD_BITS + self.word_bits + Tables::log_fraction_for(self.operand_bits)
    }
}

/// The width of a counter from 0 to `count - 1`.
pub(super) fn bits_to_count(count: usize) -> u32 {
    (usize::BITS - count.saturating_sub(1).leading_zeros()).max(1)
}
