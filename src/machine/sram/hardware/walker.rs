//! The loop nest: one issue a cycle, with no gap between instructions.

use super::{
    RamCore,
    drain::{last_turn, most_turns},
    lookup::{id_bits, lookup},
};
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::{Indices, index_name, index_type},
        pipeline::valid_delays,
    },
    hdl::{BIT, Bundle, Definition, Error, Module, Signal, bits_for, unsigned},
    isa::{Field, Instruction, Loop, Port, Term},
};

/// Whether a loop has no index after `index`, while the array's first lane is at `lane`.
pub fn reaches_end<'m>(
    chip: &RamCore,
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

pub fn walker(chip: &RamCore) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_walker", chip.name),
        "Runs an instruction's loops: lanes outermost, then rows, then depth, one issue a cycle.\n"
            .to_owned()
            + if chip.overlaps_instructions {
                "It accepts the next instruction in the cycle of the last issue, unless that one must wait for\n\
                 results that are still in the pipeline."
            } else {
                "`fetched` holds still until the instruction's last result is written."
            },
    );
    let fetched = Fields::new(chip, m.input("fetched", instruction_type(chip)), "fetched_");
    let [compute, newest] = ["compute", "newest"].map(|name| m.input(name, BIT));
    m.comment("An instruction's last result is about to be written.");
    let retire = m.input("retire", BIT);
    let last_position = m.input("last_position", index_type(chip));
    let offered = Fields::new(chip, fetched.resolved(newest, last_position), "offered_");

    let active = m.register_reset("active", BIT, 0);
    let overlaps = chip.overlaps_instructions;
    let fields = if overlaps {
        Fields::new(chip, m.register("instruction", instruction_type(chip)), "")
    } else {
        offered.clone()
    };
    let counters @ Indices { row, lane, depth } =
        Indices::by_loop(|axis| m.register(format!("{}_counter", index_name(axis)), index_type(chip)));
    let first = m.register("first", BIT);
    m.comment("Instructions accepted and not yet retired.");
    let in_flight = m.register_reset("in_flight", unsigned(bits_for(Instruction::MAX_WAIT as usize)), 0);

    let (mut last_row, mut next_row) = (row, row + 1);
    if chip.rows > 1 {
        let is_one_row = fields.get(Field::Lanewise) | fields.get(Field::Folded);
        let more_rows = is_one_row.mux(0, m.constant(unsigned(row.bits() + 1), chip.rows as i128 - 1));
        last_row = m.wire("last_row", row.resize(row.bits() + 1) + more_rows);
        next_row = last_row.resize(row.bits()) + 1;
    }
    let last_lane = m.wire("last_lane", lane | other_lanes(chip, &fields));
    let ends = |axis, index| {
        m.wire(
            format!("{}_is_last", index_name(axis)),
            reaches_end(chip, &fields, axis, index, lane, last_position),
        )
    };
    let depth_ends = ends(Loop::Depth, depth);
    let rows_end = m.wire("rows_end", depth_ends & ends(Loop::Row, last_row));
    let lanes_end = m.wire("lanes_end", rows_end & ends(Loop::Lane, last_lane));

    let [issue, accept] = ["issue", "accept"].map(|name| m.output(name, m.declare(name, BIT)));
    let completes = m.output("completes", issue & depth_ends);
    let (has_operands, indices) =
        read_operands(chip, &fields, counters, [active, issue, completes | accept])?;
    issue.drive(has_operands & !(depth_ends & is_draining(chip, &fields, completes)));
    let finishes = m.output("finishes", issue & lanes_end);

    let unwritten = m.wire("unwritten", in_flight - retire.resize(in_flight.bits()));
    let mut may_start = if overlaps { unwritten.lt(fetched.get(Field::Wait)) } else { m.constant(BIT, 1) };
    if chip.overlaps_instructions {
        let chain = fetched.get(Field::Chain);
        let bits = chain.bits().max(last_position.bits());
        m.comment("The instruction before has too few results to keep ahead of this one's reads.");
        let is_close = m.wire("is_close", newest | last_position.resize(bits).lt(chain.resize(bits)));
        // A capture may start before the first length is known.
        may_start = may_start & !(chain.any() & is_close & unwritten.any());
    }
    accept.drive(compute & (!active | finishes) & may_start);
    in_flight.next(unwritten + accept.resize(in_flight.bits()));
    let address_latency = chip.pipeline().address_latency;
    let is_written = valid_delays("retired", retire, address_latency)[address_latency];
    m.output("working", in_flight.any() | is_written);

    let next_lane = m.wire("next_lane", rows_end.mux(last_lane + 1, lane));
    let first_lane =
        m.wire("first_lane", offered.get(Field::Start(Loop::Lane)) & !other_lanes(chip, &offered));
    depth.set_when(issue, depth_ends.mux(start_index(chip, &fields, Loop::Depth, next_lane), depth + 1));
    row.set_when(completes, rows_end.mux(start_index(chip, &fields, Loop::Row, next_lane), next_row));
    lane.set_when(completes, next_lane);
    first.set_when(issue, depth_ends);
    active.set_when(finishes, 0);

    if overlaps {
        fields.word.set_when(accept, offered.word);
    }
    depth.set_when(accept, start_index(chip, &offered, Loop::Depth, first_lane));
    row.set_when(accept, start_index(chip, &offered, Loop::Row, first_lane));
    lane.set_when(accept, first_lane);
    first.set_when(accept, !fetched.get(Field::Continues));
    active.set_when(accept, 1);

    for (name, register) in [("instruction", fields.word), ("first", first), ("active", active)] {
        m.output(name, register);
    }
    if chip.runs_parts {
        m.output("unwritten", unwritten);
        m.output("is_void", fields.get(Field::PerToken(Loop::Depth)) & depth.gt(last_position));
    }
    indices.output(&m, "");
    m.finish_lean()
}

/// One less than the lanes that work at once.
fn other_lanes<'m>(chip: &RamCore, fields: &Fields<'m>) -> Signal<'m> {
    let last = |lanes: usize| fields.word.module().constant(index_type(chip), lanes as i128 - 1);
    if chip.array.folds {
        fields.get(Field::Folded).mux(last(2 * chip.lanes), last(chip.lanes))
    } else {
        last(chip.lanes)
    }
}

fn start_index<'m>(chip: &RamCore, fields: &Fields<'m>, axis: Loop, lane: Signal<'m>) -> Signal<'m> {
    let start = fields.get(Field::Start(axis));
    // A tile's loop may start beyond the diagonal.
    let is_later = if chip.runs_parts { start.gt(lane) } else { fields.get(Field::OverQueries(axis)) };
    let mut follows_lane = fields.starts_at_lane(axis) & !is_later;
    if !chip.overlaps_instructions {
        // The offered instruction is then also the running one, and both uses share this.
        let (m, name) = (lane.module(), format!("{}_starts_at_lane", index_name(axis)));
        follows_lane = m.find(&name).unwrap_or_else(|| m.wire(name, follows_lane));
    }
    follows_lane.mux(lane, start)
}

/// Whether earlier sums keep the next ones from completing.
fn is_draining<'m>(chip: &RamCore, fields: &Fields<'m>, completes: Signal<'m>) -> Signal<'m> {
    let m = completes.module();
    // With one port, an addend may not be read until the results before it are written.
    let writing = if chip.single_port { chip.pipeline().addend_to_result() } else { 0 };
    if most_turns(chip) + writing == 1 {
        return m.constant(BIT, 0);
    }
    m.comment("Sums leave the array a row a cycle. The next ones may not complete until those are gone.");
    let draining = m.register_reset("draining", unsigned(bits_for(most_turns(chip) + writing - 1)), 0);
    draining.set_when(draining.any(), draining - 1);
    let turns = last_turn(chip, fields, draining.bits());
    if !chip.single_port {
        draining.set_when(completes, turns);
        return draining.any();
    }
    draining.set_when(completes, turns + writing);
    m.wire(
        "is_draining",
        fields.get(Field::Rams(Port::Addend)).any().mux(draining.any(), draining.gt(writing)),
    )
}

/// Asks memory for a token and for the factors. Gives whether an issue may go now, and the indices that it is for.
fn read_operands<'m>(
    chip: &RamCore,
    fields: &Fields<'m>,
    counters: Indices<'m>,
    [active, issue, row_begins]: [Signal<'m>; 3],
) -> Result<(Signal<'m>, Indices<'m>), Error> {
    let m = active.module();
    let (rams, takes_turns) = (fields.get(Field::FactorRams), fields.get(Field::TakesTurns));
    let may_read = m.wire("may_read", active & !(m.input("rams_taken", rams.ty()) & rams).any());

    let unit = m.instance("token_finder", &lookup(chip)?);
    let (is_lookup, token) = (fields.get(Field::Lookup), unit.output("token"));
    let lacks_token = m.wire("lacks_token", is_lookup & !unit.output("has_token"));
    let seeks = m.wire("seeks", may_read & is_lookup & !unit.output("has_asked"));
    let scatters = m.wire("scatters", is_lookup & fields.is(Field::Term, Term::OneHotRow));
    unit.connect("seeks", seeks).connect("row_begins", row_begins);
    unit.connect("reads_earlier", issue & scatters & counters.depth.lt(counters.row));
    unit.connect("id", m.input("id", unsigned(id_bits(chip))));
    m.output("repeats", unit.output("repeats"));
    let depth =
        scatters.mux(lacks_token.mux(counters.row, counters.depth), is_lookup.mux(token, counters.depth));
    let indices = Indices { row: scatters.mux(token, counters.row), depth, ..counters };

    m.comment("Where a and b share a RAM, b is read first, and waits in its port.");
    let has_b = m.register_reset("has_b", BIT, 0);
    let b_goes_first = m.wire("b_goes_first", may_read & !lacks_token & takes_turns & !has_b);
    has_b.set_when(b_goes_first, 1);
    has_b.set_when(issue, 0);
    let reads = m.wire("reads", issue & rams.any());
    m.output("reads_a", reads | seeks);
    m.output("reads_b", takes_turns.mux(b_goes_first, reads));
    Ok((m.wire("has_operands", may_read & !lacks_token & (!takes_turns | has_b)), indices))
}
