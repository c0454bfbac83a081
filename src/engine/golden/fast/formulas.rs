//! The formula of each kind of term, on eight lanes at a time.
//!
//! A *term* is what is summed to give a result, such as `a * b` or `a * 2^b`. A *lane* is one of a vector's eight
//! integers. The *log format* is the fixed-point format of base-2 logarithms, which runs from -8 to 8.

use super::{
    lanes::{Accumulator, Lanes},
    plan::SumPlan,
};
use crate::{
    graph::Term,
    numerics::{Format, SCALE_FRACTION_BITS, Tables},
};

/// A term is `apply(a, prepare(b))`, so that a `b` that does not change is prepared once.
pub trait Formula<V>: Copy {
    type Prepared: Copy;

    fn prepare(&self, b: V) -> Self::Prepared;
    fn apply<T: Accumulator<V>>(&self, a: V, b: Self::Prepared) -> T;
}

#[derive(Clone, Copy)]
pub struct ProductFormula;

impl<V: Lanes> Formula<V> for ProductFormula {
    type Prepared = V;

    #[inline(always)]
    fn prepare(&self, b: V) -> V {
        b
    }

    #[inline(always)]
    fn apply<T: Accumulator<V>>(&self, a: V, b: V) -> T {
        T::product(a, b)
    }
}

/// A copy of the parts of [`Tables`] that powers of two need, so that a loop can keep them in registers.
#[derive(Clone, Copy)]
struct Powers<'a> {
    table: &'a [i32],
    log_fraction: u32,
    fraction: u32,
}

impl<'a> Powers<'a> {
    #[inline(always)]
    fn new(tables: &'a Tables) -> Self {
        Self { table: &tables.exp2, log_fraction: tables.log_fraction, fraction: tables.exp2_fraction() }
    }
}

#[derive(Clone, Copy)]
pub struct ScaleFormula<'a>(Powers<'a>);

impl<'a> ScaleFormula<'a> {
    #[inline(always)]
    pub fn new(tables: &'a Tables) -> Self {
        Self(Powers::new(tables))
    }
}

impl<V: Lanes> Formula<V> for ScaleFormula<'_> {
    /// The mantissa of `2^b`, a shift to the left and a shift to the right. One of the two shifts is zero.
    type Prepared = [V; 3];

    #[inline(always)]
    fn prepare(&self, b: V) -> [V; 3] {
        let Powers { table, log_fraction, fraction } = self.0;
        let zero = V::splat(0);
        let octaves = b.shr_all(log_fraction);
        let left = octaves.add(V::splat(SCALE_FRACTION_BITS as i32 - fraction as i32));
        [b.look_up(table), left.max(zero), left.negated().max(zero)]
    }

    #[inline(always)]
    fn apply<T: Accumulator<V>>(&self, a: V, [mantissa, left, right]: [V; 3]) -> T {
        T::product(a, mantissa).shl_each(left).shr_each(right)
    }
}

#[derive(Clone, Copy)]
pub struct ExpFormula<'a>(Powers<'a>);

impl<'a> ExpFormula<'a> {
    #[inline(always)]
    pub fn new(tables: &'a Tables) -> Self {
        Self(Powers::new(tables))
    }
}

impl<V: Lanes> Formula<V> for ExpFormula<'_> {
    type Prepared = V;

    #[inline(always)]
    fn prepare(&self, b: V) -> V {
        b.add(V::splat((SCALE_FRACTION_BITS as i32) << self.0.log_fraction))
    }

    /// A sum below the log format's range makes the left shift negative, and such a shift gives zero.
    #[inline(always)]
    fn apply<T: Accumulator<V>>(&self, a: V, b: V) -> T {
        let Powers { table, log_fraction, fraction } = self.0;
        let exponent = a.add(b).min(V::splat(((2 * SCALE_FRACTION_BITS as i32) << log_fraction) - 1));
        let power = exponent.look_up(table).shl_each(exponent.shr_all(log_fraction));
        T::widen(power.shr_all(fraction))
    }
}

/// GELU or its slope.
#[derive(Clone, Copy)]
pub struct GeluFormula<'a> {
    table: &'a [i32],
    index: Format,
    /// The shift to the left that turns `b` into the table's index format.
    shift: i32,
}

impl<'a> GeluFormula<'a> {
    #[inline(always)]
    pub fn new(tables: &'a Tables, terms: &SumPlan) -> Self {
        let table = if terms.term == Term::Gelu { &tables.gelu_gate } else { &tables.gelu_slope };
        Self { table, index: tables.gelu_index, shift: tables.gelu_index.fraction - terms.b_fraction }
    }
}

impl<V: Lanes> Formula<V> for GeluFormula<'_> {
    type Prepared = V;

    #[inline(always)]
    fn prepare(&self, b: V) -> V {
        let low = V::splat(self.index.min() as i32);
        let high = V::splat(self.index.max() as i32);
        // Saturating first keeps the left shift from overflowing.
        let held = b.shr_all((-self.shift).max(0) as u32).max(low).min(high);
        let index = held.shl_all(self.shift.min(self.index.bits as i32).max(0) as u32).max(low).min(high);
        index.add(V::splat(-self.index.min() as i32)).look_up(self.table)
    }

    #[inline(always)]
    fn apply<T: Accumulator<V>>(&self, a: V, factor: V) -> T {
        T::product(a, factor)
    }
}
