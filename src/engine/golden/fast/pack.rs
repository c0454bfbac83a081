//! Packs the operands of a matrix product to 16 bits. A packed vector holds two neighbouring depths of eight lanes
//! of `a`, or of eight lines of `b`. What it holds past the last lane or line is junk, and nothing reads those
//! sums.
//!
//! In a product of `a` and `b`, the *depth* is the index that is summed over. A tensor is stored in vectors of
//! eight integers: one coordinate runs across the *lanes* of the vectors, and the other counts *lines*. A *panel*
//! is all the lines of eight lanes. A *pair* is two 16-bit values from neighbouring depths, packed into one lane. A
//! value too large for 16 bits is split into two *digits*.

use std::{cell::Cell, ops::Range};

use super::{
    digits::{Digits, MAX_DIGITS},
    lanes::{LANES, Lanes, Vector, kernel},
    plan::{NodeLoop, OperandPlan},
    tile::read_eight,
};

/// The eight depths of one panel make four pairs.
const PAIRS_PER_PANEL: usize = LANES / 2;

/// What to pack: the `depths` of `count` groups of eight lanes or lines of `source`, from number `first` on. The
/// packed groups are written `stride` vectors apart.
pub struct PackJob<'a> {
    pub vectors: &'a [Vector],
    pub source: &'a OperandPlan,
    pub first: usize,
    pub count: usize,
    pub stride: usize,
    pub depths: Range<usize>,
}

impl PackJob<'_> {
    /// Packs all groups of the high digit, and then all groups of the low digit if there is one.
    #[inline(always)]
    pub fn pack<V: Lanes>(&self, digits: Digits, packed: &[Vector]) {
        if digits.count() == 1 {
            return kernel!(
                V,
                self.pack_with::<V>(
                    packed,
                    #[inline(always)]
                    |whole| whole
                )
            );
        }
        for number in 0..MAX_DIGITS {
            let digit = digits.digit(number);
            let packed = &packed[number * self.count * self.stride..];
            kernel!(
                V,
                self.pack_with::<V>(
                    packed,
                    #[inline(always)]
                    |values| digit.of(values)
                )
            );
        }
    }

    /// Packs the values as one digit, and gives their largest magnitude. If that exceeds 16 bits, the caller must
    /// pack them again as two digits.
    #[inline(always)]
    pub fn try_whole<V: Lanes>(&self, packed: &[Vector]) -> u32 {
        let peaks = Cell::new(V::splat(0));
        self.pack_with::<V>(
            packed,
            #[inline(always)]
            |whole| {
                peaks.set(peaks.get().max_abs(whole));
                whole
            },
        );
        peaks.get().max_lane()
    }

    #[inline(always)]
    fn pack_with<V: Lanes>(&self, packed: &[Vector], digit: impl Fn(V) -> V + Copy) {
        let place = &self.source.place;
        let depths = &self.depths;
        for group in 0..self.count {
            let first = self.first + group * LANES;
            let packed = &packed[group * self.stride..];
            if self.source.line == NodeLoop::Depth {
                debug_assert!(first.is_multiple_of(LANES));
                let lines = &self.vectors[place.address(first / LANES, 0)..][depths.clone()];
                pair_lines(lines, packed, digit);
            } else {
                let start = place.address(self.panels().start, first);
                let packed = &packed[..PAIRS_PER_PANEL * self.panels().len()];
                transpose_runs(self.vectors, start, place.lines, packed, digit);
            }
        }
    }

    /// Packs a frozen matrix for the backward pass. The matrix is stored packed for the forward pass, and the
    /// backward pass reads it transposed.
    #[inline(always)]
    pub fn transpose_packed<V: Lanes>(&self, packed: &[Vector]) {
        for (number, panel) in self.panels().enumerate() {
            let stored = &self.vectors[self.source.place.address(panel, self.first / 2)..];
            for (group, [a, b, c, d]) in stored.as_chunks().0[..self.count].iter().enumerate() {
                let transposed = V::transpose_pairs([V::read(a), V::read(b), V::read(c), V::read(d)]);
                write_four(
                    transposed,
                    &packed[group * self.stride + PAIRS_PER_PANEL * number..].as_chunks().0[0],
                );
            }
        }
    }

    /// The panels that hold `depths`, for an operand whose depth runs across its lanes.
    #[inline(always)]
    fn panels(&self) -> Range<usize> {
        debug_assert!(self.depths.start.is_multiple_of(LANES));
        self.depths.start / LANES..self.depths.end.div_ceil(LANES)
    }
}

/// Packs an operand whose depth runs along its lines, by pairing each even line with the next.
#[inline(always)]
pub fn pair_lines<V: Lanes>(lines: &[Vector], packed: &[Vector], digit: impl Fn(V) -> V) {
    let (pairs, odd) = lines.as_chunks();
    for ([even, odd], pair) in pairs.iter().zip(&packed[..pairs.len()]) {
        digit(V::read(even)).pair_with(digit(V::read(odd))).write(pair);
    }
    if let [last] = odd {
        digit(V::read(last)).pair_with(V::splat(0)).write(&packed[pairs.len()]);
    }
}

/// Packs an operand whose depth runs across its lanes, by transposing runs of eight vectors that lie `step` apart.
#[inline(always)]
pub fn transpose_runs<V: Lanes>(
    vectors: &[Vector],
    mut start: usize,
    step: usize,
    packed: &[Vector],
    digit: impl Fn(V) -> V,
) {
    for packed in packed.as_chunks::<PAIRS_PER_PANEL>().0 {
        let mut eight = read_eight(&vectors[start..start + LANES]);
        for values in &mut eight {
            *values = digit(*values);
        }
        write_four(V::transpose_into_pairs(eight), packed);
        start += step;
    }
}

#[inline(always)]
fn write_four<V: Lanes>(values: [V; PAIRS_PER_PANEL], vectors: &[Vector; PAIRS_PER_PANEL]) {
    for index in 0..PAIRS_PER_PANEL {
        values[index].write(&vectors[index]);
    }
}

/// Bounds the sum of a lane's magnitudes, for the lane where it is largest. The first bound is over any one run of
/// `window` pairs, and the second is over all pairs.
#[inline(always)]
pub fn largest_lane<V: Lanes>(packed: &[Vector], window: usize) -> [u32; 2] {
    let zero = V::splat(0);
    let ones = V::splat(1);
    let mut largest_window = zero;
    let mut total = zero;
    for window in packed.chunks(window) {
        let mut sums = zero;
        for pair in window {
            let pair = V::read(pair);
            // The shift extracts a pair's second half. As a pair `ones` is (1, 0), so the product extracts the
            // first.
            sums = sums.add(zero.max_abs(pair.shr_all(16))).add(zero.max_abs(pair.multiply_pairs(ones)));
        }
        largest_window = largest_window.max(sums);
        total = total.add(sums);
    }
    [largest_window.max_lane(), total.max_lane()]
}
