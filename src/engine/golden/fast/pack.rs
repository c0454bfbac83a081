//! Packs the operands of a matrix product to 16 bits: a block holds two neighbouring depths of eight lanes, or of
//! eight lines. Any past the last lane or line are junk, whose sums nothing reads.

use std::{cell::Cell, ops::Range};

use super::{
    digits::Digits,
    lanes::{Group, LANES, Lanes, kernel},
    panel::read_eight,
    plan::{Loop, Source},
};

/// What to pack: `count` groups of eight from `first`, each `stride` after the last.
pub struct Slab<'a> {
    pub blocks: &'a [Group],
    pub source: &'a Source,
    pub first: usize,
    pub count: usize,
    pub stride: usize,
    pub depths: Range<usize>,
}

impl Slab<'_> {
    /// Packs each digit, one after the other.
    #[inline(always)]
    pub fn pack<V: Lanes>(&self, digits: Digits, packed: &[Group]) {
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
        for number in 0..2 {
            let (digit, packed) = (digits.digit(number), &packed[number * self.count * self.stride..]);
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

    /// Packs it whole, and gives its peak, which tells whether that was enough.
    #[inline(always)]
    pub fn try_whole<V: Lanes>(&self, packed: &[Group]) -> u32 {
        let peaks = Cell::new(V::splat(0));
        self.pack_with::<V>(
            packed,
            #[inline(always)]
            |whole| {
                peaks.set(peaks.get().widest(whole));
                whole
            },
        );
        peaks.get().largest()
    }

    #[inline(always)]
    fn pack_with<V: Lanes>(&self, packed: &[Group], digit: impl Fn(V) -> V + Copy) {
        let (place, depths) = (&self.source.place, &self.depths);
        for group in 0..self.count {
            let (first, packed) = (self.first + group * LANES, &packed[group * self.stride..]);
            if self.source.line == Loop::Depth {
                debug_assert!(first.is_multiple_of(LANES));
                let lines = &self.blocks[place.block(first / LANES, 0)..][depths.clone()];
                pair_lines(lines, packed, digit);
            } else {
                let (start, packed) =
                    (place.block(self.panels().start, first), &packed[..4 * self.panels().len()]);
                turn_runs(self.blocks, start, place.lines, packed, digit);
            }
        }
    }

    /// For a frozen matrix, which is stored packed for its forward product, and is read the other way round.
    #[inline(always)]
    pub fn turn<V: Lanes>(&self, packed: &[Group]) {
        for (number, panel) in self.panels().enumerate() {
            let stored = &self.blocks[self.source.place.block(panel, self.first / 2)..];
            for (group, [a, b, c, d]) in stored.as_chunks().0[..self.count].iter().enumerate() {
                let turned = V::transpose_pairs([V::read(a), V::read(b), V::read(c), V::read(d)]);
                write_four(turned, &packed[group * self.stride + 4 * number..].as_chunks().0[0]);
            }
        }
    }

    /// Those of a source whose depth runs across its lanes.
    #[inline(always)]
    fn panels(&self) -> Range<usize> {
        debug_assert!(self.depths.start.is_multiple_of(LANES));
        self.depths.start / LANES..self.depths.end.div_ceil(LANES)
    }
}

/// For a depth that runs along the lines.
#[inline(always)]
pub fn pair_lines<V: Lanes>(lines: &[Group], packed: &[Group], digit: impl Fn(V) -> V) {
    let (pairs, odd) = lines.as_chunks();
    for ([even, odd], pair) in pairs.iter().zip(&packed[..pairs.len()]) {
        digit(V::read(even)).pair_with(digit(V::read(odd))).write(pair);
    }
    if let [last] = odd {
        digit(V::read(last)).pair_with(V::splat(0)).write(&packed[pairs.len()]);
    }
}

/// For one that runs across the lanes: fills `packed` from runs of eight blocks, which lie `step` apart.
#[inline(always)]
pub fn turn_runs<V: Lanes>(
    blocks: &[Group],
    mut start: usize,
    step: usize,
    packed: &[Group],
    digit: impl Fn(V) -> V,
) {
    for packed in packed.as_chunks::<4>().0 {
        let mut eight = read_eight(&blocks[start..start + LANES]);
        for values in &mut eight {
            *values = digit(*values);
        }
        write_four(V::transpose_into_pairs(eight), packed);
        start += step;
    }
}

#[inline(always)]
fn write_four<V: Lanes>(values: [V; 4], blocks: &[Group; 4]) {
    for index in 0..4 {
        values[index].write(&blocks[index]);
    }
}

/// The largest sum of the magnitudes of one lane: over any `window` pairs from a multiple of that, and over all.
#[inline(always)]
pub fn largest_lane<V: Lanes>(packed: &[Group], window: usize) -> [u32; 2] {
    let (zero, ones) = (V::splat(0), V::splat(1));
    let (mut widest, mut total) = (zero, zero);
    for window in packed.chunks(window) {
        let mut sums = zero;
        for pair in window {
            let pair = V::read(pair);
            sums = sums.add(zero.widest(pair.lowered(16))).add(zero.widest(pair.multiply_pairs(ones)));
        }
        (widest, total) = (widest.max(sums), total.add(sums));
    }
    [widest.largest(), total.largest()]
}
