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
        scratchpad::LineRead,
    },
    buffer::BUFFER_ADDRESS,
    turn::TurnReads,
};
use crate::{
    hdl::{BIT, Bundled, Error, bus, concat, ports},
    isa::dense::{
        DenseCore,
        timing::{OPEN_TURNS, SCRATCHPAD_READ},
    },
};

const OPERANDS: usize = 3;
/// The cycles from `has_operands` to the turn's first read of a buffer, less the cycle that the last line takes to be
/// written there.
const ISSUE_LAG: usize = 2;

ports! {
    parameters(core: &DenseCore);
    input emits: BIT;
    inputs reads: TurnReads(core), prefix "reads_";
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
    let TurnReads { a, b, c } = turns.head;

    m.comment("These have two bits for each operand, one for each line.");
    let asked = m.register_reset("asked", bus(2 * OPERANDS, BIT), 0);
    let remaining = m.wire("remaining", join([a.wanted, b.wanted, c.wanted]) & !asked);
    let has_earlier =
        (0..remaining.bits()).map(|bit| if bit == 0 { m.low() } else { remaining.resize(bit).any() });
    let later = m.wire("later", remaining & join(has_earlier));
    let next = m.wire("next", remaining & !later);
    let operands = m.wire("operands", join(next.parts(bus(2, BIT)).into_iter().map(|lines| lines.any())));
    let is_second =
        m.wire("is_second", join(next.parts(bus(2, BIT)).into_iter().map(|lines| lines.msb())).any());
    let operand = a.chosen_when(operands.bit(0), b.chosen_when(operands.bit(1), c)).wires("operand");

    let valid = m.register_reset("read_valid", BIT, 0);
    let is_free = m.wire("is_free", !valid | ports.is_granted);
    let asks = m.wire("asks", turns.has_head & is_free);
    let ends_turn = m.wire("ends_turn", asks & later.eq(0));
    asked.set_when(asks, asked | next);
    asked.set_when(ends_turn, 0);
    turns.connect(ports.emits, ends_turn);
    valid.set_when(is_free, turns.has_head & remaining.any());
    ports.read.drive(LineRead { valid, at: operand.lines.half(is_second).registered("read_at", asks) });
    let is_last_read = m.register_reset("is_last_read", BIT, 0);
    is_last_read.set_when(is_free, ends_turn);
    ports.has_operands.drive(delayed("read_turns", is_last_read & is_free, SCRATCHPAD_READ - ISSUE_LAG));

    let mut stages = Stages::new("is_read", m.wire("is_read", valid & ports.is_granted));
    let target = stages.carry("target", m.delay_when("target", asks, operands));
    let address = stages.carry("address", m.delay_when("address", asks, concat(&[operand.pair, is_second])));
    stages.advance_to(SCRATCHPAD_READ);
    ports.fills.drive(stages.valid().mux(stages.take(&target), 0));
    ports.fill_address.drive(stages.take(&address));
    ports.finish()
}
