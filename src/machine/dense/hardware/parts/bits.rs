//! Small pieces of combinational logic.

use crate::hdl::{Signal, Type, bits_for, concat, unsigned};

/// The type of an index of `count` things.
pub fn index_of(count: usize) -> Type {
    unsigned(bits_for(count - 1))
}

/// The constant `value` in the unsigned type of `like`, wrapped as that type's additions wrap.
pub fn wrapped(like: Signal<'_>, value: impl TryInto<i128>) -> Signal<'_> {
    let value = value.try_into().ok().expect("a constant is small");
    like.module().constant(like.ty(), value.rem_euclid(1 << like.bits()))
}

/// Joins signals into a bus, with the first in the lowest bits.
pub fn join<'m>(parts: impl IntoIterator<Item = Signal<'m>>) -> Signal<'m> {
    let mut parts = Vec::from_iter(parts);
    parts.reverse();
    concat(&parts)
}

/// The part of `bus` at `index`, where each part has `bits`. The index is taken modulo the number of parts, which is
/// a power of two.
pub fn part_at<'m>(bus: Signal<'m>, bits: u32, index: Signal<'m>) -> Signal<'m> {
    let parts = bus.parts(unsigned(bits));
    if let [only] = parts[..] { only } else { index.resize(parts.len().ilog2()).select(&parts) }
}

/// `value` divided by `divisor`, which is a power of two. It has at least one bit.
pub fn divided(value: Signal<'_>, divisor: usize) -> Signal<'_> {
    match value.bits().saturating_sub(divisor.ilog2()) {
        0 => value.module().low(),
        bits => value.slice(divisor.ilog2(), bits),
    }
}

/// A mask of `count` bits, in which bit `n` is set if `n` is at most `last`. `count` is a power of two, and `last`
/// may be signed.
pub fn mask_up_to(last: Signal<'_>, count: usize) -> Signal<'_> {
    let ones = !last.module().constant(unsigned(count as u32), 0);
    by_range(last, count, |place| !((ones << 1) << place), [!ones, ones])
}

/// As [`mask_up_to`], but bit `n` is set if `n` is at least `first`.
pub fn mask_from(first: Signal<'_>, count: usize) -> Signal<'_> {
    let ones = !first.module().constant(unsigned(count as u32), 0);
    by_range(first, count, |place| ones << place, [ones, !ones])
}

/// `within` of an `index` from 0 to `count - 1`. A lower index gives `below`, and a higher one `above`.
fn by_range<'m>(
    index: Signal<'m>,
    count: usize,
    within: impl Fn(Signal<'m>) -> Signal<'m>,
    [below, above]: [Signal<'m>; 2],
) -> Signal<'m> {
    let low_bits = count.ilog2();
    let mut result = within(index.slice(0, low_bits));
    if index.bits() > low_bits {
        result = index.slice(low_bits, index.bits() - low_bits).any().mux(above, result);
    }
    if index.ty().is_signed() { index.msb().mux(below, result) } else { result }
}

/// The number of zeros above the highest one of `value`, from a tree. It may be anything if `value` is zero.
pub fn leading_zeros<'m>(name: &str, value: Signal<'m>) -> Signal<'m> {
    /// The count for the `span` bits below the bit `end`. Some of them may lie below bit 0.
    fn count<'m>(name: &str, value: Signal<'m>, end: u32, span: u32) -> Signal<'m> {
        let m = value.module();
        let half = span / 2;
        if span == 2 {
            return !value.bit(end - 1);
        }
        let upper = count(name, value, end, half);
        if end <= half {
            return concat(&[m.low(), upper]);
        }
        let lower = count(name, value, end - half, half);
        let is_blank = value.slice(end - half, half).eq(0);
        let zeros = concat(&[is_blank, is_blank.mux(lower, upper)]);
        m.wire(format!("{name}_{}_to_{}", end - 1, end.saturating_sub(span)), zeros)
    }
    count(name, value, value.bits(), value.bits().next_power_of_two())
}
