//! Turns each turn whose operands have come into beats.

use super::{
    super::{
        Blueprint,
        matrix::SumsRead,
        parts::{
            bits::part_at,
            counters::pulse,
            fifo::{Fifo, FifoShape},
        },
    },
    turn::{BEAT, BEATS, BeatResult, BeatTerms, OperandUse, VectorBeat, VectorTurn},
};
use crate::{
    hdl::{BIT, Bundled, Error, Signal, ports, word_of},
    isa::dense::{
        DenseCore,
        timing::{LANE_ADDER, OPEN_TURNS},
    },
};

// A total comes out of its lane's adder just as the same beat of the next turn goes in.
const _: () = assert!(LANE_ADDER == BEATS);

ports! {
    parameters(core: &DenseCore);
    input emits: BIT;
    input turn: word_of(&VectorTurn::fields(core));
    input has_operands: BIT;
    output ends_turn: BIT;
    output has_beat: BIT;
    outputs beat: VectorBeat(core), prefix "beat_";
}

pub fn issuer(plan: Blueprint) -> Result<Unit, Error> {
    let core = plan.core;
    let m = plan.module(
        "issuer",
        "Gives the lanes a beat in each cycle. The totals of a sum stay in the four stages of each lane's adder, and \
         go round once in each turn. If the next turn's operands are late, an idle turn with no terms takes its place.",
    );
    let ports = Ports::declare(&m, core);
    let turns = Fifo::place(
        plan,
        "open_turn",
        FifoShape { depth: OPEN_TURNS, lag: 0, is_published: true },
        ports.turn,
    )?;
    let turn = VectorTurn::from_word("current", turns.head, &VectorTurn::fields(core));
    let number = m.register_reset("number", BEAT, 0);
    let has_totals = m.register_reset("has_totals", BIT, 0);
    let is_idling = m.register_reset("is_idling", BIT, 0);
    let is_real = m.wire("is_real", turns.has_head & !is_idling);
    let issues = m.wire("issues", is_real | has_totals);
    m.comment(
        "The end of a turn enables the queue's wide head, so it is found a cycle ahead where it can be.",
    );
    let reaches_last_beat = pulse("reaches_last_beat", is_real & (number + 1).eq(turn.last_beat));
    let ends_turn = ports.ends_turn.drive(reaches_last_beat | (is_real & turn.last_beat.eq(0)));
    number.set_when(issues, ends_turn.mux(0, number + 1));
    is_idling.next(has_totals & !is_real & !number.all());
    has_totals.set_when(ends_turn, turn.is_continued);
    turns.connect_published(ports.emits, ports.has_operands, ends_turn);

    let is_first = m.wire("is_first_beat", number.eq(0));
    let lanes = core.lanes as u32;
    let first_element = number.shifted_up(core.lanes.ilog2());
    let at_beat = |operand| OperandUse { element: element_of(operand, first_element), ..operand };
    let is_wide = turn.out.at.is_wide;
    let next = VectorBeat {
        a: at_beat(turn.a),
        b: at_beat(turn.b),
        c: at_beat(turn.c),
        settings: turn.settings,
        terms: BeatTerms {
            kept: is_real.mux(m.wire("kept", part_at(turn.kept, lanes, number)), 0),
            continues: turn.continues | !is_real,
            index: turn.index,
            is_index_inner: turn.is_index_inner,
        },
        drain: turn.drain,
        result: BeatResult {
            written: is_real.mux(m.wire("written", part_at(turn.written, lanes, number)), 0),
            number,
            ends_line: is_real & !turn.is_continued & (ends_turn | (is_wide & number.bit(0))),
            ends_instruction: ends_turn & turn.ends_instruction,
            at: turn.out.half(is_wide & number.msb()),
        },
    };
    let beat = next.registered("beat", issues);
    m.comment("These go on from the beat before.");
    let goes_on = m.wire("goes_on", issues & !is_first);
    let index = beat.terms.index;
    index.set_when(goes_on, turn.is_index_inner.mux(index + core.lanes, index));
    let SumsRead { entry, group, .. } = beat.drain;
    let is_last_group = m.wire("is_last_group", group.eq(core.cells / core.lanes - 1));
    group.set_when(goes_on, is_last_group.mux(0, group + 1));
    entry.set_when(goes_on, is_last_group.mux(entry + turn.column_entries, entry));
    ports.beat.drive(beat);
    ports.has_beat.drive(pulse("has_beat", issues));
    ports.finish()
}

/// The first lane's element of an operand, in the beat that starts at the strip's `first_element`.
fn element_of<'m>(operand: OperandUse<'m>, first_element: Signal<'m>) -> Signal<'m> {
    operand.is_shared.mux(operand.element, first_element)
}
