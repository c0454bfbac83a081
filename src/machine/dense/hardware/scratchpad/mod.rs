//! The scratchpad: its banks, the two ports that all units share, and each port's rotator.

mod bank;
mod place;

pub use self::place::{LinePlace, LineRead, LineWrite};
use super::{
    Blueprint,
    parts::{bits::index_of, counters::pulse, float::HALFWORD, stages::Stages},
};
use crate::{
    hdl::{BIT, Bundled, Error, Signal, Type, bus, concat, ports},
    isa::dense::{DenseCore, timing::SCRATCHPAD_READ},
};

ports! {
    parameters(core: &DenseCore);
    /// The three units that read, from the highest priority down. The first is always granted.
    inputs matrix_read: LineRead(core), prefix "matrix_read_";
    inputs store_read: LineRead(core), prefix "store_read_";
    inputs vector_read: LineRead(core), prefix "vector_read_";
    /// The vector unit will write in the next cycle.
    input vector_will_write: BIT;
    /// The two units that write. The first is always granted.
    inputs vector_write: LineWrite(core), prefix "vector_write_";
    inputs load_write: LineWrite(core), prefix "load_write_";
    /// The unit's request, if it has one, is taken in this cycle.
    output grants_store: BIT;
    output grants_vector: BIT;
    output grants_load: BIT;
    /// The halfwords of a read, with the first in the lowest bits.
    output read_data: line_type(core);
}

/// The halfwords of one access.
pub fn line_type(core: &DenseCore) -> Type {
    bus(core.banks(), HALFWORD)
}

pub fn scratchpad(plan: Blueprint) -> Result<Unit, Error> {
    let banks = plan.core.banks();
    let m = plan.module(
        "scratchpad",
        format!(
            "The core's own RAM: {banks} banks of {} halfwords. In each cycle it takes one read and one write of up \
             to {banks} neighbouring halfwords of a matrix, along a row or down a column. The data of the \
             vector unit's read comes {SCRATCHPAD_READ} cycles after its grant, and that of the others a cycle later. \
             A read sees every write that was granted in an earlier cycle.",
            plan.core.lines
        ),
    );
    let ports = Ports::declare(&m, plan.core);
    let Ports { matrix_read, store_read, vector_read, vector_write, load_write, .. } = ports;
    m.comment("Each grant comes straight from a register, since it must reach a unit that may lie far away.");
    ports.grants_store.drive(!matrix_read.valid);
    let mut early = Stages::new("reads_early", m.wire("reads_early", matrix_read.valid | store_read.valid));
    let early_place = early.register("early", matrix_read.at.chosen_when(matrix_read.valid, store_read.at));
    early.advance();
    ports.grants_vector.drive(!early.valid());
    ports.grants_load.drive(m.delay("grants_load", !ports.vector_will_write));

    let mut reads = Stages::new("reads", m.wire("reads", early.valid() | vector_read.valid));
    let read_place = reads.register("read", early_place.chosen_when(early.valid(), vector_read.at));
    reads.advance();
    let read = LineRead { valid: reads.valid(), at: read_place };
    let first_bank = reads.carry("first_bank", read_place.bank);

    let mut writes = Stages::new("writes", m.wire("writes", vector_write.valid | load_write.valid));
    let chosen = writes.register("write", vector_write.chosen_when(vector_write.valid, load_write));
    writes.advance();
    let write = LineRead { valid: writes.valid(), at: chosen.at };
    m.comment("Each halfword of a write moves to its bank, in two steps.");
    let amount = m.wire("write_turn", -chosen.at.bank);
    let low_bits = amount.bits() / 2;
    let data =
        writes.register("data", rotated("data_low", chosen.data, HALFWORD.bits(), amount.resize(low_bits)));
    let mask = writes.register("mask", rotated("mask_low", chosen.mask, 1, amount.resize(low_bits)));
    let amount = writes.register("write_turn", amount.slice(low_bits, amount.bits() - low_bits));
    writes.advance();
    let data = writes.register("data", rotated("data_high", data, HALFWORD.bits() << low_bits, amount));
    let mask = pulse("mask_3", writes.valid().mux(rotated("mask_high", mask, 1 << low_bits, amount), 0));

    let bank = bank::bank(plan)?;
    let words = m.generate("banks", "number", banks, |each| {
        let bank = bank.place(&m, "bank").connect(bank::Inputs {
            number: each.number(index_of(banks)),
            read,
            write,
            is_written: each.part(mask, BIT),
            write_data: each.part(data, HALFWORD),
        });
        each.gather("words", bank.read_data)
    });
    reads.advance_to(SCRATCHPAD_READ - 1);
    let in_order = rotated("words", words, HALFWORD.bits(), reads.take(&first_bank));
    ports.read_data.drive(m.delay_when("read_data", reads.valid(), in_order));
    ports.finish()
}

/// `value` rotated towards its low end by `amount` parts of `part_bits`.
fn rotated<'m>(name: &str, value: Signal<'m>, part_bits: u32, amount: Signal<'m>) -> Signal<'m> {
    (0..amount.bits()).fold(value, |value, level| {
        let bits = part_bits << level;
        let turned = concat(&[value.slice(0, bits), value.slice(bits, value.bits() - bits)]);
        value.module().wire(format!("{name}_turned_{level}"), amount.bit(level).mux(turned, value))
    })
}
