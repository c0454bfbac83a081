//! The instructions that kernels need and that `pulp`'s own trait lacks, each with its portable form.
//!
//! A *register* has 8 or 16 *lanes* of 32 bits. An *octet* is eight lanes. A *pair* is two 16-bit integers in one
//! lane, with the first in the low half.

#[cfg(test)]
use pulp::Scalar512b;
#[cfg(target_arch = "x86_64")]
use pulp::x86::{V3, V4};
use pulp::{Scalar256b, Simd, cast, f32x8, f64x4, i32x8, m32x8, u32x8};

use super::vector::{IntoLanes, SimdVector};

pub const OCTET: usize = 8;
/// The lanes of the widest register.
pub const MOST_LANES: usize = 2 * OCTET;
/// An octet in memory.
pub type Bits8 = [u32; OCTET];
pub type Register<S> = <<S as InstructionSet>::Pulp as Simd>::u32s;

/// A value of such a type proves that the processor has its instructions. The bodies here are the portable ones.
pub trait InstructionSet: Copy + Send + Sync + 'static {
    type Pulp: LaneOperations;
    /// The instructions that work on one octet.
    type Eight: Simd8;
    const LANES: usize = Self::Pulp::U32_LANES;
    const IS_PORTABLE: bool = true;

    fn pulp(self) -> Self::Pulp;
    fn eight(self) -> Self::Eight;

    /// Compiles `kernel` with these instructions, and runs it. Only what is inlined into `kernel` gets them, so the
    /// closure and all that it calls must be `#[inline(always)]`.
    ///
    /// The bound `FnOnce` matters. A closure that is given straight to `pulp` becomes an `Fn`, and is then called
    /// through a shim that is not inlined, which makes each vector instruction a call.
    #[inline(never)]
    fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    /// Runs one operation of a [`SimdVector`]. With debug assertions `pulp`'s portable operations are long, and
    /// inlining thousands of them would take the compiler minutes.
    #[cfg_attr(debug_assertions, inline(never))]
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn operation<R>(self, operation: impl FnOnce() -> R) -> R {
        operation()
    }

    #[inline(always)]
    fn vector(self, lanes: impl IntoLanes<Self>) -> SimdVector<Self> {
        SimdVector::new(self, lanes.into_lanes(self))
    }

    /// Adds to each lane of `sums` the dot product of the pairs of `a` and `b`.
    #[inline(always)]
    fn add_pair_products(
        self,
        sums: SimdVector<Self>,
        a: SimdVector<Self>,
        b: SimdVector<Self>,
    ) -> SimdVector<Self> {
        sums + a.multiply_pairs(b)
    }

    /// `table[index % table.len()]` in each lane. The table's length must be a power of two.
    #[inline]
    fn look_up(self, table: &[i32], mut indices: SimdVector<Self>) -> SimdVector<Self> {
        for lane in indices.lanes_mut() {
            *lane = table[*lane as usize & (table.len() - 1)] as u32;
        }
        indices
    }

    #[inline(always)]
    fn is_zero(self, vector: SimdVector<Self>) -> bool {
        vector.largest_lane() == 0
    }

    /// The number of lanes that a mask has set.
    #[inline]
    fn count_lanes(self, mask: SimdVector<Self>) -> u32 {
        mask.lanes().iter().map(|lane| lane & 1).sum()
    }

    #[inline(always)]
    fn integers_to_floats(self, mut integers: SimdVector<Self>) -> SimdVector<Self> {
        for lane in integers.lanes_mut() {
            *lane = (*lane as i32 as f32).to_bits();
        }
        integers
    }
}

/// Defines each operation by the type of its lanes, its formula, and its instructions in AVX2 and in AVX-512.
macro_rules! lane_operations {
    ($($(#[$comment:meta])* $name:ident: $lane:ty = $formula:expr, $avx2:ident, $feature:ident.$avx512:ident;)*) => {
        pub trait LaneOperations: Simd {
            $($(#[$comment])* fn $name(self, a: Self::u32s, b: Self::u32s) -> Self::u32s;)*
        }

        impl LaneOperations for Scalar256b {$(
            #[inline(always)]
            fn $name(self, a: u32x8, b: u32x8) -> u32x8 {
                let mut lanes: [$lane; size_of::<u32x8>() / size_of::<$lane>()] = cast!(a);
                let others: [$lane; size_of::<u32x8>() / size_of::<$lane>()] = cast!(b);
                let formula: fn($lane, $lane) -> $lane = $formula;
                for (index, lane) in lanes.iter_mut().enumerate() {
                    *lane = formula(*lane, others[index]);
                }
                cast!(lanes)
            }
        )*}

        #[cfg(test)]
        impl LaneOperations for Scalar512b {$(
            fn $name(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
                let [a, b]: [[u32x8; 2]; 2] = cast!([a, b]);
                cast!([Scalar256b.$name(a[0], b[0]), Scalar256b.$name(a[1], b[1])])
            }
        )*}

        #[cfg(target_arch = "x86_64")]
        impl LaneOperations for V3 {$(
            #[inline(always)]
            fn $name(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
                cast!(self.avx2.$avx2(cast!(a), cast!(b)))
            }
        )*}

        #[cfg(target_arch = "x86_64")]
        impl LaneOperations for V4 {$(
            #[inline(always)]
            fn $name(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
                cast!(self.$feature.$avx512(cast!(a), cast!(b)))
            }
        )*}
    };
}

lane_operations! {
    /// Every shift takes its count as unsigned, and a count of the lane's width or more shifts all bits out.
    shift_left: u32 = u32::unbounded_shl, _mm256_sllv_epi32, avx512f._mm512_sllv_epi32;
    shift_right: u32 = u32::unbounded_shr, _mm256_srlv_epi32, avx512f._mm512_srlv_epi32;
    shift_right_signed: i32 = |a, b| a.unbounded_shr(b as u32), _mm256_srav_epi32, avx512f._mm512_srav_epi32;
    shift_left_64: u64 = |a, b| if b < 64 { a << b } else { 0 }, _mm256_sllv_epi64, avx512f._mm512_sllv_epi64;
    shift_right_64: u64 = |a, b| if b < 64 { a >> b } else { 0 }, _mm256_srlv_epi64, avx512f._mm512_srlv_epi64;
    /// The 64-bit products of the even lanes, which are signed.
    multiply_even: i64 = |a, b| i64::from(a as i32) * i64::from(b as i32),
        _mm256_mul_epi32, avx512f._mm512_mul_epi32;
    /// The dot product of each lane's two pairs.
    multiply_pairs: i32 = |a, b| (i32::from(a as i16) * i32::from(b as i16)).wrapping_add((a >> 16) * (b >> 16)),
        _mm256_madd_epi16, avx512bw._mm512_madd_epi16;
    /// The high 16 bits of the products of unsigned 16-bit integers.
    multiply_high_16: u16 = |a, b| ((u32::from(a) * u32::from(b)) >> 16) as u16,
        _mm256_mulhi_epu16, avx512bw._mm512_mulhi_epu16;
}

/// An instruction set whose registers hold one octet, with its conversions. The bodies here are the portable ones.
pub trait Simd8:
    InstructionSet<Pulp = Self>
    + LaneOperations<u32s = u32x8, i32s = i32x8, m32s = m32x8, f32s = f32x8, f64s = f64x4>
{
    #[inline(always)]
    fn largest_of(self, lanes: Bits8) -> u32 {
        lanes.into_iter().fold(0, u32::max)
    }

    #[inline(always)]
    fn widen_bytes(self, bytes: [u8; OCTET]) -> Bits8 {
        bytes.map(u32::from)
    }

    #[inline(always)]
    fn widen_halves(self, halves: [u16; OCTET]) -> Bits8 {
        halves.map(u32::from)
    }

    #[inline(always)]
    fn high_halves(self, lanes: Bits8) -> [u16; OCTET] {
        lanes.map(|lane| (lane >> u16::BITS) as u16)
    }

    /// Rounds towards zero.
    #[inline(always)]
    fn floats_to_integers(self, floats: Bits8) -> Bits8 {
        floats.map(|bits| f32::from_bits(bits) as i32 as u32)
    }

    #[inline(always)]
    fn integers_to_doubles(self, integers: Bits8) -> [f64x4; 2] {
        cast!(integers.map(|integer| f64::from(integer as i32)))
    }

    #[inline(always)]
    fn doubles_to_floats(self, doubles: [f64x4; 2]) -> Bits8 {
        let doubles: [f64; OCTET] = cast!(doubles);
        doubles.map(|double| (double as f32).to_bits())
    }

    #[inline(always)]
    fn transpose(self, rows: [Bits8; OCTET]) -> [Bits8; OCTET] {
        std::array::from_fn(|column| rows.map(|row| row[column]))
    }

    /// Lane `n` of result `p` is the pair of lanes `2p` and `2p + 1` of row `n`, each saturated to an `i16`.
    #[inline(always)]
    fn transpose_into_pairs(self, rows: [Bits8; OCTET]) -> [Bits8; OCTET / 2] {
        let half = |lane: u32| u32::from((lane as i32).clamp(i16::MIN.into(), i16::MAX.into()) as u16);
        std::array::from_fn(|pair| rows.map(|row| half(row[2 * pair]) | half(row[2 * pair + 1]) << u16::BITS))
    }
}

impl Simd8 for Scalar256b {}

impl InstructionSet for Scalar256b {
    type Pulp = Self;
    type Eight = Self;

    #[inline(always)]
    fn pulp(self) -> Self {
        self
    }

    #[inline(always)]
    fn eight(self) -> Self {
        self
    }
}

/// Sixteen portable lanes, so that the kernels are tested at the width of AVX-512 on any processor.
#[cfg(test)]
impl InstructionSet for Scalar512b {
    type Pulp = Self;
    type Eight = Scalar256b;

    fn pulp(self) -> Self {
        self
    }

    fn eight(self) -> Scalar256b {
        Scalar256b
    }
}
