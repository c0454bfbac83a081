//! What both kinds of `bursts` module have: the request to the bus, and the instruction that it fetches.

use std::ops::Range;

use super::latch_file::latch_file;
use crate::{
    chip::{
        fields::{Code, Fields},
        indices::index_type,
        ports::BYTE,
    },
    hdl::{BIT, Error, Signal, Type, bits_for, bundle, concat, unsigned},
    isa::{Chip, Encoding, Field, Port},
    machine::psram::fetch_burst_bytes,
};

bundle! {
    /// What the core asks of the bus.
    Burst(chip: &Chip) {
        request: BIT,
        write: BIT,
        /// The current byte is the last.
        last: BIT,
        address: address_type(chip),
    }
}

pub fn address_type(chip: &Chip) -> Type {
    unsigned(chip.memory_bytes().ilog2())
}

pub fn plane_type(chip: &Chip) -> Type {
    unsigned(bits_for(chip.word_bytes() - 1))
}

/// The bits of a byte's number in an instruction.
pub fn fetch_bits(chip: &Chip) -> u32 {
    chip.encoding().stride().ilog2()
}

/// The instruction, and how far its fetch has come.
pub struct Fetch<'m> {
    pub fields: Fields<'m>,
    /// The current byte is the instruction's last, or its burst's.
    pub ends: Signal<'m>,
    pub burst_ends: Signal<'m>,
    pub address: Signal<'m>,
}

impl<'m> Fetch<'m> {
    /// Byte `position` of the instruction comes in the cycle after `arrives`.
    pub fn new(
        chip: &Chip,
        position: Signal<'m>,
        arrives: Signal<'m>,
        is_short: Signal<'m>,
    ) -> Result<Self, Error> {
        let (m, encoding) = (position.module(), chip.encoding());
        let (bytes, position) = (encoding.bytes() as u32, position.resize(fetch_bits(chip)));
        let latches = latch_file(chip.process(), &format!("{}_instruction_latches", chip.name), bytes, 8)?;
        let store = m.instance("instruction_latches", &latches);
        store.connect("write", arrives.resize(bytes) << position).connect("data", m.input("read_data", BYTE));
        let stored = m.wire("stored", store.output("words").resize(encoding.bits()));
        let fields = Fields::new(chip, by_fields(&encoding, stored), "");
        m.output(
            "instruction",
            fields.resolved(m.input("newest", BIT), m.input("last_position", index_type(chip))),
        );
        m.comment("For the host, which tests these latches.");
        m.output("instruction_parity", stored.parity());

        let mut ends = position.is("last_instruction_byte", bytes - 1);
        if encoding.brief_bytes() < encoding.bytes() {
            ends = ends
                | (position.is("last_brief_byte", encoding.brief_bytes() as u32 - 1)
                    & fields.get(Field::Brief));
        }
        let ends = m.wire("fetch_ends", ends);
        let part_ends = is_short & position.resize(fetch_burst_bytes(chip, true).ilog2()).all();
        let counter = m.input("counter", unsigned(chip.counter_bits()));
        let address = concat(&[counter, position]).resize(address_type(chip).bits());
        Ok(Self { fields, ends, burst_ends: ends | part_ends, address })
    }

    /// A field of the operand at `port`. One that lacks it has zero.
    pub fn chosen(&self, chip: &Chip, port: Signal<'m>, field: fn(Port) -> Field) -> Signal<'m> {
        let name = field(Port::A).name().replacen("a_", "chosen_", 1);
        let arms =
            [Port::A, Port::B, Port::Addend].map(|each| (each.like(port), self.fields.get(field(each))));
        match chip.encoding().place(field(Port::Out)) {
            Some(_) => port.case(&name, &arms, self.fields.get(field(Port::Out))),
            None => arms[0].1,
        }
    }
}

/// With each field's rare bits back above its others.
fn by_fields<'m>(encoding: &Encoding, stored: Signal<'m>) -> Signal<'m> {
    if encoding.place(Field::Brief).is_none() {
        return stored;
    }
    let mut end = 0;
    let mut runs = Vec::from_iter(encoding.runs().into_iter().map(|(field, bits)| {
        end += bits.len() as u32;
        (encoding.place(field), bits.start, end - bits.len() as u32..end)
    }));
    runs.sort_by_key(|&(place, first, _)| (place, first));
    let mut joined: Vec<Range<u32>> = Vec::new();
    for (_, _, run) in runs {
        match joined.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => joined.push(run),
        }
    }
    stored.module().comment(
        "In memory, the bits that seldom change come last, and a brief fetch leaves them as they are.",
    );
    let parts = joined.iter().rev().map(|run| stored.slice(run.start, run.len() as u32));
    stored.module().wire("by_fields", concat(&Vec::from_iter(parts)))
}
