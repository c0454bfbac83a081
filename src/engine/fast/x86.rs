//! The instruction sets of x86: AVX2, and AVX-512 with VNNI. `instructions.rs` says what each method does.

use std::arch::x86_64::{__m256i, _mm256_i32gather_epi32, _mm512_dpwssd_epi32, _mm512_i32gather_epi32};

use pulp::{
    Simd, cast, f64x4,
    x86::{V3, V4},
};

use super::{
    instructions::{Bits8, InstructionSet, OCTET, Simd8},
    vector::SimdVector,
};

/// Makes each of `indices` an index of `table`.
#[inline(always)]
fn inside<S: InstructionSet>(table: &[i32], indices: SimdVector<S>) -> SimdVector<S> {
    indices & i32::try_from(table.len().wrapping_sub(1)).expect("a table is neither empty nor huge")
}

impl InstructionSet for V3 {
    type Pulp = Self;
    type Eight = Self;
    const IS_PORTABLE: bool = false;

    #[inline(always)]
    fn pulp(self) -> Self {
        self
    }

    #[inline(always)]
    fn eight(self) -> Self {
        self
    }

    #[inline(always)]
    fn operation<R>(self, operation: impl FnOnce() -> R) -> R {
        operation()
    }

    #[inline(always)]
    fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        Simd::vectorize(self, kernel)
    }

    #[inline(always)]
    fn look_up(self, table: &[i32], indices: SimdVector<Self>) -> SimdVector<Self> {
        let indices = cast!(inside(table, indices).register);
        // SAFETY: `self` proves that the processor has AVX2, and every index is inside the table.
        let entries = unsafe { _mm256_i32gather_epi32::<4>(table.as_ptr(), indices) };
        SimdVector::new(self, cast!(entries))
    }

    #[inline(always)]
    fn is_zero(self, vector: SimdVector<Self>) -> bool {
        self.avx._mm256_testz_si256(cast!(vector.register), cast!(vector.register)) != 0
    }

    #[inline(always)]
    fn count_lanes(self, mask: SimdVector<Self>) -> u32 {
        self.avx._mm256_movemask_ps(cast!(mask.register)).count_ones()
    }

    #[inline(always)]
    fn integers_to_floats(self, integers: SimdVector<Self>) -> SimdVector<Self> {
        SimdVector::new(self, cast!(self.avx._mm256_cvtepi32_ps(cast!(integers.register))))
    }
}

impl Simd8 for V3 {
    #[inline(always)]
    fn largest_of(self, lanes: Bits8) -> u32 {
        let Self { sse2, sse4_1, .. } = self;
        let [low, high]: [_; 2] = cast!(lanes);
        let four = sse4_1._mm_max_epu32(low, high);
        let two = sse4_1._mm_max_epu32(four, sse2._mm_shuffle_epi32::<0b11_10>(four));
        sse2._mm_cvtsi128_si32(sse4_1._mm_max_epu32(two, sse2._mm_shuffle_epi32::<0b01>(two))) as u32
    }

    #[inline(always)]
    fn widen_bytes(self, bytes: [u8; OCTET]) -> Bits8 {
        cast!(self.avx2._mm256_cvtepu8_epi32(self.sse2._mm_set_epi64x(0, i64::from_le_bytes(bytes))))
    }

    #[inline(always)]
    fn widen_halves(self, halves: [u16; OCTET]) -> Bits8 {
        cast!(self.avx2._mm256_cvtepu16_epi32(cast!(halves)))
    }

    #[inline(always)]
    fn high_halves(self, lanes: Bits8) -> [u16; OCTET] {
        // The first shuffle stays within each 128 bits, and the second brings their results together.
        let high_bytes = self.avx._mm256_set1_epi64x(i64::from_le_bytes([2, 3, 6, 7, 10, 11, 14, 15]));
        let halves = self.avx2._mm256_shuffle_epi8(cast!(lanes), high_bytes);
        cast!(self.avx._mm256_castsi256_si128(self.avx2._mm256_permute4x64_epi64::<0b1000>(halves)))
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
    fn transpose(self, rows: [Bits8; OCTET]) -> [Bits8; OCTET] {
        let avx2 = self.avx2;
        let rows: [__m256i; OCTET] = cast!(rows);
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

    #[inline(always)]
    fn transpose_into_pairs(self, rows: [Bits8; OCTET]) -> [Bits8; OCTET / 2] {
        let Self { avx, avx2, .. } = self;
        let rows: [__m256i; OCTET] = cast!(rows);
        // For each four rows, one register gets their pairs 0 and 2, and another their pairs 1 and 3.
        let mut fours = [[rows[0]; 2]; 2];
        for (half, first) in [(0, 0), (1, 4)] {
            let upper = cast!(avx2._mm256_packs_epi32(rows[first], rows[first + 1]));
            let lower = cast!(avx2._mm256_packs_epi32(rows[first + 2], rows[first + 3]));
            fours[half] = cast!([
                avx._mm256_shuffle_ps::<0b10_00_10_00>(upper, lower),
                avx._mm256_shuffle_ps::<0b11_01_11_01>(upper, lower),
            ]);
        }
        let [upper, lower] = fours;
        cast!([
            avx2._mm256_permute2x128_si256::<0x20>(upper[0], lower[0]),
            avx2._mm256_permute2x128_si256::<0x20>(upper[1], lower[1]),
            avx2._mm256_permute2x128_si256::<0x31>(upper[0], lower[0]),
            avx2._mm256_permute2x128_si256::<0x31>(upper[1], lower[1]),
        ])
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

#[derive(Clone, Copy, Debug)]
pub struct Avx512 {
    features: VnniFeatures,
    simd: V4,
}

impl Avx512 {
    pub fn try_new() -> Option<Self> {
        Some(Self { features: VnniFeatures::try_new()?, simd: V4::try_new()? })
    }
}

impl InstructionSet for Avx512 {
    type Pulp = V4;
    type Eight = V3;
    const IS_PORTABLE: bool = false;

    #[inline(always)]
    fn pulp(self) -> V4 {
        self.simd
    }

    #[inline(always)]
    fn eight(self) -> V3 {
        *self.simd
    }

    #[inline(always)]
    fn operation<R>(self, operation: impl FnOnce() -> R) -> R {
        operation()
    }

    #[inline(always)]
    fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        self.features.vectorize(kernel)
    }

    #[inline(always)]
    fn integers_to_floats(self, integers: SimdVector<Self>) -> SimdVector<Self> {
        SimdVector::new(self, cast!(self.simd.avx512f._mm512_cvtepi32_ps(cast!(integers.register))))
    }

    #[inline(always)]
    fn add_pair_products(
        self,
        sums: SimdVector<Self>,
        a: SimdVector<Self>,
        b: SimdVector<Self>,
    ) -> SimdVector<Self> {
        let [sums, a, b]: [_; 3] = cast!([sums.register, a.register, b.register]);
        // SAFETY: `self` proves that the processor has AVX-512 VNNI.
        let sums = unsafe { _mm512_dpwssd_epi32(sums, a, b) };
        SimdVector::new(self, cast!(sums))
    }

    #[inline(always)]
    fn look_up(self, table: &[i32], indices: SimdVector<Self>) -> SimdVector<Self> {
        let indices = cast!(inside(table, indices).register);
        // SAFETY: `self` proves that the processor has AVX-512, and every index is inside the table.
        let entries = unsafe { _mm512_i32gather_epi32::<4>(indices, table.as_ptr()) };
        SimdVector::new(self, cast!(entries))
    }
}
