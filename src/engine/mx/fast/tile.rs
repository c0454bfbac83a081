//! The blocks of a matrix product's `b`, as the kernels read them and as frozen weights are stored.
//!
//! A *tile* holds one block for each of 16 columns. A *quad* is the four codes of each of those columns at four
//! neighbouring depths. A *panel* is all the tiles of 16 columns, in the order of the depth.

use std::ops::Range;

use super::{
    cut::{CutBlocks, Cutter, QUAD_DEPTH},
    reader::OperandReader,
    run::{RunBuffer, VectorRun},
    simd::{Bits8, FRACTION_BITS, LANES, Simd8, SimdVector},
};
use crate::{
    engine::fast::pieces,
    graph::Axis,
    numerics::mx::{BLOCK_LENGTH, Element},
};

pub const TILE_COLUMNS: usize = 2 * LANES;
pub const QUADS: usize = BLOCK_LENGTH / QUAD_DEPTH;
/// The code of an Int8 or Fp4 element is its units plus this, since VNNI needs one factor unsigned. An Fp8 element
/// has its [usual code](Element::code).
pub const CODE_OFFSET: u32 = 128;
/// [`CODE_OFFSET`] in each byte.
pub const CODE_OFFSETS: u32 = u32::from_ne_bytes([CODE_OFFSET as u8; QUAD_DEPTH]);
const FP8_FRACTION_BITS: u32 = Element::Fp8.precision() - 1;
const FP8_SIGN: u32 = 1 << (Element::Fp8.bits() - 1);

pub type Quad = [Bits8; 2];

#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub struct ColumnTile {
    pub quads: [Quad; QUADS],
    /// The exponent field of each block's unit, as an `f32`.
    exponents: [[u8; LANES]; 2],
}

#[derive(Clone, Copy)]
pub struct StoredPanels<'a> {
    pub tiles: &'a [ColumnTile],
    /// The tiles from the start of one panel to the start of the next.
    pub panel_tiles: usize,
}

impl ColumnTile {
    /// The real value of the unit of each block in one half of the tile.
    #[inline(always)]
    pub fn units<S: Simd8>(&self, simd: S, half: usize) -> SimdVector<S> {
        simd.vector(simd.widen_bytes(self.exponents[half])) << FRACTION_BITS
    }

    /// The real value of one element.
    #[inline(always)]
    pub fn value(&self, element: Element, column: usize, depth: usize) -> f32 {
        let half = column / LANES;
        let lane = column % LANES;
        let code = self.quads[depth / QUAD_DEPTH][half][lane].to_le_bytes()[depth % QUAD_DEPTH];
        let units =
            if element == Element::Fp8 { element.units(code) } else { i32::from(code) - CODE_OFFSET as i32 };
        units as f32 * f32::from_bits(u32::from(self.exponents[half][lane]) << FRACTION_BITS)
    }

    /// Stores eight blocks in one half of the tile.
    #[inline(always)]
    pub fn set<S: Simd8>(&mut self, simd: S, element: Element, half: usize, blocks: &CutBlocks<S>) {
        let exponents = simd.high_halves((blocks.units >> (FRACTION_BITS - u16::BITS)).bits());
        for (lane, byte) in self.exponents[half].iter_mut().enumerate() {
            *byte = exponents[lane] as u8;
        }
        for (quad, units) in blocks.quads.iter().enumerate() {
            self.quads[quad][half] = if element == Element::Fp8 {
                let mut codes = *units;
                for code in &mut codes {
                    *code = fp8_codes(simd.vector(*code)).bits();
                }
                join_bytes(simd, &codes).bits()
            } else {
                (join_bytes(simd, units) + CODE_OFFSETS).bits()
            };
        }
    }
}

/// The sum of four integers in each lane, each moved one byte higher than the one before.
#[inline(always)]
pub fn join_bytes<S: Simd8>(simd: S, &[first, second, third, fourth]: &[Bits8; QUAD_DEPTH]) -> SimdVector<S> {
    let low = (simd.vector(second) << u8::BITS) + first;
    let high = (simd.vector(fourth) << u8::BITS) + third;
    (high << u16::BITS) + low
}

/// [`Element::code`] for Fp8.
#[inline(always)]
fn fp8_codes<S: Simd8>(units: SimdVector<S>) -> SimdVector<S> {
    // A normal element's code is the leading bits of its `f32`, with another bias. A subnormal one's is its units.
    const FIRST_NORMAL: u32 = 1 << FP8_FRACTION_BITS;
    const DROPPED_BITS: u32 = FRACTION_BITS - FP8_FRACTION_BITS;
    let magnitude = units.to_floats().magnitude();
    let normal =
        (magnitude >> DROPPED_BITS) - (((FIRST_NORMAL as f32).to_bits() >> DROPPED_BITS) - FIRST_NORMAL);
    magnitude.exceeds(FIRST_NORMAL as f32).select(normal, magnitude.to_integers())
        | ((units >> 24) & FP8_SIGN)
}

/// The units of the elements with these codes, as integers.
#[inline(always)]
pub fn units_of_codes<S: Simd8>(element: Element, codes: SimdVector<S>) -> SimdVector<S> {
    if element != Element::Fp8 {
        return codes - CODE_OFFSET;
    }
    let magnitude = codes & (FP8_SIGN - 1);
    let dropped_bits = (magnitude >> FP8_FRACTION_BITS).max(1) - 1;
    let units = (magnitude - (dropped_bits << FP8_FRACTION_BITS)) << dropped_bits;
    let is_negative = codes.exceeds(FP8_SIGN - 1);
    (units ^ is_negative) - is_negative
}

/// The number of tiles in the panels of so many columns and depths.
#[inline(always)]
pub fn tile_count(columns: usize, depths: usize) -> usize {
    columns.div_ceil(TILE_COLUMNS) * depths.div_ceil(BLOCK_LENGTH)
}

/// Cuts some columns of `b` into the panels `tiles`, which start `panel_tiles` apart.
#[inline(always)]
pub fn cut_columns<S: Simd8>(
    simd: S,
    cutter: Cutter,
    b: &OperandReader,
    [columns, depths]: [Range<usize>; 2],
    buffer: &mut RunBuffer,
    tiles: &mut [ColumnTile],
    panel_tiles: usize,
) {
    for (block, depths) in pieces(depths, BLOCK_LENGTH).enumerate() {
        for (half, columns) in pieces(columns.clone(), LANES).enumerate() {
            let run = VectorRun::new(Axis::Column, columns, Axis::Depth, depths.clone());
            b.fetch(simd, &run, buffer);
            tiles[half / 2 * panel_tiles + block].set(
                simd,
                cutter.element,
                half % 2,
                &cutter.cut(simd, &run, buffer),
            );
        }
    }
}
