//! The cycles of a chip that buffers both factors. Its bus and its array take turns.
//!
//! An instruction sums products of the *factors* `a` and `b`, and adds an *addend*, such as a bias. The *walker* runs
//! an instruction's row, lane and depth loops. It cuts each into *segments* of up to `side` indices. A segment of rows
//! and one of lanes make a *square* of results, and with one of depth a *cube* of multiply-adds. A *line* is one row of
//! a square. A *plane* is the part of the PSRAM that holds the same byte of every element.

use super::{BEGIN_CYCLES, Cube, PHASE_OVERLAP, READ_OVERHEAD, Segments, WRITE_OVERHEAD, last_index};
use crate::{
    isa::{AddendMode, CausalMask, Compute, FixedChip, Loop, PSRAM_CYCLES_A_BYTE, Port, Term},
    machine::{Cycles, psram::has_short_bursts},
};

pub fn cycles(chip: &FixedChip, instruction: &Compute, length: usize) -> Cycles {
    BufferedRun { chip, instruction, length }.cycles()
}

/// One instruction, on an example of `length` tokens.
struct BufferedRun<'a> {
    chip: &'a FixedChip,
    instruction: &'a Compute,
    length: usize,
}

impl BufferedRun<'_> {
    fn cycles(&self) -> Cycles {
        let mut cycles = BEGIN_CYCLES;
        let mut lane_segment = self.instruction.lanes.start / self.chip.side;
        for lanes in self.segments(Loop::Lane, 0) {
            // Without a causal mask, segments of one size take the same time, so one is counted for them all.
            let alike = if self.instruction.causal == CausalMask::None { lanes.count } else { 1 };
            for _ in 0..lanes.count / alike {
                for rows in self.segments(Loop::Row, lane_segment) {
                    let square = self.square(rows.indices, lanes.indices, lane_segment);
                    cycles = cycles + square * (rows.count * alike) as f64;
                }
                lane_segment += alike;
            }
        }
        cycles
    }

    /// A loop's segments while the lane loop is in the segment with this number.
    fn segments(&self, axis: Loop, lane_segment: usize) -> impl Iterator<Item = Segments> {
        let side = self.chip.side;
        let range = self.instruction.range(axis);
        let mut last = last_index(range, side, self.length);
        if self.instruction.causal == CausalMask::UpToLane(axis) {
            last = last.min((lane_segment + 1) * side - 1);
        }
        Segments::of(range.start, last, side)
    }

    /// One square of results, from its first load to its store.
    fn square(&self, rows: usize, lanes: usize, lane_segment: usize) -> Cycles {
        let Self { chip, instruction, .. } = *self;
        let row_turns = rows.div_ceil(instruction.rows_at_once(chip));
        let mut arithmetic = 0;
        let mut memory = 0;
        for depth in self.segments(Loop::Depth, lane_segment).filter(|_| instruction.term != Term::Zero) {
            let load =
                |port| self.bus_cycles(port, READ_OVERHEAD, Cube { rows, lanes, depth: depth.indices });
            // A `b` that does not follow the depth stays in its buffer.
            let needs_b = depth.is_first || instruction.operand(Port::B).follows(Loop::Depth);
            memory += depth.count * (load(Port::A) + if needs_b { load(Port::B) } else { 0 } - PHASE_OVERLAP);
            arithmetic += depth.count * row_turns * lanes * depth.indices;
        }
        let results = Cube { rows, lanes, depth: 1 };
        // Write-back takes one result a cycle.
        let mut latency = rows * lanes;
        match instruction.addend_mode {
            // The walker waits until the last product has been added. A load of the addend hides that wait.
            AddendMode::None => latency += chip.pipeline().accumulate_latency + 1,
            _ => memory += self.bus_cycles(Port::Addend, READ_OVERHEAD, results) - PHASE_OVERLAP,
        }
        memory += self.bus_cycles(Port::Out, WRITE_OVERHEAD, results);
        Cycles {
            arithmetic: arithmetic as f64,
            memory: memory as f64,
            latency: latency as f64,
            bus_bytes: 0.0,
        }
    }

    /// The cycles that move an operand's part of a cube. Each plane moves by itself, in whole lines.
    fn bus_cycles(&self, port: Port, overhead: usize, cube: Cube) -> usize {
        let chip = self.chip;
        let operand = self.instruction.operand(port);
        let is_scalar = operand.row.is_none() && operand.column.is_none();
        let bytes = if is_scalar { 1 } else { chip.side * cube.along(operand.row) };
        let planes = if operand.placement.wide { chip.word_bytes() } else { chip.operand_bytes() };
        let bursts = if has_short_bursts(chip) { bytes.div_ceil(chip.side) } else { 1 };
        planes * (bursts * overhead + PSRAM_CYCLES_A_BYTE * bytes)
    }
}
