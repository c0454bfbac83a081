//! From a panel's sums to its results: addend, rounding, saturation, and the ReLU, mask or logarithm.

use super::{
    lanes::{LANES, Lanes, Total},
    panel::{Panel, Run},
    plan::{Loop, Shifts},
};
use crate::{
    engine::golden::arithmetic::logarithm,
    graph::{Addend, Finish},
    numerics::{GUARD_BITS, Rounding, noise},
};

/// What a node's results come to.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub peak: u32,
    pub saturations: u64,
}

const NO_ADDEND: u8 = 0;
const EARLY_ADDEND: u8 = 1;
const LATE_ADDEND: u8 = 2;
const MASK: u8 = 3;

#[inline(always)]
pub fn finish<V: Lanes, T: Total<V>>(panel: &Panel, shifts: Shifts, key: u16) -> Tally {
    let (plan, scratch) = (panel.plan, panel.scratch);
    let addends = match &plan.addend {
        Some(addend) => panel.along_lines::<V>(addend, &scratch.operands[1]),
        None => Run::same(&scratch.offsets[0]),
    };
    if plan.log_offset.is_some() {
        return logarithms::<V, T>(panel, shifts, addends);
    }
    let offsets = if plan.node.rounding == Rounding::Stochastic && shifts.guard > 0 {
        fill_noise::<V>(panel, shifts.guard, key);
        Run::each(&scratch.offsets)
    } else {
        let half = 1 << shifts.guard >> 1;
        V::splat(if plan.node.rounding == Rounding::Nearest { half } else { 0 }).write(&scratch.offsets[0]);
        Run::same(&scratch.offsets[0])
    };
    match plan.node.addend {
        None => round::<V, T, NO_ADDEND>(panel, shifts, offsets, addends),
        Some(Addend::Mask(_)) => round::<V, T, MASK>(panel, shifts, offsets, addends),
        Some(_) if shifts.addend_is_late => round::<V, T, LATE_ADDEND>(panel, shifts, offsets, addends),
        Some(_) => round::<V, T, EARLY_ADDEND>(panel, shifts, offsets, addends),
    }
}

/// The top `guard` bits of each result's noise. Two lines share a block, one in each half of a lane.
#[inline(always)]
fn fill_noise<V: Lanes>(panel: &Panel, guard: i32, key: u16) {
    let (key, salt) = (V::splat(key.into()), V::splat(panel.plan.salt.into()));
    let (key, salt) = (key.pair_with(key), salt.pair_with(salt));
    let lanes = V::counting_from(panel.first_lane());
    let (lanes, first) = (lanes.pair_with(lanes), panel.lines.start as i32);
    let mut lines = V::splat(first).pair_with(V::splat(first + 1));
    let (two, kept) = (V::splat(2).pair_with(V::splat(2)), V::splat((1 << guard) - 1));
    for [even, odd] in &panel.scratch.offsets.as_chunks().0[..panel.lines.len().div_ceil(2)] {
        let (row, column) = panel.plan.out.lane_and_line(lanes, lines);
        let (mut x, mut y) = (column.xor(key), row.xor(salt));
        for _ in 0..noise::ROUNDS {
            x = x.rotate_halves_left(noise::BITS - noise::RIGHT).add_halves(y).xor(key);
            y = y.rotate_halves_left(noise::LEFT).xor(x);
        }
        x.shift_right(V::splat(16 - guard)).and(kept).write(even);
        x.shift_right(V::splat(32 - guard)).and(kept).write(odd);
        lines = lines.add_halves(two);
    }
}

/// A shift either way.
#[derive(Clone, Copy)]
struct Shift<V> {
    sign: V,
    left: V,
    right: V,
}

impl<V: Lanes> Shift<V> {
    #[inline(always)]
    fn new(left: i32, negate: bool) -> Self {
        Self {
            sign: V::splat(if negate { -1 } else { 1 }),
            left: V::splat(left.max(0)),
            right: V::splat((-left).max(0)),
        }
    }

    #[inline(always)]
    fn of_sum(panel: &Panel, shifts: Shifts) -> Self {
        Self::new(shifts.sum, panel.plan.terms.as_ref().is_some_and(|terms| terms.negate))
    }

    #[inline(always)]
    fn apply<T: Total<V>>(self, total: T) -> T {
        total.scale(self.sign, self.left).shift_right(self.right)
    }
}

#[inline(always)]
fn round<V: Lanes, T: Total<V>, const ADDEND: u8>(
    panel: &Panel,
    shifts: Shifts,
    offsets: Run,
    addends: Run,
) -> Tally {
    let (plan, zero) = (panel.plan, V::splat(0));
    let (sum_shift, addend_shift) =
        (Shift::<V>::of_sum(panel, shifts), Shift::<V>::new(shifts.addend, false));
    let (guard, low, high) =
        (V::splat(shifts.guard), V::splat(plan.format.min() as i32), V::splat(plan.format.max() as i32));
    let is_relu = plan.node.finish == Finish::Relu;

    // The lines that each lane has left to write.
    let lanes = V::counting_from(panel.first_lane());
    let ends = if plan.causal == Some((Loop::Line, Loop::Lane)) {
        lanes.add(V::splat(1))
    } else {
        V::splat(i32::MAX)
    };
    let mut remaining = ends.and(V::splat(panel.lane_count as i32).greater(lanes));

    let (mut peaks, mut saturations) = (zero, V::splat(panel.lines.len() as i32));
    let results = &panel.blocks[plan.out.block(panel.index, 0)..][panel.lines.clone()];
    for (turn, (result, sum)) in results.iter().zip(panel.scratch.sums.chunks_exact(T::BLOCKS)).enumerate() {
        let mut total = sum_shift.apply(T::load(sum)).add(T::widen(offsets.get(turn)));
        if ADDEND == EARLY_ADDEND {
            total = total.add(
                T::widen(addends.get(turn)).shift_left(addend_shift.left).shift_right(addend_shift.right),
            );
        }
        total = total.shift_right(guard);
        if ADDEND == LATE_ADDEND {
            total = total.add(T::widen(addends.get(turn)).shift_left(addend_shift.left));
        }
        let mut kept = remaining.greater(zero);
        if ADDEND == MASK {
            kept = V::select(addends.get::<V>(turn).equal(zero), zero, kept);
        }
        total = T::select(kept, total, T::widen(zero));
        if is_relu {
            total = total.max(T::widen(zero));
        }
        let (units, unchanged) = total.saturate(low, high);
        units.write(result);
        (peaks, saturations) = (peaks.widest(units), saturations.add(unchanged));
        remaining = remaining.add(V::splat(-1));
    }
    Tally {
        peak: peaks.to_array().into_iter().fold(0, |peak, lane| peak.max(lane as u32)),
        saturations: saturations.to_array().into_iter().fold(0, i32::wrapping_add) as u64,
    }
}

#[inline(always)]
fn logarithms<V: Lanes, T: Total<V>>(panel: &Panel, shifts: Shifts, addends: Run) -> Tally {
    let (plan, mut tally) = (panel.plan, Tally::default());
    let (Finish::Log { power, .. }, Some(offset)) = (plan.node.finish, plan.log_offset) else { return tally };
    debug_assert!(plan.node.rounding == Rounding::Floor);
    let (sum_shift, addend_shift) =
        (Shift::<V>::of_sum(panel, shifts), Shift::<V>::new(shifts.addend, false));
    let (limit, lanes) =
        (1 << (plan.format.bits + GUARD_BITS - 1), LANES.min(panel.lane_count - panel.first_lane()));

    let results = &panel.blocks[plan.out.block(panel.index, 0)..][panel.lines.clone()];
    for (turn, (result, sum)) in results.iter().zip(panel.scratch.sums.chunks_exact(T::BLOCKS)).enumerate() {
        let mut totals = sum_shift.apply(T::load(sum));
        if plan.addend.is_some() {
            totals = totals.add(addend_shift.apply(T::widen(addends.get(turn))));
        }
        V::splat(0).write(result);
        for (&total, cell) in totals.to_integers()[..lanes].iter().zip(&result.0) {
            let held = total.max(-limit).min(limit - 1);
            cell.set(logarithm(held, power, offset, panel.tables));
            tally.peak = tally.peak.max(cell.get().unsigned_abs());
            tally.saturations += u64::from(held != total);
        }
    }
    tally
}
