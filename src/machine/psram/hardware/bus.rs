//! What both kinds of `bursts` module have: the request for the bus, and the latches of the fetched
//! instruction.
//!
//! `blocks` and `streams` each have such a module, which asks for bursts to and from the PSRAM. A *plane* is
//! the part of the PSRAM that holds the same byte of every element. A *brief* fetch leaves out an
//! instruction's last bytes, and keeps those of an earlier one.

use std::ops::Range;

use super::latch_file::{self, latch_file};
use crate::{
    chip::{
        fields::{Code, Fields, instruction_type},
        indices::index_type,
        ports::BYTE,
    },
    hdl::{BIT, OutputPort, Signal, Type, bits_for, bundle, concat, unsigned},
    isa::{Encoding, Field, FixedChip, Port},
    machine::psram::SHORT_BURST_BYTES,
};

bundle! {
    /// The core's request for a burst on the bus.
    BurstRequest(chip: &FixedChip) {
        request: BIT;
        write: BIT;
        /// The current byte is the burst's last.
        last: BIT;
        address: address_type(chip);
    }
}

bundle! {
    /// The inputs from which the instruction is made.
    FetchInputs(chip: &FixedChip) {
        /// The byte that the bus has read, one cycle after `byte_moves`.
        read_data: BYTE;
        /// This run is a forward pass that computes only the position `last_position`.
        newest: BIT;
        last_position: index_type(chip);
    }
}

bundle! {
    /// The instruction that has been fetched.
    FetchOutputs(chip: &FixedChip) {
        instruction: instruction_type(chip);
        /// The host reads this during bring-up, to test the instruction's latches.
        instruction_parity: BIT;
    }
}

/// The address of a byte in the PSRAM.
pub fn address_type(chip: &FixedChip) -> Type {
    unsigned(chip.memory_bytes().ilog2())
}

/// The number of a plane. Plane 0 has the top byte of each element.
pub fn plane_type(chip: &FixedChip) -> Type {
    unsigned(bits_for(chip.word_bytes() - 1))
}

/// The width of a byte's number within an instruction.
pub fn fetch_bits(chip: &FixedChip) -> u32 {
    chip.encoding().stride().ilog2()
}

/// Where a fetch is in the program.
pub struct FetchPosition<'m> {
    /// The program counter.
    pub counter: Signal<'m>,
    /// The number of the current byte within the instruction, in the low bits.
    pub byte: Signal<'m>,
    /// The current byte moves on the bus, and will be in `read_data` in the next cycle.
    pub byte_moves: Signal<'m>,
    /// The host has asked for short bursts, so the fetch takes several.
    pub has_short_bursts: Signal<'m>,
}

/// The instruction, and how far its fetch has come.
pub struct Fetch<'m> {
    pub fields: Fields<'m>,
    /// The current byte is the last of the fetch.
    pub ends: Signal<'m>,
    /// The current byte is the last of its burst.
    pub burst_ends: Signal<'m>,
    /// The current byte's address.
    pub address: Signal<'m>,
}

impl<'m> Fetch<'m> {
    /// Places the instruction's latches, and drives `outputs` from them.
    pub fn new(
        chip: &FixedChip,
        position: FetchPosition<'m>,
        inputs: FetchInputs<'m>,
        outputs: OutputPort<'m, FetchOutputs<'m>>,
    ) -> Self {
        let m = position.byte.module();
        let encoding = chip.encoding();
        let bytes = encoding.bytes() as u32;
        let byte = position.byte.resize(fetch_bits(chip));
        let latches =
            latch_file(chip.process(), &format!("{}_instruction_latches", chip.name), bytes, BYTE.bits());
        let latches = latches.place(m, "instruction_latches").connect(latch_file::Inputs {
            clk: m.clock(),
            write: position.byte_moves.resize(bytes) << byte,
            data: inputs.read_data,
        });
        let stored = m.wire("stored", latches.words.resize(encoding.bits()));
        let fields = Fields::new(chip, in_order_of_fields(encoding, stored), "");
        outputs.drive(FetchOutputs {
            instruction: fields.resolved(inputs.newest, inputs.last_position),
            instruction_parity: stored.parity(),
        });

        let mut ends = byte.is("last_instruction_byte", bytes - 1);
        if encoding.brief_bytes() < encoding.bytes() {
            let is_last_brief_byte = byte.is("last_brief_byte", encoding.brief_bytes() as u32 - 1);
            ends = ends | (is_last_brief_byte & fields.get(Field::Brief));
        }
        let ends = m.wire("fetch_ends", ends);
        let short_burst_ends = position.has_short_bursts & byte.resize(SHORT_BURST_BYTES.ilog2()).all();
        let address = concat(&[position.counter, byte]).resize(address_type(chip).bits());
        Self { fields, ends, burst_ends: ends | short_burst_ends, address }
    }

    /// A field of the operand whose code is in `port`.
    ///
    /// The flags `wide` and `cut` exist only for the operands that can have them set. For the others they are
    /// off.
    pub fn chosen(&self, chip: &FixedChip, port: Signal<'m>, field: fn(Port) -> Field) -> Signal<'m> {
        // If any operand has the field, `Port::Out` has it.
        if chip.encoding().place(field(Port::Out)).is_none() {
            return port.module().low();
        }
        let name = field(Port::A).name().replacen("a_", "chosen_", 1);
        let arms = [Port::A, Port::B, Port::Addend]
            .map(|each| (each.like(port), self.fields.get_or_off(field(each))));
        port.case(&name, &arms, self.fields.get(field(Port::Out)))
    }
}

/// The instruction with each field in one piece.
///
/// On a chip with brief fetches, memory has the high bits of some fields, which seldom change, after all
/// other bits.
fn in_order_of_fields<'m>(encoding: &Encoding, stored: Signal<'m>) -> Signal<'m> {
    if encoding.place(Field::Brief).is_none() {
        return stored;
    }
    // Each piece of a field, as the place where it belongs and the range of `stored` that holds it.
    let mut pieces = Vec::new();
    let mut start = 0;
    for (field, bits) in encoding.runs() {
        let end = start + bits.len() as u32;
        pieces.push(((encoding.place(field), bits.start), start..end));
        start = end;
    }
    pieces.sort_by_key(|&(place, _)| place);

    let mut joined: Vec<Range<u32>> = Vec::new();
    for (_, range) in pieces {
        match joined.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => joined.push(range),
        }
    }
    let m = stored.module();
    m.comment(
        "In memory, the bits that seldom change come last. A brief fetch stops before them, and their \
         latches keep the bits of an earlier instruction. This wire puts each field together again.",
    );
    let parts = joined.iter().rev().map(|range| stored.slice(range.start, range.len() as u32));
    m.wire("by_fields", concat(&Vec::from_iter(parts)))
}
