//! The kernels that fill a panel's sums, but for matrix products.

use super::{
    formulas::{Exp, Formula, Gelu, Product, Scale},
    lanes::{Group, LANES, Lanes, Total, kernel},
    panel::{Panel, Run},
    plan::{Kernel, Loop, Terms},
};
use crate::graph::Term;

/// Every term but the one-hot one.
#[inline(always)]
pub fn of_terms<V: Lanes, T: Total<V>>(panel: &Panel, terms: &Terms) {
    match terms.term {
        Term::Product | Term::Max | Term::OneHot(_) => kernel!(V, fill::<V, T>(panel, terms, Product)),
        Term::Scale => kernel!(V, fill::<V, T>(panel, terms, Scale(panel.tables))),
        Term::Exp => kernel!(V, fill::<V, T>(panel, terms, Exp(panel.tables))),
        Term::Gelu | Term::GeluSlope => {
            kernel!(V, fill::<V, T>(panel, terms, Gelu::new(panel.tables, terms)))
        }
    }
}

#[inline(always)]
fn fill<V: Lanes, T: Total<V>>(panel: &Panel, terms: &Terms, term: impl Formula<V>) {
    let [a_room, b_room] = &panel.scratch.operands;
    let sums = panel.sums[..panel.lines.len() * T::BLOCKS].chunks_exact(T::BLOCKS);
    if terms.kernel == Kernel::Elementwise {
        let a = panel.along_lines::<V>(&terms.a, a_room).spelt_out(sums.len(), a_room);
        match panel.along_lines(&terms.b, b_room) {
            Run::Same(b) => {
                let b = term.prepare(b);
                for (a, sum) in a.iter().zip(sums) {
                    term.apply::<T>(V::read(a), b).store(sum);
                }
            }
            Run::Each(b) => {
                for ((a, b), sum) in a.iter().zip(b).zip(sums) {
                    term.apply::<T>(V::read(a), term.prepare(V::read(b))).store(sum);
                }
            }
        }
        return;
    }
    for (line, sum) in panel.lines.clone().zip(sums) {
        let a = panel.along_depth::<V>(&terms.a, line, a_room).spelt_out(panel.depths().len(), a_room);
        let total: T = match panel.along_depth(&terms.b, line, b_room) {
            Run::Same(b) => {
                let b = term.prepare(b);
                reduce(
                    panel,
                    terms,
                    a,
                    #[inline(always)]
                    |a, _| term.apply::<T>(a, b),
                )
            }
            Run::Each(b) => reduce(
                panel,
                terms,
                a,
                #[inline(always)]
                |a, turn| term.apply::<T>(a, term.prepare(V::read(&b[turn]))),
            ),
        };
        total.store(sum);
    }
}

/// The sum or the largest of `term(a[turn], turn)`, over the depths that each lane has.
#[inline(always)]
fn reduce<V: Lanes, T: Total<V>>(
    panel: &Panel,
    terms: &Terms,
    a: &[Group],
    term: impl Fn(V, usize) -> T,
) -> T {
    // A lane has the depths above `before` and below `after`.
    let (lanes, one) = (V::counting_from(panel.first_lane()), V::splat(1));
    let before = if panel.plan.causal == Some((Loop::Lane, Loop::Depth)) {
        lanes.add(V::splat(-1))
    } else {
        V::splat(-1)
    };
    let after = if panel.plan.causal == Some((Loop::Depth, Loop::Lane)) {
        lanes.add(one)
    } else {
        V::splat(i32::MAX)
    };
    let mut depth = V::splat(panel.depths().start as i32);

    // What a missing depth gives in place of its term. Every lane has the first depth of a `Max`.
    let is_max = terms.term == Term::Max;
    let neutral = if is_max { term(V::read(&a[0]), 0) } else { T::widen(V::splat(0)) };
    let mut total = neutral;
    for (turn, a) in a.iter().enumerate() {
        let term =
            T::select(depth.greater(before).and(after.greater(depth)), term(V::read(a), turn), neutral);
        total = if is_max { total.max(term) } else { total.add(term) };
        depth = depth.add(one);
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
                    sums.zip(0..).for_each(|(sum, line)| sum.set(place.cell(panel.blocks, line, token).get()))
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
