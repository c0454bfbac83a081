//! Fixed-point formats and rounding modes.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A two's complement number of `bits` bits, whose unit is `2^-fraction`. It is written Qm.n, where n is `fraction`
/// and m + n is `bits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Format {
    pub bits: u32,
    /// The bits below the binary point. This may be negative if all values are large, or exceed `bits` if all are
    /// small.
    pub fraction: i32,
}

impl Format {
    pub const MIN_BITS: u32 = 4;
    pub const MAX_BITS: u32 = 32;
    /// How far the binary point may lie outside the bits.
    pub const MAX_OVERHANG: i32 = 16;

    /// The format Q`integer`.`fraction`.
    pub const fn q(integer: i32, fraction: i32) -> Self {
        Self { bits: (integer + fraction) as u32, fraction }
    }

    /// The finest format of `bits` bits that holds `magnitude` without saturating. `magnitude` must be above zero.
    pub fn holding(magnitude: f64, bits: u32) -> Self {
        let format = Self { bits, fraction: bits as i32 - 2 - libm::ilogb(magnitude) };
        let rounds_over = (magnitude / format.unit()).round() > format.max() as f64;
        Self { bits, fraction: format.fraction - i32::from(rounds_over) }
    }

    /// Bits above the binary point, sign included.
    pub fn integer(self) -> i32 {
        self.bits as i32 - self.fraction
    }

    /// The real value of the lowest bit.
    #[inline]
    pub fn unit(self) -> f64 {
        // This builds the power of two from its exponent's bits. `powi` would be too slow, since loading a large
        // model calls this once for each weight.
        f64::from_bits(((f64::MAX_EXP - 1 - self.fraction) as u64) << (f64::MANTISSA_DIGITS - 1))
    }

    /// The least positive real value that the format cannot hold.
    pub fn limit(self) -> f64 {
        2f64.powi(self.integer() - 1)
    }

    /// The fewest integer bits for which [`Self::limit`] is at least `magnitude`, which must be above zero.
    pub fn integer_bits_above(magnitude: f64) -> i32 {
        libm::ilogb(magnitude.next_down()) + 2
    }

    /// The least value, in units.
    #[inline]
    pub fn min(self) -> i64 {
        -(1 << (self.bits - 1))
    }

    /// The greatest value, in units.
    #[inline]
    pub fn max(self) -> i64 {
        (1 << (self.bits - 1)) - 1
    }

    /// Rounds a real value to the nearest whole number of units, and saturates it.
    #[inline]
    pub fn quantize(self, value: f64) -> i32 {
        // This rounds exactly as `f64::round` does, which on x86 is a call and takes most of the time of a large load.
        const ALMOST_HALF: f64 = 0.5f64.next_down();
        // The reciprocal of a power of two is exact, and a loop over values computes it once.
        let units = value * self.unit().recip();
        ((units + ALMOST_HALF.copysign(units)) as i64).clamp(self.min(), self.max()) as i32
    }

    /// The real value of so many units.
    pub fn value(self, units: i32) -> f64 {
        f64::from(units) * self.unit()
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("Q{}.{}", self.integer(), self.fraction))
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.trim().strip_prefix(['Q', 'q']).and_then(|rest| rest.split_once('.'));
        let numbers = parts.and_then(|(m, n)| Some((m.parse::<i8>().ok()?, n.parse::<i8>().ok()?)));
        let Some((integer, fraction)) = numbers.map(|(m, n)| (i32::from(m), i32::from(n))) else {
            return Err(format!("{text:?} is not a format: write Qm.n, such as \"Q4.12\", with m + n bits"));
        };
        let bits = integer + fraction;
        let fewest = Self::MIN_BITS as i32;
        let most = Self::MAX_BITS as i32;
        if !(fewest..=most).contains(&bits) {
            return Err(format!("{text} has {bits} bits: m + n must be from {fewest} to {most}"));
        }
        if integer.min(fraction) < -Self::MAX_OVERHANG {
            return Err(format!("in {text}, m and n must both be at least -{}", Self::MAX_OVERHANG));
        }
        Ok(Self::q(integer, fraction))
    }
}

impl From<Format> for String {
    fn from(format: Format) -> Self {
        format.to_string()
    }
}

impl TryFrom<String> for Format {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// How a result is rounded: what is added to the guard bits, which are kept below its last bit, before they are
/// dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rounding {
    /// Adds nothing. Only the code that builds a training step uses this: a config cannot choose it.
    #[serde(skip)]
    Floor,
    /// Adds half a unit, so ties round up.
    Nearest,
    /// Adds the element's [noise](super::noise), from zero up to one unit.
    Stochastic,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_read_back_as_they_print() {
        for text in ["Q4.12", "Q-2.10", "Q26.-2"] {
            assert_eq!(text.parse::<Format>().unwrap().to_string(), text);
        }
        for text in ["4.12", "Q1.1", "Q20.20", "Q4", "Q40.-20"] {
            assert!(text.parse::<Format>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_holding_format_is_the_finest_that_does_not_saturate() {
        assert_eq!(Format::holding(1.0, 8), Format::q(2, 6));
        assert_eq!(Format::holding(0.9, 8), Format::q(1, 7));
        assert_eq!(Format::holding(0.999, 8), Format::q(2, 6));
        assert_eq!(Format::holding(0.01, 8), Format::q(-5, 13));
    }
}
