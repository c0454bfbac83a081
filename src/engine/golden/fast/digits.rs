//! Matrix products of values that are wider than 16 bits. Each is cut into two digits that are not.

use super::{
    bounds::NARROW_LIMIT,
    lanes::{LANES, Lanes, kernel},
    matrix::{self, Part},
    memory::Memory,
    panel::Panel,
    plan::{Plan, Terms, pair_count},
};

/// Two digits of a smaller value are sure to fit an `i16`, and their product 30 bits.
const LARGEST_PEAK: u32 = 1 << 27;

/// An operand is `low + (high << shift)`, with both digits signed. A shift of zero leaves it whole.
#[derive(Clone, Copy)]
struct Digits {
    shift: i32,
    peak: i64,
}

impl Digits {
    fn new(peak: u32, short_peak: u32) -> Self {
        if peak <= short_peak {
            return Self { shift: 0, peak: peak.into() };
        }
        let shift = (peak.ilog2() as i32 + 2) / 2;
        Self { shift, peak: (1 << (shift - 1)).max(i64::from(peak >> shift) + 1) }
    }

    /// Each digit's weight as a shift, and the shifts that take it from a value.
    #[inline(always)]
    fn each(self) -> impl Iterator<Item = (i32, Cut)> {
        let Self { shift, .. } = self;
        let high = Cut { offset: 1 << shift >> 1, left: 0, right: shift };
        let low = Cut { offset: 0, left: 32 - shift, right: 32 - shift };
        [(shift, high), (0, low)].into_iter().take(if shift == 0 { 1 } else { 2 })
    }
}

#[derive(Clone, Copy)]
struct Cut {
    offset: i32,
    left: i32,
    right: i32,
}

impl Cut {
    #[inline(always)]
    fn of<V: Lanes>(self, values: V) -> V {
        values.add(V::splat(self.offset)).shift_left(V::splat(self.left)).shift_right(V::splat(self.right))
    }
}

/// A product whose `b` has been packed, digit after digit.
#[derive(Clone, Copy)]
pub struct WideProduct {
    a: Digits,
    b: Digits,
    /// The blocks of one packed digit.
    blocks: usize,
}

impl WideProduct {
    /// Gives nothing if neither operand needs two digits, or if one needs more.
    #[inline(always)]
    pub fn pack<V: Lanes>(
        plan: &Plan,
        terms: &Terms,
        memory: &Memory,
        peaks: [u32; 2],
        length: usize,
    ) -> Option<Self> {
        let [a, b] = [0, 1].map(|side| Digits::new(peaks[side], terms.short_peaks[side]));
        if a.shift + b.shift == 0 || peaks[0].max(peaks[1]) > LARGEST_PEAK {
            return None;
        }
        let lines = plan.lines.indices(length);
        let blocks = lines.len().div_ceil(LANES) * pair_count(terms.depth.indices(length).len());
        for (index, (_, cut)) in b.each().enumerate() {
            let packed = &memory.scratch.packed_lines[index * blocks..];
            kernel!(
                V,
                matrix::pack_lines::<V>(
                    &memory.blocks,
                    terms,
                    lines.clone(),
                    length,
                    packed,
                    #[inline(always)]
                    |values| cut.of(values)
                )
            );
        }
        Some(Self { a, b, blocks })
    }

    /// Fills the panel's sums, in 64 bits.
    #[inline(always)]
    pub fn multiply<V: Lanes>(self, panel: &Panel, terms: &Terms, length: usize) {
        let chunk = (NARROW_LIMIT / (2 * self.a.peak * self.b.peak).max(1)) as usize;
        let mut adds = false;
        for (a_shift, cut) in self.a.each() {
            kernel!(
                V,
                matrix::pack_lanes::<V>(
                    panel,
                    terms,
                    #[inline(always)]
                    |values| cut.of(values)
                )
            );
            for (index, (b_shift, _)) in self.b.each().enumerate() {
                let part = Part { chunk, first_block: index * self.blocks, shift: a_shift + b_shift, adds };
                kernel!(V, matrix::multiply::<V, V::Wide>(panel, terms, length, part));
                adds = true;
            }
        }
    }
}
