//! The vectors in which the kernels are written: eight *lanes* of 32 bits, each an integer or an `f32`.
//!
//! A kernel gets a processor's instructions only if it is inlined into the closure of `with_simd!`. That is why
//! kernels and all that they call are `#[inline(always)]`. Their loops use indices and not `zip`, whose methods the
//! compiler does not always inline.

use std::ops::{Add, BitAnd, BitOr, BitXor, Not, Shl, Shr, Sub};

use pulp::{Scalar256b, Simd, cast, f32x8, f64x4, i32x8, m32x8, u32x8};

pub const LANES: usize = 8;
/// The fields of an `f32`.
pub const SIGN: u32 = 1 << 31;
pub const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;
pub const EXPONENT: u32 = 0xff << FRACTION_BITS;
/// The low bits of an `f32` that a BF16 lacks.
pub const BF16_SHIFT: u32 = 16;

/// A vector in memory.
pub type Bits8 = [u32; LANES];
pub const LANE_NUMBERS: Bits8 = [0, 1, 2, 3, 4, 5, 6, 7];

/// The conversions that `pulp`'s own trait lacks. The bodies here are the portable ones.
pub trait Simd8: Simd<u32s = u32x8, i32s = i32x8, m32s = m32x8, f32s = f32x8, f64s = f64x4> {
    /// Compiles `kernel` with these instructions, and runs it.
    ///
    /// The bound `FnOnce` matters. A closure that is given straight to `pulp` becomes an `Fn`, and is then called
    /// through a shim that is not inlined, which makes each vector instruction a call.
    #[inline(always)]
    fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        self.vectorize(kernel)
    }

    #[inline(always)]
    fn vector(self, lanes: impl IntoLanes<Self>) -> Vector8<Self> {
        Vector8 { simd: self, lanes: lanes.into_lanes(self) }
    }

    #[inline(always)]
    fn widen_bytes(self, bytes: [u8; LANES]) -> Bits8 {
        bytes.map(u32::from)
    }

    #[inline(always)]
    fn widen_halves(self, halves: [u16; LANES]) -> Bits8 {
        halves.map(u32::from)
    }

    #[inline(always)]
    fn high_halves(self, lanes: Bits8) -> [u16; LANES] {
        lanes.map(|lane| (lane >> u16::BITS) as u16)
    }

    #[inline(always)]
    fn integers_to_floats(self, integers: Bits8) -> Bits8 {
        integers.map(|integer| (integer as i32 as f32).to_bits())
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
        let doubles: [f64; LANES] = cast!(doubles);
        doubles.map(|double| (double as f32).to_bits())
    }

    #[inline(always)]
    fn transpose(self, rows: [Bits8; LANES]) -> [Bits8; LANES] {
        std::array::from_fn(|column| rows.map(|row| row[column]))
    }
}

impl Simd8 for Scalar256b {}

/// A vector in a register. Its operators treat the lanes as integers, which wrap.
#[derive(Clone, Copy)]
pub struct Vector8<S> {
    simd: S,
    lanes: u32x8,
}

/// An operand of a [`Vector8`]: another vector, or a number for all lanes.
pub trait IntoLanes<S> {
    fn into_lanes(self, simd: S) -> u32x8;
}

impl<S> IntoLanes<S> for Vector8<S> {
    #[inline(always)]
    fn into_lanes(self, _: S) -> u32x8 {
        self.lanes
    }
}

impl<S> IntoLanes<S> for Bits8 {
    #[inline(always)]
    fn into_lanes(self, _: S) -> u32x8 {
        cast!(self)
    }
}

impl<S: Simd8> IntoLanes<S> for u32 {
    #[inline(always)]
    fn into_lanes(self, simd: S) -> u32x8 {
        simd.splat_u32s(self)
    }
}

impl<S: Simd8> IntoLanes<S> for f32 {
    #[inline(always)]
    fn into_lanes(self, simd: S) -> u32x8 {
        simd.splat_u32s(self.to_bits())
    }
}

/// Defines methods of two operands, each as an operation of `pulp`.
macro_rules! binary_methods {
    ($($(#[$comment:meta])* $name:ident = $operation:ident;)*) => {$(
        $(#[$comment])*
        #[inline(always)]
        #[allow(clippy::useless_transmute, reason = "only some of the operations take lanes of another type")]
        pub fn $name(self, other: impl IntoLanes<S>) -> Self {
            let other = other.into_lanes(self.simd);
            Self { lanes: cast!(self.simd.$operation(cast!(self.lanes), cast!(other))), ..self }
        }
    )*};
}

macro_rules! operators {
    ($($operator:ident $name:ident = $operation:ident;)*) => {$(
        impl<S: Simd8, Other: IntoLanes<S>> $operator<Other> for Vector8<S> {
            type Output = Self;

            #[inline(always)]
            fn $name(self, other: Other) -> Self {
                Self { lanes: self.simd.$operation(self.lanes, other.into_lanes(self.simd)), ..self }
            }
        }
    )*};
}

operators! {
    Add add = add_u32s;
    Sub sub = sub_u32s;
    BitAnd bitand = and_u32s;
    BitOr bitor = or_u32s;
    BitXor bitxor = xor_u32s;
    Shl shl = wrapping_dyn_shl_u32s;
    Shr shr = wrapping_dyn_shr_u32s;
}

impl<S: Simd8> Not for Vector8<S> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self ^ u32::MAX
    }
}

impl<S: Simd8> Vector8<S> {
    binary_methods! {
        add_floats = add_f32s;
        multiply_floats = mul_f32s;
        min_floats = min_f32s;
        max_floats = max_f32s;
        /// Of signed integers. It also orders the magnitudes of floats.
        max = max_i32s;
        /// A mask, which has all bits set in the lanes where the comparison of signed integers holds.
        exceeds = greater_than_i32s;
        /// A mask, as from [`Self::exceeds`].
        equals = equal_u32s;
    }

    /// `self * factor + addend`, in floats. The product must be exact, since only some processors round it.
    #[inline(always)]
    pub fn multiply_add(self, factor: impl IntoLanes<S>, addend: impl IntoLanes<S>) -> Self {
        let factor = factor.into_lanes(self.simd);
        let addend = addend.into_lanes(self.simd);
        Self {
            lanes: cast!(self.simd.mul_add_e_f32s(cast!(self.lanes), cast!(factor), cast!(addend))),
            ..self
        }
    }

    /// For a mask: `chosen` in the lanes that it has set, and `otherwise` in the rest.
    #[inline(always)]
    pub fn select(self, chosen: Self, otherwise: Self) -> Self {
        (self & chosen) | (!self & otherwise)
    }

    #[inline(always)]
    pub fn magnitude(self) -> Self {
        self & !SIGN
    }

    #[inline(always)]
    pub fn to_floats(self) -> Self {
        self.simd.vector(self.simd.integers_to_floats(self.bits()))
    }

    /// Rounds towards zero.
    #[inline(always)]
    pub fn to_integers(self) -> Self {
        self.simd.vector(self.simd.floats_to_integers(self.bits()))
    }

    #[inline(always)]
    pub fn bits(self) -> Bits8 {
        cast!(self.lanes)
    }
}
