//! Turns a load's beats into the halfwords of scratchpad accesses.
//!
//! A *piece* is what it handles in a cycle: a beat, or as much of one as fills an access.

use super::{
    super::{
        Blueprint,
        bus::{GRANULE_BITS, Payload, ReadBeat, SCALE_PLACE, reader::ROOM_LAG},
        parts::{
            bits::{index_of, join, part_at},
            counters::{WrappingCounter, pulse},
            fifo::{Fifo, FifoShape},
            float::{EXPONENT, HALFWORD},
            gearbox::gathered,
            stages::Stages,
        },
    },
    decoder::{self, DECODER_STAGES},
};
use crate::{
    chip::ports::BYTE,
    hdl::{BIT, Error, bundle, bus, concat, ports, unsigned},
    isa::dense::DenseCore,
    numerics::mx::BLOCK_LENGTH,
};

/// The cycles from taking a piece to the push of the access that it completes.
const LAG: usize = DECODER_STAGES + 2;

bundle! {
    LoadedBeat(core: &DenseCore) {
        data: unsigned(core.bus_bits);
        is_codes: BIT;
        is_scales: BIT;
        first_scale: SCALE_PLACE;
    }
}

ports! {
    parameters(core: &DenseCore);
    inputs beat: ReadBeat(core), prefix "beat_";
    /// There is room for the beats that the reader may still deliver.
    output has_room: BIT;
    output has_halfwords: BIT;
    output halfwords: bus(core.access_halfwords(), HALFWORD);
    input takes_halfwords: BIT;
}

pub fn expander(plan: Blueprint) -> Result<Unit, Error> {
    let core = plan.core;
    let access = core.access_halfwords();
    let plain_piece = access.min(core.bus_bytes() / 2);
    let coded_piece = access.min(core.bus_bytes());
    let m = plan.module(
        "expander",
        format!(
            "Gathers a load's beats into accesses of {access} halfwords. In a cycle it takes {plain_piece} halfwords, \
             or turns {coded_piece} elements of a block into BF16. A granule of scales comes before its blocks."
        ),
    );
    let ports = Ports::declare(&m, core);
    let beat = ports.beat;
    [beat.is_last, beat.is_error].into_iter().for_each(|input| m.leave_unread(input));
    let arriving = LoadedBeat {
        data: beat.data,
        is_codes: m.wire("brings_codes", beat.brings(Payload::Codes)),
        is_scales: m.wire("brings_scales", beat.brings(Payload::Scales)),
        first_scale: beat.first_scale,
    };
    let beats = Fifo::place(plan, "loaded", FifoShape { lag: ROOM_LAG, ..FifoShape::SHORT }, arriving)?;
    let head = beats.head;
    let slots = Vec::from_iter(
        (0..access / plain_piece).map(|slot| m.register(format!("slot_{slot}"), bus(plain_piece, HALFWORD))),
    );
    let accesses =
        Fifo::place(plan, "expanded", FifoShape { lag: LAG, ..FifoShape::SHORT }, join(slots.clone()))?;

    let takes_scales = m.wire("takes_scales", beats.has_head & head.is_scales);
    let takes_piece = m.wire("takes_piece", beats.has_head & !head.is_scales & accesses.has_room);
    let takes_codes = m.wire("takes_codes", takes_piece & head.is_codes);
    let plain_part = WrappingCounter::new(&m, "plain_part", core.bus_bytes() / 2 / plain_piece);
    let coded_part = WrappingCounter::new(&m, "coded_part", core.bus_bytes() / coded_piece);
    plain_part.step_when(takes_piece & !head.is_codes);
    coded_part.step_when(takes_codes);
    let ends_beat = head.is_codes.mux(coded_part.is_last, plain_part.is_last);
    let push = beat.brings(Payload::Halfwords) | arriving.is_codes | arriving.is_scales;
    beats.connect(push, takes_scales | (takes_piece & ends_beat));

    let scales = gathered("scales", takes_scales, head.data, GRANULE_BITS);
    let scale_place = m.delay_when("scale_place", takes_scales, head.first_scale);
    let piece_of_block = WrappingCounter::new(&m, "piece_of_block", BLOCK_LENGTH / coded_piece);
    piece_of_block.step_when(takes_codes);
    scale_place.set_when(takes_codes & piece_of_block.is_last, scale_place + 1);
    let scale = m.delay_when("scale", takes_codes, part_at(scales, EXPONENT.bits(), scale_place));
    let codes = part_at(head.data, bus(coded_piece, BYTE).bits(), coded_part.value);
    let codes = m.delay_when("codes", takes_codes, codes);
    let has_codes = pulse("has_codes", takes_codes);
    let decoder = decoder::decoder(plan)?;
    let decoded = m.generate("decoders", "number", coded_piece, |each| {
        let inputs = decoder::Inputs { valid: has_codes, code: each.part(codes, BYTE), scale };
        each.gather("decoded", decoder.place(&m, "decoder").connect(inputs).value)
    });

    let mut stages = Stages::new("has_piece", takes_piece);
    let plain = stages.carry("plain", part_at(head.data, slots[0].bits(), plain_part.value));
    let is_coded = stages.carry("is_coded", head.is_codes);
    stages.advance_to(LAG - 1);
    let is_coded = stages.take(&is_coded);
    let coded_slots = coded_piece / plain_piece;
    let piece = m.wire("piece", is_coded.mux(decoded, stages.take(&plain).repeat(coded_slots as u32)));
    let mut fills_last = m.high();
    if let [only] = slots[..] {
        only.set_when(stages.valid(), piece);
    } else {
        m.comment("The slot that the piece starts in. A piece of a block fills two slots.");
        let place = m.register_reset("place", index_of(slots.len()), 0);
        let step = concat(&[is_coded, !is_coded]).resize(place.bits());
        place.set_when(stages.valid(), place + step);
        let last_place = m.wire("last_place", place | is_coded.resize(place.bits()));
        let halves = piece.parts(slots[0].ty());
        for (number, slot) in slots.iter().enumerate() {
            let is_filled = if number % 2 == 0 { place.eq(number) } else { last_place.eq(number) };
            slot.set_when(stages.valid() & is_filled, halves[number % 2]);
        }
        fills_last = last_place.all();
    }
    accesses.connect(pulse("is_gathered", stages.valid() & fills_last), ports.takes_halfwords);

    ports.has_room.drive(beats.has_room);
    ports.has_halfwords.drive(accesses.has_head);
    ports.halfwords.drive(accesses.head);
    ports.finish()
}
