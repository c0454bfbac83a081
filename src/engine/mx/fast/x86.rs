//! The integer dot products in AVX2 and in AVX-512 VNNI.
//!
//! `dot.rs` says what a kernel for dot products does, and `tile.rs` what a quad is.

use std::arch::x86_64::{__m256i, __m512i, _mm512_dpbusd_epi32};

use pulp::{
    cast,
    x86::{V3, V4},
};

use super::{
    dot::DotKernel,
    strip::RowPacking,
    tile::{Quad, TILE_COLUMNS},
};
use crate::engine::fast::{
    instructions::{Bits8, InstructionSet},
    x86::Avx512,
};

/// AVX2's product of bytes saturates, so this kernel multiplies pairs of 16-bit integers.
impl DotKernel for V3 {
    const PACKING: RowPacking = RowPacking::Pairs;
    const GROUP: usize = 4;
    type Floats = Self;
    /// For each vector of the quad, the codes at its even depths and those at its odd depths.
    type Columns = [[__m256i; 2]; 2];
    type Sums = [__m256i; 2];

    #[inline(always)]
    fn floats(self) -> Self {
        self
    }

    #[inline(always)]
    fn unpack(self, quad: Quad) -> Self::Columns {
        let [left, right]: [__m256i; 2] = cast!(quad);
        let low_bytes = self.avx._mm256_set1_epi16(0xff);
        [
            [self.avx2._mm256_and_si256(left, low_bytes), self.avx2._mm256_srli_epi16::<8>(left)],
            [self.avx2._mm256_and_si256(right, low_bytes), self.avx2._mm256_srli_epi16::<8>(right)],
        ]
    }

    #[inline(always)]
    fn start(self, correction: u32) -> Self::Sums {
        [self.avx._mm256_set1_epi32(correction as i32); 2]
    }

    #[inline(always)]
    fn add(self, mut sums: Self::Sums, columns: &Self::Columns, rows: &[Bits8], row: usize) -> Self::Sums {
        for parity in 0..2 {
            let pair = self.avx._mm256_set1_epi32(rows[parity][row] as i32);
            for half in 0..2 {
                let products = self.avx2._mm256_madd_epi16(columns[half][parity], pair);
                sums[half] = self.avx2._mm256_add_epi32(sums[half], products);
            }
        }
        sums
    }

    #[inline(always)]
    fn to_floats(self, [left, right]: Self::Sums) -> [f32; TILE_COLUMNS] {
        cast!([self.avx._mm256_cvtepi32_ps(left), self.avx._mm256_cvtepi32_ps(right)])
    }
}

/// The portable kernel, with one instruction in place of each of its loops over the columns.
impl DotKernel for Avx512 {
    const PACKING: RowPacking = RowPacking::Bytes;
    const GROUP: usize = 8;
    type Floats = V4;
    type Columns = __m512i;
    type Sums = __m512i;

    #[inline(always)]
    fn floats(self) -> V4 {
        self.pulp()
    }

    #[inline(always)]
    fn unpack(self, quad: Quad) -> __m512i {
        cast!(quad)
    }

    #[inline(always)]
    fn start(self, correction: u32) -> __m512i {
        self.pulp().avx512f._mm512_set1_epi32(correction as i32)
    }

    #[inline(always)]
    fn add(self, sums: __m512i, columns: &__m512i, rows: &[Bits8], row: usize) -> __m512i {
        let signed_bytes = self.pulp().avx512f._mm512_set1_epi32(rows[0][row] as i32);
        // SAFETY: `self` proves that the processor has AVX-512 VNNI.
        unsafe { _mm512_dpbusd_epi32(sums, *columns, signed_bytes) }
    }

    #[inline(always)]
    fn to_floats(self, sums: __m512i) -> [f32; TILE_COLUMNS] {
        cast!(self.pulp().avx512f._mm512_cvtepi32_ps(sums))
    }
}
