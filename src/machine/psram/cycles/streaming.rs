//! The cycles of a chip that streams: the bursts of each square of results, and the work that is left when they end.
//!
//! An instruction sums products of the *factors* `a` and `b`, and adds an *addend*, such as a bias. `a` is kept in
//! latches, while `b` and the addend *stream*: each byte is used as it arrives. The row, lane and depth loops are cut
//! into *segments*. A segment of rows and one of lanes make a *square* of results, and with one of depth a *cube* of
//! multiply-adds. An *issue* is one cycle of the multipliers. A *wide* element has two bytes, each in its own *plane*
//! of the PSRAM.

use super::{BEGIN_CYCLES, Cube, PHASE_OVERLAP, READ_OVERHEAD, Segments, WRITE_OVERHEAD, last_index};
use crate::{
    isa::{
        AddendMode, CausalMask, Compute, FixedChip, Loop, Operand, PSRAM_CYCLES_A_BYTE, Pairing, Port, Term,
    },
    machine::{Cycles, psram::has_short_bursts},
};

/// The phase that finishes the work of a stream's last byte lasts at least so many cycles.
const SHORTEST_FINISH: usize = 2;

/// For each of the chip's two squares of latches, whether it still holds the part of `a` that the segment of depth
/// with its number needs. That part is then not loaded again.
pub type KeptSquares = [bool; 2];

/// The issues that one byte of a streaming operand starts: one for each turn of the loops that it does not follow.
pub fn work_of_a_byte(operand: &Operand, row_turns: usize, lanes: usize) -> usize {
    let unless_followed = |axis, turns| if operand.follows(axis) { 1 } else { turns };
    unless_followed(Loop::Row, row_turns) * unless_followed(Loop::Lane, lanes)
}

/// `kept` is what the instruction before left, and becomes what this one leaves.
pub fn cycles(chip: &FixedChip, instruction: &Compute, length: usize, kept: &mut KeptSquares) -> Cycles {
    let run = StreamingRun { chip, instruction, length };
    let mut cycles = BEGIN_CYCLES;
    for (row_segment, rows) in run.segments(Loop::Row, run.last(Loop::Row)) {
        let mut last_lane = run.last(Loop::Lane);
        if instruction.causal == CausalMask::FromLane(Loop::Row) {
            // The mask hides every later segment of lanes from these rows.
            let first_row = row_segment * chip.accumulator_rows();
            last_lane = last_lane.min(first_row.max(instruction.lanes.start) | (chip.side - 1));
        }
        // Each segment of rows has its own part of `a`, and only the first can take over the last instruction's.
        *kept = kept.map(|is_kept| is_kept && rows.is_first && instruction.streaming.inherits);
        for (lane_segment, lanes) in run.segments(Loop::Lane, last_lane) {
            let square = run.square(rows.indices, lanes.indices, lane_segment, kept);
            cycles = cycles + square * (rows.count * lanes.count) as f64;
        }
        *kept = kept.map(|is_kept| is_kept && rows.is_first);
    }
    cycles
}

/// One instruction, on an example of `length` tokens.
struct StreamingRun<'a> {
    chip: &'a FixedChip,
    instruction: &'a Compute,
    length: usize,
}

impl StreamingRun<'_> {
    fn last(&self, axis: Loop) -> usize {
        last_index(self.instruction.range(axis), self.chip.side, self.length)
    }

    /// The segments of the row loop or the lane loop up to the index `last`, with the number of the first of each.
    /// Without a causal mask, segments of one size take the same time, so they come together.
    fn segments(&self, axis: Loop, last: usize) -> impl Iterator<Item = (usize, Segments)> {
        let start = self.instruction.range(axis).start;
        let size = if axis == Loop::Row { self.chip.accumulator_rows() } else { self.chip.side };
        let mut end = start / size;
        Segments::of(start, last, size).flat_map(move |segments| {
            let count = if self.instruction.causal == CausalMask::None { segments.count } else { 1 };
            end += segments.count;
            (end - segments.count..end)
                .step_by(count)
                .map(move |number| (number, Segments { count, ..segments }))
        })
    }

    /// One square of results, from its first load to its store.
    fn square(&self, rows: usize, lanes: usize, lane_segment: usize, kept: &mut KeptSquares) -> Cycles {
        let Self { chip, instruction, .. } = *self;
        let squares = chip.kept_squares();
        let row_turns = rows.div_ceil(instruction.rows_at_once(chip));
        let b = instruction.operand(Port::B);
        let addend = instruction.operand(Port::Addend);
        let mut last_depth = self.last(Loop::Depth);
        if instruction.causal == CausalMask::UpToLane(Loop::Depth) {
            last_depth = last_depth.min((lane_segment + 1) * chip.side - 1);
        }

        // The array works while the bus does, so `bus` includes the cycles of `arithmetic`.
        let mut bus = 0;
        let mut arithmetic = 0;
        let mut depth_segments = 0;
        let segments = Segments::of(instruction.depth.start, last_depth, chip.side);
        for depth in segments.filter(|_| instruction.term != Term::Zero) {
            let read =
                |port| self.bus_cycles(port, READ_OVERHEAD, Cube { rows, lanes, depth: depth.indices });
            let spared =
                (depth_segments..squares.min(depth_segments + depth.count)).filter(|&square| kept[square]);
            let loads_of_a = match instruction.streaming.pairing {
                Pairing::Squared => 0,
                _ => depth.count - spared.count(),
            };
            let finishing = work_of_a_byte(b, row_turns, lanes).max(SHORTEST_FINISH) - PHASE_OVERLAP;
            bus += loads_of_a * read(Port::A) + depth.count * (read(Port::B) + finishing);
            arithmetic +=
                depth.count * if b.follows(Loop::Row) { rows } else { row_turns } * lanes * depth.indices;
            depth_segments += depth.count;
        }
        for (square, is_kept) in kept.iter_mut().enumerate().take(squares) {
            // Every further segment of depth is loaded into the last square, over what that held.
            let is_intact =
                if square + 1 == squares { depth_segments == squares } else { depth_segments > 0 };
            *is_kept = is_intact && !instruction.operand(Port::A).follows(Loop::Lane);
        }

        let results = Cube { rows, lanes, depth: 1 };
        let rounding = chip.cycles_a_result() * work_of_a_byte(addend, rows, lanes);
        // The first sum can be read once the last product has been added.
        let settling = chip.pipeline().accumulate_latency;
        let rounds_during_store =
            !chip.machine().is_compact() && instruction.operand(Port::Out).row != Some(Loop::Lane);
        let latency = match instruction.addend_mode {
            AddendMode::None if rounds_during_store => settling,
            AddendMode::None => settling + rounding,
            _ => {
                // A wide addend's first plane waits in the last square while its second plane streams.
                kept[squares - 1] &= !addend.placement.wide;
                bus += self.bus_cycles(Port::Addend, READ_OVERHEAD, results) - PHASE_OVERLAP;
                rounding.max(SHORTEST_FINISH) - PHASE_OVERLAP
            }
        };
        bus += self.bus_cycles(Port::Out, WRITE_OVERHEAD, results);
        let memory = bus.saturating_sub(arithmetic) as f64;
        Cycles { arithmetic: arithmetic as f64, memory, latency: latency as f64, bus_bytes: 0.0 }
    }

    /// The cycles that move an operand's part of a cube.
    fn bus_cycles(&self, port: Port, overhead: usize, cube: Cube) -> usize {
        let operand = self.instruction.operand(port);
        let lines = cube.along(operand.row);
        let columns = cube.along(operand.column);
        let by_bytes = lines * columns * (overhead + PSRAM_CYCLES_A_BYTE);
        let by_lines = lines * (overhead + PSRAM_CYCLES_A_BYTE * columns);
        let uncut = match has_short_bursts(self.chip) {
            true => by_lines,
            // One burst runs from the first byte that counts to the last.
            false => overhead + PSRAM_CYCLES_A_BYTE * ((lines - 1) * self.chip.side + columns),
        };
        let last_plane = match (self.instruction.streaming.cuts(port), port) {
            (false, _) => uncut,
            (true, Port::Out) => by_lines,
            (true, _) => by_bytes,
        };
        // The first plane of a wide addend only goes into latches and starts no work, so it is never cut.
        let first_plane = if port == Port::Out { last_plane } else { uncut };
        last_plane + if operand.placement.wide { first_plane } else { 0 }
    }
}
