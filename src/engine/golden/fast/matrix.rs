//! Matrix products. All of `a` is packed first. Then each task takes a *band* of lines, and goes through the depth
//! one *piece* at a time. It packs that piece of `b`, which stays in the cache while every panel of `a` is
//! multiplied by it.
//!
//! The attention scores that a causal mask leaves out are stored as zeros, so they can be multiplied like the rest.
//!
//! In a product of `a` and `b`, the *depth* is the index that is summed over. A tensor is stored in vectors of
//! eight integers: one coordinate runs across the *lanes* of the vectors, and the other counts *lines*. A *panel*
//! is all the lines of eight lanes. A *pair* is two 16-bit values from neighbouring depths, packed into one lane. A
//! value too large for 16 bits is split into two *digits*. A *task* is the work that a thread takes at a time.

use std::ops::Range;

use super::{
    bounds::I32_LIMIT,
    digits::{Digits, I16_PEAK, MAX_DIGITS},
    finish::ResultStats,
    lanes::{LANES, Lanes, Vector, kernel},
    memory::Scratch,
    microkernel::{self, DigitProduct},
    pack::{PackJob, largest_lane},
    plan::{NodeLoop, NodePlan, SumPlan, pair_count},
    sizes::TileSizes,
    tile::NodeRun,
};

/// The vectors that one piece of a band's packed `b` can take.
pub fn band_vectors(sizes: &TileSizes) -> usize {
    MAX_DIGITS * (sizes.band / LANES) * (sizes.piece / 2)
}

/// The vectors that one panel's sums take in a band, if each sum has 64 bits and so takes two vectors.
fn sum_vectors(sizes: &TileSizes) -> usize {
    2 * sizes.band
}

/// One packed piece of one panel of `a`. Each piece is split into digits on its own, so that a few large values
/// slow only the piece that they are in.
#[derive(Clone, Copy, Default)]
struct PackedPiece {
    digits: Digits,
    /// The [`DigitProduct::chunk`] of each digit.
    chunks: [usize; MAX_DIGITS],
    /// A bound on the piece's sums. It is `i64::MAX` if `a` or `b` is split into digits, which need 64-bit sums. It
    /// is zero if the whole product's bound has already proved that the sums fit 32 bits.
    bound: i64,
}

/// The packed `a`.
#[derive(Clone)]
pub struct PackedA {
    vectors: Vec<Vector>,
    packed_pieces: Vec<PackedPiece>,
}

impl PackedA {
    /// A buffer that is large enough for every one of `plans`, and the number of vectors that their sums need.
    pub fn new<'a>(plans: impl Iterator<Item = &'a NodePlan>, sizes: &TileSizes) -> (Self, usize) {
        let mut packed_pieces = 0;
        let mut vectors = 0;
        let mut sums = sum_vectors(sizes);
        for (plan, terms) in plans.filter_map(|plan| Some((plan, plan.matrix()?))) {
            let panels = plan.lanes.end.div_ceil(LANES);
            let depth = terms.depth.end - terms.depth.start;
            let pieces = depth.div_ceil(sizes.piece);
            packed_pieces = packed_pieces.max(panels * pieces);
            vectors = vectors.max(panels * pieces * MAX_DIGITS * pair_count(depth.min(sizes.piece)));
            // With several pieces, every panel's sums are kept from one piece to the next.
            sums = sums.max(if pieces > 1 { panels * sum_vectors(sizes) } else { 0 });
        }
        (
            Self {
                vectors: vec![Vector::default(); vectors],
                packed_pieces: vec![PackedPiece::default(); packed_pieces],
            },
            sums,
        )
    }
}

/// A matrix product whose `a` is packed. Threads share it, and each computes whole bands.
pub struct MatrixProduct<'a> {
    work: &'a NodeRun<'a>,
    terms: &'a SumPlan,
    a: &'a PackedA,
    b: Digits,
    depths: Range<usize>,
    pieces: usize,
    /// The vectors that one digit of one piece takes, for a panel of `a` and likewise for eight lines of `b`.
    stride: usize,
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// Part `number` of a range that is cut into parts of `size`.
fn part(whole: &Range<usize>, size: usize, number: usize) -> Range<usize> {
    whole.start + number * size..whole.end.min(whole.start + (number + 1) * size)
}

impl<'a> MatrixProduct<'a> {
    /// Packs `a`.
    #[inline(always)]
    pub fn new<V: Lanes>(
        work: &'a NodeRun,
        terms: &'a SumPlan,
        [a_peak, b_peak]: [u32; 2],
        a: &'a mut PackedA,
    ) -> Self {
        let depths = terms.depth.indices(work.length);
        let sizes = &work.kernels.sizes;
        let pieces = depths.len().div_ceil(sizes.piece);
        let stride = pair_count(depths.len().min(sizes.piece));
        let b = if terms.b_fits_i16 { Digits::whole(b_peak) } else { Digits::by_peak(b_peak) };
        let is_plain = a_peak <= I16_PEAK && b.count() == 1 && work.bound <= work.shifts.max_i32_sum;
        for (number, panel) in work.panels.clone().enumerate() {
            let own_depths = work.plan.depths_of(panel, work.length);
            for piece in 0..pieces {
                let depths = overlap(&part(&depths, sizes.piece, piece), &own_depths);
                let index = number * pieces + piece;
                let packed = &a.vectors[index * MAX_DIGITS * stride..];
                let pairs = depths.len().div_ceil(2);
                let job = PackJob {
                    vectors: work.vectors,
                    source: &terms.a,
                    first: panel * LANES,
                    count: 1,
                    stride,
                    depths,
                };
                a.packed_pieces[index] = PackedPiece::default();
                if pairs > 0 && is_plain {
                    job.pack::<V>(Digits::default(), packed);
                } else if pairs > 0 {
                    a.packed_pieces[index] =
                        kernel!(V, PackedPiece::pack::<V>(&job, a_peak, b, packed, sizes));
                }
            }
        }
        Self { work, terms, a, b, depths, pieces, stride }
    }

    pub fn bands(&self) -> usize {
        self.work.plan.lines.indices(self.work.length).len().div_ceil(self.work.kernels.sizes.band)
    }

    /// Computes and stores the results of band `number`.
    #[inline(always)]
    pub fn band<V: Lanes>(&self, number: usize, scratch: &Scratch) -> ResultStats {
        let work @ &NodeRun { plan, length, .. } = self.work;
        let mut stats = ResultStats::default();
        let sizes = &work.kernels.sizes;
        let band = part(&plan.lines.indices(length), sizes.band, number);
        for piece in 0..self.pieces {
            let depths = part(&self.depths, sizes.piece, piece);
            let (b, b_stride) = self.pack_band::<V>(&band, &depths, scratch);
            for (number, index) in work.panels.clone().enumerate() {
                let lines = overlap(&band, &plan.lines_of(index, length));
                let own_depths = plan.depths_of(index, length);
                let Range { start, end } = overlap(&depths, &own_depths);
                if lines.is_empty() || start >= end {
                    continue;
                }
                let first = number * self.pieces;
                let sums = &scratch.sums[if self.pieces > 1 { number * sum_vectors(sizes) } else { 0 }..];
                let part = DigitProduct {
                    a: &self.a.vectors[(first + piece) * MAX_DIGITS * self.stride..]
                        [..(end - start).div_ceil(2)],
                    b: &b[(start - depths.start) / 2..],
                    stride: b_stride,
                    lines: lines.len(),
                    chunk: sizes.piece,
                    shift: 0,
                    adds: start > own_depths.start,
                    kernels: work.kernels,
                };
                let bounds = self.a.packed_pieces[first..][..self.pieces]
                    .iter()
                    .map(|packed_piece| packed_piece.bound);
                let fits_i32 = bounds.fold(0, i64::saturating_add) <= work.shifts.max_i32_sum;
                if fits_i32 {
                    kernel!(V, microkernel::multiply::<V, V>(&part, sums));
                } else {
                    self.by_digits::<V>(part, first + piece, band.len().div_ceil(LANES), sums);
                }
                if end == own_depths.end {
                    let tile = work.tile(index, lines, scratch, sums);
                    stats += if fits_i32 { tile.finish::<V, V>() } else { tile.finish::<V, V::I64>() };
                }
            }
        }
        stats
    }

    /// Packs one piece of one band of `b`, unless `b` is stored packed that way. Gives the packed pairs, and the
    /// distance from one group of eight lines to the next.
    #[inline(always)]
    fn pack_band<V: Lanes>(
        &self,
        band: &Range<usize>,
        depths: &Range<usize>,
        scratch: &'a Scratch,
    ) -> (&'a [Vector], usize) {
        let vectors = self.work.vectors;
        let source = &self.terms.b;
        let place = self.terms.b.place;
        let first = band.start;
        let count = band.len().div_ceil(LANES);
        let depths = depths.clone();
        let job = PackJob { vectors, source, first, count, stride: self.stride, depths };
        match (place.is_packed, source.line) {
            (true, NodeLoop::Depth) => {
                return (&vectors[place.address(first / LANES, job.depths.start / 2)..], place.lines);
            }
            (true, _) => kernel!(V, job.transpose_packed::<V>(&scratch.band)),
            (false, _) => job.pack::<V>(self.b, &scratch.band),
        }
        (&scratch.band, self.stride)
    }

    /// Multiplies each digit of `a` by each digit of `b`, and adds the products in 64 bits.
    #[inline(always)]
    fn by_digits<V: Lanes>(&self, whole: DigitProduct, packed_piece: usize, groups: usize, sums: &[Vector]) {
        let PackedPiece { digits, chunks, .. } = self.a.packed_pieces[packed_piece];
        for (a, chunk) in chunks.into_iter().enumerate().take(digits.count()) {
            for b in 0..self.b.count() {
                let part = DigitProduct {
                    a: &self.a.vectors[(MAX_DIGITS * packed_piece + a) * self.stride..][..whole.a.len()],
                    b: &whole.b[b * groups * self.stride..],
                    chunk,
                    shift: digits.digit(a).shift + self.b.digit(b).shift,
                    adds: whole.adds || a + b > 0,
                    ..whole
                };
                kernel!(V, microkernel::multiply::<V, V::I64>(&part, sums));
            }
        }
    }
}

impl PackedPiece {
    /// Packs one piece of a panel of `a`, and works out how many of its pairs can be summed in 32 bits. It bounds a
    /// sum by the sum of a lane's magnitudes, which is closer than the depth times the largest magnitude.
    #[inline(always)]
    fn pack<V: Lanes>(job: &PackJob, a_peak: u32, b: Digits, packed: &[Vector], sizes: &TileSizes) -> Self {
        let digits = Digits::by_mean(job.try_whole::<V>(packed).min(a_peak));
        if digits.count() > 1 {
            job.pack::<V>(digits, packed);
        }
        let b_peak = i64::from((0..b.count()).map(|number| b.digit(number).peak).max().unwrap_or(0));
        let mut packed_piece = Self { digits, chunks: [0; MAX_DIGITS], bound: i64::MAX };
        for number in 0..digits.count() {
            let packed = &packed[number * job.stride..][..job.depths.len().div_ceil(2)];
            let [window, whole] = largest_lane::<V>(packed, sizes.window).map(|sum| i64::from(sum) * b_peak);
            packed_piece.chunks[number] = match (whole, window) {
                (..=I32_LIMIT, _) => sizes.piece,
                (_, ..=I32_LIMIT) => sizes.window,
                // As many pairs as fit when both products of every pair are at their peak.
                _ => (I32_LIMIT / (2 * i64::from(digits.digit(number).peak) * b_peak).max(1)) as usize,
            };
            if digits.count() * b.count() == 1 {
                packed_piece.bound = whole;
            }
        }
        packed_piece
    }
}
