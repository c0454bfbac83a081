//! Matrix products of 16-bit values, in tiles of eight lanes by eight lines.
//!
//! Both operands are first packed alike: a block holds two neighbouring depths of eight lanes, or of eight
//! lines. Under a causal mask, the scores that do not exist are zeros, and are multiplied like the rest.

use std::ops::Range;

use super::{
    lanes::{Group, LANES, Lanes, Total},
    panel::{Panel, read_eight},
    plan::{Loop, Source, Terms, pair_count},
};

/// One run of [`multiply`]: the whole product, or that of two digits.
#[derive(Clone, Copy, Default)]
pub struct Part {
    /// At most this many pairs are summed in 32 bits before they are widened.
    pub chunk: usize,
    /// Where its `b` starts among the packed lines.
    pub first_block: usize,
    /// Its weight in a wide sum.
    pub shift: i32,
    /// Whether the sums hold an earlier part.
    pub adds: bool,
}

/// Packs a `digit` of `b`, for every panel to use.
#[inline(always)]
pub fn pack_lines<V: Lanes>(
    blocks: &[Group],
    terms: &Terms,
    lines: Range<usize>,
    length: usize,
    packed: &[Group],
    digit: impl Fn(V) -> V + Copy,
) {
    let depths = terms.depth.indices(length);
    let pairs = pair_count(depths.len());
    for group in 0..lines.len().div_ceil(LANES) {
        pack::<V>(
            blocks,
            &terms.b,
            lines.start + group * LANES,
            depths.clone(),
            &packed[group * pairs..],
            digit,
        );
    }
}

/// Packs the panel's part of `a`.
#[inline(always)]
pub fn pack_lanes<V: Lanes>(panel: &Panel, terms: &Terms, digit: impl Fn(V) -> V + Copy) {
    pack::<V>(
        panel.blocks,
        &terms.a,
        panel.first_lane(),
        panel.depths.clone(),
        &panel.scratch.operands[0],
        digit,
    );
}

/// Packs the eight lanes or lines from `first`. Any past the last are junk, whose sums nothing reads.
#[inline(always)]
fn pack<V: Lanes>(
    blocks: &[Group],
    source: &Source,
    first: usize,
    depths: Range<usize>,
    packed: &[Group],
    digit: impl Fn(V) -> V + Copy,
) {
    if source.line == Loop::Depth {
        debug_assert!(first.is_multiple_of(LANES));
        let (pairs, odd) = blocks[source.place.block(first / LANES, 0)..][depths].as_chunks();
        for ([even, odd], pair) in pairs.iter().zip(packed) {
            digit(V::read(even)).pair_with(digit(V::read(odd))).write(pair);
        }
        if let [last] = odd {
            digit(V::read(last)).pair_with(V::splat(0)).write(&packed[pairs.len()]);
        }
    } else {
        debug_assert!(depths.start.is_multiple_of(LANES));
        for (panel, packed) in
            (depths.start / LANES..depths.end.div_ceil(LANES)).zip(packed.as_chunks::<4>().0)
        {
            let mut eight = read_eight(&blocks[source.place.block(panel, first)..]);
            for values in &mut eight {
                *values = digit(*values);
            }
            let pairs = V::transpose_into_pairs(eight);
            for (pairs, block) in pairs.into_iter().zip(packed) {
                pairs.write(block);
            }
        }
    }
}

/// The largest sum of the magnitudes of one lane of the packed `a`: a closer bound than depth times peak.
#[inline(always)]
pub fn largest_lane<V: Lanes>(panel: &Panel) -> u32 {
    let (zero, mut sums) = (V::splat(0), V::splat(0));
    for pair in &panel.scratch.operands[0][..panel.depths.len().div_ceil(2)] {
        let (pair, half) = (V::read(pair), V::splat(16));
        sums = sums
            .add(zero.widest(pair.shift_right(half)))
            .add(zero.widest(pair.shift_left(half).shift_right(half)));
    }
    sums.largest()
}

/// Fills the panel's sums.
#[inline(always)]
pub fn multiply<V: Lanes, T: Total<V>>(panel: &Panel, terms: &Terms, length: usize, part: Part) {
    let a = &panel.scratch.operands[0][..panel.depths.len().div_ceil(2)];
    let all_depths = terms.depth.indices(length);
    let (pairs, skipped) = (pair_count(all_depths.len()), (panel.depths.start - all_depths.start) / 2);
    for group in 0..panel.lines.len().div_ceil(LANES) {
        let b = &panel.scratch.packed_lines[part.first_block + group * pairs + skipped..][..a.len()];
        let sums = &panel.scratch.sums[group * LANES * T::BLOCKS..];
        if panel.lines.len() - group * LANES > LANES / 2 {
            tile::<V, T, LANES>(a, b, part, sums);
        } else {
            tile::<V, T, { LANES / 2 }>(a, b, part, sums);
        }
    }
}

#[inline(always)]
fn tile<V: Lanes, T: Total<V>, const LINES: usize>(a: &[Group], b: &[Group], part: Part, sums: &[Group]) {
    let Part { chunk, shift, adds, .. } = part;
    let sums = &sums[..LINES * T::BLOCKS];
    let mut done = 0;
    while done < a.len() {
        let end = if T::IS_NARROW { a.len() } else { a.len().min(done + chunk) };
        let mut parts = [V::splat(0); LINES];
        for (a, b) in a[done..end].iter().zip(&b[done..end]) {
            let a = V::read(a);
            for (part, pair) in parts.iter_mut().zip(&b.0) {
                *part = part.add(a.multiply_pairs(V::splat(pair.get())));
            }
        }
        for (part, sum) in parts.into_iter().zip(sums.chunks_exact(T::BLOCKS)) {
            let part = if T::IS_NARROW { T::widen(part) } else { T::widen(part).shift_left(V::splat(shift)) };
            let total = if T::IS_NARROW || (done == 0 && !adds) { part } else { T::load(sum).add(part) };
            total.store(sum);
        }
        done = end;
    }
}
