//! The functions of block-scaled arithmetic. Each is a straight line between neighbouring entries of a table, which
//! are called its knots.
//!
//! A function of `x` takes four steps, all in integers:
//!
//! 1. [`Function::locate`] reduces `x` to a 12-bit *position* within the table, and a whole number of *octaves*.
//! 2. [`Function::interpolate`] gives the table's value at that position, with 15 fraction bits.
//! 3. A logarithm adds the octaves to that value. The other functions multiply it by `2^octaves`.
//! 4. The result keeps its leading 12 bits, like any factor.

use std::sync::LazyLock;

use super::{factor, power_of_two};
use crate::numerics::Tables;

/// A function that the block-scaled formats have a table for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Function {
    /// `2^x`. It is zero below -32, and stops growing at 32.
    Exp2,
    /// `log2(|x|)`. This and the next two read a magnitude below 2^-44 as 2^-44.
    Log2,
    /// `1 / |x|`.
    Reciprocal,
    /// `1 / sqrt(|x|)`.
    InverseRoot,
    /// `gelu(x) / x`. This and the next are 0 below -4, and 1 above 4.
    GeluGate,
    /// `gelu'(x)`.
    GeluSlope,
    /// `1 / (1 + e^-x)`. This and the next are 0 below -8, and 1 above 8.
    Sigmoid,
    /// The slope of `x * sigmoid(x)`.
    SiluSlope,
}

/// The knots of each function, in the order of [`Function::ALL`].
static KNOTS: LazyLock<[[i32; Function::SEGMENTS + 1]; Function::ALL.len()]> =
    LazyLock::new(|| Function::ALL.map(|function| std::array::from_fn(|index| function.knot(index))));

impl Function {
    pub(crate) const ALL: [Self; 8] = {
        use Function::*;
        [Exp2, Log2, Reciprocal, InverseRoot, GeluGate, GeluSlope, Sigmoid, SiluSlope]
    };
    pub(crate) const POSITION_BITS: u32 = 12;
    /// The low bits of a position, which say how far it lies between two knots.
    pub(crate) const BETWEEN_BITS: u32 = 6;
    /// The straight lines of a table.
    pub(crate) const SEGMENTS: usize = 1 << (Self::POSITION_BITS - Self::BETWEEN_BITS);
    pub(crate) const KNOT_FRACTION_BITS: u32 = 15;
    /// [`Self::Exp2`] covers the exponents from minus this up to this.
    pub(crate) const EXP2_OCTAVES: i32 = 32;
    /// The functions of a magnitude read none as less than 2 to this power. That serves as Adam's epsilon. It is
    /// above the smallest stored magnitude, so a variance that underflows cannot make an update too large.
    pub(crate) const FLOOR_EXPONENT: i32 = -44;

    /// The function in real numbers, with no floor and no end to its range.
    pub(crate) fn exact(self, x: f64) -> f64 {
        let sigmoid = |x: f64| 1.0 / (1.0 + libm::exp(-x));
        match self {
            Self::Exp2 => libm::exp2(x),
            Self::Log2 => libm::log2(x.abs()),
            // The smallest number above zero stands in for zero, so that zero times the result is zero.
            Self::Reciprocal => x.abs().max(f64::MIN_POSITIVE).recip(),
            Self::InverseRoot => x.abs().max(f64::MIN_POSITIVE).sqrt().recip(),
            Self::GeluGate => Tables::exact_gelu_gate(x),
            Self::GeluSlope => Tables::exact_gelu_slope(x),
            Self::Sigmoid => sigmoid(x),
            Self::SiluSlope => sigmoid(x) * (1.0 + x * sigmoid(-x)),
        }
    }

    /// The function as a chip computes it. `x` must be a factor: it has at most 12 significant bits.
    pub(crate) fn apply(self, x: f32) -> f32 {
        let Some((position, octaves)) = self.locate(x) else { return 0.0 };
        let value = f64::from(self.interpolate(position)) * power_of_two(-(Self::KNOT_FRACTION_BITS as i32));
        let result =
            if self == Self::Log2 { value + f64::from(octaves) } else { value * power_of_two(octaves) };
        factor(result as f32)
    }

    /// For an activation, the table covers the inputs from `-2^n` to `2^n`. This gives that `n`.
    pub(crate) const fn range_exponent(self) -> Option<i32> {
        match self {
            Self::GeluGate | Self::GeluSlope => Some(2),
            Self::Sigmoid | Self::SiluSlope => Some(3),
            Self::Exp2 | Self::Log2 | Self::Reciprocal | Self::InverseRoot => None,
        }
    }

    /// The position and the octaves of `x`, or `None` where `2^x` underflows.
    pub(crate) fn locate(self, x: f32) -> Option<(u32, i32)> {
        let positions = 1 << Self::POSITION_BITS;
        // `x` with so many fraction bits, rounded towards zero.
        let fixed = |fraction_bits: i32| (f64::from(x) * power_of_two(fraction_bits)) as i32;
        if let Some(range) = self.range_exponent() {
            let from_middle = fixed(Self::POSITION_BITS as i32 - 1 - range);
            return Some(((from_middle.clamp(-positions / 2, positions / 2 - 1) + positions / 2) as u32, 0));
        }
        if self == Self::Exp2 {
            let limit = Self::EXP2_OCTAVES * positions;
            let exponent = fixed(Self::POSITION_BITS as i32).min(limit - 1);
            let position = exponent.rem_euclid(positions) as u32;
            return (exponent > -limit).then_some((position, exponent.div_euclid(positions)));
        }
        let magnitude = f64::from(x.abs()).max(power_of_two(Self::FLOOR_EXPONENT));
        let exponent = libm::ilogb(magnitude);
        let fraction = ((magnitude * power_of_two(-exponent) - 1.0) * f64::from(positions)) as u32;
        Some(match self {
            Self::Log2 => (fraction, exponent),
            Self::Reciprocal => (fraction, -exponent),
            // This table covers two octaves, one in each half.
            _ => (((exponent.rem_euclid(2) * positions) as u32 + fraction) / 2, -exponent.div_euclid(2)),
        })
    }

    /// The table's value at a position, rounded to nearest, with ties upwards.
    pub(crate) fn interpolate(self, position: u32) -> i32 {
        let knots = self.knots();
        let segment = (position >> Self::BETWEEN_BITS) as usize;
        let between = (position % (1 << Self::BETWEEN_BITS)) as i32;
        let rise = (knots[segment + 1] - knots[segment]) * between;
        knots[segment] + ((rise + (1 << (Self::BETWEEN_BITS - 1))) >> Self::BETWEEN_BITS)
    }

    /// The table: the value at the start of each segment, and at the end of the last.
    pub(crate) fn knots(self) -> &'static [i32; Self::SEGMENTS + 1] {
        &KNOTS[self as usize]
    }

    fn knot(self, index: usize) -> i32 {
        let share = index as f64 / Self::SEGMENTS as f64;
        let value = match (self, self.range_exponent()) {
            // Every input beyond an activation's range falls on its first or its last segment. Those must give the
            // limits exactly, or a large negative input would leak through its gate.
            (_, Some(_)) if index == 0 => 0.0,
            (_, Some(_)) if index + 1 >= Self::SEGMENTS => 1.0,
            (_, Some(range)) => self.exact((2.0 * share - 1.0) * power_of_two(range)),
            (Self::Exp2, _) => self.exact(share),
            (Self::InverseRoot, _) => self.exact(if share < 0.5 { 1.0 + 2.0 * share } else { 4.0 * share }),
            _ => self.exact(1.0 + share),
        };
        (value * power_of_two(Self::KNOT_FRACTION_BITS as i32)).round() as i32
    }
}
