//! The base-2 logarithm, which stands in for division and the square root.

use super::round::clamp;
use crate::{
    hdl::{BIT, Definition, Error, Module, bits_for, concat, signed, unsigned},
    isa::Chip,
    numerics::GUARD_BITS,
};

pub fn offset_bits(chip: &Chip) -> u32 {
    chip.tables().log_fraction + 10
}

pub fn logarithm(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_logarithm", chip.name),
        "result = offset - log2(total), or half that logarithm for a square root. No register.\n\
         The place of the top bit gives the integer part, and a table of the next bits the fraction.\n\
         A total of zero counts as one. The total is never negative.",
    );
    let (tables, magnitude_bits) = (chip.tables(), chip.word_bits + GUARD_BITS - 1);
    let total = m.input("total", signed(magnitude_bits + 1));
    let halve = m.input("halve", BIT);
    m.comment("With two more fraction bits than the result.");
    let offset = m.input("offset", signed(offset_bits(chip)));

    // A binary search for the top bit, which moves it to the top. Zero ends where one does.
    let steps = bits_for(magnitude_bits as usize - 1);
    let mut rest = total.slice(0, magnitude_bits).resize(1 << steps);
    let mut place = Vec::new();
    for distance in (0..steps).rev().map(|step| 1 << step) {
        let found = m.wire(format!("in_top_{distance}"), rest.slice(rest.bits() - distance, distance).any());
        rest = m.wire(format!("after_{distance}"), found.mux(rest, rest << distance));
        place.push(found);
    }
    let fraction_bits = tables.log_fraction + 1;
    let next_bits = m.wire("next_bits", rest.slice(rest.bits() - 1 - fraction_bits, fraction_bits));
    let fraction = next_bits.lookup("fraction", unsigned(fraction_bits + 1), &tables.log2);

    let bits = offset.bits() + 1;
    let log = m.wire("log2", concat(&place).shifted_up(fraction_bits).resize(bits) + fraction.resize(bits));
    let difference = m.wire("difference", offset.resize(bits) - halve.mux(log, log << 1).as_signed());
    m.output("result", clamp(difference.slice(2, bits - 2).as_signed(), tables.log_format().bits));
    m.finish()
}
