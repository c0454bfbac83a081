//! The vector operations of `lanes.rs`, in AVX2. A *lane* is one of a vector's eight integers, and a *pair* is two
//! `i16` in one lane.
//!
//! An AVX2 intrinsic is unsafe because the processor might lack AVX2. The two types here are private to this file,
//! and [`with_lanes`] uses them only after it has detected AVX2. The three functions that access memory through a
//! pointer also say why they stay in bounds.

use std::arch::x86_64::*;

use super::lanes::{Accumulator, LANES, Lanes, Vector, VectorTask};

#[derive(Clone, Copy)]
struct Avx2(__m256i);

/// Eight `i64`: the even lanes in one register and the odd lanes in the other, since AVX2 multiplies them
/// separately.
#[derive(Clone, Copy)]
struct Avx2I64([__m256i; 2]);

/// Runs `task` in AVX2, or gives it back if the processor has none.
pub fn with_lanes<T: VectorTask>(task: T) -> Result<T::Output, T> {
    if is_x86_feature_detected!("avx2") { Ok(task.run::<Avx2>()) } else { Err(task) }
}

/// Defines functions whose bodies call AVX2 intrinsics. They are always inlined, because only the kernel that calls
/// them is compiled with AVX2 enabled.
macro_rules! intrinsics {
    ($($(#[$doc:meta])* fn $name:ident($($parameter:tt)*) $(-> $output:ty)? $body:block)+) => {$(
        $(#[$doc])*
        #[inline(always)]
        fn $name($($parameter)*) $(-> $output)? {
            // SAFETY: only `with_lanes` leads here, after it has detected AVX2. Each `transmute` is between arrays
            // of integers of the same size, for which every bit pattern is valid.
            unsafe { $body }
        }
    )+};
}

/// A blend's mask that takes the odd elements from its second operand.
const ODD_LANES: i32 = 0b1010_1010;

impl Lanes for Avx2 {
    type I64 = Avx2I64;

    #[inline(always)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: only `with_lanes` leads here, after it has detected AVX2.
        unsafe { with_avx2(kernel) }
    }

    intrinsics! {
        fn splat(value: i32) -> Self { Self(_mm256_set1_epi32(value)) }
        fn from_array(values: [i32; LANES]) -> Self { Self(std::mem::transmute::<[i32; LANES], __m256i>(values)) }
        fn to_array(self) -> [i32; LANES] { std::mem::transmute::<__m256i, [i32; LANES]>(self.0) }
        fn and(self, other: Self) -> Self { Self(_mm256_and_si256(self.0, other.0)) }
        fn xor(self, other: Self) -> Self { Self(_mm256_xor_si256(self.0, other.0)) }
        fn min(self, other: Self) -> Self { Self(_mm256_min_epi32(self.0, other.0)) }
        fn equal(self, other: Self) -> Self { Self(_mm256_cmpeq_epi32(self.0, other.0)) }
        fn greater(self, other: Self) -> Self { Self(_mm256_cmpgt_epi32(self.0, other.0)) }
        fn max_abs(self, other: Self) -> Self { Self(_mm256_max_epu32(self.0, _mm256_abs_epi32(other.0))) }
        fn multiply_pairs(self, other: Self) -> Self { Self(_mm256_madd_epi16(self.0, other.0)) }
        fn add_halves(self, other: Self) -> Self { Self(_mm256_add_epi16(self.0, other.0)) }

        fn max_lane(self) -> u32 {
            let four = _mm_max_epu32(_mm256_castsi256_si128(self.0), _mm256_extracti128_si256::<1>(self.0));
            let two = _mm_max_epu32(four, _mm_shuffle_epi32::<0b11_10>(four));
            _mm_cvtsi128_si32(_mm_max_epu32(two, _mm_shuffle_epi32::<0b01>(two))) as u32
        }

        /// The gather stays in bounds, because ANDing with the table's last index keeps every index from 0 to that
        /// one.
        fn look_up(self, table: &[i32]) -> Self {
            let last = i32::from(u16::try_from(table.len().wrapping_sub(1)).expect("a table has 1 to 65,536 entries"));
            Self(_mm256_i32gather_epi32::<4>(table.as_ptr(), self.and(Self::splat(last)).0))
        }

        fn pair_with(self, second: Self) -> Self {
            Self(_mm256_blend_epi16::<ODD_LANES>(self.0, _mm256_slli_epi32::<16>(second.0)))
        }

        fn rotate_halves_left(self, bits: u32) -> Self {
            Self(_mm256_or_si256(_mm256_sll_epi16(self.0, count(bits)), _mm256_srl_epi16(self.0, count(16 - bits))))
        }

        fn transpose(vectors: [Self; LANES]) -> [Self; LANES] {
            let [a, b, c, d, e, f, g, h] = vectors;
            let first = transpose_halves([a.0, b.0, c.0, d.0]);
            let second = transpose_halves([e.0, f.0, g.0, h.0]);
            let mut result = vectors;
            for index in 0..LANES / 2 {
                result[index] = Self(_mm256_permute2x128_si256::<0x20>(first[index], second[index]));
                result[index + 4] = Self(_mm256_permute2x128_si256::<0x31>(first[index], second[index]));
            }
            result
        }

        fn transpose_pairs(vectors: [Self; LANES / 2]) -> [Self; LANES / 2] {
            let order = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15));
            let [a, b, c, d] = vectors;
            let a = _mm256_shuffle_epi8(a.0, order);
            let b = _mm256_shuffle_epi8(b.0, order);
            let c = _mm256_shuffle_epi8(c.0, order);
            let d = _mm256_shuffle_epi8(d.0, order);
            joined(
                [_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)],
                [_mm256_unpacklo_epi64(c, d), _mm256_unpackhi_epi64(c, d)],
            )
        }
    }

    #[inline(always)]
    fn transpose_into_pairs([a, b, c, d, e, f, g, h]: [Self; LANES]) -> [Self; LANES / 2] {
        joined(pair_halves([a.0, b.0, c.0, d.0]), pair_halves([e.0, f.0, g.0, h.0]))
    }
}

intrinsics! {
    /// Transposes the low four lanes of four vectors, and likewise the high four.
    fn transpose_halves([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
        let low_ab = _mm256_unpacklo_epi32(a, b);
        let high_ab = _mm256_unpackhi_epi32(a, b);
        let low_cd = _mm256_unpacklo_epi32(c, d);
        let high_cd = _mm256_unpackhi_epi32(c, d);
        [
            _mm256_unpacklo_epi64(low_ab, low_cd),
            _mm256_unpackhi_epi64(low_ab, low_cd),
            _mm256_unpacklo_epi64(high_ab, high_cd),
            _mm256_unpackhi_epi64(high_ab, high_cd),
        ]
    }

    /// The low halves of `first` and `second` side by side, and then the high halves.
    fn joined(first: [__m256i; 2], second: [__m256i; 2]) -> [Avx2; 4] {
        [
            Avx2(_mm256_permute2x128_si256::<0x20>(first[0], second[0])),
            Avx2(_mm256_permute2x128_si256::<0x20>(first[1], second[1])),
            Avx2(_mm256_permute2x128_si256::<0x31>(first[0], second[0])),
            Avx2(_mm256_permute2x128_si256::<0x31>(first[1], second[1])),
        ]
    }

    fn count(bits: u32) -> __m128i { _mm_cvtsi32_si128(bits as i32) }

    /// Pairs 0 and 2 of four vectors, then pairs 1 and 3.
    fn pair_halves([a, b, c, d]: [__m256i; 4]) -> [__m256i; 2] {
        let ab = _mm256_castsi256_ps(_mm256_packs_epi32(a, b));
        let cd = _mm256_castsi256_ps(_mm256_packs_epi32(c, d));
        [
            _mm256_castps_si256(_mm256_shuffle_ps::<0b10_00_10_00>(ab, cd)),
            _mm256_castps_si256(_mm256_shuffle_ps::<0b11_01_11_01>(ab, cd)),
        ]
    }

    /// The even lanes and the odd lanes, each as 64 bits with no sign.
    fn unsigned(values: Avx2) -> [__m256i; 2] {
        [_mm256_blend_epi32::<ODD_LANES>(values.0, _mm256_setzero_si256()), _mm256_srli_epi64::<32>(values.0)]
    }

    /// The low 32 bits of the even lanes and of the odd lanes, back in order.
    fn low_halves([even, odd]: [__m256i; 2]) -> Avx2 {
        Avx2(_mm256_blend_epi32::<ODD_LANES>(even, _mm256_slli_epi64::<32>(odd)))
    }
}

impl Accumulator<Avx2> for Avx2 {
    const VECTORS: usize = 1;

    intrinsics! {
        /// The load stays in bounds, because a `Vector` is 32 bytes long and aligned to 32 bytes.
        fn load(vectors: &[Vector]) -> Self { Self(_mm256_load_si256(std::ptr::from_ref(&vectors[0]).cast())) }
        /// The store stays in bounds like `load`. It may write through a shared reference, since a `Vector` is all
        /// cells.
        fn store(self, vectors: &[Vector]) { _mm256_store_si256(std::ptr::from_ref(&vectors[0]).cast_mut().cast(), self.0) }
        fn product(a: Self, b: Self) -> Self { Self(_mm256_mullo_epi32(a.0, b.0)) }
        fn add(self, other: Self) -> Self { Self(_mm256_add_epi32(self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(_mm256_max_epi32(self.0, other.0)) }
        fn negated(self) -> Self { Self(_mm256_sub_epi32(_mm256_setzero_si256(), self.0)) }
        fn signed(self, sign: Self) -> Self { Self(_mm256_sign_epi32(self.0, sign.0)) }
        fn shl_all(self, bits: u32) -> Self { Self(_mm256_sll_epi32(self.0, count(bits))) }
        fn shr_all(self, bits: u32) -> Self { Self(_mm256_sra_epi32(self.0, count(bits))) }
        fn fits(self, bits: u32) -> bool { _mm256_movemask_epi8(self.shl_all(32 - bits).shr_all(32 - bits).equal(self).0) == -1 }
        fn shl_each(self, count: Self) -> Self { Self(_mm256_sllv_epi32(self.0, count.0)) }
        fn shr_each(self, count: Self) -> Self { Self(_mm256_srav_epi32(self.0, count.0)) }
        fn select(mask: Self, chosen: Self, otherwise: Self) -> Self {
            Self(_mm256_or_si256(_mm256_and_si256(mask.0, chosen.0), _mm256_andnot_si256(mask.0, otherwise.0)))
        }
    }

    #[inline(always)]
    fn widen(values: Self) -> Self {
        values
    }

    #[inline(always)]
    fn saturate(self, low: Self, high: Self) -> (Self, Self) {
        let held = self.max(low).min(high);
        (held, held.equal(self))
    }

    #[inline(always)]
    fn wrapped(self) -> Self {
        self
    }

    #[inline(always)]
    fn to_integers(self) -> [i64; LANES] {
        self.to_array().map(i64::from)
    }
}

/// Evaluates `$body` twice: with each `$name` bound to the even lanes of its `$pair`, and then to the odd lanes.
macro_rules! both {
    ($($name:ident = $pair:expr),+ => $body:expr) => {{
        $(let $name = $pair;)+
        [{ $(let $name = $name[0];)+ $body }, { $(let $name = $name[1];)+ $body }]
    }};
}

impl Accumulator<Avx2> for Avx2I64 {
    const VECTORS: usize = 2;

    #[inline(always)]
    fn load(vectors: &[Vector]) -> Self {
        Self([Avx2::read(&vectors[0]).0, Avx2::read(&vectors[1]).0])
    }

    #[inline(always)]
    fn store(self, vectors: &[Vector]) {
        Avx2(self.0[0]).write(&vectors[0]);
        Avx2(self.0[1]).write(&vectors[1]);
    }

    #[inline(always)]
    fn wrapped(self) -> Avx2 {
        low_halves(self.0)
    }

    intrinsics! {
        fn widen(values: Avx2) -> Self {
            let signs = _mm256_srai_epi32::<31>(values.0);
            let even = _mm256_blend_epi32::<ODD_LANES>(values.0, _mm256_slli_epi64::<32>(signs));
            Self([even, _mm256_blend_epi32::<ODD_LANES>(_mm256_srli_epi64::<32>(values.0), signs)])
        }

        fn product(a: Avx2, b: Avx2) -> Self {
            let odd = _mm256_mul_epi32(_mm256_srli_epi64::<32>(a.0), _mm256_srli_epi64::<32>(b.0));
            Self([_mm256_mul_epi32(a.0, b.0), odd])
        }

        fn add(self, other: Self) -> Self { Self(both!(a = self.0, b = other.0 => _mm256_add_epi64(a, b))) }

        fn max(self, other: Self) -> Self {
            Self(both!(a = self.0, b = other.0 => _mm256_blendv_epi8(b, a, _mm256_cmpgt_epi64(a, b))))
        }

        fn negated(self) -> Self { Self(both!(x = self.0 => _mm256_sub_epi64(_mm256_setzero_si256(), x))) }
        fn signed(self, sign: Avx2) -> Self { if _mm256_cvtsi256_si32(sign.0) < 0 { self.negated() } else { self } }
        fn shl_all(self, bits: u32) -> Self { Self(both!(x = self.0 => _mm256_sll_epi64(x, count(bits)))) }

        /// AVX2 has no signed 64-bit shift. Adding 2^63 makes each value unsigned, and the shifted 2^63 is
        /// subtracted after.
        fn shr_all(self, bits: u32) -> Self {
            let top = _mm256_set1_epi64x(i64::MIN);
            let bits = count(bits.min(63));
            let left = _mm256_srl_epi64(top, bits);
            Self(both!(x = self.0 => _mm256_sub_epi64(_mm256_srl_epi64(_mm256_xor_si256(x, top), bits), left)))
        }

        fn fits(self, bits: u32) -> bool {
            let [even, odd] = both!(x = self.0 => _mm256_add_epi64(x, _mm256_set1_epi64x(1 << (bits - 1))));
            _mm256_testz_si256(_mm256_or_si256(even, odd), _mm256_set1_epi64x(-1 << bits)) != 0
        }

        fn shl_each(self, count: Avx2) -> Self {
            Self(both!(x = self.0, count = unsigned(count) => _mm256_sllv_epi64(x, count)))
        }

        /// AVX2 shifts 64 bits only without sign, so a negative value is inverted before and after.
        fn shr_each(self, count: Avx2) -> Self {
            Self(both!(x = self.0, count = unsigned(count) => {
                let flip = _mm256_cmpgt_epi64(_mm256_setzero_si256(), x);
                _mm256_xor_si256(_mm256_srlv_epi64(_mm256_xor_si256(x, flip), count), flip)
            }))
        }

        fn select(mask: Avx2, chosen: Self, otherwise: Self) -> Self {
            let masks = [_mm256_shuffle_epi32::<0b10_10_00_00>(mask.0), _mm256_shuffle_epi32::<0b11_11_01_01>(mask.0)];
            Self(both!(mask = masks, a = chosen.0, b = otherwise.0 => Avx2::select(Avx2(mask), Avx2(a), Avx2(b)).0))
        }

        fn saturate(self, low: Avx2, high: Avx2) -> (Avx2, Avx2) {
            let under = low_halves(both!(x = self.0, low = Self::widen(low).0 => _mm256_cmpgt_epi64(low, x)));
            let over = low_halves(both!(x = self.0, high = Self::widen(high).0 => _mm256_cmpgt_epi64(x, high)));
            (Avx2::select(over, high, Avx2::select(under, low, low_halves(self.0))), under.equal(over))
        }

        fn to_integers(self) -> [i64; LANES] {
            let [even, odd] = std::mem::transmute::<[__m256i; 2], [[i64; LANES / 2]; 2]>(self.0);
            [even[0], odd[0], even[1], odd[1], even[2], odd[2], even[3], odd[3]]
        }
    }
}
