//! The matrix kernels multiply 16-bit numbers. A larger operand is split into two *digits* that each fit 16 bits.
//!
//! An operand's *peak* is a bound on the magnitudes of its values.

use super::lanes::Lanes;

/// An operand has one digit, or a high and a low one.
pub const MAX_DIGITS: usize = 2;
/// An operand up to this peak needs only one digit.
pub const I16_PEAK: u32 = i16::MAX as u32;
/// Both digits of an operand up to this peak are sure to fit an `i16`.
pub const LARGEST_PEAK: u32 = 1 << 27;
/// The highest bit that a high digit may start with, so that it still fits an `i16` after it is rounded up.
const HIGH_DIGIT_TOP_BIT: u32 = 13;

/// How an operand is split: it equals `low + (high << shift)`, with both digits signed. A shift of zero means that
/// the operand is its own only digit.
#[derive(Clone, Copy, Default)]
pub struct Digits {
    shift: u32,
    /// The peak of the operand before it is split.
    peak: u32,
}

/// One digit of an operand. It is computed as `(value + offset) << left >> right`.
#[derive(Clone, Copy)]
pub struct Digit {
    /// The digit counts `2^shift` times.
    pub shift: u32,
    pub peak: u32,
    offset: i32,
    left: u32,
    right: u32,
}

impl Digits {
    pub fn whole(peak: u32) -> Self {
        Self { shift: 0, peak }
    }

    /// Splits an operand so that its two digits have about the same peak.
    pub fn by_peak(peak: u32) -> Self {
        Self { shift: if peak > I16_PEAK { peak.ilog2() / 2 + 1 } else { 0 }, peak }
    }

    /// Splits an operand so that its two digits have about the same mean magnitude. Most values lie far below their
    /// peak, so the low digit gets fewer bits than in [`Self::by_peak`].
    pub fn by_mean(peak: u32) -> Self {
        Self {
            shift: if peak > I16_PEAK {
                ((peak.ilog2() - 1) / 2).max(peak.ilog2() - HIGH_DIGIT_TOP_BIT)
            } else {
                0
            },
            peak,
        }
    }

    pub fn count(self) -> usize {
        1 + usize::from(self.shift > 0)
    }

    /// The high digit is number 0.
    #[inline(always)]
    pub fn digit(self, number: usize) -> Digit {
        let shift = self.shift;
        let half = 1 << self.shift >> 1;
        match number {
            0 => {
                Digit { shift, peak: (self.peak + half) >> shift, offset: half as i32, left: 0, right: shift }
            }
            _ => Digit { shift: 0, peak: half, offset: 0, left: 32 - shift, right: 32 - shift },
        }
    }
}

impl Digit {
    #[inline(always)]
    pub fn of<V: Lanes>(self, values: V) -> V {
        values.add(V::splat(self.offset)).shl_all(self.left).shr_all(self.right)
    }
}
