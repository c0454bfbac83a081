//! Runs the loops of a vector instruction, and describes each turn.

use super::{
    super::{
        Blueprint,
        control::UnitJob,
        matrix::{ENTRY, SumsRead},
        parts::{
            bits::{divided, index_of, mask_from, mask_up_to},
            counters::{count_up_and_down, pulse},
            fields::{field, is_variant, named},
        },
    },
    cursor::{self, SourceKind, WalkSteps, loops_of},
    turn::{BEATS, INDEX, LaneSettings, TurnReads, VectorTurn},
};
use crate::{
    hdl::{BIT, Bundled, Error, Signal, bus, ports, word_of},
    isa::dense::{
        Combine, DenseCore,
        Unit::Vector,
        fields::{extent, source, vector},
        timing::OPEN_TURNS,
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum WalkState {
    Idle,
    /// A strip begins.
    Placing,
    Measuring,
    /// A turn waits for a credit.
    Offering,
    Leaving,
}

ports! {
    parameters(core: &DenseCore);
    inputs job: UnitJob(Vector), prefix "job_";
    output releases: BIT;
    /// A turn goes to the requester and to the issuer, which have room for it.
    output emits: BIT;
    /// What each of the two needs to know of the turn, as one word for its queue.
    output reads: word_of(&TurnReads::fields(core));
    output turn: word_of(&VectorTurn::fields(core));
    /// The oldest open turn needs its operands no more.
    input frees_turn: BIT;
}

pub fn walker(plan: Blueprint) -> Result<Unit, Error> {
    use WalkState::*;
    let core = plan.core;
    let banks = core.banks();
    let m = plan.module(
        "vector_walker",
        format!(
            "Cuts the inner loop into strips of {banks} elements, and gives a turn for each index of the outer loop in \
             each strip. A turn takes it two cycles, and at most {OPEN_TURNS} turns are open. Under a causal mask it \
             ends a strip early, or starts the next one late."
        ),
    );
    let ports = Ports::declare(&m, core);
    let instruction = ports.job.instruction();
    let [outer_turns, inner_turns] = ports.job.turns_of(["outer_turns", "inner_turns"]);
    let outer_start = named("outer_", field(instruction, vector::OUTER), extent::START).resize(INDEX.bits());
    let inner_start = named("inner_", field(instruction, vector::INNER), extent::START).resize(INDEX.bits());
    let [is_key_outer, is_key_inner] = loops_of("is_key", instruction, vector::KEY);
    let selects_inner = named("", instruction, vector::SELECTS_INNER);
    let state = m.state_machine("state", &[Idle, Placing, Measuring, Offering, Leaving]);
    let begins = m.wire("begins", state.is(Idle) & ports.job.valid);
    let is_placing = state.is(Placing);
    let is_measuring = state.is(Measuring);
    let credits = m.register_reset("credits", index_of(OPEN_TURNS + 1), OPEN_TURNS as i128);
    let emits = m.register_reset("emits", BIT, 0);
    emits.next((is_measuring | (state.is(Offering) & !emits)) & credits.any());
    ports.emits.drive(emits);
    count_up_and_down(credits, ports.frees_turn, emits);

    m.comment("These describe a strip's first turn. `lead` is the outer loop's index, less that of the first element.");
    let lead_bits = INDEX.bits() + 1;
    let first_lead = (outer_start.resize(lead_bits) - inner_start.resize(lead_bits)).as_signed();
    let strip_lead = m.delay_when("strip_lead", begins, first_lead);
    let elements_after = m.delay_when("elements_after", begins, inner_turns - 1);
    let strip_turns = m.delay_when("strip_turns", begins, outer_turns);
    let strip_index = m.delay_when("strip_index", begins, selects_inner.mux(inner_start, outer_start));
    let is_short = m.wire("is_short", divided(elements_after, banks).eq(0));
    let is_last_strip = m.delay_when("is_last_strip", is_placing, is_short);
    let last_element = elements_after.resize(banks.ilog2()) | (!is_short).repeat(banks.ilog2());
    let last_element = m.delay_when("last_element", is_placing, last_element);
    let is_diagonal =
        m.delay_when("is_diagonal", is_placing, is_key_inner & strip_lead.le(0) & strip_turns.gt(banks));

    m.comment("These describe the current turn.");
    let lead = m.delay_when("lead", is_placing, strip_lead);
    let turns_left = m.delay_when("turns_left", is_placing, strip_turns);
    let index = m.delay_when("index", is_placing, strip_index);
    let number = m.delay_when("number", is_placing, m.constant(index_of(banks), 0));
    let is_first_turn = m.delay_when("is_first_turn", is_placing, m.high());
    let is_last_turn = turns_left.eq(1) | (is_key_outer & lead.ge(banks - 1));
    let is_last_turn = m.delay_when("is_last_turn", is_measuring, is_last_turn);
    let all = !m.constant(bus(banks, BIT), 0);
    let from_key = m.wire("from_key", is_key_outer.mux(mask_from(lead, banks), all));
    let up_to_query = m.wire("up_to_query", is_key_inner.mux(mask_up_to(lead, banks), all));
    let present = m.wire("present", mask_up_to(last_element, banks));
    let kept = m.delay_when("kept", is_measuring, present & from_key & up_to_query);
    lead.set_when(emits, lead + 1);
    turns_left.set_when(emits, turns_left - 1);
    index.set_when(emits & !selects_inner, index + 1);
    number.set_when(emits, number + 1);
    is_first_turn.set_when(emits, 0);

    let ends_strip = m.wire("ends_strip", emits & is_last_turn);
    elements_after.set_when(ends_strip, elements_after - banks);
    strip_lead.set_when(ends_strip & !is_diagonal, strip_lead - banks);
    strip_turns.set_when(ends_strip & is_diagonal, strip_turns - banks);
    strip_index.set_when(ends_strip & (is_diagonal | selects_inner), strip_index + banks);
    state.transitions(|from| match from {
        Idle => vec![(ports.job.valid, Placing)],
        Placing => vec![(m.high(), Measuring)],
        Measuring => vec![(m.high(), Offering)],
        Offering => vec![(ends_strip & is_last_strip, Leaving), (ends_strip, Placing), (emits, Measuring)],
        Leaving => vec![(m.high(), Idle)],
    });
    ports.releases.drive(pulse("releases", ends_strip & is_last_strip));

    let steps = WalkSteps {
        begins,
        begins_strip: is_placing,
        measures: is_measuring,
        ends_turn: emits,
        ends_strip,
        is_diagonal,
        is_first_turn,
        turn: number,
        is_long: last_element.msb(),
    };
    let cursor = cursor::cursor(plan)?;
    let [a, b, c, out] = [vector::A, vector::B, vector::C, vector::OUT].map(|wanted| {
        let inputs = cursor::Inputs { source: field(instruction, wanted), steps };
        cursor.place(&m, format!("{}_cursor", wanted.name.to_lowercase())).connect(inputs)
    });
    ports.reads.drive(TurnReads { a: a.read, b: b.read, c: c.read }.packed());

    let combine = named("", instruction, vector::COMBINE);
    let is_each = m.wire("is_each", is_variant!(combine, "combine", Combine::Each));
    let is_continued = m.wire("is_continued", !is_each & !is_last_turn);
    let column_entries =
        named("outer_", field(instruction, vector::OUTER), extent::COUNT).resize(ENTRY.bits());
    let drain = walk_accumulators(core, field(instruction, vector::B), column_entries, steps);
    let turn = VectorTurn {
        kept,
        written: is_each.mux(kept, is_last_turn.mux(present, 0)),
        last_beat: is_continued.mux(BEATS - 1, divided(last_element, core.lanes)),
        continues: !is_each & !is_first_turn,
        is_continued,
        ends_instruction: is_last_turn & is_last_strip,
        index,
        is_index_inner: selects_inner,
        column_entries,
        drain,
        settings: LaneSettings {
            term: field(instruction, vector::TERM),
            function: field(instruction, vector::FUNCTION),
            takes_sums: drain.valid,
            negates: field(instruction, vector::NEGATES),
            is_max: is_variant!(combine, "combine", Combine::Max),
            is_masked_by_c: field(instruction, vector::ADDITION),
            has_relu: field(instruction, vector::HAS_RELU),
            precision: field(instruction, vector::PRECISION),
        },
        a: a.operand,
        b: b.operand,
        c: c.operand,
        out: out.read.lines,
    };
    ports.turn.drive(turn.packed());
    ports.finish()
}

/// The accumulators of a turn's first beat. It is valid if `b` is the accumulators.
fn walk_accumulators<'m>(
    core: &DenseCore,
    b: Signal<'m>,
    column_entries: Signal<'m>,
    steps: WalkSteps<'m>,
) -> SumsRead<'m> {
    let m = b.module();
    let groups = core.cells / core.lanes;
    m.comment(
        "Each beat takes the next group of cells. After the last group come the first one's next columns.",
    );
    let mut group = m.constant(index_of(groups), 0);
    let mut stride = match BEATS / groups {
        0 => m.constant(ENTRY, 0),
        rounds => column_entries << rounds.ilog2(),
    };
    if !BEATS.is_multiple_of(groups) {
        let further = BEATS % groups;
        group = m.delay_when("group", steps.begins, group);
        let wraps = m.wire("group_wraps", group.ge(groups - further));
        group.set_when(steps.ends_strip, wraps.mux(group - (groups - further), group + further));
        stride = stride + wraps.mux(column_entries, 0);
    }
    let stride = m.delay_when("entry_stride", steps.begins_strip, stride);
    let stride =
        m.delay_when("strip_entries", steps.measures, steps.is_diagonal.mux(stride + core.banks(), stride));
    let strip_entry = m.delay_when("strip_entry", steps.begins, m.constant(ENTRY, 0));
    strip_entry.set_when(steps.ends_strip, strip_entry + stride);
    let entry = m.delay_when("entry", steps.begins_strip, strip_entry);
    entry.set_when(steps.ends_turn, entry + 1);
    let valid = named("b_", b, source::KIND).is("kind_accumulators", SourceKind::Accumulators as u8);
    SumsRead { valid, set: field(b, source::VALUE).bit(0), entry, group }
}
