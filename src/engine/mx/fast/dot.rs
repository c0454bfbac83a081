//! The inner loops of a matrix product: the dot products of strips with tiles, which `strip.rs` and `tile.rs`
//! describe, added up in the order of the depth.
//!
//! A *band* is the part of the result that is computed at once: up to 64 rows by four panels. A *group* is the rows
//! whose sums a kernel holds in its registers.

use std::ops::Range;

use bytemuck::Zeroable;
use pulp::{Scalar256b, Simd, cast, f64x4};

use super::{
    cut::QUAD_DEPTH,
    run::RUN_LENGTH,
    simd::{Bits8, LANES, Simd8},
    strip::{CORRECTIONS, ELEMENTS, RowPacking, UNITS},
    tile::{QUADS, Quad, StoredPanels, TILE_COLUMNS, units_of_codes},
};
use crate::{
    engine::fast::{
        pieces,
        processor::{Processor, kernel, with_simd},
    },
    numerics::mx::{BLOCK_LENGTH, Element},
};

/// A band's totals, and one block of each of its rows, fit the first cache together.
pub const BAND_ROWS: usize = RUN_LENGTH;
pub const BAND_PANELS: usize = 4;
pub const BAND_COLUMNS: usize = BAND_PANELS * TILE_COLUMNS;

/// The totals of a panel's columns in each row of a band.
pub type PanelTotals = [[f32; TILE_COLUMNS]; BAND_ROWS];

/// Computes the exact dot products of one row's block with the 16 blocks of a tile, in units.
pub trait DotKernel: Copy {
    const PACKING: RowPacking;
    /// The rows of a group: 2, 4 or 8.
    const GROUP: usize;
    /// The instructions that scale the dot products and add them to the totals.
    type Floats: Simd;
    /// A quad, as [`Self::add`] needs it.
    type Columns: Copy + Zeroable;
    type Sums: Copy;

    fn floats(self) -> Self::Floats;
    fn unpack(self, quad: Quad) -> Self::Columns;
    fn start(self, correction: u32) -> Self::Sums;
    /// Adds the products at four depths. `rows` has a strip's vectors for those depths, and `row` is a lane of it.
    fn add(self, sums: Self::Sums, columns: &Self::Columns, rows: &[Bits8], row: usize) -> Self::Sums;
    fn to_floats(self, sums: Self::Sums) -> [f32; TILE_COLUMNS];
}

/// Multiplies unsigned bytes by signed ones, as VNNI does, and so is also the model of that kernel.
#[derive(Clone, Copy)]
struct PortableKernel;

impl DotKernel for PortableKernel {
    const PACKING: RowPacking = RowPacking::Bytes;
    const GROUP: usize = 2;
    type Floats = Scalar256b;
    /// Each column's code at each of the four depths.
    type Columns = [[i16; TILE_COLUMNS]; QUAD_DEPTH];
    type Sums = [i32; TILE_COLUMNS];

    #[inline(always)]
    fn floats(self) -> Scalar256b {
        Scalar256b
    }

    #[inline(always)]
    fn unpack(self, quad: Quad) -> Self::Columns {
        let columns: [u32; TILE_COLUMNS] = cast!(quad);
        std::array::from_fn(|depth| columns.map(|codes| codes.to_le_bytes()[depth].into()))
    }

    #[inline(always)]
    fn start(self, correction: u32) -> Self::Sums {
        [correction as i32; TILE_COLUMNS]
    }

    #[inline(always)]
    fn add(self, mut sums: Self::Sums, columns: &Self::Columns, rows: &[Bits8], row: usize) -> Self::Sums {
        for (depth, codes) in columns.iter().enumerate() {
            let element = i16::from(rows[0][row].to_le_bytes()[depth] as i8);
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum = sum.wrapping_add(codes[column].wrapping_mul(element).into());
            }
        }
        sums
    }

    #[inline(always)]
    fn to_floats(self, sums: Self::Sums) -> [f32; TILE_COLUMNS] {
        sums.map(|sum| sum as f32)
    }
}

/// A dot product of Fp8 blocks has up to 41 bits, so it is exact in an `f64`. Their codes need no correction.
#[derive(Clone, Copy)]
struct Fp8Kernel<S>(S);

impl<S: Simd8> DotKernel for Fp8Kernel<S> {
    const PACKING: RowPacking = RowPacking::Doubles;
    const GROUP: usize = 2;
    type Floats = S;
    type Columns = [Self::Sums; QUAD_DEPTH];
    type Sums = [[f64x4; 2]; 2];

    #[inline(always)]
    fn floats(self) -> S {
        self.0
    }

    #[inline(always)]
    fn unpack(self, quad: Quad) -> Self::Columns {
        let mut columns = Self::Columns::zeroed();
        for (depth, halves) in columns.iter_mut().enumerate() {
            for (half, doubles) in halves.iter_mut().enumerate() {
                let codes = (self.0.vector(quad[half]) >> (depth as u32 * u8::BITS)) & u32::from(u8::MAX);
                *doubles = self.0.integers_to_doubles(units_of_codes(Element::Fp8, codes).bits());
            }
        }
        columns
    }

    #[inline(always)]
    fn start(self, _: u32) -> Self::Sums {
        [[self.0.splat_f64s(0.0); 2]; 2]
    }

    #[inline(always)]
    fn add(self, mut sums: Self::Sums, columns: &Self::Columns, rows: &[Bits8], row: usize) -> Self::Sums {
        for depth in 0..QUAD_DEPTH {
            // Each depth has two vectors, and each `f64` takes two lanes.
            let halves = rows[2 * depth + row / (LANES / 2)].as_chunks::<2>().0[row % (LANES / 2)];
            let element = self.0.splat_f64s(cast!(halves));
            for half in 0..2 {
                for (quarter, sum) in sums[half].iter_mut().enumerate() {
                    *sum = self.0.mul_add_e_f64s(columns[depth][half][quarter], element, *sum);
                }
            }
        }
        sums
    }

    #[inline(always)]
    fn to_floats(self, [left, right]: Self::Sums) -> [f32; TILE_COLUMNS] {
        cast!([self.0.doubles_to_floats(left), self.0.doubles_to_floats(right)])
    }
}

/// The strips that [`ProductBand::multiply`] needs.
#[inline(always)]
pub fn row_packing(processor: Processor, element: Element) -> RowPacking {
    match processor {
        _ if element == Element::Fp8 => Fp8Kernel::<Scalar256b>::PACKING,
        Processor::Portable => PortableKernel::PACKING,
        #[cfg(target_arch = "x86_64")]
        Processor::Avx2(_) => pulp::x86::V3::PACKING,
        #[cfg(target_arch = "x86_64")]
        Processor::Avx512(..) => crate::engine::fast::x86::Avx512::PACKING,
    }
}

pub struct ProductBand<'a> {
    /// The strips from the band's first row on, and the panels from its first column on.
    pub strips: &'a [Bits8],
    pub panels: StoredPanels<'a>,
    pub columns: usize,
    pub depth: usize,
    /// For each panel, the rows of the band whose totals are wanted.
    pub rows: &'a [Range<usize>],
}

impl ProductBand<'_> {
    pub fn multiply(&self, processor: Processor, element: Element, totals: &mut [PanelTotals; BAND_PANELS]) {
        match processor {
            _ if element == Element::Fp8 => {
                with_simd!(processor, |simd| self.multiply_with(simd, Fp8Kernel(simd), totals))
            }
            Processor::Portable => {
                kernel!(Scalar256b, self.multiply_with(Scalar256b, PortableKernel, totals))
            }
            #[cfg(target_arch = "x86_64")]
            Processor::Avx2(simd) => kernel!(simd, self.multiply_with(simd, simd, totals)),
            #[cfg(target_arch = "x86_64")]
            Processor::Avx512(simd, wide) => kernel!(wide, self.multiply_with(simd, wide, totals)),
        }
    }

    #[inline(always)]
    fn multiply_with<K: DotKernel>(
        &self,
        simd: impl Simd8,
        kernel: K,
        totals: &mut [PanelTotals; BAND_PANELS],
    ) {
        let Self { strips, panels, depth, rows, .. } = *self;
        let strip_vectors = K::PACKING.strip_vectors();
        let blocks = depth.div_ceil(BLOCK_LENGTH);
        for (panel, rows) in rows.iter().enumerate() {
            for totals in &mut totals[panel][..rows.end.next_multiple_of(K::GROUP)] {
                *totals = [0.0; TILE_COLUMNS];
            }
        }
        let mut columns = [K::Columns::zeroed(); QUADS];
        for (block, depths) in pieces(0..depth, BLOCK_LENGTH).enumerate() {
            let columns = &mut columns[..depths.len().div_ceil(QUAD_DEPTH)];
            for (panel, rows) in rows.iter().enumerate() {
                let totals = &mut totals[panel];
                let tile = &panels.tiles[panel * panels.panel_tiles + block];
                let is_half_empty =
                    K::Floats::F32_LANES == LANES && self.columns - panel * TILE_COLUMNS <= LANES;
                // Generating text has a single row, which uses each quad only once.
                let is_one_row = rows.end == 1;
                if !is_one_row {
                    for (quad, columns) in columns.iter_mut().enumerate() {
                        *columns = kernel.unpack(tile.quads[quad]);
                    }
                }
                let units: [f32; TILE_COLUMNS] =
                    cast!([tile.units(simd, 0).bits(), tile.units(simd, 1).bits()]);
                for group in rows.start / K::GROUP..rows.end.div_ceil(K::GROUP) {
                    let row = group * K::GROUP;
                    let start =
                        (row / LANES).wrapping_mul(blocks).wrapping_add(block).wrapping_mul(strip_vectors);
                    let strip = &strips[start..][..strip_vectors];
                    if strip[UNITS][0] == 0 {
                        continue;
                    }
                    let lane = row % LANES;
                    let totals = &mut totals[row..];
                    let unpacked = BlockColumns::Unpacked(columns);
                    if is_one_row {
                        let packed = BlockColumns::Packed(&tile.quads[..columns.len()]);
                        add_dots(kernel, strip, lane, packed, &units, &mut totals[..1]);
                    } else if is_half_empty {
                        // A head or an adapter may have few columns.
                        add_dots(kernel, strip, lane, unpacked, &units[..LANES], &mut totals[..K::GROUP]);
                    } else {
                        add_dots(kernel, strip, lane, unpacked, &units, &mut totals[..K::GROUP]);
                    }
                }
            }
        }
    }
}

/// The quads of a tile, as they are stored or as a kernel has unpacked them.
#[derive(Clone, Copy)]
enum BlockColumns<'a, K: DotKernel> {
    Packed(&'a [Quad]),
    Unpacked(&'a [K::Columns]),
}

/// Adds one block's dot products to the `totals` of some rows, the first of which is in this lane of `strip`.
///
/// Each caller gives `totals` and `column_units` constant lengths. The sums then stay in registers, and those of the
/// columns that have no unit are never computed.
#[inline(always)]
fn add_dots<K: DotKernel>(
    kernel: K,
    strip: &[Bits8],
    first_lane: usize,
    columns: BlockColumns<K>,
    column_units: &[f32],
    totals: &mut [[f32; TILE_COLUMNS]],
) {
    let count = totals.len();
    let mut sums = [kernel.start(0); LANES];
    for row in 0..count {
        sums[row] = kernel.start(strip[CORRECTIONS][first_lane + row]);
    }
    let quad_vectors = K::PACKING.quad_vectors();
    let quads = match columns {
        BlockColumns::Packed(quads) => quads.len(),
        BlockColumns::Unpacked(quads) => quads.len(),
    };
    for quad in 0..quads {
        let columns = &match columns {
            BlockColumns::Packed(quads) => kernel.unpack(quads[quad]),
            BlockColumns::Unpacked(quads) => quads[quad],
        };
        let rows = &strip[ELEMENTS + quad * quad_vectors..][..quad_vectors];
        for (row, sums) in sums[..count].iter_mut().enumerate() {
            *sums = kernel.add(*sums, columns, rows, first_lane + row);
        }
    }
    // The units are powers of two, so these products are exact.
    let simd = kernel.floats();
    let column_units = K::Floats::as_simd_f32s(column_units).0;
    for row in 0..count {
        let row_unit = simd.splat_f32s(f32::from_bits(strip[UNITS][first_lane + row]));
        let dots = kernel.to_floats(sums[row]);
        let dots = K::Floats::as_simd_f32s(&dots).0;
        let totals = K::Floats::as_mut_simd_f32s(&mut totals[row]).0;
        for (index, &column_units) in column_units.iter().enumerate() {
            totals[index] =
                simd.mul_add_e_f32s(simd.mul_f32s(dots[index], row_unit), column_units, totals[index]);
        }
    }
}
