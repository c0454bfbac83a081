//! The inner loops of a matrix product, on packed operands: eight lanes by four, eight or sixteen lines.

use std::ops::Range;

use super::lanes::{Group, LANES, Lanes, Total};

/// For each lane of `a`, its dot products with the lines of two groups.
pub type SixteenLines = [[[i32; LANES]; 2]; LANES];
/// A kernel for processors whose vectors have sixteen lanes.
pub type Sixteen = fn(&[Group], [&[Group]; 2]) -> SixteenLines;

/// Shorter sums would not repay turning a [`Sixteen`]'s results.
const FEWEST_PAIRS_FOR_SIXTEEN: usize = if cfg!(test) { 2 } else { 16 };

/// The product of one digit of each operand, over one piece of the depth.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub a: &'a [Group],
    /// Each group of eight lines lies `stride` after the last.
    pub b: &'a [Group],
    pub stride: usize,
    pub lines: usize,
    /// At most this many pairs are summed in 32 bits before they are widened.
    pub chunk: usize,
    /// Its weight in a wide sum.
    pub shift: u32,
    /// Whether the sums hold an earlier part.
    pub adds: bool,
    pub sixteen: Option<Sixteen>,
}

#[inline(always)]
pub fn multiply<V: Lanes, T: Total<V>>(part: &Part, sums: &[Group]) {
    let sixteen = part.sixteen.filter(|_| part.chunk.min(part.a.len()) >= FEWEST_PAIRS_FOR_SIXTEEN);
    let mut line = 0;
    while line < part.lines {
        let (b, sums) = (&part.b[line / LANES * part.stride..], &sums[line * T::BLOCKS..]);
        line += match (part.lines - line, sixteen) {
            (9.., Some(sixteen)) => tile::<V, T, 16>(
                part,
                sums,
                #[inline(always)]
                |pairs| {
                    turned(sixteen(&part.a[pairs.clone()], [&b[pairs.clone()], &b[part.stride..][pairs]]))
                },
            ),
            (5.., _) => tile::<V, T, 8>(
                part,
                sums,
                #[inline(always)]
                |pairs| dots(&part.a[pairs.clone()], &b[pairs]),
            ),
            _ => tile::<V, T, 4>(
                part,
                sums,
                #[inline(always)]
                |pairs| dots(&part.a[pairs.clone()], &b[pairs]),
            ),
        };
    }
}

/// Gives the lines that it has done.
#[inline(always)]
fn tile<V: Lanes, T: Total<V>, const LINES: usize>(
    part: &Part,
    sums: &[Group],
    dots: impl Fn(Range<usize>) -> [V; LINES],
) -> usize {
    let (sums, pairs, mut done) = (&sums[..LINES * T::BLOCKS], part.a.len(), 0);
    while done < pairs {
        let end = if T::IS_NARROW { pairs } else { pairs.min(done + part.chunk) };
        let (dots, adds) = (dots(done..end), done > 0 || part.adds);
        for line in 0..LINES {
            let (dot, sum) = (T::widen(dots[line]), &sums[line * T::BLOCKS..]);
            let dot = if T::IS_NARROW { dot } else { dot.raised(part.shift) };
            if adds { T::load(sum).add(dot).store(sum) } else { dot.store(sum) }
        }
        done = end;
    }
    LINES
}

#[inline(always)]
pub fn dots<V: Lanes, const LINES: usize>(a: &[Group], b: &[Group]) -> [V; LINES] {
    let (mut sums, b) = ([V::splat(0); LINES], &b[..a.len()]);
    let ((twos, odd), (b_twos, b_odd)) = (a.as_chunks::<2>(), b.as_chunks::<2>());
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
fn add_pair<V: Lanes, const LINES: usize>(sums: &mut [V; LINES], a: &Group, b: &Group) {
    let a = V::read(a);
    for (sum, pair) in sums.iter_mut().zip(&b.0) {
        *sum = sum.add(a.multiply_pairs(V::splat(pair.get())));
    }
}

#[inline(always)]
fn turned<V: Lanes>(lanes: SixteenLines) -> [V; 2 * LANES] {
    let mut lines = [V::splat(0); 2 * LANES];
    for (group, lines) in lines.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        for (line, lane) in lines.iter_mut().zip(&lanes) {
            *line = V::from_array(lane[group]);
        }
        *lines = V::transpose(*lines);
    }
    lines
}
