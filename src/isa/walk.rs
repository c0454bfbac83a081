//! How the array walks an instruction's loops: groups of lanes outermost, then rows, then depth.
//!
//! The array computes one *set of sums* at a time, with one sum in each multiplier that the instruction uses.
//!
//! A *lane* is a column of the array of multipliers. An *issue* is one turn of an instruction's loops, in which each
//! multiplier adds one term to its sum. *Write-back* is the unit that turns exact sums into stored results. A
//! *folded* instruction uses the array's first two rows as one row of twice the lanes.

use std::ops::Range;

use super::{ArrayUse, CausalMask, Compute, FixedChip, Loop};

/// A folded instruction uses this many rows of the array for one row of results.
const FOLDED_ROWS: usize = 2;

/// The lanes that work at once, and the rows and depths that they run through.
#[derive(Clone, Debug)]
pub struct LaneGroup {
    pub lanes: Range<usize>,
    pub rows: Range<usize>,
    pub depth: Range<usize>,
}

impl Compute {
    /// The rows of results in a set of sums.
    pub fn rows_at_once(&self, chip: &FixedChip) -> usize {
        if self.array_use == ArrayUse::AllRows { chip.rows } else { 1 }
    }

    /// The lanes of results in a set of sums.
    pub fn lanes_at_once(&self, chip: &FixedChip) -> usize {
        if self.is_folded() { FOLDED_ROWS * chip.lanes } else { chip.lanes }
    }

    /// The cycles that a set of sums takes to enter write-back.
    pub fn drain_cycles(&self, chip: &FixedChip) -> usize {
        match self.array_use {
            _ if !chip.array.drains_rows() => 1,
            ArrayUse::Lanewise if self.takes_log() => chip.logarithm_passes(),
            ArrayUse::Lanewise => 1,
            ArrayUse::Folded => FOLDED_ROWS,
            ArrayUse::AllRows => chip.rows,
        }
    }

    /// Whether the rows of a set of sums may lie in two squares of memory, which are aligned blocks of `side` rows.
    pub fn may_cross_squares(&self, chip: &FixedChip) -> bool {
        let is_aligned = self.rows.start.is_multiple_of(chip.rows) && chip.rows.is_power_of_two();
        self.rows_at_once(chip) > 1 && !is_aligned
    }

    /// The cycles before the first issue of each set of sums, in which an embedding's lookup reads its token.
    pub fn seek_cycles(&self, chip: &FixedChip) -> usize {
        if self.lookup { chip.pipeline().seek_cycles() } else { 0 }
    }

    /// The groups of lanes for an example of `length` tokens. The chip runs every loop at least once, even one that
    /// starts beyond the example's end.
    pub fn lane_groups(&self, chip: &FixedChip, length: usize) -> impl Iterator<Item = LaneGroup> + use<> {
        let lanes_at_once = self.lanes_at_once(chip);
        let first_lane = self.lanes.start / lanes_at_once * lanes_at_once;
        let last_lane = self.lanes.last_in(length).max(first_lane);
        // Only a chip that computes from on-chip RAM skips the indices that the causal mask hides from every lane of
        // a group.
        let skipped = if chip.machine().reads_ram() { self.causal } else { CausalMask::None };
        let Self { rows, depth, .. } = *self;
        (first_lane..=last_lane).step_by(lanes_at_once).map(move |lane| {
            let lanes = lane..lane + lanes_at_once;
            let [rows, depth] = [(Loop::Row, rows), (Loop::Depth, depth)].map(|(axis, range)| {
                let mut start = range.start;
                let mut last = range.last_in(length);
                if skipped == CausalMask::FromLane(axis) {
                    start = start.max(lanes.start);
                } else if skipped == CausalMask::UpToLane(axis) {
                    last = last.min(lanes.end - 1);
                }
                start..last.max(start) + 1
            });
            LaneGroup { lanes, rows, depth }
        })
    }

    /// The cycles in which write-back takes a row of sums.
    pub fn drained_rows(&self, chip: &FixedChip, length: usize) -> u64 {
        let sets = |group: LaneGroup| group.rows.len().div_ceil(self.rows_at_once(chip));
        (self.lane_groups(chip, length).map(sets).sum::<usize>() * self.drain_cycles(chip)) as u64
    }

    /// The cycles that the array spends, without any wait for memory or for another instruction.
    pub fn issue_cycles(&self, chip: &FixedChip, length: usize) -> u64 {
        let rows_at_once = self.rows_at_once(chip);
        let drain_cycles = self.drain_cycles(chip);
        let cycles = |LaneGroup { rows, depth, .. }| {
            // A set of sums cannot complete until the set before it has left the array.
            let cycles_a_set = (self.seek_cycles(chip) + depth.len()).max(drain_cycles);
            (rows.len().div_ceil(rows_at_once) * cycles_a_set) as u64
        };
        self.lane_groups(chip, length).map(cycles).sum()
    }
}
