//! Turns each instruction the way that a chip that streams runs fastest.
//!
//! Each byte of `b` or of the addend starts work for every index of the loops that it does not follow. So which
//! factor streams, and which axis the rows take, decide whether that work keeps up with the bus.

use super::cycles::{
    CYCLES_A_BYTE, READ_OVERHEAD,
    streams::{cycles, work_of_a_byte},
};
use crate::{
    compiler::Entry,
    isa::{AddendMode, Chip, Instruction, Loop, LoopRange, Opcode, Pairing, Port, Term},
};

/// `positions` is the range of a whole example.
pub fn arrange(entries: &mut [Entry], chip: &Chip, positions: LoopRange) {
    let encoding = chip.encoding();
    let is_jump = |opcode| matches!(opcode, Opcode::EndExample | Opcode::EndStep | Opcode::SkipPrologue);
    let jumps =
        entries.iter().map(|entry| entry.instruction).filter(|instruction| is_jump(instruction.opcode));
    let targets = Vec::from_iter(jumps.map(|jump| jump.immediate as usize));
    // The rare bits that the chip still holds, where only one way leads.
    let (mut held, mut before) = (None, None);
    for (position, Entry { instruction, .. }) in entries.iter_mut().enumerate() {
        if targets.contains(&position) {
            (held, before) = (None, None);
        }
        *instruction = fastest(*instruction, before, chip, positions);
        before = Some(*instruction);
        if instruction.opcode == Opcode::Compute {
            let rare = encoding.encode(instruction).split_off(encoding.brief_bytes());
            instruction.is_brief = held.replace(rare.clone()) == Some(rare);
        } else {
            instruction.is_brief = true;
        }
    }
}

fn fastest(
    instruction: Instruction,
    before: Option<Instruction>,
    chip: &Chip,
    positions: LoopRange,
) -> Instruction {
    if instruction.opcode != Opcode::Compute {
        return instruction;
    }
    let turns = [Some(instruction), transposed(instruction, positions)].into_iter().flatten();
    let ways = turns.flat_map(|way| [Some(way), exchanged(way)]).flatten().filter_map(|way| paced(way, chip));
    let ways = ways.map(|way| Instruction {
        inherits: before.is_some_and(|before| may_inherit(&before, &way, chip)),
        ..way
    });
    let lengths = [4, 2, 1].map(|part| (positions.last + 1).div_ceil(part));
    let cost = |way: &Instruction| {
        lengths
            .map(|length| cycles(chip, way, length, &mut [length <= chip.side; 2]).total() as u64)
            .iter()
            .sum::<u64>()
    };
    ways.min_by_key(cost).expect("some factor of each node can stream")
}

/// Whether both read `a` from the same squares: alike, or as a layer's gradient and then its update do.
fn may_inherit(before: &Instruction, next: &Instruction, chip: &Chip) -> bool {
    let loads = |each: &Instruction| each.term != Term::Zero && each.pairing != Pairing::Squared;
    let [a, next_a] = [before, next].map(|each| *each.operand(Port::A));
    let is_alike =
        a == next_a && (before.rows, before.depth) == (next.rows, next.depth) && before.causal.is_none();
    let is_turned = (a.row, a.column, next_a.row, next_a.column)
        == (Some(Loop::Row), Some(Loop::Depth), Some(Loop::Depth), Some(Loop::Row))
        && (before.rows, before.depth) == (next.depth, next.rows);
    !chip.machine().is_compact()
        && loads(before)
        && loads(next)
        && a.placement == next_a.placement
        && a.placement.line != before.operand(Port::Out).placement.line
        && (is_alike || is_turned)
}

/// With the row loop and the lane loop in each other's places, if the hardware treats them alike.
fn transposed(mut instruction: Instruction, positions: LoopRange) -> Option<Instruction> {
    let Instruction { rows, lanes, term, causal, .. } = instruction;
    let is_block = lanes.per_token && (lanes.start, lanes.last) != (positions.start, positions.last);
    if is_block || term == Term::OneHotRow || causal == Some(Loop::Depth) {
        return None;
    }
    (instruction.rows, instruction.lanes) = (lanes, rows);
    instruction.causal_from ^= causal.is_some();
    for axis in instruction.operands.iter_mut().flat_map(|operand| [&mut operand.row, &mut operand.column]) {
        *axis = match *axis {
            Some(Loop::Row) => Some(Loop::Lane),
            Some(Loop::Lane) => Some(Loop::Row),
            other => other,
        };
    }
    Some(instruction)
}

fn exchanged(mut instruction: Instruction) -> Option<Instruction> {
    instruction.operands.swap(Port::A as usize, Port::B as usize);
    if instruction.term != Term::Product {
        instruction.pairing = Pairing::Exchanged;
    }
    (instruction.term != Term::Zero).then_some(instruction)
}

/// Uses all rows where it can, and cuts the bursts that the work cannot keep up with. None if even that is too fast.
fn paced(mut instruction: Instruction, chip: &Chip) -> Option<Instruction> {
    if instruction.addend_mode == AddendMode::None {
        let unused = &mut instruction.operands[Port::Addend as usize];
        (unused.row, unused.column) = (None, None);
    }
    let Instruction { operands: [a, b, addend, _], term, pairing, .. } = instruction;
    if a == b && term != Term::Zero {
        instruction.pairing = Pairing::Squared;
    }
    let is_outer = matches!(term, Term::Product | Term::OneHotRow | Term::OneHotDepth)
        && a != b
        && !b.follows(Loop::Row);
    let fits_all_rows = chip.narrow_bits.is_none() || !instruction.lanewise;
    instruction.lanewise = !(is_outer && pairing == Pairing::Plain && fits_all_rows);

    let out = &mut instruction.operands[Port::Out as usize];
    out.is_cut |= chip.block_rows() < chip.side && out.column == Some(Loop::Row);

    let most = |axis| if axis == Loop::Row { chip.block_rows() } else { chip.side };
    let size = |axis| (instruction.range(axis).last + 1 - instruction.range(axis).start).min(most(axis));
    // A sum is back in its accumulator only in time for the next byte.
    if size(Loop::Depth) > 1 && !b.follows(Loop::Depth) {
        return None;
    }
    // Rows that do not start at a multiple of the array's may take one turn more.
    let at_once = instruction.rows_at_once(chip);
    let row_turns = (size(Loop::Row) + instruction.rows.start % at_once).min(chip.side).div_ceil(at_once);
    let works = [(Port::B, b, row_turns, 1), (Port::Addend, addend, size(Loop::Row), chip.cycles_a_result())];
    let lanes = size(Loop::Lane);
    for (port, operand, rows, pace) in works.into_iter().skip(usize::from(term == Term::Zero)) {
        let work = pace * work_of_a_byte(&operand, rows, lanes);
        let has_next_byte = (operand.row, operand.column) != (None, None);
        if has_next_byte && work > READ_OVERHEAD + 1 {
            return None;
        }
        instruction.operands[port as usize].is_cut = has_next_byte && work > CYCLES_A_BYTE;
    }
    Some(instruction)
}
