//! A value that is wider than 16 bits is multiplied as two digits that are not.

use super::lanes::Lanes;

pub const SHORT_PEAK: u32 = i16::MAX as u32;
/// Two digits of a smaller value are sure to fit an `i16`.
pub const LARGEST_PEAK: u32 = 1 << 27;

/// An operand is `low + (high << shift)`, with both digits signed. A shift of zero leaves it whole.
#[derive(Clone, Copy, Default)]
pub struct Digits {
    shift: u32,
    /// Of the whole operand.
    peak: u32,
}

#[derive(Clone, Copy)]
pub struct Digit {
    /// Its weight.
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

    /// With peaks that are alike.
    pub fn even(peak: u32) -> Self {
        Self { shift: if peak > SHORT_PEAK { peak.ilog2() / 2 + 1 } else { 0 }, peak }
    }

    /// With means that are alike, since most values lie far below their peak.
    pub fn lopsided(peak: u32) -> Self {
        Self {
            shift: if peak > SHORT_PEAK { ((peak.ilog2() - 1) / 2).max(peak.ilog2() - 13) } else { 0 },
            peak,
        }
    }

    pub fn count(self) -> usize {
        1 + usize::from(self.shift > 0)
    }

    /// The high digit is number 0.
    #[inline(always)]
    pub fn digit(self, number: usize) -> Digit {
        let (shift, half) = (self.shift, 1 << self.shift >> 1);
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
        values.add(V::splat(self.offset)).raised(self.left).lowered(self.right)
    }
}
