//! A sum for each lane of a vector. The sums have 32 bits where a bound proves that they fit, and otherwise 64.

use crate::engine::fast::{instructions::InstructionSet, vector::SimdVector};

/// Arithmetic wraps. Each lane has a shift count of its own, and one to the right must be below 64.
pub trait Accumulator<S: InstructionSet>: Copy {
    const BITS: u32;

    fn widen(values: SimdVector<S>) -> Self;
    fn product(a: SimdVector<S>, b: SimdVector<S>) -> Self;
    fn plus(self, other: Self) -> Self;
    fn larger(self, other: Self) -> Self;
    fn negative(self) -> Self;
    fn shifted_left(self, counts: SimdVector<S>) -> Self;
    fn shifted_right(self, counts: SimdVector<S>) -> Self;
    /// `self` in the lanes that `mask` has set, and `otherwise` in the rest.
    fn or_else(self, mask: SimdVector<S>, otherwise: Self) -> Self;
    /// The low and the high 32 bits.
    fn halves(self) -> [SimdVector<S>; 2];

    /// The sums saturated to 32 bits, and a mask of the lanes that fitted.
    #[inline(always)]
    fn narrowed(self) -> (SimdVector<S>, SimdVector<S>) {
        let [low, high] = self.halves();
        let fits = high.equals(signs(low));
        (if Self::BITS == i32::BITS { low } else { fits.select(low, signs(high) ^ i32::MAX) }, fits)
    }
}

/// A mask of the negative lanes.
#[inline(always)]
fn signs<S: InstructionSet>(values: SimdVector<S>) -> SimdVector<S> {
    values.shift_right_signed(i32::BITS - 1)
}

impl<S: InstructionSet> Accumulator<S> for SimdVector<S> {
    const BITS: u32 = i32::BITS;

    #[inline(always)]
    fn widen(values: Self) -> Self {
        values
    }

    #[inline(always)]
    fn product(a: Self, b: Self) -> Self {
        a * b
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        self.max(other)
    }

    #[inline(always)]
    fn negative(self) -> Self {
        self.negated()
    }

    #[inline(always)]
    fn shifted_left(self, counts: Self) -> Self {
        self << counts
    }

    #[inline(always)]
    fn shifted_right(self, counts: Self) -> Self {
        self.shift_right_signed(counts)
    }

    #[inline(always)]
    fn or_else(self, mask: Self, otherwise: Self) -> Self {
        mask.select(self, otherwise)
    }

    #[inline(always)]
    fn halves(self) -> [Self; 2] {
        [self, signs(self)]
    }
}

/// Sums of 64 bits. Processors multiply the even and the odd lanes separately, so each have a register of their own.
#[derive(Clone, Copy)]
pub struct LongSums<S: InstructionSet> {
    even: SimdVector<S>,
    odd: SimdVector<S>,
}

impl<S: InstructionSet> LongSums<S> {
    /// Extends each lane with zeros.
    #[inline(always)]
    fn unsigned(values: SimdVector<S>) -> Self {
        let even = values & SimdVector::splat_64(values.simd, u32::MAX.into());
        Self { even, odd: values.shift_right_64(SimdVector::splat_64(values.simd, u32::BITS.into())) }
    }
}

/// The [`LongSums`] that `$body` gives for the even lanes of each `$name`, and then for the odd lanes.
macro_rules! even_and_odd {
    ($($name:ident = $sums:expr),+ => $body:expr) => {{
        $(let $name = $sums;)+
        LongSums { even: { $(let $name = $name.even;)+ $body }, odd: { $(let $name = $name.odd;)+ $body } }
    }};
}

impl<S: InstructionSet> Accumulator<S> for LongSums<S> {
    const BITS: u32 = i64::BITS;

    #[inline(always)]
    fn widen(values: SimdVector<S>) -> Self {
        Self::product(values, values.simd.vector(1))
    }

    #[inline(always)]
    fn product(a: SimdVector<S>, b: SimdVector<S>) -> Self {
        Self { even: a.multiply_even(b), odd: Self::unsigned(a).odd.multiply_even(Self::unsigned(b).odd) }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        even_and_odd!(a = self, b = other => a.add_64(b))
    }

    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        even_and_odd!(a = self, b = other => a.max_64(b))
    }

    #[inline(always)]
    fn negative(self) -> Self {
        even_and_odd!(sums = self => sums.simd.vector(0).subtract_64(sums))
    }

    #[inline(always)]
    fn shifted_left(self, counts: SimdVector<S>) -> Self {
        even_and_odd!(sums = self, counts = Self::unsigned(counts) => sums.shift_left_64(counts))
    }

    /// AVX2 shifts 64 bits only without a sign. Adding 2^63 makes each sum unsigned, and is taken off after the shift.
    #[inline(always)]
    fn shifted_right(self, counts: SimdVector<S>) -> Self {
        let bias = SimdVector::splat_64(counts.simd, i64::MIN.unsigned_abs());
        even_and_odd!(sums = self, counts = Self::unsigned(counts) => {
            (sums ^ bias).shift_right_64(counts).subtract_64(bias.shift_right_64(counts))
        })
    }

    #[inline(always)]
    fn or_else(self, mask: SimdVector<S>, otherwise: Self) -> Self {
        even_and_odd!(mask = Self::widen(mask), a = self, b = otherwise => mask.select(a, b))
    }

    #[inline(always)]
    fn halves(self) -> [SimdVector<S>; 2] {
        let even = Self::unsigned(self.even);
        let is_even = SimdVector::splat_64(self.even.simd, u32::MAX.into());
        let half = SimdVector::splat_64(self.even.simd, u32::BITS.into());
        [even.even | self.odd.shift_left_64(half), even.odd | (self.odd & !is_even)]
    }
}
