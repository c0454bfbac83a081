//! The work and the traffic of a fixed-point chip's instructions, each of which is an *entry* of the program.

use super::{EntryWork, Profile, ProfileCounter};
use crate::{
    compiler::{Entry, FixedProgram, Section},
    data::Example,
    isa::{AddendMode, CausalMask, FixedChip, Loop, Port, Term},
};

impl Profile {
    pub(super) fn fixed_work(&self, program: &FixedProgram, position: usize) -> EntryWork {
        let entry = &program.entries[position];
        let issues = self.counts[position][ProfileCounter::Working as usize];
        EntryWork {
            source: entry.source,
            multiply_adds: self.over_examples(|length| multiply_adds(entry, length)),
            bytes: match program.chip.machine().reads_ram() {
                true => self.ram_bytes(&program.chip, entry, issues),
                false => self.bus_bytes[position],
            },
        }
    }

    /// The bytes that an entry moved through on-chip RAM's ports: the multipliers' inputs in `issues` working cycles,
    /// the values that are added to the sums, and the results.
    fn ram_bytes(&self, chip: &FixedChip, entry: &Entry, issues: u64) -> u64 {
        let Some(instruction) = entry.instruction.compute() else { return 0 };
        let factor_elements = |port| match instruction.operand(port) {
            _ if instruction.term == Term::Zero => 0,
            operand if operand.follows(Loop::Lane) && instruction.is_folded() => 2 * chip.lanes,
            operand if operand.follows(Loop::Lane) => chip.lanes,
            operand if operand.follows(Loop::Row) => instruction.rows_at_once(chip),
            _ => 1,
        };
        // A scatter writes the rows that the tokens name, so the number of its results depends on the tokens. This
        // assumes that no token occurs twice.
        let count = |length: usize| {
            entry.results(&Example::unscored(&Vec::from_iter(0..length as u32))).count() as u64
        };
        let results: u64 = match entry.section {
            Section::Prologue | Section::Epilogue => self.steps * count(1),
            Section::Forward | Section::Backward => self.over_examples(count),
        };
        let addends = if instruction.addend_mode == AddendMode::None { 0 } else { results };
        let factors = issues * (factor_elements(Port::A) + factor_elements(Port::B)) as u64;
        (factors * u64::from(chip.operand_bits) + (addends + results) * u64::from(chip.word_bits)) / 8
    }
}

/// The multiply-adds of an entry that is a matrix product, for an example of `length` tokens. Zero for other
/// entries.
fn multiply_adds(entry: &Entry, length: usize) -> u64 {
    let Some(instruction) = entry.instruction.compute() else { return 0 };
    let is_matrix =
        |port, axis| [axis, Loop::Depth].iter().all(|&axis| instruction.operand(port).follows(axis));
    let is_matrix_product = instruction.term == Term::Product
        && matches!(entry.section, Section::Forward | Section::Backward)
        && [(Port::A, Port::B), (Port::B, Port::A)]
            .iter()
            .any(|&(left, right)| is_matrix(left, Loop::Row) && is_matrix(right, Loop::Lane));
    if !is_matrix_product {
        return 0;
    }
    let indices = |axis: Loop| {
        let range = instruction.range(axis);
        range.start..if range.per_token { length.min(range.last + 1) } else { range.last + 1 }
    };
    let visible = |axis: Loop, lane: usize| {
        let all = indices(axis);
        match instruction.causal {
            CausalMask::FromLane(masked) if masked == axis => (all.start.max(lane)..all.end).len(),
            CausalMask::UpToLane(masked) if masked == axis => (all.start..all.end.min(lane + 1)).len(),
            _ => all.len(),
        }
    };
    indices(Loop::Lane).map(|lane| (visible(Loop::Row, lane) * visible(Loop::Depth, lane)) as u64).sum()
}
