//! The inner loops of a matrix product. They multiply eight lanes of the packed `a` by four, eight or sixteen lines
//! of the packed `b`.
//!
//! In a product of `a` and `b`, the *depth* is the index that is summed over. A *lane* of `a` and a *line* of `b`
//! are each a row or a column along the depth, and their dot product is one result. A *pair* is two 16-bit values
//! from neighbouring depths. A value too large for 16 bits is split into two *digits*.

use std::ops::Range;

use super::{
    lanes::{Accumulator, LANES, Lanes, Vector},
    replicas::Kernels,
};

/// For each lane of `a`, its dot products with two groups of eight lines of `b`.
pub type Dots16 = [[[i32; LANES]; 2]; LANES];
/// A kernel for processors whose vectors have sixteen lanes.
pub type Kernel16 = fn(&[Vector], [&[Vector]; 2]) -> Dots16;

/// The product of one digit of each operand, over one piece of the depth.
#[derive(Clone, Copy)]
pub struct DigitProduct<'a> {
    pub a: &'a [Vector],
    /// The groups of eight lines lie `stride` vectors apart.
    pub b: &'a [Vector],
    pub stride: usize,
    pub lines: usize,
    /// At most this many pairs are summed in 32 bits before they are widened.
    pub chunk: usize,
    /// In a 64-bit sum, the product counts `2^shift` times.
    pub shift: u32,
    /// Whether the product is added to the sums. The first product overwrites them.
    pub adds: bool,
    pub kernels: &'a Kernels,
}

/// Computes `part` into `sums`, each time with the smallest kernel that covers the lines that are left.
#[inline(always)]
pub fn multiply<V: Lanes, T: Accumulator<V>>(part: &DigitProduct, sums: &[Vector]) {
    let is_long = part.chunk.min(part.a.len()) >= part.kernels.sizes.min_pairs_for_kernel16;
    let kernel16 = part.kernels.kernel16.filter(|_| is_long);
    let mut line = 0;
    while line < part.lines {
        let b = &part.b[line / LANES * part.stride..];
        let sums = &sums[line * T::VECTORS..];
        line += match (part.lines - line, kernel16) {
            (9.., Some(kernel16)) => accumulate::<V, T, 16>(
                part,
                sums,
                #[inline(always)]
                |pairs| {
                    transposed(kernel16(
                        &part.a[pairs.clone()],
                        [&b[pairs.clone()], &b[part.stride..][pairs]],
                    ))
                },
            ),
            (5.., _) => accumulate::<V, T, 8>(
                part,
                sums,
                #[inline(always)]
                |pairs| dots(&part.a[pairs.clone()], &b[pairs]),
            ),
            _ => accumulate::<V, T, 4>(
                part,
                sums,
                #[inline(always)]
                |pairs| dots(&part.a[pairs.clone()], &b[pairs]),
            ),
        };
    }
}

/// Adds the dot products of `LINES` lines to their sums, one chunk of pairs at a time. Gives `LINES`.
#[inline(always)]
fn accumulate<V: Lanes, T: Accumulator<V>, const LINES: usize>(
    part: &DigitProduct,
    sums: &[Vector],
    dots: impl Fn(Range<usize>) -> [V; LINES],
) -> usize {
    let sums = &sums[..LINES * T::VECTORS];
    let pairs = part.a.len();
    let mut done = 0;
    while done < pairs {
        let end = if T::IS_I32 { pairs } else { pairs.min(done + part.chunk) };
        let dots = dots(done..end);
        let adds = done > 0 || part.adds;
        for line in 0..LINES {
            let dot = T::widen(dots[line]);
            let sum = &sums[line * T::VECTORS..];
            let dot = if T::IS_I32 { dot } else { dot.shl_all(part.shift) };
            if adds { T::load(sum).add(dot).store(sum) } else { dot.store(sum) }
        }
        done = end;
    }
    LINES
}

/// The dot products of each lane of `a` with the first `LINES` lines of `b`: one vector for each line.
#[inline(always)]
pub fn dots<V: Lanes, const LINES: usize>(a: &[Vector], b: &[Vector]) -> [V; LINES] {
    let mut sums = [V::splat(0); LINES];
    let b = &b[..a.len()];
    let (twos, odd) = a.as_chunks::<2>();
    let (b_twos, b_odd) = b.as_chunks::<2>();
    for (a, b) in twos.iter().zip(b_twos) {
        add_pair(&mut sums, &a[0], &b[0]);
        add_pair(&mut sums, &a[1], &b[1]);
    }
    if let ([a], [b]) = (odd, b_odd) {
        add_pair(&mut sums, a, b);
    }
    sums
}

#[inline(always)]
fn add_pair<V: Lanes, const LINES: usize>(sums: &mut [V; LINES], a: &Vector, b: &Vector) {
    let a = V::read(a);
    for (sum, pair) in sums.iter_mut().zip(&b.0) {
        *sum = sum.add(a.multiply_pairs(V::splat(pair.get())));
    }
}

/// Rearranges a [`Kernel16`]'s results, which are by lane, into one vector for each line.
#[inline(always)]
fn transposed<V: Lanes>(lanes: Dots16) -> [V; 2 * LANES] {
    let mut lines = [V::splat(0); 2 * LANES];
    for (group, lines) in lines.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        for (line, lane) in lines.iter_mut().zip(&lanes) {
            *line = V::from_array(lane[group]);
        }
        *lines = V::transpose(*lines);
    }
    lines
}
