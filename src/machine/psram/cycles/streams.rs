//! For a chip that streams: the bursts of each block, and what is left of its work when they end.

use super::{Blocks, CYCLES_A_BYTE, READ_OVERHEAD, WRITE_OVERHEAD, last_index};
use crate::{
    isa::{AddendMode, Chip, Instruction, Loop, Operand, Pairing, Port, Term},
    machine::{Cycles, psram::has_short_bursts},
};

/// The issues that one byte of a streaming operand starts: one for each turn of the loops that it does not follow.
pub fn work_of_a_byte(operand: &Operand, rows: usize, lanes: usize) -> usize {
    let unless_followed = |axis, turns| if operand.follows(axis) { 1 } else { turns };
    unless_followed(Loop::Row, rows) * unless_followed(Loop::Lane, lanes)
}

/// `kept` says which squares hold the first blocks of depth of `a`, before and after.
pub fn cycles(chip: &Chip, instruction: &Instruction, length: usize, kept: &mut [bool; 2]) -> Cycles {
    let (walker, side) = (Walker { chip, instruction, length }, chip.side);
    // Without a causal mask, one block stands for all of its size.
    let runs = |axis: Loop, last: usize| {
        let (start, side) =
            (instruction.range(axis).start, if axis == Loop::Row { chip.block_rows() } else { side });
        let mut number = start / side;
        Blocks::of(start, last, side).flat_map(move |blocks| {
            let alike = if instruction.causal.is_some() { 1 } else { blocks.count };
            number += blocks.count;
            (number - blocks.count..number)
                .step_by(alike)
                .map(move |block| (block, Blocks { count: alike, ..blocks }))
        })
    };
    let mut cycles = Cycles { latency: 1.0, ..Cycles::default() };
    for (row_block, rows) in runs(Loop::Row, walker.last(Loop::Row)) {
        let stops_at_row = instruction.causal == Some(Loop::Row) && instruction.causal_from;
        let most = if stops_at_row {
            (row_block * chip.block_rows()).max(instruction.lanes.start) | (side - 1)
        } else {
            usize::MAX
        };
        *kept = kept.map(|kept| kept && rows.is_first && instruction.inherits);
        for (lane_block, lanes) in runs(Loop::Lane, walker.last(Loop::Lane).min(most)) {
            let block = walker.results([rows.indices, lanes.indices], lane_block, kept);
            cycles = cycles + block * (rows.count * lanes.count) as f64;
        }
        *kept = kept.map(|kept| kept && rows.is_first);
    }
    cycles
}

struct Walker<'a> {
    chip: &'a Chip,
    instruction: &'a Instruction,
    length: usize,
}

impl Walker<'_> {
    fn last(&self, axis: Loop) -> usize {
        last_index(self.instruction.range(axis), self.chip.side, self.length)
    }

    /// One block of results.
    fn results(&self, [rows, lanes]: [usize; 2], lane_block: usize, kept: &mut [bool; 2]) -> Cycles {
        let Self { chip, instruction, .. } = *self;
        let (squares, row_turns) = (chip.kept_squares(), rows.div_ceil(instruction.rows_at_once(chip)));
        let work = |port, rows| work_of_a_byte(instruction.operand(port), rows, lanes);
        let stops_at_lane = instruction.causal == Some(Loop::Depth) && !instruction.causal_from;
        let last = self.last(Loop::Depth).min(if stops_at_lane {
            (lane_block + 1) * chip.side - 1
        } else {
            usize::MAX
        });
        let [mut arithmetic, mut all, mut done] = [0; 3];
        for depth in
            Blocks::of(instruction.depth.start, last, chip.side).filter(|_| instruction.term != Term::Zero)
        {
            let read = |port| self.transfer(port, READ_OVERHEAD, [rows, lanes, depth.indices]);
            let spared = (done..squares.min(done + depth.count)).filter(|&square| kept[square]).count();
            let loads = if instruction.pairing == Pairing::Squared { 0 } else { depth.count - spared };
            all +=
                loads * read(Port::A) + depth.count * (read(Port::B) + work(Port::B, row_turns).max(2) - 1);
            let is_b_by_rows = instruction.operand(Port::B).follows(Loop::Row);
            arithmetic += depth.count * if is_b_by_rows { rows } else { row_turns } * lanes * depth.indices;
            done += depth.count;
        }
        for (square, kept) in kept.iter_mut().enumerate().take(squares) {
            let holds_its_first = if square + 1 == squares { done == squares } else { done > 0 };
            *kept = holds_its_first && !instruction.operand(Port::A).follows(Loop::Lane);
        }
        let rounding = chip.cycles_a_result() * work(Port::Addend, rows);
        // The first sum can be read once the last product has been added.
        let settling = chip.pipeline().accumulate_latency;
        let latency = match instruction.addend_mode {
            AddendMode::None
                if !chip.machine().is_compact() && instruction.operand(Port::Out).row != Some(Loop::Lane) =>
            {
                settling
            }
            AddendMode::None => settling + rounding,
            _ => {
                kept[squares - 1] &= !instruction.operand(Port::Addend).placement.wide;
                all += self.transfer(Port::Addend, READ_OVERHEAD, [rows, lanes, 1]) - 1;
                rounding.max(2) - 1
            }
        };
        all += self.transfer(Port::Out, WRITE_OVERHEAD, [rows, lanes, 1]);
        let memory = all.saturating_sub(arithmetic) as f64;
        Cycles { arithmetic: arithmetic as f64, memory, latency: latency as f64, bus_bytes: 0.0 }
    }

    /// An operand's part of a block with these numbers of rows, lanes and depth.
    fn transfer(&self, port: Port, overhead: usize, block: [usize; 3]) -> usize {
        let operand = self.instruction.operand(port);
        let [lines, columns] =
            [operand.row, operand.column].map(|axis| axis.map_or(1, |axis| block[axis as usize - 1]));
        let by_lines = lines * (overhead + CYCLES_A_BYTE * columns);
        let whole = match has_short_bursts(self.chip) {
            true => by_lines,
            false => overhead + CYCLES_A_BYTE * ((lines - 1) * self.chip.side + columns),
        };
        let last_plane = match (operand.is_cut, port) {
            (false, _) => whole,
            (true, Port::Out) => by_lines,
            (true, _) => lines * columns * (overhead + CYCLES_A_BYTE),
        };
        let first_plane = if port == Port::Out { last_plane } else { whole };
        last_plane + if operand.placement.wide { first_plane } else { 0 }
    }
}
