//! The kernels that fill a panel's sums, but for matrix products.

use super::{
    formulas::Formula,
    lanes::{Group, LANES, Lanes, Total},
    panel::{Panel, Run},
    plan::{Kernel, Loop, Plan, Terms},
};
use crate::graph::Term;

/// Gives `$body` the formula of any term but the one-hot one.
macro_rules! with_formula {
    ($terms:expr, $tables:expr, |$formula:ident| $body:expr) => {{
        use $crate::{engine::golden::fast::formulas, graph::Term};
        match $terms.term {
            Term::Product | Term::Max | Term::OneHot(_) => {
                let $formula = formulas::Product;
                $body
            }
            Term::Scale => {
                let $formula = formulas::Scale::new($tables);
                $body
            }
            Term::Exp => {
                let $formula = formulas::Exp::new($tables);
                $body
            }
            Term::Gelu | Term::GeluSlope => {
                let $formula = formulas::Gelu::new($tables, $terms);
                $body
            }
        }
    }};
}
pub(super) use with_formula;

#[inline(always)]
pub fn fill<V: Lanes, T: Total<V>>(panel: &Panel, terms: &Terms, term: impl Formula<V>) {
    let ([a_room, b_room], count) = (&panel.scratch.operands, panel.lines.len());
    if terms.kernel == Kernel::Elementwise {
        let a = panel.along_lines::<V>(&terms.a, a_room).spelt_out(count, a_room);
        return each::<V, T>(a, panel.along_lines(&terms.b, b_room), panel.sums, term);
    }
    for (line, sum) in panel.lines.clone().zip(panel.sums.chunks_exact(T::BLOCKS)) {
        let a = panel.along_depth::<V>(&terms.a, line, a_room).spelt_out(panel.depths().len(), a_room);
        let b = panel.along_depth(&terms.b, line, b_room);
        total::<V, T>(panel.plan, terms, panel.first_lane(), a, b, term).store(sum);
    }
}

/// One term for each block of `a`.
#[inline(always)]
pub fn each<V: Lanes, T: Total<V>>(a: &[Group], b: Run<V>, sums: &[Group], term: impl Formula<V>) {
    let pairs = a.iter().zip(sums[..a.len() * T::BLOCKS].chunks_exact(T::BLOCKS));
    match b {
        Run::Same(b) => {
            let b = term.prepare(b);
            for (a, sum) in pairs {
                term.apply::<T>(V::read(a), b).store(sum);
            }
        }
        Run::Each(b) => {
            for ((a, sum), b) in pairs.zip(&b[..a.len()]) {
                term.apply::<T>(V::read(a), term.prepare(V::read(b))).store(sum);
            }
        }
    }
}

/// The terms of all blocks of `a` in one.
#[inline(always)]
pub fn total<V: Lanes, T: Total<V>>(
    plan: &Plan,
    terms: &Terms,
    first_lane: usize,
    a: &[Group],
    b: Run<V>,
    term: impl Formula<V>,
) -> T {
    match b {
        Run::Same(b) => {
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
        Run::Each(b) => {
            let b = &b[..a.len()];
            reduce(
                plan,
                terms,
                first_lane,
                a,
                #[inline(always)]
                |a, turn| term.apply::<T>(a, term.prepare(V::read(&b[turn]))),
            )
        }
    }
}

/// The sum or the largest of `term(a[turn], turn)`, over the depths that each lane has.
#[inline(always)]
fn reduce<V: Lanes, T: Total<V>>(
    plan: &Plan,
    terms: &Terms,
    first_lane: usize,
    a: &[Group],
    term: impl Fn(V, usize) -> T,
) -> T {
    // What a missing depth gives in place of its term. Every lane has the first depth of a `Max`.
    let is_max = terms.term == Term::Max;
    let neutral = if is_max { term(V::read(&a[0]), 0) } else { T::widen(V::splat(0)) };
    let mut total = neutral;
    // The causal mask parts the lanes only at the depths of their own positions: the first eight, or the last.
    let (own, mut distance) = (a.len().min(LANES), V::counting_from(0));
    let (shared, parted) = match plan.causal {
        Some((Loop::Lane, Loop::Depth)) => {
            distance = distance.negated();
            (own..a.len(), 0..own)
        }
        Some((Loop::Depth, Loop::Lane)) => {
            let first = first_lane.min(a.len());
            (0..first, first..a.len())
        }
        _ => (0..a.len(), 0..0),
    };
    let shared = shared.clone().zip(&a[shared]);
    if is_max {
        for (turn, a) in shared {
            total = total.max(term(V::read(a), turn));
        }
    } else {
        for (turn, a) in shared {
            total = total.add(term(V::read(a), turn));
        }
    }
    let step = V::splat(if plan.causal == Some((Loop::Lane, Loop::Depth)) { 1 } else { -1 });
    for turn in parted {
        let term = T::select(distance.greater(V::splat(-1)), term(V::read(&a[turn]), turn), neutral);
        total = if is_max { total.max(term) } else { total.add(term) };
        distance = distance.add(step);
    }
    total
}

/// The token gives the index of the loop `hot`, so that loop need not run. The sums must fit 32 bits.
#[inline(always)]
pub fn one_hot<V: Lanes, T: Total<V>>(panel: &Panel, terms: &Terms, hot: Loop) {
    let [narrow, room] = &panel.scratch.operands;
    let narrow = &narrow[..panel.lines.end];
    narrow.iter().for_each(
        #[inline(always)]
        |sum| V::splat(0).write(sum),
    );
    let token = |position| terms.a.place.cell(panel.blocks, position, 0).get() as usize;

    if terms.a.lane == Loop::Depth {
        // A scatter: each position adds a whole block to its token's line.
        debug_assert!(hot == Loop::Line && !terms.b.follows(Loop::Line));
        let b = panel.along_depth::<V>(&terms.b, 0, room).spelt_out(panel.depths().len(), room);
        for (b, depth) in b.iter().zip(panel.depths()) {
            let sum = &narrow[token(depth)];
            V::read(sum).add(V::read(b)).write(sum);
        }
    } else {
        // Each lane has a token of its own.
        debug_assert!(terms.a.lane == Loop::Lane);
        for lane in panel.first_lane()..panel.lane_count.min(panel.first_lane() + LANES) {
            let token = token(lane);
            let (place, sums) = (terms.b.place, narrow.iter().map(|sum| &sum.0[lane % LANES]));
            match (hot, terms.b.lane) {
                // A label, from the lane's own weight.
                (Loop::Line, _) => narrow[token].0[lane % LANES].set(place.cell(panel.blocks, lane, 0).get()),
                // The token's row of an embedding.
                _ if place.is_packed => {
                    sums.zip(0..).for_each(|(sum, line)| sum.set(place.get(panel.blocks, token, line)))
                }
                (_, Loop::Line) => {
                    for (index, sums) in narrow.chunks(LANES).enumerate() {
                        for (sum, cell) in sums.iter().zip(&panel.blocks[place.block(index, token)].0) {
                            sum.0[lane % LANES].set(cell.get());
                        }
                    }
                }
                // The token's element of the lane's own row.
                _ => sums.for_each(|sum| sum.set(place.cell(panel.blocks, lane, token).get())),
            }
        }
    }
    for (narrow, sum) in narrow.iter().zip(panel.sums.chunks_exact(T::BLOCKS)) {
        T::widen(V::read(narrow)).store(sum);
    }
}
