//! The formats of a block's elements, as the OCP's MX specification 1.0 gives them.
//!
//! Every element is a whole number of its format's *unit*, which is the smallest element above zero. Its *code* is
//! the byte that memory holds.

use super::power_of_two;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// Two's complement with six fraction bits. The code -128 is never made, since it has no opposite.
    Int8,
    /// E4M3: a sign, four bits of exponent and three of fraction. The code of NaN is never made.
    Fp8,
    /// E2M1: a sign, two bits of exponent and one of fraction, in the low half of a byte.
    Fp4,
}

impl Element {
    pub const ALL: [Self; 3] = [Self::Int8, Self::Fp8, Self::Fp4];

    /// The bits of a code.
    pub const fn bits(self) -> u32 {
        match self {
            Self::Int8 | Self::Fp8 => 8,
            Self::Fp4 => 4,
        }
    }

    /// The most significant bits that an element has.
    #[inline]
    pub const fn precision(self) -> u32 {
        match self {
            Self::Int8 => 7,
            Self::Fp8 => 4,
            Self::Fp4 => 2,
        }
    }

    /// The unit is 2 to this power.
    #[inline]
    pub const fn unit_exponent(self) -> i32 {
        match self {
            Self::Int8 => -6,
            Self::Fp8 => -9,
            Self::Fp4 => -1,
        }
    }

    /// The largest element, in units.
    #[inline]
    pub const fn most_units(self) -> i32 {
        match self {
            Self::Int8 => 127,
            Self::Fp8 => 448 << 9,
            Self::Fp4 => 6 << 1,
        }
    }

    /// The largest element.
    #[inline]
    pub const fn largest(self) -> f64 {
        self.most_units() as f64 * power_of_two(self.unit_exponent())
    }

    /// The element that is nearest to `value`, in units. A tie goes to the even element, and a value beyond the
    /// largest element saturates.
    pub fn nearest_units(self, value: f64) -> i32 {
        self.rounded_units(value, f64::round_ties_even)
    }

    /// One of the two elements beside `value`, in units. `noise` is [`Dither::noise`](super::Dither::noise).
    pub fn dithered_units(self, value: f64, noise: u8) -> i32 {
        self.rounded_units(value, |magnitude| (magnitude + f64::from(noise) / 256.0).floor())
    }

    /// `round` gets the magnitude as a multiple of the distance between the elements around it.
    fn rounded_units(self, value: f64, round: impl Fn(f64) -> f64) -> i32 {
        let units = (value.abs() * power_of_two(-self.unit_exponent())).min(self.most_units().into());
        let spacing = f64::from(1 << self.dropped_bits(units as u32));
        (round(units / spacing) * spacing).copysign(value) as i32
    }

    /// The code of the element with so many units. Zero has the code 0.
    pub fn code(self, units: i32) -> u8 {
        if self == Self::Int8 {
            return units as u8;
        }
        // A leading one in the significand carries into the exponent's field, which is therefore 1 for the first
        // normal numbers.
        let dropped = self.dropped_bits(units.unsigned_abs());
        let magnitude = (dropped << (self.precision() - 1)) + (units.unsigned_abs() >> dropped);
        (u32::from(units < 0) << (self.bits() - 1) | magnitude) as u8
    }

    /// The units of the element with this code.
    pub fn units(self, code: u8) -> i32 {
        if self == Self::Int8 {
            return (code as i8).into();
        }
        let sign_bit = 1 << (self.bits() - 1);
        let fraction_bits = self.precision() - 1;
        let magnitude = i32::from(code) % sign_bit;
        let dropped = ((magnitude >> fraction_bits) - 1).max(0);
        let units = (magnitude - (dropped << fraction_bits)) << dropped;
        if i32::from(code) & sign_bit == 0 { units } else { -units }
    }

    /// How many low bits of a magnitude of so many units lie beyond the format's precision.
    fn dropped_bits(self, units: u32) -> u32 {
        (u32::BITS - units.leading_zeros()).saturating_sub(self.precision())
    }
}
