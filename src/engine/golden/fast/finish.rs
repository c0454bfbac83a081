//! From a panel's sums to its results: addend, rounding, saturation, and the ReLU, mask or logarithm.

use super::{
    bounds::{Joining, Shifts},
    lanes::{Group, LANES, Lanes, Total},
    panel::Panel,
    plan::Loop,
};
use crate::{
    engine::golden::arithmetic::logarithm,
    graph::Finish,
    numerics::{GUARD_BITS, Rounding, noise},
};

/// What a node's results come to.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub peak: u32,
    pub saturations: u64,
}

impl Tally {
    #[inline(always)]
    fn of_lanes<V: Lanes>(peaks: V, saturations: V) -> Self {
        Self { peak: peaks.largest(), saturations: saturations.to_array().into_iter().sum::<i32>() as u64 }
    }
}

#[inline(always)]
pub fn finish<V: Lanes, T: Total<V>>(panel: &Panel, shifts: &Shifts, key: u16) -> Tally {
    let (plan, room) = (panel.plan, &panel.scratch.operands[1]);
    let addends = match &plan.addend {
        Some(addend) => panel.along_lines::<V>(addend, room).spelt_out(panel.lines.len(), room),
        None => &room[..panel.lines.len()],
    };
    if plan.log_offset.is_some() {
        return logarithms::<V, T>(panel, shifts, addends);
    }
    let tally = if plan.rounding == Rounding::Stochastic && shifts.guard > 0 {
        fill_noise::<V>(panel, shifts.guard, key);
        let noise = &panel.scratch.offsets[..panel.lines.len()];
        round::<V, T>(
            panel,
            shifts,
            addends,
            #[inline(always)]
            |turn| V::read(&noise[turn]),
        )
    } else {
        let offset = V::splat(if plan.rounding == Rounding::Nearest { 1 << shifts.guard >> 1 } else { 0 });
        round::<V, T>(
            panel,
            shifts,
            addends,
            #[inline(always)]
            |_| offset,
        )
    };
    if T::IS_NARROW && i64::from(tally.peak) > plan.format.max() { saturate::<V>(panel) } else { tally }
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
    fn of_sum(panel: &Panel, shifts: &Shifts) -> Self {
        Self::new(shifts.sum, panel.plan.terms.as_ref().is_some_and(|terms| terms.negate))
    }

    #[inline(always)]
    fn apply<T: Total<V>>(self, total: T) -> T {
        total.scale(self.sign, self.left).shift_right(self.right)
    }
}

/// `offset` gives what rounding adds on each line.
#[inline(always)]
fn round<V: Lanes, T: Total<V>>(
    panel: &Panel,
    shifts: &Shifts,
    addends: &[Group],
    offset: impl Fn(usize) -> V,
) -> Tally {
    let (sum_shift, Shift { left, right, .. }) =
        (Shift::<V>::of_sum(panel, shifts), Shift::<V>::new(shifts.addend, false));
    let (guard, zero) = (V::splat(shifts.guard), V::splat(0));
    /// Each way for the addend to join gets a loop of its own.
    macro_rules! results {
        (|$total:ident, $addend:pat_param| $rounded:expr) => {
            write::<V, T>(
                panel,
                addends,
                #[inline(always)]
                |turn, sum, $addend| {
                    let $total = sum_shift.apply(sum).add(T::widen(offset(turn)));
                    $rounded
                },
            )
        };
    }
    match shifts.joining {
        Joining::None => results!(|total, _| total.shift_right(guard)),
        Joining::Early => results!(|total, addend| total
            .add(T::widen(addend).shift_left(left).shift_right(right))
            .shift_right(guard)),
        Joining::Late => {
            results!(|total, addend| total.shift_right(guard).add(T::widen(addend).shift_left(left)))
        }
        Joining::Mask => {
            results!(|total, mask| T::select(mask.equal(zero), T::widen(zero), total.shift_right(guard)))
        }
    }
}

/// Writes `rounded(turn, sum, addend)` where a result exists, and zero elsewhere.
/// Narrow results are left for [`saturate`], since their peak mostly shows that there is nothing to do.
#[inline(always)]
fn write<V: Lanes, T: Total<V>>(
    panel: &Panel,
    addends: &[Group],
    rounded: impl Fn(usize, T, V) -> T,
) -> Tally {
    let (plan, results, zero) = (panel.plan, panel.results(), V::splat(0));
    let (sums, addends) = (&panel.scratch.sums[..results.len() * T::BLOCKS], &addends[..results.len()]);
    let (low, high) = limits::<V>(panel);

    // The lines that each lane has left to write.
    let lanes = V::counting_from(panel.first_lane());
    let ends = if plan.causal == Some((Loop::Line, Loop::Lane)) {
        lanes.add(V::splat(1))
    } else {
        V::splat(i32::MAX)
    };
    let mut remaining = ends.and(V::splat(panel.lane_count as i32).greater(lanes));

    let (mut peaks, mut saturations) = (zero, zero);
    for turn in 0..results.len() {
        let mut total = rounded(turn, T::load(&sums[turn * T::BLOCKS..]), V::read(&addends[turn]));
        if plan.finish == Finish::Relu {
            total = total.max(T::widen(zero));
        }
        total = T::select(remaining.greater(zero), total, T::widen(zero));
        let (units, unchanged) =
            if T::IS_NARROW { (total.wrapped(), V::splat(-1)) } else { total.saturate(low, high) };
        units.write(&results[turn]);
        (peaks, saturations) = (peaks.widest(units), saturations.add(unchanged).add(V::splat(1)));
        remaining = remaining.add(V::splat(-1));
    }
    Tally::of_lanes(peaks, saturations)
}

#[inline(always)]
fn saturate<V: Lanes>(panel: &Panel) -> Tally {
    let ((low, high), mut peaks, mut saturations) = (limits::<V>(panel), V::splat(0), V::splat(0));
    for result in panel.results() {
        let (units, unchanged) = V::read(result).saturate(low, high);
        units.write(result);
        (peaks, saturations) = (peaks.widest(units), saturations.add(unchanged).add(V::splat(1)));
    }
    Tally::of_lanes(peaks, saturations)
}

#[inline(always)]
fn limits<V: Lanes>(panel: &Panel) -> (V, V) {
    (V::splat(panel.plan.format.min() as i32), V::splat(panel.plan.format.max() as i32))
}

#[inline(always)]
fn logarithms<V: Lanes, T: Total<V>>(panel: &Panel, shifts: &Shifts, addends: &[Group]) -> Tally {
    let (plan, mut tally) = (panel.plan, Tally::default());
    let (Finish::Log { power, .. }, Some(offset)) = (plan.finish, plan.log_offset) else { return tally };
    debug_assert!(plan.rounding == Rounding::Floor);
    let (sum_shift, addend_shift) =
        (Shift::<V>::of_sum(panel, shifts), Shift::<V>::new(shifts.addend, false));
    let (limit, lanes) =
        (1 << (plan.format.bits + GUARD_BITS - 1), LANES.min(panel.lane_count - panel.first_lane()));

    for (turn, (result, sum)) in
        panel.results().iter().zip(panel.scratch.sums.chunks_exact(T::BLOCKS)).enumerate()
    {
        let mut totals = sum_shift.apply(T::load(sum));
        if plan.addend.is_some() {
            totals = totals.add(addend_shift.apply(T::widen(V::read(&addends[turn]))));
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
