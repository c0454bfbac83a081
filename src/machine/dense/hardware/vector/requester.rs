//! Reads each turn's operands from the scratchpad.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::join,
            counters::delayed,
            fifo::{Fifo, FifoShape},
            stages::Stages,
        },
        scratchpad::{LinePlace, LineRead},
    },
    buffer::BUFFER_ADDRESS,
    turn::TurnReads,
};
use crate::{
    hdl::{BIT, Bundled, Error, bundle_group, bus, concat, ports, word_of},
    isa::dense::{
        DenseCore,
        timing::{OPEN_TURNS, SCRATCHPAD_READ},
    },
};

pub const OPERANDS: usize = 3;
/// The cycles from `has_operands` to the turn's first read of a buffer, less the cycle that the last line takes to be
/// written there.
const ISSUE_LAG: usize = 2;

/// Enough for a request in every cycle.
const REQUESTS: usize = 4;

bundle_group! {
    LineRequest(core: &DenseCore) {
        /// A turn that needs no line has one request, which reads nothing.
        is_read: BIT;
        ends_turn: BIT;
        /// The buffer that gets the line, and where.
        fills: bus(OPERANDS, BIT);
        address: BUFFER_ADDRESS;
        ..at: LinePlace(core);
    }
}

ports! {
    parameters(core: &DenseCore);
    input emits: BIT;
    input reads: word_of(&TurnReads::fields(core));
    outputs read: LineRead(core), prefix "read_";
    input is_granted: BIT;
    /// The scratchpad's data is for the buffer of `a`, `b` or `c`, from bit 0 up.
    output fills: bus(OPERANDS, BIT);
    output fill_address: BUFFER_ADDRESS;
    /// The next turn's operands will be in their buffers by the time the issuer can read them.
    output has_operands: BIT;
}

pub fn requester(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "requester",
        "Asks the scratchpad for the lines that each turn needs, one in a cycle. A turn that needs none takes a cycle.",
    );
    let ports = Ports::declare(&m, plan.core);
    let turns =
        Fifo::place(plan, "unread", FifoShape { depth: OPEN_TURNS, ..FifoShape::SHORT }, ports.reads)?;
    let turn = TurnReads::from_word("unread", turns.head, &TurnReads::fields(plan.core));
    let is_free = m.declare("is_free", BIT);
    m.comment(
        "The current turn's next line, and its later ones. Each operand has a bit for each of its two lines.",
    );
    let next = m.register_reset("next", bus(2 * OPERANDS, BIT), 0);
    let later = m.register("later", next.ty());
    let has_later = m.register_reset("has_later", BIT, 0);
    let has_turn = m.register_reset("has_turn", BIT, 0);
    let takes_turn = m.wire("takes_turn", is_free & !has_later & turns.has_head);
    let TurnReads { a, b, c } = turn.registered("current", takes_turn);
    turns.connect(ports.emits, takes_turn);

    let wanted = join([turn.a, turn.b, turn.c].map(|operand| operand.wanted));
    let remaining = m.wire("remaining", has_later.mux(later, turns.has_head.mux(wanted, 0)));
    let has_earlier =
        (0..remaining.bits()).map(|bit| if bit == 0 { m.low() } else { remaining.resize(bit).any() });
    let postponed = m.wire("postponed", remaining & join(has_earlier));
    next.set_when(is_free, remaining & !postponed);
    later.set_when(is_free, postponed);
    has_later.set_when(is_free, postponed.any());
    has_turn.set_when(is_free, has_later | turns.has_head);

    let pairs = next.parts(bus(2, BIT));
    let fills = m.wire("operands", join(pairs.iter().map(|lines| lines.any())));
    let is_second = m.wire("is_second", join(pairs.iter().map(|lines| lines.msb())).any());
    let operand = a.chosen_when(fills.bit(0), b.chosen_when(fills.bit(1), c)).wires("operand");
    let request = LineRequest {
        is_read: next.any(),
        ends_turn: !has_later,
        fills,
        address: concat(&[operand.pair, is_second]),
        at: operand.lines.half(is_second),
    };
    m.comment("This queue keeps the scratchpad's grant from reaching the logic above in the same cycle.");
    let requests = Fifo::place(plan, "request", FifoShape { depth: REQUESTS, ..FifoShape::SHORT }, request)?;
    let request = requests.head;
    is_free.drive(requests.has_room);
    let is_served = m.wire("is_served", requests.has_head & ports.is_granted);
    requests.connect(has_turn & is_free, is_served);
    ports.read.drive(LineRead { valid: requests.has_head & request.is_read, at: request.at });
    ports.has_operands.drive(delayed(
        "read_turns",
        is_served & request.ends_turn,
        SCRATCHPAD_READ - ISSUE_LAG,
    ));

    let mut stages = Stages::new("is_served", is_served);
    let target = stages.carry("target", request.fills);
    let address = stages.carry("address", request.address);
    stages.advance_to(SCRATCHPAD_READ);
    ports.fills.drive(stages.valid().mux(stages.take(&target), 0));
    ports.fill_address.drive(stages.take(&address));
    ports.finish()
}
