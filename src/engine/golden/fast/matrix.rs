//! Matrix products. All of `a` is packed first. Then each task takes a band of lines, and goes through the depth
//! piece by piece: it packs that much of `b`, which stays in the cache while every panel is multiplied by it.
//!
//! Under a causal mask, the scores that do not exist are zeros, and are multiplied like the rest.

use std::ops::Range;

use super::{
    bounds::NARROW_LIMIT,
    digits::{Digits, SHORT_PEAK},
    finish::Tally,
    lanes::{Group, LANES, Lanes, kernel},
    memory::Scratch,
    pack::{Slab, largest_lane},
    panel::Work,
    plan::{Loop, Plan, Terms, pair_count},
    tile::{self, Part},
};

/// The lines of a band, and the depths of a piece. Tests cut small models too.
const BAND: usize = if cfg!(test) { 16 } else { 64 };
const PIECE: usize = if cfg!(test) { 16 } else { 256 };
/// The pairs that are summed in 32 bits if a whole piece cannot be.
const WINDOW: usize = PIECE / 8;

/// The blocks that a band's packed `b` takes.
pub const BAND_BLOCKS: usize = 2 * (BAND / LANES) * (PIECE / 2);

/// One piece of one panel of `a`. It has digits of its own, so that a few large values slow only their neighbours.
#[derive(Clone, Copy, Default)]
struct Strip {
    digits: Digits,
    /// By digit: [`Part::chunk`].
    chunks: [usize; 2],
    /// A bound on its sums, if they are of whole operands.
    bound: i64,
}

/// The packed `a`.
#[derive(Clone)]
pub struct Packed {
    blocks: Vec<Group>,
    strips: Vec<Strip>,
}

impl Packed {
    /// With room for each of `plans`. Also gives the blocks that their sums need.
    pub fn new<'a>(plans: impl Iterator<Item = &'a Plan>) -> (Self, usize) {
        let (mut strips, mut blocks, mut sums) = (0, 0, 2 * BAND);
        for (plan, terms) in plans.filter_map(|plan| Some((plan, plan.matrix()?))) {
            let (panels, depth) = (plan.lanes.end.div_ceil(LANES), terms.depth.end - terms.depth.start);
            strips = strips.max(panels * depth.div_ceil(PIECE));
            blocks = blocks.max(panels * depth.div_ceil(PIECE) * 2 * pair_count(depth.min(PIECE)));
            sums = sums.max(if depth > PIECE { panels * 2 * BAND } else { 0 });
        }
        (Self { blocks: vec![Group::default(); blocks], strips: vec![Strip::default(); strips] }, sums)
    }
}

pub struct Product<'a> {
    work: &'a Work<'a>,
    terms: &'a Terms,
    a: &'a Packed,
    b: Digits,
    depths: Range<usize>,
    pieces: usize,
    /// The blocks of one digit of a strip, and of a group of lines.
    stride: usize,
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// Part `number` of a range that is cut into parts of `size`.
fn part(whole: &Range<usize>, size: usize, number: usize) -> Range<usize> {
    whole.start + number * size..whole.end.min(whole.start + (number + 1) * size)
}

impl<'a> Product<'a> {
    /// Packs `a`.
    #[inline(always)]
    pub fn new<V: Lanes>(
        work: &'a Work,
        terms: &'a Terms,
        [a_peak, b_peak]: [u32; 2],
        a: &'a mut Packed,
    ) -> Self {
        let depths = terms.depth.indices(work.length);
        let (pieces, stride) = (depths.len().div_ceil(PIECE), pair_count(depths.len().min(PIECE)));
        let b = if terms.b_is_short { Digits::whole(b_peak) } else { Digits::even(b_peak) };
        let is_plain = a_peak <= SHORT_PEAK && b.count() == 1 && work.bound <= work.shifts.narrow_room;
        for (number, panel) in work.panels.clone().enumerate() {
            let own_depths = work.plan.depths_of(panel, work.length);
            for piece in 0..pieces {
                let (depths, index) =
                    (overlap(&part(&depths, PIECE, piece), &own_depths), number * pieces + piece);
                let (packed, pairs) = (&a.blocks[index * 2 * stride..], depths.len().div_ceil(2));
                let slab = Slab {
                    blocks: work.blocks,
                    source: &terms.a,
                    first: panel * LANES,
                    count: 1,
                    stride,
                    depths,
                };
                a.strips[index] = Strip::default();
                if pairs > 0 && is_plain {
                    slab.pack::<V>(Digits::default(), packed);
                } else if pairs > 0 {
                    a.strips[index] = kernel!(V, Strip::pack::<V>(&slab, a_peak, b, packed));
                }
            }
        }
        Self { work, terms, a, b, depths, pieces, stride }
    }

    pub fn bands(&self) -> usize {
        self.work.plan.lines.indices(self.work.length).len().div_ceil(BAND)
    }

    #[inline(always)]
    pub fn band<V: Lanes>(&self, number: usize, scratch: &Scratch) -> Tally {
        let (work @ &Work { plan, length, .. }, mut tally) = (self.work, Tally::default());
        let band = part(&plan.lines.indices(length), BAND, number);
        for piece in 0..self.pieces {
            let depths = part(&self.depths, PIECE, piece);
            let (b, b_stride) = self.pack_band::<V>(&band, &depths, scratch);
            for (number, index) in work.panels.clone().enumerate() {
                let (lines, own_depths) =
                    (overlap(&band, &plan.lines_of(index, length)), plan.depths_of(index, length));
                let Range { start, end } = overlap(&depths, &own_depths);
                if lines.is_empty() || start >= end {
                    continue;
                }
                let (first, sums) = (
                    number * self.pieces,
                    &scratch.sums[if self.pieces > 1 { number * 2 * BAND } else { 0 }..],
                );
                let part = Part {
                    a: &self.a.blocks[(first + piece) * 2 * self.stride..][..(end - start).div_ceil(2)],
                    b: &b[(start - depths.start) / 2..],
                    stride: b_stride,
                    lines: lines.len(),
                    chunk: PIECE,
                    shift: 0,
                    adds: start > own_depths.start,
                    sixteen: work.sixteen,
                };
                let bounds = self.a.strips[first..][..self.pieces].iter().map(|strip| strip.bound);
                let is_narrow = bounds.fold(0, i64::saturating_add) <= work.shifts.narrow_room;
                if is_narrow {
                    kernel!(V, tile::multiply::<V, V>(&part, sums));
                } else {
                    self.by_digits::<V>(part, first + piece, band.len().div_ceil(LANES), sums);
                }
                if end == own_depths.end {
                    let panel = work.panel(index, lines, scratch, sums);
                    tally += if is_narrow { panel.finish::<V, V>() } else { panel.finish::<V, V::Wide>() };
                }
            }
        }
        tally
    }

    /// The packed lines, and their stride.
    #[inline(always)]
    fn pack_band<V: Lanes>(
        &self,
        band: &Range<usize>,
        depths: &Range<usize>,
        scratch: &'a Scratch,
    ) -> (&'a [Group], usize) {
        let (blocks, source, place) = (self.work.blocks, &self.terms.b, self.terms.b.place);
        let (first, count, depths) = (band.start, band.len().div_ceil(LANES), depths.clone());
        let slab = Slab { blocks, source, first, count, stride: self.stride, depths };
        match (place.is_packed, source.line) {
            (true, Loop::Depth) => {
                return (&blocks[place.block(first / LANES, slab.depths.start / 2)..], place.lines);
            }
            (true, _) => kernel!(V, slab.turn::<V>(&scratch.band)),
            (false, _) => slab.pack::<V>(self.b, &scratch.band),
        }
        (&scratch.band, self.stride)
    }

    /// Adds each digit's product with each, in 64 bits.
    #[inline(always)]
    fn by_digits<V: Lanes>(&self, whole: Part, strip: usize, groups: usize, sums: &[Group]) {
        let Strip { digits, chunks, .. } = self.a.strips[strip];
        for (a, chunk) in chunks.into_iter().enumerate().take(digits.count()) {
            for b in 0..self.b.count() {
                let part = Part {
                    a: &self.a.blocks[(2 * strip + a) * self.stride..][..whole.a.len()],
                    b: &whole.b[b * groups * self.stride..],
                    chunk,
                    shift: digits.digit(a).shift + self.b.digit(b).shift,
                    adds: whole.adds || a + b > 0,
                    ..whole
                };
                kernel!(V, tile::multiply::<V, V::Wide>(&part, sums));
            }
        }
    }
}

impl Strip {
    /// The sum of a lane's magnitudes gives a closer bound than depth times peak.
    #[inline(always)]
    fn pack<V: Lanes>(slab: &Slab, a_peak: u32, b: Digits, packed: &[Group]) -> Self {
        let digits = Digits::lopsided(slab.try_whole::<V>(packed).min(a_peak));
        if digits.count() > 1 {
            slab.pack::<V>(digits, packed);
        }
        let b_peak = i64::from((0..b.count()).map(|number| b.digit(number).peak).max().unwrap_or(0));
        let mut strip = Self { digits, chunks: [0; 2], bound: i64::MAX };
        for number in 0..digits.count() {
            let packed = &packed[number * slab.stride..][..slab.depths.len().div_ceil(2)];
            let [window, whole] = largest_lane::<V>(packed, WINDOW).map(|sum| i64::from(sum) * b_peak);
            strip.chunks[number] = match (whole, window) {
                (..=NARROW_LIMIT, _) => PIECE,
                (_, ..=NARROW_LIMIT) => WINDOW,
                _ => (NARROW_LIMIT / (2 * i64::from(digits.digit(number).peak) * b_peak).max(1)) as usize,
            };
            if digits.count() * b.count() == 1 {
                strip.bound = whole;
            }
        }
        strip
    }
}
