//! The cycle model: the core's, beside a queue of loads and one of stores, on a memory of typical latency.

use super::{
    TYPICAL_LATENCY, bus_bytes,
    hardware::{FETCH_BLOCK, FETCHED, OPEN_BURSTS, QUEUED, SETTLING},
    longest_burst,
};
use crate::{
    compiler::Entry,
    isa::{Chip, Instruction, Opcode, Port, Transfer},
    machine::{Cycles, on_chip::Walker},
};

/// From a transfer's start to its first address, and from its last beat until it counts as done.
const START: u64 = 4;
const END: u64 = 2;
/// What a burst of stores loses to reading its first line.
const STORE_GAP: u64 = 1;

/// One transfer. Times are numbers of cycles.
#[derive(Clone, Copy)]
struct Span {
    /// When it leaves its queue, when its data starts to move, and when that ends.
    taken: u64,
    start: u64,
    end: u64,
    lines: u64,
    rams: u32,
}

/// The loads, or the stores.
#[derive(Default)]
struct Channel {
    spans: Vec<Span>,
    /// From a transfer's last beat until it is done.
    delay: u64,
}

impl Channel {
    /// When at most so many are unfinished.
    fn down_to(&self, open: usize) -> u64 {
        self.spans.len().checked_sub(open + 1).map_or(0, |index| self.spans[index].end + self.delay)
    }

    fn has_room(&self) -> u64 {
        self.spans.len().checked_sub(QUEUED).map_or(0, |index| self.spans[index].taken)
    }

    fn free(&self) -> u64 {
        self.spans.last().map_or(0, |span| span.end)
    }

    fn unfinished(&mut self, at: u64) -> &mut [Span] {
        let first = self.spans.partition_point(|span| span.end <= at);
        &mut self.spans[first..]
    }

    /// The scratchpad's port is another's from `from` to `to`.
    fn pause(&mut self, from: u64, to: u64) {
        let mut free = to;
        for span in self.unfinished(from) {
            let left = span.end - span.start.max(from);
            span.start = span.start.max(free);
            (span.end, free) = (span.start + left, span.start + left);
        }
    }
}

/// From the first of `entries` until the last of them, a jump, has been taken.
pub fn cycles(chip: &Chip, entries: &[Entry], length: usize) -> Cycles {
    let (mut walker, mut loads) = (Walker::default(), Channel { delay: END, ..Channel::default() });
    let mut stores = Channel { delay: TYPICAL_LATENCY + END, ..Channel::default() };
    let (line_beats, stride) = ((chip.half_line_bytes() / bus_bytes(chip)) as u64, chip.encoding().stride());
    let fetch_beats = (FETCH_BLOCK * stride / bus_bytes(chip)) as u64;
    let (mut offered, mut bytes, mut fetched, mut hidden) = (Vec::new(), entries.len() * stride, 0, 0);
    for (index, Entry { instruction, .. }) in entries.iter().enumerate() {
        if index % FETCH_BLOCK == 0 {
            // A block is asked for as the sequencer leaves an earlier one, and comes behind the bursts under way.
            let asked = index
                .checked_sub(FETCHED - FETCH_BLOCK)
                .map_or(0, |earlier| offered.get(earlier).copied().unwrap_or(0));
            let ahead = loads.unfinished(asked).first().map_or(0, |span| {
                let bursts = (OPEN_BURSTS * longest_burst(chip)) as u64 * line_beats;
                if span.taken <= asked { span.end.min(asked + bursts) } else { 0 }
            });
            fetched = (asked + TYPICAL_LATENCY + START).max(ahead).max(fetched) + fetch_beats;
            loads.unfinished(fetched - fetch_beats).iter_mut().for_each(|span| span.end += fetch_beats);
        }
        walker.offered = walker.offered.max(fetched);
        offered.push(walker.offered);
        if instruction.opcode != Opcode::Compute {
            walker.offered += 1;
            continue;
        }
        let stored = stores.down_to(instruction.open_stores);
        let ready = loads.down_to(instruction.open_loads).max(if instruction.transfer == Transfer::Load {
            0
        } else {
            stored
        });
        if instruction.transfer == Transfer::None {
            hidden += compute(chip, instruction, length, &mut walker, ready, [&mut loads, &mut stores]);
            continue;
        }
        let source = walker
            .retired
            .len()
            .checked_sub(instruction.wait as usize)
            .map_or(0, |source| walker.retired[source]);
        let is_load = instruction.transfer == Transfer::Load;
        let channel = if is_load { &mut loads } else { &mut stores };
        let queued = (walker.offered.max(source).max(ready) + SETTLING).max(channel.has_room());
        walker.offered = queued + 1;

        let [rows, panels] = instruction.transfer_size(length).map(|count| count as u64);
        let (lines, bursts) = (rows * panels, rows.div_ceil(longest_burst(chip) as u64) * panels);
        let (taken, latency, beats) = match is_load {
            true => (
                queued.max(stored),
                TYPICAL_LATENCY,
                (lines * line_beats).max(bursts * (TYPICAL_LATENCY + START) / OPEN_BURSTS as u64),
            ),
            false => (
                queued,
                0,
                (lines * line_beats + bursts * STORE_GAP)
                    .max(bursts * (TYPICAL_LATENCY + START) / OPEN_BURSTS as u64),
            ),
        };
        let taken = taken.max(
            channel.spans.last().map_or(0, |last| last.taken.max(last.end.saturating_sub(latency + START))),
        );
        let start = (taken + START + latency).max(channel.free());
        channel.spans.push(Span {
            taken,
            start,
            end: start + beats,
            lines,
            rams: instruction.operand(Port::Addend).rams,
        });
        bytes += lines as usize * chip.half_line_bytes();
    }
    // What follows the jump starts by waiting for the last store.
    let end = walker.offered.max(walker.now + 1).max(stores.down_to(0).saturating_sub(TYPICAL_LATENCY));
    let latency = hidden.min(end - walker.issues);
    Cycles {
        arithmetic: walker.issues as f64,
        memory: (end - walker.issues - latency) as f64,
        latency: latency as f64,
        bus_bytes: bytes as f64,
    }
}

/// Runs one tile, no sooner than `ready`. Gives the cycles that it lost to anything but memory.
fn compute(
    chip: &Chip,
    instruction: &Instruction,
    length: usize,
    walker: &mut Walker,
    ready: u64,
    [loads, stores]: [&mut Channel; 2],
) -> u64 {
    walker.offered = walker.offered.max(ready);
    let (could_start, counted) = (walker.offered.max(walker.now), walker.issues + walker.memory_waits);
    walker.compute(chip, instruction, length);
    let (start, end) = (walker.offered, walker.now);
    let lost = (end - could_start).saturating_sub(walker.issues + walker.memory_waits - counted);
    // Results have the write port first, and addends their own read port.
    if instruction.drained_rows(chip, length) >= instruction.issue_cycles(chip, length) {
        loads.pause(start, end);
        if instruction.operand(Port::Addend).rams != 0 {
            stores.pause(start, end);
        }
    }
    let stolen = |span: &Span| {
        let shared = span.end.min(end).saturating_sub(span.start.max(start));
        if span.rams & instruction.factor_rams() == 0 {
            0
        } else {
            span.lines * shared / (span.end - span.start).max(1)
        }
    };
    let stolen: u64 = stores.unfinished(start).iter().map(stolen).sum();
    walker.skip(stolen);
    walker.retired.last_mut().into_iter().for_each(|retired| *retired += stolen);
    lost
}
