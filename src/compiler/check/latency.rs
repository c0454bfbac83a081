//! Checks, cycle by cycle, that an instruction which does not wait for an earlier one reads no result too early.
//!
//! All instructions are taken to run with no stall. That is the worst case: a stall can only move a read further
//! behind the write that came before it. Cycle 0 is the writer's last issue.
//!
//! An *issue* is one turn of an instruction's loops, in which each multiplier adds one term to its sum. A *lane* is a
//! column of the array of multipliers. An instruction's *ports* are its two factors `a` and `b`, the addend that is
//! added to their sum, and the result. A *lookup* is a one-hot product that goes straight to its token's row.

use std::ops::{Range, RangeInclusive};

use super::loops::{Loops, Rectangle, for_newest_position, halves_meet, indices, read_ports};
use crate::isa::{Capture, Compute, FixedChip, LaneGroup, Pipeline, Port};

/// Two computations, of which `reader` may start while `writer` still has results in the pipeline.
#[derive(Clone)]
pub struct Dependence<'a> {
    pub chip: &'a FixedChip,
    pub pipeline: Pipeline,
    pub writer: Compute,
    /// The computations that run after the writer and before the reader.
    pub between: Vec<Compute>,
    pub reader: Compute,
}

/// When the array can next work, at the earliest.
struct ArrayClock {
    next_issue: i64,
    /// Sums may complete only once the sums before them have left the array.
    next_completion: i64,
}

/// Results that are still in the pipeline after the writer's last issue.
struct PendingWrite {
    elements: Rectangle,
    /// The first cycle in which a read finds these results.
    readable_at: i64,
}

impl Dependence<'_> {
    /// The length of an example, up to `context`, in which the reader would read a result before it is written.
    pub fn length_with_early_read(&self, context: usize, is_newest_only: bool) -> Option<usize> {
        // The reader's `chain` field makes it wait for everything in short examples, and in any forward pass for the
        // newest position alone.
        if is_newest_only && self.reader.chain > 0 {
            return None;
        }
        let ports = Vec::from_iter(ports_reading_results(&self.writer, &self.reader, context));
        (self.reader.chain + 1..=context).find(|&length| {
            let mut dependence = self.clone();
            if is_newest_only {
                let all =
                    dependence.between.iter_mut().chain([&mut dependence.writer, &mut dependence.reader]);
                all.for_each(|instruction| *instruction = for_newest_position(*instruction, length));
            }
            dependence.reads_early(&ports, length)
        })
    }

    fn reads_early(&self, ports: &[Port], length: usize) -> bool {
        let reader = &self.reader;
        let pending = self.pending_writes(length);
        let all_readable_at = pending.iter().map(|write| write.readable_at).max().unwrap_or(0);
        let is_early = |port: Port, loops: Loops, cycle: i64| {
            let elements = reach(reader, port, loops);
            ports.contains(&port)
                && pending.iter().any(|write| cycle < write.readable_at && write.elements.meets(&elements))
        };

        let mut clock =
            ArrayClock { next_issue: 1, next_completion: self.writer.drain_cycles(self.chip) as i64 };
        for instruction in &self.between {
            for sums in self.all_sums(instruction, length) {
                if clock.next_issue >= all_readable_at {
                    return false;
                }
                self.issue(&mut clock, instruction, &sums);
            }
        }
        let seek = self.seek_cycles(reader);
        for sums in self.all_sums(reader, length) {
            if clock.next_issue >= all_readable_at {
                return false;
            }
            let (first_issue, last_issue) = self.issue(&mut clock, reader, &sums).into_inner();
            for (cycle, depth) in (first_issue..all_readable_at + seek).zip(sums.depth.clone()) {
                let cycle = if depth + 1 == sums.depth.end { last_issue } else { cycle };
                let terms = Loops { depth: depth..depth + 1, ..sums.clone() };
                // A lookup reads its token through port `a` before the first issue.
                if is_early(Port::A, terms.clone(), cycle - seek) || is_early(Port::B, terms, cycle) {
                    return true;
                }
            }
            let first_addend = last_issue + self.pipeline.addend_turn() as i64;
            if (first_addend..)
                .zip(self.drained(reader, &sums))
                .any(|(cycle, row)| is_early(Port::Addend, row, cycle))
            {
                return true;
            }
        }
        false
    }

    /// Advances `clock` over the issues of one set of sums, and gives their cycles.
    fn issue(&self, clock: &mut ArrayClock, instruction: &Compute, sums: &Loops) -> RangeInclusive<i64> {
        let first_issue = clock.next_issue + self.seek_cycles(instruction);
        let last_issue = clock.next_completion.max(first_issue + sums.depth.len() as i64 - 1);
        clock.next_issue = last_issue + 1;
        clock.next_completion = last_issue + instruction.drain_cycles(self.chip) as i64;
        first_issue..=last_issue
    }

    fn all_sums(&self, instruction: &Compute, length: usize) -> impl Iterator<Item = Loops> {
        instruction
            .lane_groups(self.chip, length)
            .flat_map(move |group| self.sums_in(instruction, group, length))
    }

    /// Walks back from the writer's last issue, for as long as its results may not be readable in cycle 1.
    fn pending_writes(&self, length: usize) -> Vec<PendingWrite> {
        let writer = &self.writer;
        let drain_cycles = writer.drain_cycles(self.chip) as i64;
        let groups = Vec::from_iter(writer.lane_groups(self.chip, length));
        let mut pending = Vec::new();
        let mut last_issue = 0;
        for sums in groups.into_iter().rev().flat_map(|group| self.sums_in(writer, group, length).rev()) {
            let first_readable_at = last_issue + self.pipeline.readable_after() as i64;
            if first_readable_at + drain_cycles <= 1 {
                break;
            }
            for (readable_at, row) in (first_readable_at..).zip(self.drained(writer, &sums)) {
                pending.push(PendingWrite { elements: reach(writer, Port::Out, row), readable_at });
            }
            last_issue -= drain_cycles.max(self.seek_cycles(writer) + sums.depth.len() as i64);
        }
        pending
    }

    /// The sets of sums that the array computes together, one after another, in one group of lanes.
    fn sums_in(
        &self,
        instruction: &Compute,
        group: LaneGroup,
        length: usize,
    ) -> impl DoubleEndedIterator<Item = Loops> + use<> {
        let rows_at_once = instruction.rows_at_once(self.chip);
        let last_lane = indices(instruction.lanes, length).end;
        let lanes = group.lanes.start.max(instruction.lanes.start)..group.lanes.end.min(last_lane);
        group.rows.clone().step_by(rows_at_once).map(move |row| Loops {
            rows: row..group.rows.end.min(row + rows_at_once),
            lanes: lanes.clone(),
            depth: group.depth.clone(),
        })
    }

    /// The part of `sums` that leaves the array in each cycle: one row, or some of the lanes of a single row.
    fn drained(&self, instruction: &Compute, sums: &Loops) -> Vec<Loops> {
        let cycles = instruction.drain_cycles(self.chip);
        if instruction.rows_at_once(self.chip) > 1 {
            return sums.rows.clone().map(|row| Loops { rows: row..row + 1, ..sums.clone() }).collect();
        }
        let group_lanes = if instruction.is_folded() { 2 * self.chip.lanes } else { self.chip.lanes };
        let first_lane = sums.lanes.start / group_lanes * group_lanes;
        let lanes_in = |cycle: usize| -> Range<usize> {
            let start = first_lane + cycle * group_lanes / cycles;
            start.max(sums.lanes.start)..sums.lanes.end.min(start + group_lanes / cycles)
        };
        (0..cycles).map(|cycle| Loops { lanes: lanes_in(cycle), ..sums.clone() }).collect()
    }

    fn seek_cycles(&self, instruction: &Compute) -> i64 {
        if instruction.lookup { self.pipeline.seek_cycles() as i64 } else { 0 }
    }
}

/// The ports through which `reader` reads any of `writer`'s results. Only operands with the same address and the same
/// pitch between their panels of columns need comparing: two different matrices that share elements break a rule of
/// `contents`.
pub fn ports_reading_results(
    writer: &Compute,
    reader: &Compute,
    context: usize,
) -> impl Iterator<Item = Port> {
    let written = writer.operand(Port::Out).placement;
    // An instruction that captures a number into a register writes back the value that was there.
    let has_results = writer.capture == Capture::None;
    let whole = move |instruction: &Compute, port| reach(instruction, port, Loops::new(instruction, context));
    read_ports(reader).filter(move |&port| {
        let read = reader.operand(port).placement;
        has_results
            && (read.line, read.pitch) == (written.line, written.pitch)
            && halves_meet(read.half, written.half)
            && whole(reader, port).meets(&whole(writer, Port::Out))
    })
}

/// The elements that a part of an instruction reaches through `port`, whatever the example's tokens are.
fn reach(instruction: &Compute, port: Port, loops: Loops) -> Rectangle {
    loops.with_any_token(instruction, usize::MAX).reach(instruction.operand(port))
}
