//! All that is particular to x86: the conversions in AVX2, and the integer dot products in AVX2 and in AVX-512 VNNI.
//!
//! `dot.rs` says what a kernel for dot products does, and `tile.rs` what a quad is.

use std::arch::x86_64::{__m256i, __m512i, _mm512_dpbusd_epi32};

use pulp::{
    cast, f64x4,
    x86::{V3, V4},
};

use super::{
    dot::DotKernel,
    simd::{Bits8, LANES, Simd8},
    strip::RowPacking,
    tile::{Quad, TILE_COLUMNS},
};

impl Simd8 for V3 {
    #[inline(always)]
    fn widen_bytes(self, bytes: [u8; LANES]) -> Bits8 {
        cast!(self.avx2._mm256_cvtepu8_epi32(self.sse2._mm_set_epi64x(0, i64::from_le_bytes(bytes))))
    }

    #[inline(always)]
    fn widen_halves(self, halves: [u16; LANES]) -> Bits8 {
        cast!(self.avx2._mm256_cvtepu16_epi32(cast!(halves)))
    }

    #[inline(always)]
    fn high_halves(self, lanes: Bits8) -> [u16; LANES] {
        // The first shuffle stays within each 128 bits, and the second brings their results together.
        let high_bytes = self.avx._mm256_set1_epi64x(i64::from_le_bytes([2, 3, 6, 7, 10, 11, 14, 15]));
        let halves = self.avx2._mm256_shuffle_epi8(cast!(lanes), high_bytes);
        cast!(self.avx._mm256_castsi256_si128(self.avx2._mm256_permute4x64_epi64::<0b1000>(halves)))
    }

    #[inline(always)]
    fn integers_to_floats(self, integers: Bits8) -> Bits8 {
        cast!(self.avx._mm256_cvtepi32_ps(cast!(integers)))
    }

    #[inline(always)]
    fn floats_to_integers(self, floats: Bits8) -> Bits8 {
        cast!(self.avx._mm256_cvttps_epi32(cast!(floats)))
    }

    #[inline(always)]
    fn integers_to_doubles(self, integers: Bits8) -> [f64x4; 2] {
        let low = self.avx._mm256_castsi256_si128(cast!(integers));
        let high = self.avx2._mm256_extracti128_si256::<1>(cast!(integers));
        [cast!(self.avx._mm256_cvtepi32_pd(low)), cast!(self.avx._mm256_cvtepi32_pd(high))]
    }

    #[inline(always)]
    fn doubles_to_floats(self, [low, high]: [f64x4; 2]) -> Bits8 {
        let avx = self.avx;
        cast!(avx._mm256_set_m128(avx._mm256_cvtpd_ps(cast!(high)), avx._mm256_cvtpd_ps(cast!(low))))
    }

    #[inline(always)]
    fn transpose(self, rows: [Bits8; LANES]) -> [Bits8; LANES] {
        let avx2 = self.avx2;
        let rows: [__m256i; LANES] = cast!(rows);
        // These three rounds interleave 32 bits, 64 bits and 128 bits at a time.
        let mut pairs = rows;
        for row in [0, 2, 4, 6] {
            pairs[row] = avx2._mm256_unpacklo_epi32(rows[row], rows[row + 1]);
            pairs[row + 1] = avx2._mm256_unpackhi_epi32(rows[row], rows[row + 1]);
        }
        let mut fours = rows;
        for (from, to) in [(0, 0), (1, 2), (4, 4), (5, 6)] {
            fours[to] = avx2._mm256_unpacklo_epi64(pairs[from], pairs[from + 2]);
            fours[to + 1] = avx2._mm256_unpackhi_epi64(pairs[from], pairs[from + 2]);
        }
        let mut columns = rows;
        for column in [0, 1, 2, 3] {
            columns[column] = avx2._mm256_permute2x128_si256::<0x20>(fours[column], fours[column + 4]);
            columns[column + 4] = avx2._mm256_permute2x128_si256::<0x31>(fours[column], fours[column + 4]);
        }
        cast!(columns)
    }
}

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

pulp::simd_type!({
    /// The proof that the processor has the features of [`V4`], and VNNI. The others follow from these.
    pub struct VnniFeatures {
        avx512f: f!("avx512f"),
        avx512bw: f!("avx512bw"),
        avx512cd: f!("avx512cd"),
        avx512dq: f!("avx512dq"),
        avx512vl: f!("avx512vl"),
        avx512vnni: f!("avx512vnni"),
    }
});

/// The portable kernel, with one instruction in place of each of its loops over the columns.
#[derive(Clone, Copy, Debug)]
pub struct VnniKernel {
    features: VnniFeatures,
    simd: V4,
}

impl VnniKernel {
    pub fn try_new() -> Option<Self> {
        Some(Self { features: VnniFeatures::try_new()?, simd: V4::try_new()? })
    }

    /// [`Simd8::run`], with AVX-512 and VNNI.
    #[inline(always)]
    pub fn run(self, kernel: impl FnOnce()) {
        self.features.vectorize(kernel)
    }
}

impl DotKernel for VnniKernel {
    const PACKING: RowPacking = RowPacking::Bytes;
    const GROUP: usize = 8;
    type Floats = V4;
    type Columns = __m512i;
    type Sums = __m512i;

    #[inline(always)]
    fn floats(self) -> V4 {
        self.simd
    }

    #[inline(always)]
    fn unpack(self, quad: Quad) -> __m512i {
        cast!(quad)
    }

    #[inline(always)]
    fn start(self, correction: u32) -> __m512i {
        self.simd.avx512f._mm512_set1_epi32(correction as i32)
    }

    #[inline(always)]
    fn add(self, sums: __m512i, columns: &__m512i, rows: &[Bits8], row: usize) -> __m512i {
        let signed_bytes = self.simd.avx512f._mm512_set1_epi32(rows[0][row] as i32);
        // SAFETY: `self.features` exists only if the processor has AVX-512 VNNI.
        unsafe { _mm512_dpbusd_epi32(sums, *columns, signed_bytes) }
    }

    #[inline(always)]
    fn to_floats(self, sums: __m512i) -> [f32; TILE_COLUMNS] {
        cast!(self.simd.avx512f._mm512_cvtepi32_ps(sums))
    }
}
