//! The loop nest for on-chip RAM: one issue a cycle, with no gap between instructions.
//!
//! The *walker* runs an instruction's row, lane and depth loops. The *depth* is the axis that is summed over,
//! and a *lane* is a column of the array of multipliers. An *issue* is one iteration, in which each
//! multiplier takes one *term* of its sum. An instruction sums products of the *factors* `a` and `b`, and
//! adds an *addend*, such as a bias. A *folded* instruction uses the array's first two rows as one row of
//! twice the lanes. A *lookup* reads the row of an embedding table that a token names, and a *scatter* is its
//! gradient, which writes that row. A *seek* reads the token.

use super::RamCore;
use super::{
    banks::rams_type,
    drain::{last_turn, most_turns},
    lookup::{self, id_type, lookup},
};
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::{Indices, index_name, index_type},
        pipeline::valid_delays,
    },
    hdl::{BIT, Error, Module, Signal, Type, bits_for, ports, unsigned},
    isa::{Field, Instruction, Loop, Port, Term},
};

/// Counts the instructions that have been accepted and still have results to write.
const IN_FLIGHT: Type = unsigned(bits_for(Instruction::MAX_WAIT as usize));

ports! {
    parameters(chip: &RamCore);
    /// The next instruction, which is on offer while `compute` is high.
    input fetched: instruction_type(chip);
    input compute: BIT;
    /// This run is a forward pass that computes only the example's last position.
    input newest: BIT;
    /// An instruction's last result is about to be written.
    input retire: BIT;
    /// The example's length in tokens, minus 1.
    input last_position: index_type(chip);
    /// The array starts one term of each sum, at the indices `row`, `lane` and `depth`.
    output issue: BIT;
    /// The walker takes `fetched` in this cycle.
    output accept: BIT;
    /// This issue is the last term of its sums.
    output completes: BIT;
    /// A bit for each RAM that is busy in the cycle in which a read that starts now would reach it.
    input rams_taken: rams_type(chip);
    /// The low bits of port a's data, which during a lookup are a token.
    input id: id_type(chip);
    /// In a scatter, an earlier position had the same token as this row's position.
    output repeats: BIT;
    /// The read enables of the memory's ports a and b.
    output reads_a: BIT;
    output reads_b: BIT;
    /// This issue is the instruction's last.
    output finishes: BIT;
    /// Some instruction has results still to write.
    output working: BIT;
    /// The instruction whose loops are running.
    output instruction: instruction_type(chip);
    /// The next issue starts new sums.
    output first: BIT;
    /// The instruction has issues left.
    output active: BIT;
    outputs indices: Indices(chip);
}

/// Whether `index` is the last that the loop `axis` takes, while the array's first lane is at `lane`.
pub fn reaches_end<'m>(
    chip: &RamCore,
    fields: &Fields<'m>,
    axis: Loop,
    index: Signal<'m>,
    lane: Signal<'m>,
    last_position: Signal<'m>,
) -> Signal<'m> {
    let reaches = |bound: Signal<'m>| index.ge(bound.resize(index.bits()));
    let range_ends =
        reaches(fields.get(Field::Last(axis))) | (fields.get(Field::PerToken(axis)) & reaches(last_position));
    let range_ends = index.module().wire(format!("{}_range_ends", index_name(axis)), range_ends);
    match axis {
        Loop::Lane => range_ends,
        // Beyond the array's last lane, the causal mask hides the rest of the loop from every lane.
        _ => range_ends | (fields.stops_at_lane(axis) & reaches(lane | (chip.lanes - 1))),
    }
}

pub fn walker(chip: &RamCore) -> Result<Unit, Error> {
    let overlaps = chip.overlaps_instructions;
    let about_the_next = if overlaps {
        "It accepts the next instruction in the cycle of the last issue, unless that instruction must wait \
         for results that are still in the pipeline."
    } else {
        "`fetched` must not change until the instruction's last result has been written."
    };
    let m = Module::new(
        format!("{}_walker", chip.name),
        format!(
            "The walker runs an instruction's three loops: lanes outermost, then rows, then depth. Each \
             step of the loops is an issue, and takes one cycle. {about_the_next}"
        ),
    );
    let ports = Ports::declare(&m, chip);
    let Ports { newest, last_position, .. } = ports;
    let fetched = Fields::new(chip, ports.fetched, "fetched_");
    let offered = Fields::new(chip, fetched.resolved(newest, last_position), "offered_");

    let active = m.register_reset("active", BIT, 0);
    let fields = if overlaps {
        Fields::new(chip, m.register("instruction", instruction_type(chip)), "")
    } else {
        offered.clone()
    };
    let counters @ Indices { row, lane, depth } =
        Indices::by_loop(|axis| m.register(format!("{}_counter", index_name(axis)), index_type(chip)));
    let first = m.register("first", BIT);
    m.comment("How many instructions have been accepted and have not yet retired.");
    let in_flight = m.register_reset("in_flight", IN_FLIGHT, 0);

    // Where the loops end. `last_row` and `last_lane` are the indices of the array's last row and last lane.
    let mut last_row = row;
    if chip.rows > 1 {
        let has_one_row = fields.get(Field::Lanewise) | fields.get_or_off(Field::Folded);
        let more_rows = has_one_row.mux(0, m.constant(unsigned(row.bits() + 1), chip.rows as i128 - 1));
        last_row = m.wire("last_row", row.resize(row.bits() + 1) + more_rows);
    }
    let next_row = last_row.resize(row.bits()) + 1;
    let last_lane = m.wire("last_lane", lane | last_lane_offset(chip, &fields));
    let is_last = |axis, index| {
        let ends = reaches_end(chip, &fields, axis, index, lane, last_position);
        m.wire(format!("{}_is_last", index_name(axis)), ends)
    };
    let depth_ends = is_last(Loop::Depth, depth);
    let rows_end = m.wire("rows_end", depth_ends & is_last(Loop::Row, last_row));
    let lanes_end = m.wire("lanes_end", rows_end & is_last(Loop::Lane, last_lane));

    // Whether an issue goes in this cycle.
    let issue = ports.issue.drive(m.declare("issue", BIT));
    let accept = ports.accept.drive(m.declare("accept", BIT));
    let completes = ports.completes.drive(issue & depth_ends);
    let (has_operands, indices) =
        read_operands(chip, ports, &fields, counters, active, issue, completes | accept)?;
    issue.drive(has_operands & !(depth_ends & is_draining(chip, &fields, completes)));
    let finishes = ports.finishes.drive(issue & lanes_end);

    // Whether the next instruction may start.
    let unwritten = m.wire("unwritten", in_flight - ports.retire.resize(in_flight.bits()));
    let mut may_start = m.high();
    if overlaps {
        may_start = unwritten.lt(fetched.get(Field::Wait));
        let chain = fetched.get(Field::Chain);
        let bits = chain.bits().max(last_position.bits());
        m.comment(
            "A chained instruction starts while the one before is still writing its input. In an example \
             this short, the reads would overtake those writes, so the instruction waits for all results.",
        );
        let is_close = m.wire("is_close", newest | last_position.resize(bits).lt(chain.resize(bits)));
        // The first instructions run before `last_position` has been captured. Their `chain` is zero, and
        // testing that keeps the unknown length out of a simulation.
        may_start = may_start & !(chain.any() & is_close & unwritten.any());
    }
    accept.drive(ports.compute & (!active | finishes) & may_start);
    in_flight.next(unwritten + accept.resize(in_flight.bits()));
    let is_being_written = valid_delays("retired", ports.retire, 1)[1];
    ports.working.drive(in_flight.any() | is_being_written);

    // The counters step with each issue, and restart with each accepted instruction.
    let next_lane = m.wire("next_lane", rows_end.mux(last_lane + 1, lane));
    let first_lane =
        m.wire("first_lane", offered.get(Field::Start(Loop::Lane)) & !last_lane_offset(chip, &offered));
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
    first.set_when(accept, 1);
    active.set_when(accept, 1);

    ports.instruction.drive(fields.word);
    ports.first.drive(first);
    ports.active.drive(active);
    ports.indices.drive(indices);
    ports.finish()
}

/// The number of lanes that work at once, minus 1. A folded instruction has twice the array's lanes.
fn last_lane_offset<'m>(chip: &RamCore, fields: &Fields<'m>) -> Signal<'m> {
    let last = |lanes: usize| fields.word.module().constant(index_type(chip), lanes as i128 - 1);
    match fields.find(Field::Folded) {
        Some(is_folded) => is_folded.mux(last(2 * chip.lanes), last(chip.lanes)),
        None => last(chip.lanes),
    }
}

/// The first index of the loop `axis`, while the array's first lane is at `lane`. The causal mask may start
/// the loop at the lane's index, which skips what it hides from every lane.
fn start_index<'m>(chip: &RamCore, fields: &Fields<'m>, axis: Loop, lane: Signal<'m>) -> Signal<'m> {
    let start = fields.get(Field::Start(axis));
    // At the newest position, the loop's own start can lie beyond the lane's index.
    let own_start_is_later = fields.get_or_off(Field::OverQueries(axis));
    let mut follows_lane = fields.starts_at_lane(axis) & !own_start_is_later;
    if !chip.overlaps_instructions {
        // The offered instruction is also the running one, so the two calls for each loop share one wire.
        let m = lane.module();
        let name = format!("{}_starts_at_lane", index_name(axis));
        follows_lane = m.find(&name).unwrap_or_else(|| m.wire(name, follows_lane));
    }
    follows_lane.mux(lane, start)
}

/// Whether earlier sums are still leaving the array, so that the next sums may not complete yet.
fn is_draining<'m>(chip: &RamCore, fields: &Fields<'m>, completes: Signal<'m>) -> Signal<'m> {
    let m = completes.module();
    // A single-port RAM cannot give an addend while it takes a result. So sums with an addend also wait these
    // cycles, until the earlier results have been written.
    let writing = if chip.single_port { chip.pipeline().addend_to_result() } else { 0 };
    let longest_wait = most_turns(chip) + writing - 1;
    if longest_wait == 0 {
        return m.low();
    }
    m.comment(
        "Sums leave the array one row a cycle. This counts the cycles until the next sums may complete.",
    );
    let draining = m.register_reset("draining", unsigned(bits_for(longest_wait)), 0);
    draining.set_when(draining.any(), draining - 1);
    draining.set_when(completes, last_turn(chip, fields, draining.bits()) + writing);
    if !chip.single_port {
        return draining.any();
    }
    let has_addend = fields.get(Field::Rams(Port::Addend)).any();
    m.wire("is_draining", has_addend.mux(draining.any(), draining.gt(writing)))
}

/// Drives the read enables for a lookup's token and for the factors.
///
/// Returns whether the operands let an issue go in this cycle, and the indices of that issue. These are
/// `counters`, except that a lookup puts its token in place of one index.
fn read_operands<'m>(
    chip: &RamCore,
    ports: Ports<'m>,
    fields: &Fields<'m>,
    counters: Indices<'m>,
    active: Signal<'m>,
    issue: Signal<'m>,
    row_begins: Signal<'m>,
) -> Result<(Signal<'m>, Indices<'m>), Error> {
    let m = active.module();
    let rams = fields.get(Field::FactorRams);
    let takes_turns = fields.get(Field::TakesTurns);
    let may_read = m.wire("may_read", active & !(ports.rams_taken & rams).any());

    let finder = lookup(chip)?.place(m, "token_finder");
    let is_lookup = fields.get(Field::Lookup);
    let lacks_token = m.wire("lacks_token", is_lookup & !finder.has_token);
    let seeks = m.wire("seeks", may_read & is_lookup & !finder.has_asked);
    m.comment(
        "A scatter is the gradient of an embedding: a lookup whose token chooses the row that is written.",
    );
    let scatters = m.wire("scatters", is_lookup & fields.is(Field::Term, Term::OneHotRow));
    finder.connect(lookup::Inputs {
        seeks,
        reads_earlier: issue & scatters & counters.depth.lt(counters.row),
        row_begins,
        id: ports.id,
    });
    ports.repeats.drive(finder.repeats);
    // In a scatter the depth index addresses the tokens, so it points at the row's own position during the
    // seek.
    let scatter_depth = lacks_token.mux(counters.row, counters.depth);
    let depth = scatters.mux(scatter_depth, is_lookup.mux(finder.token, counters.depth));
    let indices = Indices { row: scatters.mux(finder.token, counters.row), depth, ..counters };

    m.comment(
        "If a and b lie in the same RAM, b is read first. It waits in its port's register while a is read.",
    );
    let has_b = m.register_reset("has_b", BIT, 0);
    let b_goes_first = m.wire("b_goes_first", may_read & !lacks_token & takes_turns & !has_b);
    has_b.set_when(b_goes_first, 1);
    has_b.set_when(issue, 0);
    let reads = m.wire("reads", issue & rams.any());
    ports.reads_a.drive(reads | seeks);
    ports.reads_b.drive(takes_turns.mux(b_goes_first, reads));
    Ok((m.wire("has_operands", may_read & !lacks_token & (!takes_turns | has_b)), indices))
}
