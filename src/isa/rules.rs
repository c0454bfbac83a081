//! The rules that a chip's numbers must keep. The types rule out the options that a kind of machine cannot have.
//!
//! A *machine* is a chip's kind of memory, with the units that reach it. A *line* is the `side` elements that memory
//! gives in one access. A *square* is `side` consecutive lines, starting at a multiple of `side`. An *operand* is as
//! wide as a multiplier's input, and a *word* is the widest element in memory.

use std::fmt;

use super::{
    CoreSpec, MAX_SIDE, MIN_SIDE, MIN_SIDE_WITH_MACROS, MOST_RAMS, Machine, OnChipRams, PsramWalker,
};
use crate::{
    config::{MAX_DIMENSION, MAX_OPERAND_BITS},
    numerics::{MIN_OPERAND_BITS, MIN_WORD_BITS},
};

/// The clock cycles that a byte takes on a PSRAM's bus, which has four wires and half the chip's clock.
pub const PSRAM_CYCLES_A_BYTE: usize = 4;
/// A word must fit the host's 32-bit port.
const MAX_WORD_BITS: u32 = 32;
/// A sign and one more bit.
const MIN_NARROW_BITS: u32 = 2;

/// The rule that a chip would break.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Impossible(pub(super) &'static str);

impl fmt::Display for Impossible {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "no such chip can be built: {}", self.0)
    }
}

impl std::error::Error for Impossible {}

impl CoreSpec {
    /// Whether the array has the shape that [`super::RamPorts::Dual`] needs to fold, which is to use two rows of
    /// multipliers as one long row.
    pub fn can_fold(&self) -> bool {
        self.rows > 1 && self.rows.is_power_of_two() && self.lanes == self.side
    }

    /// Whether two operands fit a word.
    pub fn can_pack(&self) -> bool {
        self.word_bits.is_multiple_of(2) && self.operand_bits <= self.half_bits()
    }

    /// Whether a PSRAM chip can stream, which is to multiply each byte of the factor `b` as it arrives. A byte of `b`
    /// must be a whole factor, and its products with the rows of a square must take no longer than the byte takes on
    /// the bus.
    pub fn can_stream(&self) -> bool {
        let has_byte_factors = self.operand_bytes() == 1 && self.word_bytes() == 2 && !self.reads_words();
        has_byte_factors && self.side <= PSRAM_CYCLES_A_BYTE * self.rows
    }

    pub fn can_be_compact(&self) -> bool {
        self.can_stream() && self.rows == 1 && self.side == 4
    }
}

pub(super) fn require(holds: bool, rule: &'static str) -> Result<(), Impossible> {
    if holds { Ok(()) } else { Err(Impossible(rule)) }
}

/// The numbers may come from an edited file, so each rule is checked before a later one computes with them.
pub(super) fn check(spec: &CoreSpec, machine: &Machine) -> Result<(), Impossible> {
    check_sizes(spec, machine)?;
    check_widths(spec)?;
    require(
        machine.shared_logarithms().is_none_or(|count| count.is_power_of_two() && count < spec.lanes),
        "the shared logarithms are a power of two below the lanes",
    )?;
    match machine {
        Machine::Sram { rams, .. } | Machine::Macros { rams, .. } => check_rams(spec, rams, machine.folds()),
        Machine::Psram { walker, .. } => check_psram(spec, *walker),
    }
}

fn check_sizes(spec: &CoreSpec, machine: &Machine) -> Result<(), Impossible> {
    let least_side = if machine.has_macros() { MIN_SIDE_WITH_MACROS } else { MIN_SIDE };
    require(spec.side.is_power_of_two(), "the side is a power of two")?;
    require((least_side..=MAX_SIDE).contains(&spec.side), "the side is within its limits")?;
    require(
        spec.lanes.is_power_of_two() && spec.lanes <= spec.side,
        "the lanes are a power of two up to the side",
    )?;
    require((1..=spec.side).contains(&spec.rows), "there are no more rows than the side")?;
    require(spec.queue.is_power_of_two(), "the queue is a power of two")?;
    require(spec.lines <= machine.memory().most_bytes(), "the lines fit the memory")?;
    require(spec.max_dimension <= MAX_DIMENSION, "the largest dimension is within its limit")
}

fn check_widths(spec: &CoreSpec) -> Result<(), Impossible> {
    let CoreSpec { operand_bits, word_bits, narrow_bits, adam_factor_bits, .. } = *spec;
    require(
        (MIN_OPERAND_BITS..=MAX_OPERAND_BITS).contains(&operand_bits),
        "an operand's width is within its limits",
    )?;
    require(
        (MIN_WORD_BITS.max(operand_bits)..=MAX_WORD_BITS).contains(&word_bits),
        "a word holds an operand, and is within its limits",
    )?;
    require(
        narrow_bits.is_none_or(|bits| (MIN_NARROW_BITS..operand_bits).contains(&bits)),
        "narrow multipliers are narrower than an operand",
    )?;
    require(
        adam_factor_bits.is_none_or(|bits| (operand_bits..=word_bits).contains(&bits)),
        "Adam's factor is between an operand and a word",
    )
}

fn check_rams(spec: &CoreSpec, rams: &OnChipRams, folds: bool) -> Result<(), Impossible> {
    let OnChipRams { lines, packs } = rams;
    let two_squares = 2 * spec.side;
    require((1..=MOST_RAMS).contains(&lines.len()), "there are one to three RAMs")?;
    require(
        lines.iter().all(|lines| (two_squares..=spec.lines).contains(lines))
            && lines.iter().sum::<usize>() == spec.lines,
        "the RAMs share out the lines, with at least two squares in each",
    )?;
    require(
        lines[..lines.len() - 1].iter().all(|lines| lines.is_multiple_of(spec.side)),
        "each RAM starts at a square",
    )?;
    require(
        !folds || (spec.can_fold() && lines[0].is_multiple_of(two_squares)),
        "an array that folds has as many lanes as the side, and whole pairs of squares in its first RAM",
    )?;
    require(!packs || spec.can_pack(), "a word that packs holds two operands")
}

fn check_psram(spec: &CoreSpec, walker: PsramWalker) -> Result<(), Impossible> {
    require(
        spec.lanes == 1 && spec.rows.is_power_of_two(),
        "a PSRAM chip has one lane, and a power of two of rows",
    )?;
    require([4, 8].contains(&spec.side), "a PSRAM chip's buffers have a side of 4 or 8")?;
    match walker {
        PsramWalker::Buffered => Ok(()),
        PsramWalker::Streaming => {
            require(spec.can_stream(), "a chip that streams multiplies a byte as fast as it comes")
        }
        PsramWalker::Compact => require(spec.can_be_compact(), "a compact chip streams, with one multiplier"),
    }
}
