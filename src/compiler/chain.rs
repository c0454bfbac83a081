//! Lets an instruction start right behind the instruction whose results it reads, without waiting for them.
//!
//! Only the writer's last few results are still in the pipeline, and the reader seldom needs those first. This
//! compiler pass works out when each is written and read if nothing stalls. A stall can only move a read further
//! behind its write.
//!
//! An *issue* is one turn of an instruction's loops, in which each multiplier adds one term to its sum. A *lane* is a
//! column of the array of multipliers. A *tile* here is the sums that the array computes at one time.

use std::ops::Range;

use super::{Entry, Lowering, Task};
use crate::isa::{Compute, FixedChip, Instruction, LaneGroup, Loop, Operand, Port, Term};

/// For a writer with more groups of lanes, or a model with a longer context, the wait is too small a share of the
/// time to be worth the search.
const MOST_LANE_GROUPS: usize = 64;
const LONGEST_CONTEXT: usize = 256;

/// Chains each instruction that waits for the one just before it, where that is safe. `entries` has one instruction
/// for each of `tasks`, in the same order, and between them the instructions that jump or that load the sequencer's
/// registers.
pub fn chain(entries: &mut [Entry], tasks: &[Task], lowering: &Lowering) {
    let context = lowering.graph.positions.end;
    let positions = Vec::from_iter((0..entries.len()).filter(|&position| entries[position].source.is_some()));
    for (time, position) in positions.into_iter().enumerate() {
        let [writer, reader] = &mut entries[position - 1..=position] else {
            unreachable!("the slice has two entries")
        };
        if writer.source.is_none() {
            continue;
        }
        let (Some(writer), Some(reader)) = (writer.instruction.compute(), reader.instruction.compute_mut())
        else {
            continue;
        };
        if reader.wait != 1 {
            continue;
        }
        if let Some(length) = longest_unsafe_length(writer, reader, lowering.chip, context) {
            reader.chain = length;
            reader.wait = lowering.wait(&tasks[time].node, &tasks[..time], 1);
        }
    }
}

/// The value of [`Compute::chain`] for `reader`: in any longer example, it can follow `writer` without a wait.
/// Gives `None` if too many lengths would need the wait.
fn longest_unsafe_length(
    writer: &Compute,
    reader: &Compute,
    chip: &FixedChip,
    context: usize,
) -> Option<usize> {
    if context > LONGEST_CONTEXT || writer.lane_groups(chip, context).nth(MOST_LANE_GROUPS).is_some() {
        return None;
    }
    let too_short = (1..=context).rev().find(|&length| collides(writer, reader, chip, length)).unwrap_or(1);
    Some(too_short).filter(|&length| length <= Instruction::MAX_CHAIN.min(context / 2))
}

/// The sums that the array computes at one time, and the earliest cycle of their first issue.
struct SumTile {
    rows: Range<usize>,
    lanes: Range<usize>,
    depth: Range<usize>,
    start: usize,
}

impl SumTile {
    fn last_issue(&self) -> usize {
        self.start + self.depth.len() - 1
    }

    /// The rows and the columns of an operand that these sums touch at the depths `depth`.
    fn touches(&self, instruction: &Compute, operand: &Operand, depth: Range<usize>) -> [Range<usize>; 2] {
        let by_token = if instruction.term == Term::OneHotRow { Loop::Row } else { Loop::Depth };
        [operand.row, operand.column].map(|axis| match axis {
            None => 0..1,
            Some(axis) if instruction.lookup && axis == by_token => 0..usize::MAX,
            Some(Loop::Row) => self.rows.clone(),
            Some(Loop::Lane) => self.lanes.clone(),
            Some(Loop::Depth) => depth.clone(),
        })
    }
}

/// The tiles of sums in these groups of lanes, in the order in which the array computes them.
fn tiles(
    instruction: &Compute,
    chip: &FixedChip,
    groups: impl Iterator<Item = LaneGroup>,
) -> impl Iterator<Item = SumTile> {
    let at_once = instruction.rows_at_once(chip);
    let lane_range = instruction.lanes;
    let untimed = groups.flat_map(move |LaneGroup { lanes, rows, depth }| {
        let lanes = lanes.start.max(lane_range.start)..lanes.end.min(lane_range.last + 1);
        let tile = move |row: usize| (row..rows.end.min(row + at_once), lanes.clone(), depth.clone());
        rows.clone().step_by(at_once).map(tile)
    });
    untimed.scan(0, |now, (rows, lanes, depth)| {
        let start = *now + instruction.seek_cycles(chip);
        *now = start + depth.len();
        Some(SumTile { rows, lanes, depth, start })
    })
}

/// An instruction's groups of lanes, cut down to the last rows. The tiles that are left include all that can still
/// be in the pipeline after the instruction's last issue.
fn last_groups(instruction: &Compute, chip: &FixedChip, length: usize) -> Vec<LaneGroup> {
    let mut groups = Vec::from_iter(instruction.lane_groups(chip, length));
    let at_once = instruction.rows_at_once(chip);
    // Tiles complete no faster than their sums can leave the array, and so at least a cycle apart. No more tiles than
    // this can be unwritten.
    let mut wanted = chip.pipeline().readable_after();
    for group in groups.iter_mut().rev() {
        let tiles = group.rows.len().div_ceil(at_once);
        group.rows.start += tiles.saturating_sub(wanted) * at_once;
        wanted = wanted.saturating_sub(tiles);
    }
    groups
}

/// Whether `reader` would read a result of `writer` before it is written, in an example of `length` tokens.
fn collides(writer: &Compute, reader: &Compute, chip: &FixedChip, length: usize) -> bool {
    let out = writer.operand(Port::Out);
    let written = Vec::from_iter(tiles(writer, chip, last_groups(writer, chip, length).into_iter()));
    let reader_starts = written.last().map_or(0, |tile| tile.last_issue() + 1);
    let readable =
        |tile: &SumTile| tile.last_issue() + writer.drain_cycles(chip) - 1 + chip.pipeline().readable_after();
    let pending: Vec<_> = written.iter().filter(|tile| readable(tile) > reader_starts).collect();
    let horizon = pending.last().map_or(0, |tile| readable(tile) - reader_starts);

    let is_early = |tile: &SumTile, port: Port, depth: Range<usize>, time: usize| {
        let operand = reader.operand(port);
        let read = tile.touches(reader, operand, depth);
        let overlaps = |write: &SumTile| {
            let written = write.touches(writer, out, 0..1);
            read.iter()
                .zip(written)
                .all(|(read, written)| read.start < written.end && written.start < read.end)
        };
        operand.rams != 0
            && operand.placement.line == out.placement.line
            && pending.iter().any(|write| readable(write) > reader_starts + time && overlaps(write))
    };
    tiles(reader, chip, reader.lane_groups(chip, length)).take_while(|tile| tile.start < horizon).any(
        |tile| {
            let mut issues = (tile.start..horizon).zip(tile.depth.clone());
            is_early(&tile, Port::Addend, 0..1, tile.last_issue() + chip.pipeline().addend_turn())
                || issues.any(|(time, depth)| {
                    [Port::A, Port::B].into_iter().any(|port| is_early(&tile, port, depth..depth + 1, time))
                })
        },
    )
}
