//! For a chip that buffers both factors: the walker's phases for each block, and the bursts that they ask for.

use super::{Blocks, CYCLES_A_BYTE, READ_OVERHEAD, WRITE_OVERHEAD, last_index};
use crate::{
    isa::{AddendMode, Chip, Instruction, Loop, Port, Term},
    machine::{Cycles, psram::has_short_bursts},
};

pub fn cycles(chip: &Chip, instruction: &Instruction, length: usize) -> Cycles {
    Walker { chip, instruction, length }.run()
}

struct Walker<'a> {
    chip: &'a Chip,
    instruction: &'a Instruction,
    length: usize,
}

impl Walker<'_> {
    fn run(&self) -> Cycles {
        // A block's first cycle hides behind the store before it, but for the first block's.
        let mut cycles = Cycles { latency: 1.0, ..Cycles::default() };
        let mut lane_block = self.instruction.lanes.start / self.chip.side;
        for lanes in self.blocks(Loop::Lane, 0) {
            // Without a causal mask, one block of lanes stands for all of its size.
            let (different, alike) =
                if self.instruction.causal.is_some() { (lanes.count, 1) } else { (1, lanes.count) };
            for _ in 0..different {
                for rows in self.blocks(Loop::Row, lane_block) {
                    cycles = cycles
                        + self.results(rows.indices, lanes.indices, lane_block) * (rows.count * alike) as f64;
                }
                lane_block += alike;
            }
        }
        cycles
    }

    fn blocks(&self, axis: Loop, lane_block: usize) -> impl Iterator<Item = Blocks> {
        let (side, range) = (self.chip.side, self.instruction.range(axis));
        let mut last = last_index(range, side, self.length);
        if self.instruction.causal == Some(axis) && !self.instruction.causal_from {
            last = last.min(lane_block * side + side - 1);
        }
        Blocks::of(range.start, last, side)
    }

    /// One block of results, from its first load to its store.
    fn results(&self, rows: usize, lanes: usize, lane_block: usize) -> Cycles {
        let Self { chip, instruction, .. } = *self;
        let rows_at_once = if instruction.lanewise { 1 } else { chip.rows };
        let [mut arithmetic, mut memory] = [0, 0];
        for depth in self.blocks(Loop::Depth, lane_block).filter(|_| instruction.term != Term::Zero) {
            let load = |port| self.transfer(port, READ_OVERHEAD, [rows, lanes, depth.indices]);
            let needs_b = depth.is_first || instruction.operand(Port::B).follows(Loop::Depth);
            // The phase after a load starts a cycle before the bus is free.
            memory += depth.count * (load(Port::A) + if needs_b { load(Port::B) } else { 0 } - 1);
            arithmetic += depth.count * rows.div_ceil(rows_at_once) * lanes * depth.indices;
        }
        let mut latency = rows * lanes;
        match instruction.addend_mode {
            AddendMode::None => latency += chip.pipeline().accumulate_latency + 1,
            _ => memory += self.transfer(Port::Addend, READ_OVERHEAD, [rows, lanes, 1]) - 1,
        }
        memory += self.transfer(Port::Out, WRITE_OVERHEAD, [rows, lanes, 1]);
        Cycles {
            arithmetic: arithmetic as f64,
            memory: memory as f64,
            latency: latency as f64,
            bus_bytes: 0.0,
        }
    }

    /// An operand's part of a block with these numbers of rows, lanes and depth: a burst for each plane.
    fn transfer(&self, port: Port, overhead: usize, block: [usize; 3]) -> usize {
        let (chip, operand) = (self.chip, self.instruction.operand(port));
        let bytes = match (operand.row, operand.column) {
            (None, None) => 1,
            (None, Some(_)) => chip.side,
            (Some(axis), _) => chip.side * block[axis as usize - 1],
        };
        let planes = if operand.placement.wide { chip.word_bytes() } else { chip.operand_bytes() };
        let bursts = if has_short_bursts(chip) { bytes.div_ceil(chip.side) } else { 1 };
        planes * (bursts * overhead + CYCLES_A_BYTE * bytes)
    }
}
