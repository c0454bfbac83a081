//! The loop nest: one issue a cycle, with no gap between instructions.

use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::{Indices, index_name, index_type},
    },
    hdl::{BIT, Bundle, Definition, Error, Module, Signal, bits_for, unsigned},
    isa::{Chip, Field, Instruction, Loop},
};

/// Whether a loop has no index after `index`, while the array's first lane is at `lane`.
pub fn reaches_end<'m>(
    chip: &Chip,
    fields: &Fields<'m>,
    axis: Loop,
    index: Signal<'m>,
    lane: Signal<'m>,
    last_position: Signal<'m>,
) -> Signal<'m> {
    let reaches = |bound: Signal<'m>| index.ge(bound.resize(index.bits()));
    let in_range =
        reaches(fields.get(Field::Last(axis))) | (fields.get(Field::PerToken(axis)) & reaches(last_position));
    let in_range = index.module().wire(format!("{}_range_ends", index_name(axis)), in_range);
    match axis {
        Loop::Lane => in_range,
        _ => in_range | (fields.stops_at_lane(axis) & reaches(lane | (chip.lanes - 1))),
    }
}

pub fn walker(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_walker", chip.name),
        "Runs an instruction's loops: lanes outermost, then rows, then depth, one issue a cycle.\n\
         It accepts the next instruction in the cycle of the last issue, unless that one must wait for\n\
         results that are still in the pipeline.",
    );
    let offered = Fields::new(chip, m.input("offered", instruction_type(chip)), "offered_");
    let compute = m.input("compute", BIT);
    m.comment("An instruction's last result is being written.");
    let retire = m.input("retire", BIT);
    let last_position = m.input("last_position", index_type(chip));

    let active = m.register_reset("active", BIT, 0);
    let fields = Fields::new(chip, m.register("instruction", instruction_type(chip)), "");
    let indices @ Indices { row, lane, depth } =
        Indices::by_loop(|axis| m.register(index_name(axis), index_type(chip)));
    let first = m.register("first", BIT);
    m.comment("Instructions accepted and not yet retired.");
    let in_flight = m.register_reset("in_flight", unsigned(bits_for(Instruction::MAX_WAIT as usize)), 0);

    let (mut last_row, mut next_row) = (row, row + 1);
    if chip.rows > 1 {
        let more_rows =
            fields.get(Field::Lanewise).mux(0, m.constant(unsigned(row.bits() + 1), chip.rows as i128 - 1));
        last_row = m.wire("last_row", row.resize(row.bits() + 1) + more_rows);
        next_row = last_row.resize(row.bits()) + 1;
    }
    let ends = |axis, index| {
        m.wire(
            format!("{}_is_last", index_name(axis)),
            reaches_end(chip, &fields, axis, index, lane, last_position),
        )
    };
    let depth_ends = ends(Loop::Depth, depth);
    let rows_end = m.wire("rows_end", depth_ends & ends(Loop::Row, last_row));
    let lanes_end = m.wire("lanes_end", rows_end & ends(Loop::Lane, lane | (chip.lanes - 1)));

    let stalled = if chip.rows > 1 { m.declare("stalled", BIT) } else { m.constant(BIT, 0) };
    let issue = m.output("issue", active & !stalled);
    let completes = m.output("completes", issue & depth_ends);
    if chip.rows > 1 {
        m.comment("Sums leave the array a row a cycle. The next ones may not complete until those are gone.");
        let draining = m.register_reset("draining", unsigned(bits_for(chip.rows - 1)), 0);
        draining.set_when(draining.any(), draining - 1);
        draining.set_when(completes & !fields.get(Field::Lanewise), chip.rows - 1);
        stalled.drive(depth_ends & draining.any());
    }
    let finishes = m.output("finishes", issue & lanes_end);
    let unwritten = m.wire("unwritten", in_flight - retire.resize(in_flight.bits()));
    let accept = m.output("accept", compute & (!active | finishes) & unwritten.lt(offered.get(Field::Wait)));
    in_flight.next(unwritten + accept.resize(in_flight.bits()));
    m.output("working", in_flight.any());

    let next_lane = m.wire("next_lane", rows_end.mux(lane + chip.lanes, lane));
    let first_lane = m.wire(
        "first_lane",
        offered.get(Field::Start(Loop::Lane)) & !m.constant(lane.ty(), chip.lanes as i128 - 1),
    );
    depth.set_when(issue, depth_ends.mux(start_index(&fields, Loop::Depth, next_lane), depth + 1));
    row.set_when(completes, rows_end.mux(start_index(&fields, Loop::Row, next_lane), next_row));
    lane.set_when(completes, next_lane);
    first.set_when(issue, depth_ends);
    active.set_when(finishes, 0);

    fields.word.set_when(accept, offered.word);
    depth.set_when(accept, start_index(&offered, Loop::Depth, first_lane));
    row.set_when(accept, start_index(&offered, Loop::Row, first_lane));
    lane.set_when(accept, first_lane);
    first.set_when(accept, 1);
    active.set_when(accept, 1);

    m.output("instruction", fields.word);
    m.output("first", first);
    indices.output(&m, "");
    m.finish_lean()
}

fn start_index<'m>(fields: &Fields<'m>, axis: Loop, lane: Signal<'m>) -> Signal<'m> {
    fields.starts_at_lane(axis).mux(lane, fields.get(Field::Start(axis)))
}
