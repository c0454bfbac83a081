//! From a panel's sums to its results: addend, rounding, saturation, and the ReLU, mask or logarithm.

use super::{
    bounds::Joining,
    lanes::{Group, LANES, Lanes, Total, kernel},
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

impl std::ops::AddAssign for Tally {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = Self { peak: self.peak.max(other.peak), saturations: self.saturations + other.saturations };
    }
}

impl Tally {
    /// `unchanged` is a mask.
    #[inline(always)]
    fn count<V: Lanes>(&mut self, unchanged: V) {
        self.saturations += (LANES as i32 + unchanged.to_array().into_iter().sum::<i32>()) as u64;
    }
}

#[inline(always)]
pub fn finish<V: Lanes, T: Total<V>>(panel: &Panel) -> Tally {
    kernel!(V, {
        let (plan, room, guard) = (panel.plan, &panel.scratch.operands[1], panel.shifts.guard);
        let addends = match &plan.addend {
            Some(addend) => panel.along_lines::<V>(addend, room).spelt_out(panel.lines.len(), room),
            None => &room[..panel.lines.len()],
        };
        if plan.log_offset.is_some() {
            return kernel!(V, logarithms::<V, T>(panel, addends));
        }
        let tally = if plan.rounding == Rounding::Stochastic && guard > 0 {
            fill_noise::<V>(panel, guard as u32);
            let noise = &panel.scratch.offsets[..panel.lines.len()];
            round::<V, T>(
                panel,
                addends,
                #[inline(always)]
                |turn| V::read(&noise[turn]),
            )
        } else {
            let offset = V::splat(if plan.rounding == Rounding::Nearest { 1 << guard >> 1 } else { 0 });
            round::<V, T>(
                panel,
                addends,
                #[inline(always)]
                |_| offset,
            )
        };
        if T::IS_NARROW && i64::from(tally.peak) > plan.format.max() { saturate::<V>(panel) } else { tally }
    })
}

/// The top `guard` bits of each result's noise. Two lines share a block, one in each half of a lane.
#[inline(always)]
fn fill_noise<V: Lanes>(panel: &Panel, guard: u32) {
    let (key, salt) = (V::splat(panel.key.into()), V::splat(panel.plan.salt.into()));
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
        x.lowered(16 - guard).and(kept).write(even);
        x.lowered(32 - guard).and(kept).write(odd);
        lines = lines.add_halves(two);
    }
}

/// To the left if `shift` is positive.
#[inline(always)]
fn shifted<V: Lanes, T: Total<V>>(total: T, shift: i32) -> T {
    match shift {
        0 => total,
        1.. => total.raised(shift as u32),
        _ => total.lowered(shift.unsigned_abs()),
    }
}

/// `offset` gives what rounding adds on each line.
#[inline(always)]
fn round<V: Lanes, T: Total<V>>(panel: &Panel, addends: &[Group], offset: impl Fn(usize) -> V) -> Tally {
    let (shifts, all) = (*panel.shifts, V::splat(-1));
    // This is rare, and so has a loop of its own.
    if shifts.sum > 0 {
        for sum in panel.sums[..addends.len() * T::BLOCKS].chunks_exact(T::BLOCKS) {
            T::load(sum).raised(shifts.sum as u32).store(sum);
        }
    }
    let (right, guard) = ((-shifts.sum).max(0) as u32, shifts.guard as u32);
    /// Each way for the addend to join gets a loop of its own.
    macro_rules! results {
        (|$total:ident, $addend:pat_param| $rounded:expr) => {
            write::<V, T>(
                panel,
                addends,
                #[inline(always)]
                |turn, sum, $addend| {
                    let $total = if shifts.negate { sum.negated() } else { sum }
                        .lowered(right)
                        .add(T::widen(offset(turn)));
                    $rounded
                },
            )
        };
    }
    match shifts.joining {
        Joining::None => results!(|total, _| (total.lowered(guard), all)),
        Joining::Early => results!(|total, addend| (
            total.add(shifted(T::widen(addend), shifts.addend)).lowered(guard),
            all
        )),
        Joining::Late if shifts.addend == 0 => {
            results!(|total, addend| (total.lowered(guard).add(T::widen(addend)), all))
        }
        Joining::Late => results!(|total, addend| (
            total.lowered(guard).add(T::widen(addend).raised(shifts.addend as u32)),
            all
        )),
        Joining::Mask => results!(|total, mask| (total.lowered(guard), mask.equal(V::splat(0)).xor(all))),
    }
}

/// Writes what `rounded(turn, sum, addend)` gives, where its mask is set and a result exists; and zero elsewhere.
/// Narrow results are left for [`saturate`], since their peak mostly shows that there is nothing to do.
#[inline(always)]
fn write<V: Lanes, T: Total<V>>(
    panel: &Panel,
    addends: &[Group],
    rounded: impl Fn(usize, T, V) -> (T, V),
) -> Tally {
    let (plan, results, zero) = (panel.plan, panel.results(), V::splat(0));
    let (sums, addends) = (&panel.sums[..results.len() * T::BLOCKS], &addends[..results.len()]);
    let (is_relu, bits) = (plan.finish == Finish::Relu, plan.format.bits);
    let least = V::splat(if is_relu { 0 } else { i32::MIN });

    // The lines that each lane has left to write.
    let lanes = V::counting_from(panel.first_lane());
    let is_causal = plan.causal == Some((Loop::Line, Loop::Lane));
    let ends = if is_causal { lanes.add(V::splat(1 - panel.lines.start as i32)) } else { V::splat(i32::MAX) };
    let mut remaining = ends.and(V::splat(panel.lane_count as i32).greater(lanes));

    let (mut peaks, mut tally) = (zero, Tally::default());
    for turn in 0..results.len() {
        let (total, mask) = rounded(turn, T::load(&sums[turn * T::BLOCKS..]), V::read(&addends[turn]));
        let exists = remaining.greater(zero).and(mask);
        let units = if T::IS_NARROW || total.fits(bits) {
            total.wrapped().max(least).and(exists)
        } else {
            let ((low, high), zero) = (limits::<V>(panel), T::widen(zero));
            let (units, unchanged) =
                T::select(exists, if is_relu { total.max(zero) } else { total }, zero).saturate(low, high);
            tally.count(unchanged);
            units
        };
        units.write(&results[turn]);
        (peaks, remaining) = (peaks.widest(units), remaining.add(V::splat(-1)));
    }
    Tally { peak: peaks.largest(), ..tally }
}

#[inline(always)]
fn saturate<V: Lanes>(panel: &Panel) -> Tally {
    let ((low, high), mut peaks, mut tally) = (limits::<V>(panel), V::splat(0), Tally::default());
    for result in panel.results() {
        let (units, unchanged) = V::read(result).saturate(low, high);
        units.write(result);
        peaks = peaks.widest(units);
        if !panel.plan.quiet {
            tally.count(unchanged);
        }
    }
    Tally { peak: peaks.largest(), ..tally }
}

#[inline(always)]
fn limits<V: Lanes>(panel: &Panel) -> (V, V) {
    (V::splat(panel.plan.format.min() as i32), V::splat(panel.plan.format.max() as i32))
}

#[inline(always)]
fn logarithms<V: Lanes, T: Total<V>>(panel: &Panel, addends: &[Group]) -> Tally {
    let (plan, shifts, mut tally) = (panel.plan, panel.shifts, Tally::default());
    let (Finish::Log { power, .. }, Some(offset)) = (plan.finish, plan.log_offset) else { return tally };
    debug_assert!(plan.rounding == Rounding::Floor);
    let (limit, lanes) =
        (1 << (plan.format.bits + GUARD_BITS - 1), LANES.min(panel.lane_count - panel.first_lane()));

    for (turn, (result, sum)) in panel.results().iter().zip(panel.sums.chunks_exact(T::BLOCKS)).enumerate() {
        let sum = T::load(sum);
        let mut totals = shifted(if shifts.negate { sum.negated() } else { sum }, shifts.sum);
        if plan.addend.is_some() {
            totals = totals.add(shifted(T::widen(V::read(&addends[turn])), shifts.addend));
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
