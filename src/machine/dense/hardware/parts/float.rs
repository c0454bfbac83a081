//! The fields of a binary32 number, or of a BF16 number, which is its upper half. No number here is subnormal,
//! infinite or NaN, so a zero exponent means zero.

use crate::hdl::{Signal, Type, concat, unsigned};

pub const FLOAT: Type = unsigned(32);
pub const HALFWORD: Type = unsigned(16);
pub const EXPONENT: Type = unsigned(8);
pub const BIAS: i32 = 127;
pub const FRACTION_BITS: u32 = 23;

/// The biased exponent.
pub fn exponent(number: Signal<'_>) -> Signal<'_> {
    number.slice(number.bits() - 1 - EXPONENT.bits(), EXPONENT.bits())
}

/// The leading `bits` of the fraction.
pub fn fraction(number: Signal<'_>, bits: u32) -> Signal<'_> {
    number.slice(number.bits() - 1 - EXPONENT.bits() - bits, bits)
}

/// The leading `bits` of the significand of a number that is not zero.
pub fn significand(number: Signal<'_>, bits: u32) -> Signal<'_> {
    concat(&[number.module().high(), fraction(number, bits - 1)])
}

pub fn is_zero(number: Signal<'_>) -> Signal<'_> {
    exponent(number).eq(0)
}

/// The binary32 number whose significand is `normal`, which starts with its leading one. A longer significand than
/// the format has is rounded to nearest, with ties to even.
pub fn assembled<'m>(sign: Signal<'m>, exponent: Signal<'m>, normal: Signal<'m>) -> Signal<'m> {
    let fraction = normal.slice(0, normal.bits() - 1);
    if fraction.bits() <= FRACTION_BITS {
        return concat(&[sign, exponent, fraction.shifted_up(FRACTION_BITS - fraction.bits())]);
    }
    concat(&[sign, rounded(concat(&[exponent, fraction]), FLOAT.bits() - 1)])
}

/// The leading `bits` of `magnitude`, rounded to nearest, with ties to even.
pub fn rounded(magnitude: Signal<'_>, bits: u32) -> Signal<'_> {
    let dropped = magnitude.bits() - bits;
    let is_odd_or_past_half = magnitude.bit(dropped) | magnitude.slice(0, dropped - 1).any();
    let rounds_up = magnitude.module().wire("rounds_up", magnitude.bit(dropped - 1) & is_odd_or_past_half);
    magnitude.slice(dropped, bits) + rounds_up.resize(bits)
}

/// The magnitude of a two's complement `number` that is not its type's least.
pub fn magnitude(number: Signal<'_>) -> Signal<'_> {
    let low = number.slice(0, number.bits() - 1);
    number.msb().mux(-low, low)
}

/// The BF16 number with a binary32 number's leading bits.
pub fn upper_half(number: Signal<'_>) -> Signal<'_> {
    number.slice(HALFWORD.bits(), HALFWORD.bits())
}
