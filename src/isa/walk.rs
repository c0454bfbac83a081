//! How the array walks an instruction's loops: groups of lanes outermost, then blocks of rows, then depth.

use std::ops::Range;

use super::{Chip, Instruction, Loop, Transfer};

/// The lanes that work at once, and the rows and depths that they run through.
#[derive(Clone, Debug)]
pub struct LaneGroup {
    pub lanes: Range<usize>,
    pub rows: Range<usize>,
    pub depth: Range<usize>,
}

impl Instruction {
    pub fn rows_at_once(&self, chip: &Chip) -> usize {
        if self.lanewise || self.folded { 1 } else { chip.rows }
    }

    /// The cycles for which write-back is given over to a block of sums.
    pub fn drain_cycles(&self, chip: &Chip) -> usize {
        match self.lanewise {
            _ if !chip.array.drains_rows() => 1,
            true if self.takes_log() => chip.logarithm_passes(),
            true => 1,
            false if self.folded => 2,
            false => chip.rows,
        }
    }

    /// Whether a block of its rows may lie in two squares of memory.
    pub fn may_cross_squares(&self, chip: &Chip) -> bool {
        self.rows_at_once(chip) > 1
            && !(self.rows.start.is_multiple_of(chip.rows) && chip.rows.is_power_of_two())
    }

    /// The cycles before each block's first issue.
    pub fn seek_cycles(&self, chip: &Chip) -> usize {
        if self.lookup { chip.pipeline().seek_cycles() } else { 0 }
    }

    /// For an example of `length` tokens. Every loop runs at least once.
    pub fn lane_groups(&self, chip: &Chip, length: usize) -> impl Iterator<Item = LaneGroup> + use<> {
        let (instruction, skips_masked) = (*self, chip.machine().reads_ram());
        let last = move |axis: Loop| {
            let range = instruction.range(axis);
            if range.per_token { range.last.min(length - 1) } else { range.last }
        };
        let lanes = if self.folded { 2 * chip.lanes } else { chip.lanes };
        let first_lane = self.lanes.start / lanes * lanes;
        (first_lane..=last(Loop::Lane).max(first_lane)).step_by(lanes).map(move |lane| {
            let [rows, depth] = [Loop::Row, Loop::Depth].map(|axis| {
                let (start, last) = (instruction.range(axis).start, last(axis));
                let (start, last) =
                    match (skips_masked && instruction.causal == Some(axis), instruction.causal_from) {
                        (false, _) => (start, last),
                        (true, true) => (lane.max(start), last),
                        (true, false) => (start, last.min(lane + lanes - 1)),
                    };
                start..last.max(start) + 1
            });
            LaneGroup { lanes: lane..lane + lanes, rows, depth }
        })
    }

    /// The cycles in which write-back takes a row.
    pub fn drained_rows(&self, chip: &Chip, length: usize) -> u64 {
        let blocks =
            self.lane_groups(chip, length).map(|group| group.rows.len().div_ceil(self.rows_at_once(chip)));
        (blocks.sum::<usize>() * self.drain_cycles(chip)) as u64
    }

    /// The cycles that the array spends, without waits for memory and for other instructions.
    pub fn issue_cycles(&self, chip: &Chip, length: usize) -> u64 {
        let (rows_at_once, draining) = (self.rows_at_once(chip), self.drain_cycles(chip));
        let cycles = |LaneGroup { rows, depth, .. }| {
            (rows.len().div_ceil(rows_at_once) * (self.seek_cycles(chip) + depth.len()).max(draining)) as u64
        };
        if self.transfer == Transfer::None { self.lane_groups(chip, length).map(cycles).sum() } else { 0 }
    }

    /// The half lines that a transfer moves from each panel, and its panels.
    pub fn transfer_size(&self, length: usize) -> [usize; 2] {
        let last = if self.rows.per_token { self.rows.last.min(length - 1) } else { self.rows.last };
        let rows = if self.transfer == Transfer::None { 0 } else { last.saturating_sub(self.rows.start) + 1 };
        [rows, self.lanes.last + 1]
    }
}
