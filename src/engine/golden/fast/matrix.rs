//! Matrix products. All of `a` is packed first. Then each thread takes a *band* of the result's lines at a time, packs
//! that part of `b`, and multiplies every panel of `a` by it. `pack.rs` says what groups, pairs and digits are.
//!
//! The attention scores that a causal mask leaves out are stored as zeros, so they can be multiplied like the rest.

use std::ops::Range;

use super::{
    accumulator::{Accumulator, LongSums},
    bounds::I32_LIMIT,
    finish::{ResultStats, TileWriter},
    pack::{Digits, FactorSource, PackedFactor, WINDOW, is_within},
    plan::SumPlan,
    run::{KernelScratch, share_results},
    tile::{NodeRun, OperandBuffers, TILE, lanes_of, unrolled},
};
use crate::engine::fast::{
    instructions::{Bits8, InstructionSet, OCTET},
    pieces,
    processor::kernel,
    vector::SimdVector,
};

/// The lines of a band. Packed, they stay in a processor core's own caches.
pub const BAND: usize = 64;

/// `peaks` are those of `a` and `b`, and `bound` is the largest sum that they allow.
#[inline(always)]
pub fn multiply<S: InstructionSet>(
    run: &NodeRun<S>,
    sum: &SumPlan,
    (peaks, bound): ([u32; 2], i64),
    a: &mut PackedFactor,
    scratches: &mut [KernelScratch],
) -> ResultStats {
    let digits = [Digits::new(peaks[0], false), Digits::new(peaks[1], sum.b_format.bits <= u16::BITS)];
    let has_one_digit = digits[0].count() == 1 && digits[1].count() == 1;
    let needs_squares = !has_one_digit || bound > run.shifts.max_i32_sum;
    let panels = run.panels();
    let lanes = lanes_of::<S>(panels.start).start..lanes_of::<S>(panels.end).start;
    a.pack(run, &FactorSource { operand: &sum.a, digits: digits[0], is_a: true, needs_squares }, lanes);
    let a = &*a;
    let source = &FactorSource { operand: &sum.b, digits: digits[1], is_a: false, needs_squares };
    share_results(
        scratches,
        &run.lines,
        BAND,
        #[inline(always)]
        |lines, KernelScratch { buffers, packed_b: b, .. }| {
            let mut stats = ResultStats::default();
            for lines in pieces(lines, BAND) {
                b.pack(run, source, lines.clone());
                let fits_32_bits = !needs_squares
                    || has_one_digit
                        && is_within(a.squares[0].whole, b.squares[0].whole, run.shifts.max_i32_sum);
                let band = &PackedBand { run, digits: &digits, a, b, lines };
                let buffers = &mut *buffers;
                stats.include(match fits_32_bits {
                    true => kernel!(run.simd, move band.multiply::<SimdVector<S>>(buffers)),
                    false => kernel!(run.simd, move band.multiply::<LongSums<S>>(buffers)),
                });
            }
            stats
        },
    )
}

struct PackedBand<'a, S: InstructionSet> {
    run: &'a NodeRun<'a, S>,
    /// Those of `a` and of `b`.
    digits: &'a [Digits; 2],
    a: &'a PackedFactor,
    b: &'a PackedFactor,
    lines: Range<usize>,
}

impl<S: InstructionSet> PackedBand<'_, S> {
    #[inline(always)]
    fn multiply<T: Accumulator<S>>(&self, buffers: &mut OperandBuffers) -> ResultStats {
        let Self { run, digits: [a_digits, b_digits], a, b, .. } = *self;
        let simd = run.simd;
        let mut writer = TileWriter::new(run, buffers.cells::<S>());
        let only_lane = (run.lanes.len() == 1).then_some(run.lanes.start % S::LANES);
        let mut a_first = 0;
        for panel in run.panels() {
            let lines = self.lines.start..self.lines.end.min(writer.start_panel(panel).end);
            let depths = run.depths_of(panel);
            let pairs = depths.end.wrapping_sub(depths.start).wrapping_add(1) / 2;
            // The causal mask may hide the first pairs of `b` from the whole panel.
            let mut b_first = depths.start.wrapping_sub(run.depths.start) / 2;
            let lanes = self.lanes(a_first, pairs);
            for lines in pieces(lines, TILE) {
                let addends = writer.start_tile(&lines);
                let mut sums = [T::widen(simd.vector(0)); TILE];
                if T::BITS == i32::BITS {
                    add_dots(simd, &mut sums, dots(simd, lanes, b.octets(b_first, pairs)), 0);
                } else {
                    for a_digit in 0..a_digits.count() {
                        for b_digit in 0..b_digits.count() {
                            let shift =
                                a_digits.shift_and_peak(a_digit).0 + b_digits.shift_and_peak(b_digit).0;
                            let a_first = a_first + a_digit * a.digit_size;
                            let b_first = b_first + b_digit * b.digit_size;
                            for part in pieces(0..pairs, self.pairs_in_32_bits(a_digit, b_digit)) {
                                let lanes = self.lanes(a_first + part.start, part.len());
                                let lines = b.octets(b_first + part.start, part.len());
                                let dots = match only_lane {
                                    Some(lane) => dots_of_lane(simd, lanes, lines, lane),
                                    None => dots(simd, lanes, lines),
                                };
                                add_dots(simd, &mut sums, dots, shift);
                            }
                        }
                    }
                }
                writer.write(&lines, sums, addends);
                b_first = b_first.wrapping_add(b.group_size);
            }
            a_first += S::LANES / OCTET * a.group_size;
        }
        writer.finish()
    }

    /// How many pairs of two digits can be summed in 32 bits at a time.
    #[inline(always)]
    fn pairs_in_32_bits(&self, a_digit: usize, b_digit: usize) -> usize {
        let a = self.a.squares[a_digit];
        let b = self.b.squares[b_digit];
        // A panel that skips pairs of `b` has windows that each span two of those of `b`.
        if is_within(a.whole, b.whole, I32_LIMIT) {
            self.a.group_size
        } else if is_within(a.window, 2.0 * b.window, I32_LIMIT) {
            WINDOW
        } else {
            let largest_pair =
                2 * self.digits[0].shift_and_peak(a_digit).1 * self.digits[1].shift_and_peak(b_digit).1;
            (i32::MAX as u32 / largest_pair.max(1)) as usize
        }
    }

    /// So many `pairs` of the first and of the last group of a panel of `a`, from octet number `first` on. A panel of
    /// eight lanes has only one group.
    #[inline(always)]
    fn lanes(&self, first: usize, pairs: usize) -> [&[Bits8]; 2] {
        [
            self.a.octets(first, pairs),
            self.a.octets(first + (S::LANES / OCTET - 1) * self.a.group_size, pairs),
        ]
    }
}

/// The dot products of a panel of `a` with a group of `b`.
#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "with an iterator the loop counts twice, and is a tenth slower"
)]
fn dots<S: InstructionSet>(simd: S, a: [&[Bits8]; 2], b: &[Bits8]) -> [SimdVector<S>; TILE] {
    let mut dots = [simd.vector(0); TILE];
    let a = [&a[0][..b.len()], &a[1][..b.len()]];
    for pair in 0..b.len() {
        let mut lanes = simd.vector(0);
        lanes.set_octet(0, a[0][pair]);
        lanes.set_octet(S::LANES / OCTET - 1, a[1][pair]);
        unrolled!(TILE, |line| dots[line] =
            simd.add_pair_products(dots[line], lanes, simd.vector(b[pair][line])));
    }
    dots
}

/// [`dots`] with an eighth of the multiplications, where only one lane has results, as when text is generated. Every
/// lane gets those of `lane`.
#[inline(always)]
fn dots_of_lane<S: InstructionSet>(
    simd: S,
    a: [&[Bits8]; 2],
    b: &[Bits8],
    lane: usize,
) -> [SimdVector<S>; TILE] {
    let eight = simd.eight();
    let a = &a[lane / OCTET][..b.len()];
    let mut lines = eight.vector(0);
    for pair in 0..b.len() {
        lines = lines + eight.vector(b[pair]).multiply_pairs(a[pair][lane % OCTET]);
    }
    let lines = lines.bits();
    let mut dots = [simd.vector(0); TILE];
    unrolled!(TILE, |line| dots[line] = simd.vector(lines[line]));
    dots
}

/// Adds `2^shift` times `dots` to the sums of a tile.
#[inline(always)]
fn add_dots<S: InstructionSet, T: Accumulator<S>>(
    simd: S,
    sums: &mut [T; TILE],
    dots: [SimdVector<S>; TILE],
    shift: u32,
) {
    unrolled!(TILE, |line| sums[line] = sums[line].plus(T::product(dots[line], simd.vector(1) << shift)));
}
