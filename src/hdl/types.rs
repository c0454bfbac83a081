//! The type of a signal: a width and a signedness.

use std::fmt;

/// A width in bits, read as unsigned or as two's complement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    bits: u32,
    signed: bool,
}

/// One unsigned bit: the type of conditions and comparisons.
pub const BIT: Type = unsigned(1);

/// An unsigned type of this many bits.
pub const fn unsigned(bits: u32) -> Type {
    Type { bits, signed: false }
}

/// A two's complement type of this many bits, the sign included.
pub const fn signed(bits: u32) -> Type {
    Type { bits, signed: true }
}

/// The fewest unsigned bits that hold `max_value`; at least 1.
pub const fn bits_for(max_value: usize) -> u32 {
    (max_value | 1).ilog2() + 1
}

impl Type {
    /// The width.
    pub const fn bits(self) -> u32 {
        self.bits
    }

    /// Whether values are two's complement.
    pub const fn is_signed(self) -> bool {
        self.signed
    }

    pub(super) const fn with_bits(self, bits: u32) -> Self {
        Self { bits, ..self }
    }

    /// The least and the greatest value. A type too wide for an `i128` gives `None`.
    pub(super) fn range(self) -> Option<(i128, i128)> {
        let magnitude_bits = self.bits.saturating_sub(self.signed.into());
        let greatest = i128::MAX >> 127u32.checked_sub(magnitude_bits)?;
        Some((if self.signed { !greatest } else { 0 }, greatest))
    }

    pub(super) fn holds(self, value: i128) -> bool {
        match self.range() {
            Some((least, greatest)) => (least..=greatest).contains(&value),
            None => self.signed || value >= 0,
        }
    }

    /// Wraps `value` into this type's range, by keeping its low bits. Gives `None` if the result is too wide
    /// for an `i128`.
    pub(super) fn wrap(self, value: i128) -> Option<i128> {
        if self.holds(value) {
            return Some(value);
        }
        let (least, greatest) = self.range()?;
        Some((value.wrapping_sub(least) & greatest.wrapping_sub(least)) + least)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}({})", if self.signed { "signed" } else { "unsigned" }, self.bits)
    }
}
