//! The blocks of a matrix product's `a`, as the kernels read them.
//!
//! A *strip* holds one block for each of eight rows, each row in a lane of its own. Its vectors are the blocks' units,
//! their corrections, and then their elements, four depths at a time.

use std::ops::Range;

use pulp::cast;

use super::{
    cut::{CutBlocks, Cutter, QUAD_DEPTH},
    reader::OperandReader,
    run::{RunBuffer, VectorRun},
    simd::{Bits8, LANES, Simd8},
    tile::{CODE_OFFSET, CODE_OFFSETS, QUADS, join_bytes},
};
use crate::{
    engine::fast::pieces,
    graph::{Axis, Causal},
    numerics::mx::BLOCK_LENGTH,
};

/// The real value of each block's unit. Zero in the first lane marks a strip of zeros, of which no more is written.
pub const UNITS: usize = 0;
/// Minus what [`CODE_OFFSET`] in the other factor adds to each block's dot products.
pub const CORRECTIONS: usize = 1;
pub const ELEMENTS: usize = 2;

/// How a strip holds the elements of four depths, in units.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowPacking {
    /// One vector, with four signed bytes in each lane.
    Bytes,
    /// Two vectors, with two 16-bit integers in each lane: first the even depths, and then the odd ones.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only AVX2 multiplies pairs"))]
    Pairs,
    /// Eight `f64` for each depth.
    Doubles,
}

impl RowPacking {
    #[inline(always)]
    pub const fn quad_vectors(self) -> usize {
        match self {
            Self::Bytes => 1,
            Self::Pairs => 2,
            Self::Doubles => 2 * QUAD_DEPTH,
        }
    }

    #[inline(always)]
    pub const fn strip_vectors(self) -> usize {
        ELEMENTS + QUADS * self.quad_vectors()
    }

    #[inline(always)]
    fn pack<S: Simd8>(self, simd: S, blocks: &CutBlocks<S>, strip: &mut [Bits8]) {
        let mut sums = simd.vector(0);
        for (index, quad) in blocks.quads.iter().enumerate() {
            sums = sums + (simd.vector(quad[0]) + quad[1] + quad[2] + quad[3]);
            let vectors = &mut strip[ELEMENTS + index * self.quad_vectors()..];
            match self {
                // With the offset, no byte borrows from the next. Flipping its top bit then takes the offset away.
                Self::Bytes => vectors[0] = ((join_bytes(simd, quad) + CODE_OFFSETS) ^ CODE_OFFSETS).bits(),
                Self::Pairs => {
                    for parity in 0..2 {
                        let low = simd.vector(quad[parity]) & u32::from(u16::MAX);
                        vectors[parity] = (low | (simd.vector(quad[parity + 2]) << u16::BITS)).bits();
                    }
                }
                Self::Doubles => {
                    for (depth, &units) in quad.iter().enumerate() {
                        vectors.as_chunks_mut::<2>().0[depth] = cast!(simd.integers_to_doubles(units));
                    }
                }
            }
        }
        strip[UNITS] = blocks.units.bits();
        strip[CORRECTIONS] = (simd.vector(0) - (sums << CODE_OFFSET.ilog2())).bits();
    }
}

/// How to cut the rows of one node's `a`.
pub struct RowCutter<'a> {
    pub cutter: Cutter,
    pub packing: RowPacking,
    pub a: OperandReader<'a>,
    pub mask: Option<Causal>,
    pub depths: Range<usize>,
}

impl RowCutter<'_> {
    /// Fills `strips` with those of each eight of `rows` in turn, in the order of the depth.
    #[inline(always)]
    pub fn cut<S: Simd8>(
        &self,
        simd: S,
        rows: Range<usize>,
        buffer: &mut RunBuffer,
        mut strips: &mut [Bits8],
    ) {
        for rows in pieces(rows, LANES) {
            for depths in pieces(self.depths.clone(), BLOCK_LENGTH) {
                let strip;
                (strip, strips) = strips.split_at_mut(self.packing.strip_vectors());
                strip[UNITS] = [0; LANES];
                let run = VectorRun::new(Axis::Row, rows.clone(), Axis::Depth, depths);
                if run.partly_visible(self.mask).is_empty() {
                    continue;
                }
                self.a.fetch(simd, &run, buffer);
                let whole = run.wholly_visible(self.mask);
                for vector in (0..whole.start).chain(whole.end..run.count) {
                    buffer[vector] = (run.visible_lanes(simd, self.mask, vector) & buffer[vector]).bits();
                }
                let blocks = self.cutter.cut(simd, &run, buffer);
                if !blocks.are_zero {
                    self.packing.pack(simd, &blocks, strip);
                }
            }
        }
    }
}
