//! The loop nest, in blocks that fit the accumulators.

use super::{Bounds, counter::Counter};
use crate::{
    chip::{
        fields::{Code, Fields},
        indices::{Indices, LaneMasks, index_name, index_type},
    },
    hdl::{BIT, Bundle, Definition, Error, Module, Signal, concat, unsigned},
    isa::{AddendMode, Chip, Field, Loop, Pairing, Port, Term},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Idle,
    Fetch,
    Decode,
    /// Decides how a block of depth begins.
    Begin,
    LoadA,
    StreamB,
    /// Ends the work of the last byte of `b`.
    Multiply,
    /// Waits for the last product to reach its accumulator.
    Settle,
    StreamAddend,
    /// Ends the work of the last byte of the addend, or with none does what cannot wait for the store.
    WriteBack,
    Store,
}

const PHASES: [Phase; 11] = {
    use Phase::*;
    [Idle, Fetch, Decode, Begin, LoadA, StreamB, Multiply, Settle, StreamAddend, WriteBack, Store]
};

pub fn walker(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_walker", chip.name),
        format!(
            "Runs an instruction's loops in blocks of {1} x {0} x {0}. For each block of rows, and each of lanes:\n\
             \x20 for each block of depth: load a unless it is kept, and stream b into the accumulators\n\
             \x20 stream the addend through write-back, and store\n\
             A byte that streams sets the loops that its operand follows. The others then run through the block.",
            chip.side,
            chip.block_rows()
        ),
    );
    let fields = Fields::input(&m, chip);
    let [running, compute, advance] = ["running", "compute", "advance"].map(|name| m.input(name, BIT));
    let last_position = m.input("last_position", index_type(chip));
    let [byte_streams, moved, multiplying] =
        ["byte_streams", "moved", "multiplying"].map(|name| m.input(name, BIT));

    let machine = m.machine("phase", &PHASES);
    // Named together, where the register is.
    PHASES.into_iter().for_each(|phase| _ = machine.is(phase));
    let is = |phase: Phase| machine.is(phase);
    let counters @ [row, lane, depth] =
        Loop::ALL.map(|axis| Counter::new(chip, &fields, axis, last_position));
    let is_late = m.wire(
        "is_late",
        is(Phase::Settle) | is(Phase::StreamAddend) | is(Phase::WriteBack) | is(Phase::Store),
    );
    let starts = byte_streams | (is(Phase::Settle) & !multiplying);
    let is_quiet = work(chip, &fields, counters, starts, is_late, is(Phase::Store));

    let row_square = row.block.slice(row.block.bits() - lane.block.bits(), lane.block.bits());
    let last_rows = m.wire("last_rows", row.ends_here);
    let last_lanes =
        m.wire("last_lanes", lane.ends_here | (fields.starts_at_lane(Loop::Row) & lane.block.ge(row_square)));
    let last_depth = m.wire(
        "last_depth",
        depth.ends_here | (fields.stops_at_lane(Loop::Depth) & depth.block.eq(lane.block)),
    );
    let multiplied = m.wire("multiplied", is(Phase::Multiply) & is_quiet);
    let stored = m.wire("stored", is(Phase::Store) & moved);
    let accept = m.output("accept", stored & last_rows & last_lanes);
    let (next_depth, first_depth) = (multiplied | is(Phase::Decode), is(Phase::Decode) | last_depth);
    let next_rows = m.wire("next_rows", (stored & last_lanes) | is(Phase::Decode));
    depth.change_block(next_depth, first_depth);
    lane.change_block(stored | is(Phase::Decode), is(Phase::Decode) | last_lanes);
    row.change_block(next_rows, is(Phase::Decode));

    m.comment("The first block of depth of `a` has square 0, and all others share the last. A block stays for the next");
    m.comment("lanes, unless something overwrites it.");
    let (mut square, mut is_early) = (m.constant(BIT, 0), depth.in_first_block);
    if !chip.machine().is_compact() {
        square = !depth.in_first_block;
        is_early = m.delay_when("depth_is_early", next_depth, first_depth | depth.in_first_block);
        m.output("square", square | is_late);
    }
    let follows_lanes = |field: fn(Port) -> Field| fields.is(field(Port::A), Loop::Lane);
    let may_keep =
        m.wire("may_keep", is_early & !follows_lanes(Field::RowLoop) & !follows_lanes(Field::ColumnLoop));
    let mut forgets = next_rows;
    if !chip.machine().is_compact() {
        m.comment("After an instruction of one block of rows, the next may inherit them.");
        let is_only_block = row.in_first_block & last_rows;
        forgets = m.wire(
            "forgets",
            (stored & last_lanes & !is_only_block) | (is(Phase::Decode) & !fields.get(Field::Inherits)),
        );
    }
    let kept = Vec::from_iter((0..chip.kept_squares()).map(|number| {
        let kept = m.register(format!("square_{number}_is_kept"), BIT);
        let takes_addend = is(Phase::StreamAddend)
            & fields.get(Field::Wide(Port::Addend))
            & (number + 1 == chip.kept_squares());
        kept.set_when(is(Phase::LoadA) & if number == 0 { !square } else { square }, may_keep);
        kept.set_when(forgets | takes_addend, 0);
        kept
    }));
    let is_kept = is_early & square.mux(kept[kept.len() - 1], kept[0]);
    let needs_a = m.wire("needs_a", !is_kept & !fields.is(Field::Pairing, Pairing::Squared));

    let has_term = m.wire("has_term", !fields.is(Field::Term, Term::Zero));
    let has_addend = m.wire("has_addend", !fields.is(Field::AddendMode, AddendMode::None));
    m.comment("Results that are made in the order of their store stay ahead of it.");
    let may_store =
        m.wire("may_store", !fields.is(Field::RowLoop(Port::Out), Loop::Lane) & !chip.machine().is_compact());
    let after_sums = |summed| [(summed & has_addend, Phase::StreamAddend), (summed, Phase::Settle)];
    machine.run(|phase| match phase {
        Phase::Idle => vec![(running, Phase::Fetch)],
        Phase::Fetch => vec![(moved, Phase::Decode)],
        Phase::Decode => vec![(!running, Phase::Idle), (compute, Phase::Begin), (advance, Phase::Fetch)],
        Phase::Begin => {
            [[(has_term & needs_a, Phase::LoadA), (has_term, Phase::StreamB)], after_sums(machine.always())]
                .concat()
        }
        Phase::LoadA => vec![(moved, Phase::StreamB)],
        Phase::StreamB => vec![(moved, Phase::Multiply)],
        Phase::Multiply => {
            [&[(multiplied & !last_depth, Phase::Begin)][..], &after_sums(multiplied)].concat()
        }
        Phase::Settle => vec![(!multiplying & may_store, Phase::Store), (!multiplying, Phase::WriteBack)],
        Phase::StreamAddend => vec![(moved, Phase::WriteBack)],
        Phase::WriteBack => vec![(is_quiet, Phase::Store)],
        Phase::Store => vec![(accept, Phase::Fetch), (moved, Phase::Begin)],
    });

    m.output("phase_number", machine.number());
    m.output("fetched", is(Phase::Decode));
    m.output("working", !is(Phase::Idle) & !is(Phase::Decode));
    m.output("fetching", is(Phase::Fetch));
    m.output("loading", is(Phase::LoadA));
    m.output("streaming", is(Phase::StreamB) | is(Phase::StreamAddend));
    m.output("storing", is(Phase::Store));
    m.comment("The operand that is on the bus or being worked on: a, b, the addend or the result.");
    m.output("port", concat(&[is_late, is(Phase::StreamB) | is(Phase::Multiply) | is(Phase::Store)]));
    m.output("resumes", !(depth.in_first_block & depth.offset.eq(depth.first_offset)));
    let indices = Indices::by_loop(|axis| {
        let counter = counters[axis as usize - 1];
        m.output(index_name(axis), counter.index(counter.offset))
    });
    m.output("mask", LaneMasks::new(chip, indices.lane).results(&fields, indices.row, last_position));
    m.finish_lean()
}

/// Runs the offsets through the work that `starts`: products, or if it `is_late` results. Gives whether none is left
/// for the next cycle. Between two works, the offsets follow the byte on the bus.
fn work<'m>(
    chip: &Chip,
    fields: &Fields<'m>,
    counters: [Counter<'m>; 3],
    starts: Signal<'m>,
    is_late: Signal<'m>,
    storing: Signal<'m>,
) -> Signal<'m> {
    let (m, [row, lane, _]) = (starts.module(), counters);
    m.comment(
        "The loops that the lines and the columns of the operand on the bus follow, and its current byte.",
    );
    let [line_loop, column_loop] = ["line_loop", "column_loop"].map(|name| m.input(name, unsigned(2)));
    let [line, column] = ["burst_line", "burst_column"].map(|name| m.input(name, lane.offset.ty()));
    let each = |part: fn(Counter<'m>) -> Signal<'m>| {
        Indices::by_loop(|axis| {
            let counter = counters[axis as usize - 1];
            counter.index(part(counter)).resize(line.bits())
        })
    };
    let (firsts, lasts) = (each(|counter| counter.first_offset), each(|counter| counter.last_offset));
    let bounds = Bounds {
        first_line: firsts.follow("first_line", line_loop, 0),
        last_line: lasts.follow("last_line", line_loop, 0),
        first_column: firsts.follow("first_column", column_loop, 0),
        last_column: lasts.follow("last_column", column_loop, 0),
    };
    bounds.output(m, "");

    let is_active = m.register_reset("is_active", BIT, 0);
    let mut steps = is_active;
    if !chip.machine().is_compact() {
        m.comment("During a store, the accumulators are read for the bus while its clock is high.");
        steps = m.wire(
            "steps",
            is_active & !m.output("reads_for_bus", m.delay("was_storing", storing) & m.input("sck", BIT)),
        );
    }
    let (issue, valid) = (m.output("issue", is_active & !is_late), m.output("valid", steps & is_late));
    if chip.machine().is_compact() {
        m.comment("A result takes four turns.");
        let turn = m.register("turn", unsigned(2));
        turn.next(valid.mux(turn + 1, 0));
        steps = m.wire("steps", issue | (valid & m.output("turn", turn).all()));
    }
    let mut row_offset = row.offset;
    if chip.rows > 1 {
        m.comment("All of the array's rows work at once.");
        let all_rows = m.output("all_rows", !is_late & !fields.get(Field::Lanewise));
        row_offset = m.wire("offset_of_array_end", all_rows.mux(row.offset | (chip.rows - 1), row.offset));
    }
    let [[follows_rows, rows_end], [follows_lanes, lanes_end]] = [(row, row_offset), (lane, lane.offset)]
        .map(|(counter, offset)| {
            let (name, axis) = (index_name(counter.axis), counter.axis);
            let follows = m.wire(
                format!("byte_sets_{name}"),
                (axis.is_in(line_loop) | axis.is_in(column_loop)) & !storing,
            );
            [follows, m.wire(format!("{name}s_end"), follows | offset.ge(counter.last_offset))]
        });
    let is_quiet = m.wire("is_quiet", !is_active | (steps & rows_end & lanes_end));
    is_active.next(starts | !is_quiet);

    let on_bus = counters.map(|counter @ Counter { axis, first_offset, .. }| {
        let [line, column] = [line, column].map(|place| place.resize(first_offset.bits()));
        let offset = axis.is_in(line_loop).mux(line, axis.is_in(column_loop).mux(column, first_offset));
        let offset = m.wire(format!("{}_on_bus", index_name(axis)), offset);
        m.output(format!("bus_{}", index_name(axis)), counter.index(offset));
        offset
    });
    lane.offset.set_when(steps & !follows_lanes, lanes_end.mux(lane.first_offset, lane.offset + 1));
    row.offset.set_when(steps & lanes_end & !follows_rows, row_offset + 1);
    counters.iter().zip(on_bus).for_each(|(counter, offset)| counter.offset.set_when(is_quiet, offset));
    is_quiet
}
