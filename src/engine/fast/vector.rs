//! The vectors in which the kernels are written: 8 or 16 *lanes* of 32 bits, each an integer or an `f32`.
//!
//! A *mask* has all bits set in some lanes, and none in the others. A *pair* is two 16-bit integers in one lane, with
//! the first in the low half. Kernels loop with indices and not with `zip` or `map`, which the compiler does not always
//! inline: see [`InstructionSet::run`].

use std::{
    ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Shl, Shr, Sub},
    slice,
};

use bytemuck::Pod;
use pulp::Simd;

use super::instructions::{Bits8, InstructionSet, LaneOperations, MOST_LANES, Register, Simd8};

/// The first bytes of `value`, as another type. The casts of `pulp` and `bytemuck` would do, but in a build with debug
/// assertions they check addresses, which keeps every vector out of the registers.
#[inline(always)]
fn cast<From: Pod, To: Pod>(value: From) -> To {
    #[repr(C)]
    union Both<From: Copy, To: Copy> {
        from: From,
        to: To,
    }
    const { assert!(size_of::<To>() <= size_of::<From>()) };
    // SAFETY: `value` has enough bytes, and any bytes are a `To`.
    unsafe { Both { from: value }.to }
}

/// A vector in a register. Its operators treat the lanes as integers, which wrap. `>>` shifts zeros in.
#[derive(Clone, Copy)]
pub struct SimdVector<S: InstructionSet> {
    pub simd: S,
    pub register: Register<S>,
}

/// An operand of a [`SimdVector`]: another vector, or a number for all lanes.
pub trait IntoLanes<S: InstructionSet> {
    fn into_lanes(self, simd: S) -> Register<S>;
}

impl<S: InstructionSet> IntoLanes<S> for SimdVector<S> {
    #[inline(always)]
    fn into_lanes(self, _: S) -> Register<S> {
        self.register
    }
}

impl<S: Simd8> IntoLanes<S> for Bits8 {
    #[inline(always)]
    fn into_lanes(self, _: S) -> Register<S> {
        cast(self)
    }
}

macro_rules! numbers_for_all_lanes {
    ($($number:ty),*) => {$(
        impl<S: InstructionSet> IntoLanes<S> for $number {
            #[inline(always)]
            fn into_lanes(self, simd: S) -> Register<S> {
                let bits = u32::from_ne_bytes(self.to_ne_bytes());
                simd.operation(
                    #[inline(always)]
                    move || simd.pulp().splat_u32s(bits),
                )
            }
        }
    )*};
}

numbers_for_all_lanes!(u32, i32, f32);

/// The vector whose lanes `$lanes` computes with `$pulp`, which is the instruction set of `$simd`.
macro_rules! operation {
    ($simd:expr, |$pulp:ident| $lanes:expr) => {{
        let $pulp = $simd.pulp();
        let register = $simd.operation(
            #[inline(always)]
            move || cast($lanes),
        );
        SimdVector::new($simd, register)
    }};
}

/// Defines methods of two operands, each as an operation of `pulp` or of [`LaneOperations`].
macro_rules! methods {
    ($($(#[$comment:meta])* $name:ident = $operation:ident;)*) => {$(
        $(#[$comment])*
        #[inline(always)]
        pub fn $name(self, other: impl IntoLanes<S>) -> Self {
            let other = other.into_lanes(self.simd);
            operation!(self.simd, |pulp| pulp.$operation(cast(self.register), cast(other)))
        }
    )*};
}

macro_rules! operators {
    ($($operator:ident $name:ident = $operation:ident;)*) => {$(
        impl<S: InstructionSet, Other: IntoLanes<S>> $operator<Other> for SimdVector<S> {
            type Output = Self;

            #[inline(always)]
            fn $name(self, other: Other) -> Self {
                let other = other.into_lanes(self.simd);
                operation!(self.simd, |pulp| pulp.$operation(self.register, other))
            }
        }
    )*};
}

operators! {
    Add add = add_u32s;
    Sub sub = sub_u32s;
    Mul mul = mul_u32s;
    BitAnd bitand = and_u32s;
    BitOr bitor = or_u32s;
    BitXor bitxor = xor_u32s;
    Shl shl = shift_left;
    Shr shr = shift_right;
}

impl<S: InstructionSet> Not for SimdVector<S> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self ^ u32::MAX
    }
}

impl<S: InstructionSet> SimdVector<S> {
    methods! {
        /// Of signed integers. It also orders the magnitudes of floats.
        max = max_i32s;
        min = min_i32s;
        max_unsigned = max_u32s;
        shift_right_signed = shift_right_signed;
        multiply_pairs = multiply_pairs;

        add_floats = add_f32s;
        multiply_floats = mul_f32s;
        min_floats = min_f32s;
        max_floats = max_f32s;

        /// The methods that end in 16 treat each lane as two integers.
        add_16 = add_u16s;
        multiply_16 = mul_u16s;
        multiply_high_16 = multiply_high_16;

        /// The methods that end in 64 treat each even lane and the next as one integer.
        add_64 = add_u64s;
        subtract_64 = sub_u64s;
        shift_left_64 = shift_left_64;
        shift_right_64 = shift_right_64;
        multiply_even = multiply_even;
    }

    #[inline(always)]
    pub fn new(simd: S, register: Register<S>) -> Self {
        Self { simd, register }
    }

    /// `first`, `first + 1` and so on.
    #[inline(always)]
    pub fn counting_from(simd: S, first: usize) -> Self {
        const NUMBERS: [u32; MOST_LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        Self::new(simd, cast(NUMBERS)) + first as u32
    }

    /// `value` in each 64 bits.
    #[inline(always)]
    pub fn splat_64(simd: S, value: u64) -> Self {
        Self::new(simd, cast(simd.pulp().splat_u64s(value)))
    }

    #[inline(always)]
    pub fn max_64(self, other: Self) -> Self {
        operation!(self.simd, |pulp| {
            let is_larger = pulp.greater_than_i64s(cast(self.register), cast(other.register));
            pulp.select_u64s(is_larger, cast(self.register), cast(other.register))
        })
    }

    /// A mask of the lanes that are greater than those of `other`, as signed integers.
    #[inline(always)]
    pub fn exceeds(self, other: impl IntoLanes<S>) -> Self {
        let other = other.into_lanes(self.simd);
        operation!(self.simd, |pulp| mask(pulp, pulp.greater_than_i32s(cast(self.register), cast(other))))
    }

    /// A mask of the lanes that equal those of `other`.
    #[inline(always)]
    pub fn equals(self, other: impl IntoLanes<S>) -> Self {
        let other = other.into_lanes(self.simd);
        operation!(self.simd, |pulp| mask(pulp, pulp.equal_u32s(self.register, other)))
    }

    /// For a mask: `chosen` in the lanes that it has set, and `otherwise` in the rest.
    #[inline(always)]
    pub fn select(self, chosen: Self, otherwise: Self) -> Self {
        (self & chosen) | (!self & otherwise)
    }

    #[inline(always)]
    pub fn negated(self) -> Self {
        self.simd.vector(0) - self
    }

    /// The magnitudes of signed integers, as unsigned ones.
    #[inline(always)]
    pub fn abs(self) -> Self {
        self.max(self.negated())
    }

    /// Pairs of the low halves of `self` and of `second`.
    #[inline(always)]
    pub fn pair_with(self, second: Self) -> Self {
        (self & u32::from(u16::MAX)) | (second << u16::BITS)
    }

    #[inline(always)]
    pub fn to_floats(self) -> Self {
        self.simd.integers_to_floats(self)
    }

    /// The largest lane, as an unsigned integer.
    #[inline(always)]
    pub fn largest_lane(self) -> u32 {
        let octets: &[Bits8] = bytemuck::cast_slice(slice::from_ref(&self.register));
        let eight = self.simd.eight();
        eight.largest_of(eight.vector(octets[0]).max_unsigned(octets[octets.len() - 1]).bits())
    }

    #[inline(always)]
    pub fn lanes(&self) -> &[u32] {
        bytemuck::cast_slice(slice::from_ref(&self.register))
    }

    #[inline(always)]
    pub fn lanes_mut(&mut self) -> &mut [u32] {
        bytemuck::cast_slice_mut(slice::from_mut(&mut self.register))
    }

    /// Sets lanes `8 * index` to `8 * index + 7`.
    #[inline(always)]
    pub fn set_octet(&mut self, index: usize, octet: Bits8) {
        bytemuck::cast_slice_mut(slice::from_mut(&mut self.register))[index] = octet;
    }
}

/// AVX-512 compares into one bit for each lane, so `pulp`'s own masks are not always vectors.
#[inline(always)]
fn mask<P: Simd>(pulp: P, holds: P::m32s) -> P::u32s {
    pulp.select_u32s(holds, pulp.splat_u32s(u32::MAX), pulp.splat_u32s(0))
}

/// Room for a vector of any width.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct StoredVector {
    pub lanes: [u32; MOST_LANES],
}

impl StoredVector {
    #[inline(always)]
    pub fn load<S: InstructionSet>(&self, simd: S) -> SimdVector<S> {
        SimdVector::new(simd, cast(self.lanes))
    }

    #[inline(always)]
    pub fn store<S: InstructionSet>(&mut self, vector: SimdVector<S>) {
        bytemuck::cast_slice_mut(&mut self.lanes)[0] = vector.register;
    }
}

impl<S: Simd8> SimdVector<S> {
    /// `self * factor + addend`, in floats. The product must be exact, since only some processors round it.
    #[inline(always)]
    pub fn multiply_add(self, factor: impl IntoLanes<S>, addend: impl IntoLanes<S>) -> Self {
        let factor = factor.into_lanes(self.simd);
        let addend = addend.into_lanes(self.simd);
        Self::new(self.simd, cast(self.simd.mul_add_e_f32s(cast(self.register), cast(factor), cast(addend))))
    }

    /// The magnitudes of floats.
    #[inline(always)]
    pub fn magnitude(self) -> Self {
        self & i32::MAX
    }

    /// Rounds towards zero.
    #[inline(always)]
    pub fn to_integers(self) -> Self {
        self.simd.vector(self.simd.floats_to_integers(self.bits()))
    }

    #[inline(always)]
    pub fn bits(self) -> Bits8 {
        cast(self.register)
    }
}
