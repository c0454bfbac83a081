//! Rewrites each instruction in the form that a chip that streams runs fastest.
//!
//! Each byte of `b` or of the addend starts work for every index of the loops that it does not follow. So whether
//! that work keeps up with the bus depends on which factor streams, and on which axis the row loop takes.
//!
//! An instruction sums products of the *factors* `a` and `b`, and adds an *addend*, such as a bias. Such a chip keeps
//! `a` in latches, in *squares* of `side` lines of `side` bytes. `b` and the addend *stream*: each byte is used as it
//! arrives from the PSRAM. A *form* is a choice of the factor that streams and of the row loop's axis. An operand
//! *follows* a loop if that loop's index is one of its coordinates. An *issue* is one cycle of the multipliers, and a
//! *segment* is the part of a loop that is worked on at once. An instruction's *rare bits* seldom change, and a *brief*
//! fetch leaves them out.

use super::cycles::{
    READ_OVERHEAD,
    streaming::{cycles, work_of_a_byte},
};
use crate::{
    compiler::Entry,
    isa::{
        AddendMode, ArrayUse, CausalMask, Compute, FixedChip, Instruction, Loop, LoopRange, Operand,
        PSRAM_CYCLES_A_BYTE, Pairing, Port, StreamingFields, Term,
    },
};

/// A form's cost is its cycles in examples of a quarter, a half and all of the context.
const CONTEXT_DIVISORS: [usize; 3] = [4, 2, 1];
/// The most issues that a byte may start. Even as a burst of its own, the next byte comes after so many cycles.
const MOST_WORK_OF_A_BYTE: usize = READ_OVERHEAD + 1;

/// `positions` is the range of the positions of a whole context.
pub fn arrange(entries: &mut [Entry], chip: &FixedChip, positions: LoopRange) {
    let encoding = chip.encoding();
    let jump_targets = Vec::from_iter(entries.iter().filter_map(|entry| entry.instruction.jump_target()));
    // The rare bits of the last instruction that was fetched whole, which are still in the chip's latches.
    let mut held_rare_bits = None;
    let mut previous = None;
    for (position, Entry { instruction, .. }) in entries.iter_mut().enumerate() {
        // A jump's target can follow either of two instructions, so it may rely on neither.
        if jump_targets.contains(&position) {
            held_rare_bits = None;
            previous = None;
        }
        let Instruction::Compute(compute) = instruction else {
            previous = None;
            continue;
        };
        let form = fastest(*compute, previous, chip, positions);
        let rare_bits = Some(encoding.encode(&Instruction::Compute(form)).split_off(encoding.brief_bytes()));
        *compute = with(form, StreamingFields { is_brief: rare_bits == held_rare_bits, ..form.streaming });
        held_rare_bits = rare_bits;
        previous = Some(form);
    }
}

fn with(instruction: Compute, fields: StreamingFields) -> Compute {
    Compute { streaming: fields, ..instruction }
}

fn fastest(
    instruction: Compute,
    previous: Option<Compute>,
    chip: &FixedChip,
    positions: LoopRange,
) -> Compute {
    let orientations = [Some(instruction), transposed(instruction, positions)].into_iter().flatten();
    let forms = orientations.flat_map(|form| [Some(form), exchanged(form)]).flatten();
    let forms = forms.filter_map(|form| paced(form, chip)).map(|form| {
        let inherits = previous.is_some_and(|previous| may_inherit(&previous, &form, chip));
        with(form, StreamingFields { inherits, ..form.streaming })
    });
    let cost = |form: &Compute| {
        let lengths = CONTEXT_DIVISORS.map(|divisor| (positions.last + 1).div_ceil(divisor));
        // The instruction before leaves its squares of `a` only if the example is one segment of rows.
        let cycles_at = |length| cycles(chip, form, length, &mut [length <= chip.side; 2]).total() as u64;
        lengths.into_iter().map(cycles_at).sum::<u64>()
    };
    forms.min_by_key(cost).expect("some factor of each node can stream")
}

/// Whether `next` reads `a` from the squares that `previous` loaded. Both may read them in the same way, or one may
/// read them transposed, as a layer's gradient and then its update do.
fn may_inherit(previous: &Compute, next: &Compute, chip: &FixedChip) -> bool {
    let loads_a = |each: &Compute| each.term != Term::Zero && each.streaming.pairing != Pairing::Squared;
    let [a, next_a] = [previous, next].map(|each| *each.operand(Port::A));
    let is_alike = a == next_a
        && (previous.rows, previous.depth) == (next.rows, next.depth)
        && previous.causal == CausalMask::None;
    let is_transposed = (a.row, a.column) == (Some(Loop::Row), Some(Loop::Depth))
        && (next_a.row, next_a.column) == (Some(Loop::Depth), Some(Loop::Row))
        && (previous.rows, previous.depth) == (next.depth, next.rows);
    let overwrites_a = a.placement.line == previous.operand(Port::Out).placement.line;
    !chip.machine().is_compact()
        && loads_a(previous)
        && loads_a(next)
        && a.placement == next_a.placement
        && !overwrites_a
        && (is_alike || is_transposed)
}

/// The instruction with its row loop and its lane loop exchanged, if the hardware gives the same results that way.
fn transposed(mut instruction: Compute, positions: LoopRange) -> Option<Compute> {
    let Compute { rows, lanes, term, causal, .. } = instruction;
    // Such a loop may start after the example's end, and only lanes are masked there.
    let has_some_positions =
        lanes.per_token && (lanes.start, lanes.last) != (positions.start, positions.last);
    if has_some_positions || term == Term::OneHotRow || causal.axis() == Some(Loop::Depth) {
        return None;
    }
    instruction.rows = lanes;
    instruction.lanes = rows;
    instruction.causal = match causal {
        CausalMask::None => CausalMask::None,
        CausalMask::UpToLane(axis) => CausalMask::FromLane(axis),
        CausalMask::FromLane(axis) => CausalMask::UpToLane(axis),
    };
    for axis in instruction.operands.iter_mut().flat_map(|operand| [&mut operand.row, &mut operand.column]) {
        *axis = match *axis {
            Some(Loop::Row) => Some(Loop::Lane),
            Some(Loop::Lane) => Some(Loop::Row),
            other => other,
        };
    }
    Some(instruction)
}

/// The instruction with its other factor streaming, if it has factors.
fn exchanged(mut instruction: Compute) -> Option<Compute> {
    instruction.operands.swap(Port::A as usize, Port::B as usize);
    match instruction.term {
        Term::Zero => None,
        // A product is the same either way round.
        Term::Product => Some(instruction),
        _ => {
            Some(with(instruction, StreamingFields { pairing: Pairing::Exchanged, ..instruction.streaming }))
        }
    }
}

/// Uses all rows of the array where it can, and cuts the bursts whose work cannot keep up with the bus.
/// Gives `None` if the work cannot keep up even then.
fn paced(mut instruction: Compute, chip: &FixedChip) -> Option<Compute> {
    if instruction.addend_mode == AddendMode::None {
        let unused = &mut instruction.operands[Port::Addend as usize];
        unused.row = None;
        unused.column = None;
    }
    let Compute { operands: [a, b, addend, out], term, .. } = instruction;
    let mut fields = instruction.streaming;

    let is_outer_product = matches!(term, Term::Product | Term::OneHotRow | Term::OneHotDepth)
        && a != b
        && !b.follows(Loop::Row);
    // The compiler may have made it lanewise because its factors are too wide for narrow multipliers.
    let fits_all_rows = chip.narrow_bits.is_none() || !instruction.is_lanewise();
    let uses_all_rows = is_outer_product && fields.pairing == Pairing::Plain && fits_all_rows;
    instruction.array_use = if uses_all_rows { ArrayUse::AllRows } else { ArrayUse::Lanewise };
    if a == b && term != Term::Zero {
        fields.pairing = Pairing::Squared;
    }
    // With fewer rows of accumulators than the side, a square then has only a part of each line of results.
    fields.cuts_out |= chip.accumulator_rows() < chip.side && out.column == Some(Loop::Row);

    let longest_segment = |axis| {
        let range = instruction.range(axis);
        (range.last + 1 - range.start).min(if axis == Loop::Row {
            chip.accumulator_rows()
        } else {
            chip.side
        })
    };
    let rows = longest_segment(Loop::Row);
    let lanes = longest_segment(Loop::Lane);
    // One byte of `b` may add only once to each sum, since a sum is not back in its accumulator before the next byte.
    if longest_segment(Loop::Depth) > 1 && !b.follows(Loop::Depth) {
        return None;
    }
    if term != Term::Zero {
        // Rows that do not start at a multiple of the array's rows may take one turn more.
        let at_once = instruction.rows_at_once(chip);
        let row_turns = (rows + instruction.rows.start % at_once).min(chip.side).div_ceil(at_once);
        fields.cuts_b = needs_cut(&b, work_of_a_byte(&b, row_turns, lanes))?;
    }
    fields.cuts_addend = needs_cut(&addend, chip.cycles_a_result() * work_of_a_byte(&addend, rows, lanes))?;
    Some(with(instruction, fields))
}

/// Whether each byte of an operand must be a burst of its own, if it starts `work` cycles of work.
/// Gives `None` if the next byte would come too soon even then.
fn needs_cut(operand: &Operand, work: usize) -> Option<bool> {
    let has_next_byte = operand.row.is_some() || operand.column.is_some();
    if has_next_byte && work > MOST_WORK_OF_A_BYTE {
        return None;
    }
    Some(has_next_byte && work > PSRAM_CYCLES_A_BYTE)
}
