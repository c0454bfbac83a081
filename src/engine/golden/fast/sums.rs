//! The kernels that compute a tile's sums, for every node but a matrix product.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*. A
//! tensor is stored in vectors of eight integers: one coordinate runs across the *lanes* of the vectors, and the
//! other counts *lines*. A *tile* is a range of lines of eight lanes of the result.

use super::{
    formulas::Formula,
    lanes::{Accumulator, LANES, Lanes, Vector},
    plan::{Kernel, NodeLoop, NodePlan, SumPlan},
    tile::{OperandValues, PanelTile},
};
use crate::graph::Term;

/// Evaluates `$body` with `$formula` bound to the [`Formula`] of a term, so that `$body` is compiled for each
/// formula. One-hot terms do not come here: [`one_hot`] computes them.
macro_rules! with_formula {
    ($terms:expr, $tables:expr, |$formula:ident| $body:expr) => {{
        use $crate::{engine::golden::fast::formulas, graph::Term};
        match $terms.term {
            Term::Product | Term::Max | Term::OneHot(_) => {
                let $formula = formulas::ProductFormula;
                $body
            }
            Term::Scale => {
                let $formula = formulas::ScaleFormula::new($tables);
                $body
            }
            Term::Exp => {
                let $formula = formulas::ExpFormula::new($tables);
                $body
            }
            Term::Gelu | Term::GeluSlope => {
                let $formula = formulas::GeluFormula::new($tables, $terms);
                $body
            }
            _ => unreachable!("fixed point has no such term"),
        }
    }};
}
pub(super) use with_formula;

/// Computes the sums of an element-wise node or a reduction.
#[inline(always)]
pub fn fill<V: Lanes, T: Accumulator<V>>(tile: &PanelTile, terms: &SumPlan, term: impl Formula<V>) {
    let [a_buffer, b_buffer] = &tile.scratch.operands;
    let count = tile.lines.len();
    if terms.kernel == Kernel::Elementwise {
        let a = tile.along_lines::<V>(&terms.a, a_buffer).to_slice(count, a_buffer);
        return each::<V, T>(a, tile.along_lines(&terms.b, b_buffer), tile.sums, term);
    }
    for (line, sum) in tile.lines.clone().zip(tile.sums.chunks_exact(T::VECTORS)) {
        let a = tile.along_depth::<V>(&terms.a, line, a_buffer).to_slice(tile.depths().len(), a_buffer);
        let b = tile.along_depth(&terms.b, line, b_buffer);
        total::<V, T>(tile.plan, terms, tile.first_lane(), a, b, term).store(sum);
    }
}

/// Writes one term to `sums` for each vector of `a`.
#[inline(always)]
pub fn each<V: Lanes, T: Accumulator<V>>(
    a: &[Vector],
    b: OperandValues<V>,
    sums: &[Vector],
    term: impl Formula<V>,
) {
    let pairs = a.iter().zip(sums[..a.len() * T::VECTORS].chunks_exact(T::VECTORS));
    match b {
        OperandValues::Same(b) => {
            let b = term.prepare(b);
            for (a, sum) in pairs {
                term.apply::<T>(V::read(a), b).store(sum);
            }
        }
        OperandValues::Each(b) => {
            for ((a, sum), b) in pairs.zip(&b[..a.len()]) {
                term.apply::<T>(V::read(a), term.prepare(V::read(b))).store(sum);
            }
        }
    }
}

/// Reduces the terms of all vectors of `a` to one sum or maximum in each lane.
#[inline(always)]
pub fn total<V: Lanes, T: Accumulator<V>>(
    plan: &NodePlan,
    terms: &SumPlan,
    first_lane: usize,
    a: &[Vector],
    b: OperandValues<V>,
    term: impl Formula<V>,
) -> T {
    match b {
        OperandValues::Same(b) => {
            let b = term.prepare(b);
            reduce(
                plan,
                terms,
                first_lane,
                a,
                #[inline(always)]
                |a, _| term.apply::<T>(a, b),
            )
        }
        OperandValues::Each(b) => {
            let b = &b[..a.len()];
            reduce(
                plan,
                terms,
                first_lane,
                a,
                #[inline(always)]
                |a, iteration| term.apply::<T>(a, term.prepare(V::read(&b[iteration]))),
            )
        }
    }
}

/// The sum or the maximum of `term(a[iteration], iteration)`, over the depths that the causal mask leaves for each lane.
#[inline(always)]
fn reduce<V: Lanes, T: Accumulator<V>>(
    plan: &NodePlan,
    terms: &SumPlan,
    first_lane: usize,
    a: &[Vector],
    term: impl Fn(V, usize) -> T,
) -> T {
    // A masked depth gives `neutral` in place of its term. For a maximum that is the first depth's term, which no
    // lane has masked.
    let is_max = terms.term == Term::Max;
    let neutral = if is_max { term(V::read(&a[0]), 0) } else { T::widen(V::splat(0)) };
    let mut total = neutral;
    // The eight lanes are masked differently only at the eight depths that are their own positions, which come
    // first or last. The other depths are `shared` by all lanes. A lane has a depth if its `distance` is not
    // negative.
    let own = a.len().min(LANES);
    let mut distance = V::counting_from(0);
    let (shared, masked) = match plan.causal {
        Some((NodeLoop::Lane, NodeLoop::Depth)) => {
            distance = distance.negated();
            (own..a.len(), 0..own)
        }
        Some((NodeLoop::Depth, NodeLoop::Lane)) => {
            let first = first_lane.min(a.len());
            (0..first, first..a.len())
        }
        _ => (0..a.len(), 0..0),
    };
    let shared = shared.clone().zip(&a[shared]);
    if is_max {
        for (iteration, a) in shared {
            total = total.max(term(V::read(a), iteration));
        }
    } else {
        for (iteration, a) in shared {
            total = total.add(term(V::read(a), iteration));
        }
    }
    let step = V::splat(if plan.causal == Some((NodeLoop::Lane, NodeLoop::Depth)) { 1 } else { -1 });
    for iteration in masked {
        let term =
            T::select(distance.greater(V::splat(-1)), term(V::read(&a[iteration]), iteration), neutral);
        total = if is_max { total.max(term) } else { total.add(term) };
        distance = distance.add(step);
    }
    total
}

/// Computes a one-hot sum, which must fit 32 bits. The term is zero unless the index of the loop `hot` equals the
/// token, so the kernel goes straight to that index.
#[inline(always)]
pub fn one_hot<V: Lanes, T: Accumulator<V>>(tile: &PanelTile, terms: &SumPlan, hot: NodeLoop) {
    let [sums32, buffer] = &tile.scratch.operands;
    let sums32 = &sums32[..tile.lines.end];
    sums32.iter().for_each(
        #[inline(always)]
        |sum| V::splat(0).write(sum),
    );
    let token = |position| terms.a.place.cell(tile.vectors, position, 0).get() as usize;

    if terms.a.lane == NodeLoop::Depth {
        // The gradient of an embedding: each position adds its vector of `b` to the line of its token.
        debug_assert!(hot == NodeLoop::Line && !terms.b.follows(NodeLoop::Line));
        let b = tile.along_depth::<V>(&terms.b, 0, buffer).to_slice(tile.depths().len(), buffer);
        for (b, depth) in b.iter().zip(tile.depths()) {
            let sum = &sums32[token(depth)];
            V::read(sum).add(V::read(b)).write(sum);
        }
    } else {
        // Each lane has a token of its own.
        debug_assert!(terms.a.lane == NodeLoop::Lane);
        for lane in tile.first_lane()..tile.lane_count.min(tile.first_lane() + LANES) {
            let token = token(lane);
            let place = terms.b.place;
            let sums = sums32.iter().map(|sum| &sum.0[lane % LANES]);
            match (hot, terms.b.lane) {
                // A one-hot target: the token's line gets the lane's own element of `b`.
                (NodeLoop::Line, _) => {
                    sums32[token].0[lane % LANES].set(place.cell(tile.vectors, lane, 0).get())
                }
                // An embedding: the lane gets the token's row of `b`, which is stored packed here and unpacked in
                // the next arm.
                _ if place.is_packed => {
                    sums.zip(0..).for_each(|(sum, line)| sum.set(place.get(tile.vectors, token, line)))
                }
                (_, NodeLoop::Line) => {
                    for (index, sums) in sums32.chunks(LANES).enumerate() {
                        for (sum, cell) in sums.iter().zip(&tile.vectors[place.address(index, token)].0) {
                            sum.0[lane % LANES].set(cell.get());
                        }
                    }
                }
                // A gather: the lane gets the token's element of its own row of `b`.
                _ => sums.for_each(|sum| sum.set(place.cell(tile.vectors, lane, token).get())),
            }
        }
    }
    for (sums32, sum) in sums32.iter().zip(tile.sums.chunks_exact(T::VECTORS)) {
        T::widen(V::read(sums32)).store(sum);
    }
}
