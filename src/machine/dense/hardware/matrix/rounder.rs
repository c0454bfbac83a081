//! Rounds one BF16 number to an element of a block. `numerics/mx/element.rs` defines that.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::index_of,
            float::{self, EXPONENT, HALFWORD},
            minifloat::unit_bits,
            stages::Stages,
        },
    },
    PHASE,
};
use crate::{
    hdl::{BIT, Error, Signal, concat, ports, unsigned},
    numerics::mx::Element,
};

pub const ROUNDER_STAGES: usize = 4;
/// The significant bits of a BF16 number.
const SIGNIFICAND_BITS: u32 = 8;
/// The bits of the noise, which lie below an element's last place.
const NOISE_BITS: u32 = u8::BITS;
/// A shift by 16 or more leaves nothing of any significand.
const SHIFT_BITS: u32 = 4;

ports! {
    parameters(element: Element);
    input valid: BIT;
    input value: HALFWORD;
    /// The biased exponent of a number as large as the largest element, with the block's scale applied.
    input top: EXPONENT;
    input is_dithered: BIT;
    /// Its high byte is the noise.
    input phase: PHASE;
    output code: unsigned(element.bits());
}

/// The exponent of `value`, and below it a bit that says whether its significand is above the largest element's. The
/// two add up to the least `top` at which the value does not saturate.
pub fn reach(element: Element, value: Signal<'_>) -> Signal<'_> {
    let largest = (element.most_units() << SIGNIFICAND_BITS) >> unit_bits(element);
    let largest_fraction = largest % (1 << (SIGNIFICAND_BITS - 1));
    concat(&[float::exponent(value), float::fraction(value, SIGNIFICAND_BITS - 1).gt(largest_fraction)])
}

pub fn rounder(plan: Blueprint) -> Result<Unit, Error> {
    let element = plan.core.element;
    let precision = element.precision();
    let m = plan.module(
        "rounder",
        format!(
            "Rounds a BF16 number to an element of a block in {ROUNDER_STAGES} cycles: to nearest with ties to \
             even, or down after noise has been added to its magnitude."
        ),
    );
    let ports = Ports::declare(&m, element);
    let value = ports.value;
    let mut stages = Stages::new("valid", ports.valid);

    // The octaves above the lowest in which an element has all its significant bits.
    let upper_octaves = unit_bits(element) - precision;
    let bits = EXPONENT.bits() + 2;
    m.comment(
        "How many octaves the value lies below the lowest in which an element has all its significant bits.",
    );
    let below = ports.top.resize(bits) - float::exponent(value).resize(bits) - upper_octaves;
    let below = stages.register("below", below);
    let saturates = stages.carry("saturates", reach(element, value).gt(ports.top.shifted_up(1)));
    let is_zero = stages.register("is_zero", float::is_zero(value));
    let significand = stages.register("significand", float::significand(value, SIGNIFICAND_BITS));
    let sign = stages.carry("sign", value.msb());
    let is_dithered = stages.carry("is_dithered", ports.is_dithered);
    let noise = stages.carry("noise", ports.phase.slice(PHASE.bits() - NOISE_BITS, NOISE_BITS));
    stages.advance();

    m.comment("The magnitude, in 256ths of the distance between the two nearest elements.");
    let is_above = if upper_octaves > 0 { below.msb() } else { m.low() };
    let vanishes =
        m.wire("vanishes", is_zero | (!is_above & below.slice(SHIFT_BITS, bits - SHIFT_BITS).any()));
    let shifted = significand.shifted_up(precision) >> is_above.mux(0, below.resize(SHIFT_BITS));
    let scaled = stages.register("scaled", vanishes.mux(0, shifted));
    let octave = (is_above & !is_zero).mux(-below.resize(index_of(upper_octaves as usize + 1).bits()), 0);
    let octave = stages.carry("octave", octave);
    stages.advance();

    m.comment("A value that has lost bits in that shift is below one half, so no sticky bit is needed.");
    let is_odd = scaled.bit(NOISE_BITS);
    let to_nearest = concat(&[is_odd, (!is_odd).repeat(NOISE_BITS - 1)]);
    let addend = stages.take(&is_dithered).mux(stages.take(&noise), to_nearest);
    let sum = m.wire("sum", scaled.resize(scaled.bits() + 1) + addend.resize(scaled.bits() + 1));
    let rounded = stages.register("rounded", sum.slice(NOISE_BITS, precision + 1));
    stages.advance();

    let magnitude_bits = element.bits() - 1;
    let mut magnitude = rounded.resize(magnitude_bits);
    if upper_octaves > 0 {
        m.comment("The significand's leading one, and any carry out of it, go into the exponent's field.");
        magnitude = magnitude + stages.take(&octave).shifted_up(precision - 1).resize(magnitude_bits);
    }
    let magnitude =
        m.wire("magnitude", stages.take(&saturates).mux(element.code(element.most_units()), magnitude));
    let sign = stages.take(&sign);
    let code = match element {
        Element::Int8 => sign.mux(-magnitude.resize(element.bits()), magnitude.resize(element.bits())),
        Element::Fp8 | Element::Fp4 => concat(&[sign, magnitude]),
    };
    ports.code.drive(m.delay_when("code", stages.valid(), code));
    assert_eq!(stages.stage() + 1, ROUNDER_STAGES);
    ports.finish()
}
