//! The kernels that fill a panel's sums, but for matrix products.

use super::{
    lanes::{LANES, Lanes, Total},
    panel::Panel,
    plan::{Kernel, Loop, Terms},
};
use crate::{graph::Term, numerics::SCALE_FRACTION_BITS};

/// Every term but the one-hot one.
#[inline(always)]
pub fn of_terms<V: Lanes, T: Total<V>>(panel: &Panel, terms: &Terms) {
    let tables = panel.tables;
    let (log_fraction, exp2_fraction) = (tables.log_fraction as i32, tables.exp2_fraction() as i32);
    let (zero, raise) = (V::splat(0), V::splat((SCALE_FRACTION_BITS as i32) << log_fraction));
    match terms.term {
        Term::Product | Term::Max | Term::OneHot(_) => {
            fill::<V, T, V>(
                panel,
                terms,
                #[inline(always)]
                |b| b,
                #[inline(always)]
                |a, b| T::product(a, b),
            );
        }
        Term::Scale => fill::<V, T, [V; 3]>(
            panel,
            terms,
            #[inline(always)]
            |b| {
                let left = b.add(raise).shift_right(V::splat(log_fraction)).add(V::splat(-exp2_fraction));
                [b.look_up(&tables.exp2), left.max(zero), left.scale(V::splat(-1), zero).max(zero)]
            },
            #[inline(always)]
            |a, [mantissa, left, right]| T::product(a, mantissa).shift_left(left).shift_right(right),
        ),
        Term::Exp => fill::<V, T, V>(
            panel,
            terms,
            #[inline(always)]
            |b| b.add(raise),
            #[inline(always)]
            |a, b| {
                // Below the range, the count is negative, and so the power is zero.
                let raised = a.add(b).min(raise.add(raise).add(V::splat(-1)));
                let power =
                    raised.look_up(&tables.exp2).shift_left(raised.shift_right(V::splat(log_fraction)));
                T::widen(power.shift_right(V::splat(exp2_fraction)))
            },
        ),
        Term::Gelu | Term::GeluSlope => {
            let table = if terms.term == Term::Gelu { &tables.gelu_gate } else { &tables.gelu_slope };
            let (format, shift) = (tables.gelu_index, tables.gelu_index.fraction - terms.b_fraction);
            let (left, right) = (V::splat(shift.clamp(0, format.bits as i32)), V::splat((-shift).max(0)));
            let (low, high) = (V::splat(format.min() as i32), V::splat(format.max() as i32));
            fill::<V, T, V>(
                panel,
                terms,
                #[inline(always)]
                |b| {
                    // Saturating first keeps the left shift from overflowing.
                    let index =
                        b.shift_right(right).saturate(low, high).0.shift_left(left).saturate(low, high).0;
                    index.add(V::splat(-format.min() as i32)).look_up(table)
                },
                #[inline(always)]
                |a, factor| T::product(a, factor),
            );
        }
    }
}

/// A term is `apply(a, prepare(b))`, so that a `b` that does not change is prepared once.
#[inline(always)]
fn fill<V: Lanes, T: Total<V>, P: Copy>(
    panel: &Panel,
    terms: &Terms,
    prepare: impl Fn(V) -> P,
    apply: impl Fn(V, P) -> T,
) {
    let [a_room, b_room] = &panel.scratch.operands;
    let sums = panel.scratch.sums[..panel.lines.len() * T::BLOCKS].chunks_exact(T::BLOCKS);
    if terms.kernel == Kernel::Elementwise {
        let (a, b) = (panel.along_lines::<V>(&terms.a, a_room), panel.along_lines::<V>(&terms.b, b_room));
        if b.is_same() {
            let b = prepare(b.get(0));
            for (turn, sum) in sums.enumerate() {
                apply(a.get(turn), b).store(sum);
            }
        } else {
            for (turn, sum) in sums.enumerate() {
                apply(a.get(turn), prepare(b.get(turn))).store(sum);
            }
        }
        return;
    }

    let lanes = V::counting_from(panel.first_lane());
    for (line, sum) in panel.lines.clone().zip(sums) {
        let (a, b) =
            (panel.along_depth::<V>(&terms.a, line, a_room), panel.along_depth::<V>(&terms.b, line, b_room));
        let is_max = terms.term == Term::Max;
        // Every lane has the first depth of a `Max`.
        let mut total = if is_max { apply(a.get(0), prepare(b.get(0))) } else { T::widen(V::splat(0)) };
        for (turn, depth) in panel.depths.clone().enumerate() {
            let term = apply(a.get(turn), prepare(b.get(turn)));
            let next = if is_max { total.max(term) } else { total.add(term) };
            total = match panel.plan.causal {
                Some((Loop::Depth, _)) => T::select(V::splat(depth as i32).greater(lanes), total, next),
                Some((_, Loop::Depth)) => T::select(lanes.greater(V::splat(depth as i32)), total, next),
                _ => next,
            };
        }
        total.store(sum);
    }
}

/// The token gives the index of the loop `hot`, so that loop need not run. The sums must fit 32 bits.
#[inline(always)]
pub fn one_hot<V: Lanes, T: Total<V>>(panel: &Panel, terms: &Terms, hot: Loop) {
    let [narrow, room] = &panel.scratch.operands;
    let (narrow, lines) = (&narrow[..panel.lines.len()], panel.lines.clone());
    narrow.iter().for_each(
        #[inline(always)]
        |sum| V::splat(0).write(sum),
    );
    let token = |position| terms.a.place.cell(panel.blocks, position, 0).get() as usize;

    if terms.a.lane == Loop::Depth {
        // A scatter: each position adds a whole block to its token's line.
        debug_assert!(hot == Loop::Line && !terms.b.follows(Loop::Line));
        let b = panel.along_depth::<V>(&terms.b, 0, room);
        for (turn, depth) in panel.depths.clone().enumerate() {
            let sum = &narrow[token(depth) - lines.start];
            V::read(sum).add(b.get(turn)).write(sum);
        }
    } else {
        // Each lane has a token of its own.
        debug_assert!(terms.a.lane == Loop::Lane);
        for lane in panel.first_lane()..panel.lane_count.min(panel.first_lane() + LANES) {
            let token = token(lane);
            for line in if hot == Loop::Line { token..token + 1 } else { lines.clone() } {
                let index = [lane, line, token, 0];
                let b = terms.b.place.cell(
                    panel.blocks,
                    index[terms.b.lane as usize],
                    index[terms.b.line as usize],
                );
                narrow[line - lines.start].0[lane % LANES].set(b.get());
            }
        }
    }
    for (narrow, sum) in narrow.iter().zip(panel.scratch.sums.chunks_exact(T::BLOCKS)) {
        T::widen(V::read(narrow)).store(sum);
    }
}
