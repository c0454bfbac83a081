//! The terms of a sum, eight at a time.

use super::{
    lanes::{Lanes, Total},
    plan::Terms,
};
use crate::{
    graph::Term,
    numerics::{Format, SCALE_FRACTION_BITS, Tables},
};

/// A term is `apply(a, prepare(b))`, so that a `b` that does not change is prepared once.
pub trait Formula<V>: Copy {
    type Prepared: Copy;

    fn prepare(&self, b: V) -> Self::Prepared;
    fn apply<T: Total<V>>(&self, a: V, b: Self::Prepared) -> T;
}

#[derive(Clone, Copy)]
pub struct Product;

impl<V: Lanes> Formula<V> for Product {
    type Prepared = V;

    #[inline(always)]
    fn prepare(&self, b: V) -> V {
        b
    }

    #[inline(always)]
    fn apply<T: Total<V>>(&self, a: V, b: V) -> T {
        T::product(a, b)
    }
}

/// A copy of what the powers of two need, which a loop can keep in registers.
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
pub struct Scale<'a>(Powers<'a>);

impl<'a> Scale<'a> {
    #[inline(always)]
    pub fn new(tables: &'a Tables) -> Self {
        Self(Powers::new(tables))
    }
}

impl<V: Lanes> Formula<V> for Scale<'_> {
    /// The mantissa, and the shifts to the left and right, of which one is zero.
    type Prepared = [V; 3];

    #[inline(always)]
    fn prepare(&self, b: V) -> [V; 3] {
        let (Powers { table, log_fraction, fraction }, zero) = (self.0, V::splat(0));
        let octaves = b.lowered(log_fraction);
        let left = octaves.add(V::splat(SCALE_FRACTION_BITS as i32 - fraction as i32));
        [b.look_up(table), left.max(zero), left.negated().max(zero)]
    }

    #[inline(always)]
    fn apply<T: Total<V>>(&self, a: V, [mantissa, left, right]: [V; 3]) -> T {
        T::product(a, mantissa).shift_left(left).shift_right(right)
    }
}

#[derive(Clone, Copy)]
pub struct Exp<'a>(Powers<'a>);

impl<'a> Exp<'a> {
    #[inline(always)]
    pub fn new(tables: &'a Tables) -> Self {
        Self(Powers::new(tables))
    }
}

impl<V: Lanes> Formula<V> for Exp<'_> {
    type Prepared = V;

    #[inline(always)]
    fn prepare(&self, b: V) -> V {
        b.add(V::splat((SCALE_FRACTION_BITS as i32) << self.0.log_fraction))
    }

    /// Below the range the left shift is negative, which gives zero.
    #[inline(always)]
    fn apply<T: Total<V>>(&self, a: V, b: V) -> T {
        let Powers { table, log_fraction, fraction } = self.0;
        let raised = a.add(b).min(V::splat(((2 * SCALE_FRACTION_BITS as i32) << log_fraction) - 1));
        let power = raised.look_up(table).shift_left(raised.lowered(log_fraction));
        T::widen(power.lowered(fraction))
    }
}

/// GELU or its slope.
#[derive(Clone, Copy)]
pub struct Gelu<'a> {
    table: &'a [i32],
    index: Format,
    /// From the unit of `b` to that of the index.
    shift: i32,
}

impl<'a> Gelu<'a> {
    #[inline(always)]
    pub fn new(tables: &'a Tables, terms: &Terms) -> Self {
        let table = if terms.term == Term::Gelu { &tables.gelu_gate } else { &tables.gelu_slope };
        Self { table, index: tables.gelu_index, shift: tables.gelu_index.fraction - terms.b_fraction }
    }
}

impl<V: Lanes> Formula<V> for Gelu<'_> {
    type Prepared = V;

    #[inline(always)]
    fn prepare(&self, b: V) -> V {
        let (low, high) = (V::splat(self.index.min() as i32), V::splat(self.index.max() as i32));
        // Saturating first keeps the left shift from overflowing.
        let held = b.lowered((-self.shift).max(0) as u32).max(low).min(high);
        let index = held.raised(self.shift.min(self.index.bits as i32).max(0) as u32).max(low).min(high);
        index.add(V::splat(-self.index.min() as i32)).look_up(self.table)
    }

    #[inline(always)]
    fn apply<T: Total<V>>(&self, a: V, factor: V) -> T {
        T::product(a, factor)
    }
}
