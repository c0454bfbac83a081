//! Packs a factor of a matrix product to 16 bits. `layout.rs` says what lanes and lines are.
//!
//! A *group* is eight of the result's lanes for `a`, or eight of its lines for `b`. A packed octet holds a *pair* of
//! neighbouring depths for each member of a group. What it holds beyond the last member is of no use, and harms nothing.
//! A factor that is too large for 16 bits is split into two *digits*. A *peak* is a bound on magnitudes.

use std::ops::Range;

use super::{
    layout::TensorPlace,
    plan::{NodeLoop, OperandPlan},
    tile::{NodeRun, read_octets, unrolled},
};
use crate::engine::fast::{
    first_of,
    instructions::{Bits8, InstructionSet, OCTET, Simd8},
    pieces,
    processor::kernel,
    vector::SimdVector,
};

/// Eight depths are packed at a time.
const PAIRS_AT_ONCE: usize = OCTET / 2;
/// The pairs that are summed in 32 bits at a time, if the whole sum might overflow and such a window cannot.
pub const WINDOW: usize = 32;
/// Both digits of a factor up to this peak fit 16 bits.
pub const LARGEST_PEAK: u32 = 1 << 28;

/// How a factor is split: it equals `low + (high << shift)`, with both digits signed. A shift of zero means that the
/// factor is its own only digit.
#[derive(Clone, Copy)]
pub struct Digits {
    shift: u32,
    peak: u32,
}

impl Digits {
    /// Most values lie far below their peak, so the low digit gets less than half of the bits where it can.
    #[inline(always)]
    pub fn new(peak: u32, fits_16_bits: bool) -> Self {
        /// The highest bit that a high digit may start with, so that it still fits after it is rounded up.
        const TOP_BIT: u32 = 13;
        if fits_16_bits || peak <= i16::MAX as u32 {
            return Self { shift: 0, peak };
        }
        Self { shift: (peak.ilog2() / 2).max(peak.ilog2() - TOP_BIT), peak }
    }

    #[inline(always)]
    pub fn count(self) -> usize {
        1 + usize::from(self.shift > 0)
    }

    /// The power of two by which a digit counts, and the digit's peak. The high digit is number 0.
    #[inline(always)]
    pub fn shift_and_peak(self, digit: usize) -> (u32, u32) {
        let half = 1 << self.shift >> 1;
        if digit == 0 { (self.shift, (self.peak + half) >> self.shift) } else { (0, half) }
    }

    #[inline(always)]
    fn of<E: Simd8>(self, digit: usize, values: SimdVector<E>) -> SimdVector<E> {
        let high = (values + (1 << self.shift >> 1)).shift_right_signed(self.shift);
        if digit == 0 { high } else { values - (high << self.shift) }
    }
}

/// All of `a`, or some lines of `b`: each digit in turn, and in it each group in turn.
#[derive(Default)]
pub struct PackedFactor {
    octets: Vec<Bits8>,
    /// The octets of one group, and those of one digit.
    pub group_size: usize,
    pub digit_size: usize,
    /// For each digit, if they were asked for.
    pub squares: [SquareSums; 2],
}

/// One factor of a running product.
pub struct FactorSource<'a> {
    pub operand: &'a OperandPlan,
    pub digits: Digits,
    /// Whether this is `a`, of which each panel needs only the depths that the causal mask leaves.
    pub is_a: bool,
    pub needs_squares: bool,
}

impl PackedFactor {
    /// The octets from number `first` on.
    #[inline(always)]
    pub fn octets(&self, first: usize, count: usize) -> &[Bits8] {
        &self.octets[first..][..count]
    }

    /// Packs some `members` of a factor.
    #[inline(always)]
    pub fn pack<S: InstructionSet>(
        &mut self,
        run: &NodeRun<S>,
        source: &FactorSource,
        members: Range<usize>,
    ) {
        let FactorSource { operand, digits, .. } = *source;
        self.group_size = run.depths.len().wrapping_add(OCTET - 1) / OCTET * PAIRS_AT_ONCE;
        self.digit_size = (members.len().wrapping_add(OCTET - 1) / OCTET).wrapping_mul(self.group_size);
        first_of(&mut self.octets, digits.count().wrapping_mul(self.digit_size));
        let simd = run.simd;
        match (digits.count() == 1 && !operand.place.is_narrow, operand.lane == NodeLoop::Depth) {
            (true, true) => kernel!(simd, move self.pack_digit::<S, true>(run, source, members, true, 0)),
            (true, false) => kernel!(simd, move self.pack_digit::<S, true>(run, source, members, false, 0)),
            (false, is_transposed) => kernel!(simd, move for digit in 0..source.digits.count() {
                self.pack_digit::<S, false>(run, source, members.clone(), is_transposed, digit)
            }),
        }
    }

    /// With `IS_PLAIN`, the factor is stored in 32 bits and has one digit. It `is_transposed` if its depth runs across
    /// its lanes.
    #[inline(always)]
    fn pack_digit<S: InstructionSet, const IS_PLAIN: bool>(
        &mut self,
        run: &NodeRun<S>,
        source: &FactorSource,
        members: Range<usize>,
        is_transposed: bool,
        digit: usize,
    ) {
        let eight = run.simd.eight();
        let place = source.operand.place;
        let mut largest_squares = [eight.vector(0); 2];
        let mut first = digit * self.digit_size;
        for group in pieces(members, OCTET) {
            let depths = if source.is_a { run.depths_of(group.start / S::LANES) } else { run.depths.clone() };
            let packed = &mut self.octets[first..];
            first = first.wrapping_add(self.group_size);
            let mut unfilled = packed.as_chunks_mut::<PAIRS_AT_ONCE>().0.iter_mut();
            for depths in pieces(depths.clone(), OCTET) {
                let (lane, line) =
                    if is_transposed { (depths.start, group.start) } else { (group.start, depths.start) };
                let mut rows = [[0; OCTET]; OCTET];
                if IS_PLAIN || !place.is_narrow {
                    let element = TensorPlace { is_narrow: false, ..place }.element(S::LANES, lane, line);
                    rows = read_octets::<S, _>(run.memory.octets, element);
                } else {
                    let halves =
                        read_octets::<S, _>(run.memory.narrow_octets, place.element(S::LANES, lane, line));
                    unrolled!(OCTET, |row| {
                        let raised = eight.vector(eight.widen_halves(halves[row])) << u16::BITS;
                        rows[row] = raised.shift_right_signed(u16::BITS).bits()
                    });
                }
                if !IS_PLAIN && source.digits.count() > 1 {
                    unrolled!(OCTET, |row| rows[row] =
                        source.digits.of(digit, eight.vector(rows[row])).bits());
                }
                let pairs = unfilled.next().expect("a group has room for all depths");
                if is_transposed {
                    *pairs = eight.transpose_into_pairs(rows);
                } else {
                    unrolled!(PAIRS_AT_ONCE, |pair| {
                        pairs[pair] =
                            eight.vector(rows[2 * pair]).pair_with(eight.vector(rows[2 * pair + 1])).bits()
                    });
                }
            }
            let count = depths.end.wrapping_sub(depths.start);
            if count % 2 == 1 {
                packed[count / 2] = (eight.vector(packed[count / 2]) & u32::from(u16::MAX)).bits();
            }
            if source.needs_squares {
                include_squares(&mut largest_squares, &packed[..count.div_ceil(2)]);
            }
        }
        if source.needs_squares {
            let whole = f32::from_bits(largest_squares[0].largest_lane());
            self.squares[digit] =
                SquareSums { whole, window: f32::from_bits(largest_squares[1].largest_lane()) };
        }
    }
}

/// Bounds on the sum of any member's squares along the depth: over all of it, and over any [`WINDOW`]. By the
/// Cauchy-Schwarz inequality, the product of two factors' sums of squares bounds the square of their dot product. That
/// bound is several times closer than the depth times the two peaks.
#[derive(Clone, Copy, Default)]
pub struct SquareSums {
    pub whole: f32,
    pub window: f32,
}

/// Raises the two [`SquareSums`] of each lane to those of a packed group.
#[inline(always)]
fn include_squares<E: Simd8>([whole, window]: &mut [SimdVector<E>; 2], group: &[Bits8]) {
    let zero = whole.simd.vector(0);
    let mut total = zero;
    for pairs in pieces(0..group.len(), WINDOW) {
        let mut sum = zero;
        for &pair in &group[pairs] {
            // Two squares of -32768 wrap to the lowest integer, whose magnitude is right.
            sum = sum.add_floats(zero.simd.vector(pair).multiply_pairs(pair).to_floats().magnitude());
        }
        *window = window.max(sum);
        total = total.add_floats(sum);
    }
    *whole = whole.max(total);
}

/// Whether every dot product of two factors with these sums of squares is at most `limit`.
#[inline(always)]
pub fn is_within(a: f32, b: f32, limit: i64) -> bool {
    /// This covers the rounding errors of the sums up to a depth of millions.
    const MARGIN: f32 = 1.05;
    (a * b).sqrt() * MARGIN <= limit as f32
}
