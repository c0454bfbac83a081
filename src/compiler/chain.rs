//! Lets an instruction start at once behind the one whose results it reads.
//!
//! Only the last few results are still in the pipeline, and they are seldom the first to be read. Whatever else
//! stalls either instruction only moves a write further ahead of its read.

use std::ops::Range;

use super::{Entry, Lowering, Task};
use crate::isa::{Chip, Compute, Instruction, LaneGroup, Loop, Operand, Port, Term};

/// Beyond these a wait is too small a share to be worth the search.
const MOST_LANE_GROUPS: usize = 64;
const LONGEST_CONTEXT: usize = 256;

/// Chains each instruction that waits for the one just before it, where that is safe. `entries` has one instruction
/// for each of `tasks`, in the same order, and control instructions and captures between them.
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
fn longest_unsafe_length(writer: &Compute, reader: &Compute, chip: &Chip, context: usize) -> Option<usize> {
    if context > LONGEST_CONTEXT || writer.lane_groups(chip, context).nth(MOST_LANE_GROUPS).is_some() {
        return None;
    }
    let too_short = (1..=context).rev().find(|&length| collides(writer, reader, chip, length)).unwrap_or(1);
    Some(too_short).filter(|&length| length <= Instruction::MAX_CHAIN.min(context / 2))
}

/// One block of sums, and when its first issue is, at the soonest.
struct Block {
    rows: Range<usize>,
    lanes: Range<usize>,
    depth: Range<usize>,
    start: usize,
}

impl Block {
    fn last_issue(&self) -> usize {
        self.start + self.depth.len() - 1
    }

    /// The rows and the columns of an operand that the block touches at these depths.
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

/// The blocks of these groups of lanes, one after another.
fn blocks(
    instruction: &Compute,
    chip: &Chip,
    groups: impl Iterator<Item = LaneGroup>,
) -> impl Iterator<Item = Block> {
    let (at_once, lane_range) = (instruction.rows_at_once(chip), instruction.lanes);
    let untimed = groups.flat_map(move |LaneGroup { lanes, rows, depth }| {
        let lanes = lanes.start.max(lane_range.start)..lanes.end.min(lane_range.last + 1);
        let block = move |row: usize| (row..rows.end.min(row + at_once), lanes.clone(), depth.clone());
        rows.clone().step_by(at_once).map(block)
    });
    untimed.scan(0, |now, (rows, lanes, depth)| {
        let start = *now + instruction.seek_cycles(chip);
        *now = start + depth.len();
        Some(Block { rows, lanes, depth, start })
    })
}

/// The end of an instruction's loops, with all the blocks that can still be in the pipeline after it.
fn last_groups(instruction: &Compute, chip: &Chip, length: usize) -> Vec<LaneGroup> {
    let (mut groups, at_once) =
        (Vec::from_iter(instruction.lane_groups(chip, length)), instruction.rows_at_once(chip));
    // Blocks are at least their drain apart, so that the last row of one is written before the next one's first.
    let mut wanted = chip.pipeline().readable_after();
    for group in groups.iter_mut().rev() {
        let blocks = group.rows.len().div_ceil(at_once);
        group.rows.start += blocks.saturating_sub(wanted) * at_once;
        wanted = wanted.saturating_sub(blocks);
    }
    groups
}

fn collides(writer: &Compute, reader: &Compute, chip: &Chip, length: usize) -> bool {
    let out = writer.operand(Port::Out);
    let written = Vec::from_iter(blocks(writer, chip, last_groups(writer, chip, length).into_iter()));
    let reader_starts = written.last().map_or(0, |block| block.last_issue() + 1);
    let readable =
        |block: &Block| block.last_issue() + writer.drain_cycles(chip) - 1 + chip.pipeline().readable_after();
    let pending: Vec<_> = written.iter().filter(|block| readable(block) > reader_starts).collect();
    let horizon = pending.last().map_or(0, |block| readable(block) - reader_starts);

    let is_early = |block: &Block, port: Port, depth: Range<usize>, time: usize| {
        let operand = reader.operand(port);
        let read = block.touches(reader, operand, depth);
        let overlaps = |write: &Block| {
            let written = write.touches(writer, out, 0..1);
            read.iter()
                .zip(written)
                .all(|(read, written)| read.start < written.end && written.start < read.end)
        };
        operand.rams != 0
            && operand.placement.line == out.placement.line
            && pending.iter().any(|write| readable(write) > reader_starts + time && overlaps(write))
    };
    blocks(reader, chip, reader.lane_groups(chip, length)).take_while(|block| block.start < horizon).any(
        |block| {
            let mut issues = (block.start..horizon).zip(block.depth.clone());
            is_early(&block, Port::Addend, 0..1, block.last_issue() + chip.pipeline().addend_turn())
                || issues.any(|(time, depth)| {
                    [Port::A, Port::B].into_iter().any(|port| is_early(&block, port, depth..depth + 1, time))
                })
        },
    )
}
