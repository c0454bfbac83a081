//! From a panel's sums to its results: addend, rounding, saturation, and the ReLU, mask or logarithm.

use super::{
    bounds::Joining,
    lanes::{Group, LANES, Lanes, Total, kernel},
    panel::Work,
    plan::Loop,
};
use crate::{
    engine::golden::arithmetic::logarithm_by,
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

/// Some lines of a panel, whose sums are ready.
#[derive(Clone, Copy)]
pub struct Sheet<'a> {
    pub work: &'a Work<'a>,
    pub first_lane: usize,
    pub first_line: usize,
    pub results: &'a [Group],
    pub sums: &'a [Group],
    pub addends: &'a [Group],
    /// Room for its noise.
    pub offsets: &'a [Group],
}

#[inline(always)]
pub fn finish<V: Lanes, T: Total<V>>(sheet: Sheet) -> Tally {
    let (plan, guard) = (sheet.work.plan, sheet.work.shifts.guard);
    if plan.log_offset.is_some() {
        return kernel!(V, move logarithms::<V, T>(sheet));
    }
    let tally = if plan.rounding == Rounding::Stochastic && guard > 0 {
        match plan.out.rows_in_lanes {
            true => fill_noise::<V, true>(sheet, guard as u32),
            false => fill_noise::<V, false>(sheet, guard as u32),
        }
        let noise = &sheet.offsets[..sheet.results.len()];
        round::<V, T>(
            sheet,
            #[inline(always)]
            |turn| V::read(&noise[turn]),
        )
    } else {
        let offset = V::splat(sheet.work.shifts.offset);
        round::<V, T>(
            sheet,
            #[inline(always)]
            |_| offset,
        )
    };
    if T::IS_NARROW && tally.peak >> (plan.format.bits - 1) > 0 {
        return kernel!(V, move saturate::<V>(sheet));
    }
    tally
}

/// The top `guard` bits of each result's noise. Two lines share a block, one in each half of a lane.
#[inline(always)]
fn fill_noise<V: Lanes, const ROWS_IN_LANES: bool>(sheet: Sheet, guard: u32) {
    let (key, salt) = (V::splat(sheet.work.key.into()), V::splat(sheet.work.plan.salt.into()));
    let (key, salt) = (key.pair_with(key), salt.pair_with(salt));
    let lanes = V::counting_from(sheet.first_lane);
    let (lanes, first) = (lanes.pair_with(lanes), sheet.first_line as i32);
    let mut lines = V::splat(first).pair_with(V::splat(first + 1));
    let (two, kept) = (V::splat(2).pair_with(V::splat(2)), V::splat((1 << guard) - 1));
    for [even, odd] in &sheet.offsets.as_chunks().0[..sheet.results.len().div_ceil(2)] {
        let (row, column) = if ROWS_IN_LANES { (lanes, lines) } else { (lines, lanes) };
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
fn round<V: Lanes, T: Total<V>>(sheet: Sheet, offset: impl Fn(usize) -> V) -> Tally {
    let (shifts, all) = (sheet.work.shifts, V::splat(-1));
    // This is rare, and so has a loop of its own.
    if shifts.sum > 0 {
        for sum in sheet.sums[..sheet.results.len() * T::BLOCKS].chunks_exact(T::BLOCKS) {
            T::load(sum).raised(shifts.sum as u32).store(sum);
        }
    }
    let (right, guard) = (shifts.right, shifts.guard as u32);
    let (sign, left) = (V::splat(shifts.sign), shifts.addend);
    /// Each way for the addend to join gets a loop of its own.
    macro_rules! results {
        (|$total:ident, $addend:pat_param| $rounded:expr) => {
            write::<V, T>(
                sheet,
                #[inline(always)]
                |turn, sum, $addend| {
                    let $total = sum.signed(sign).lowered(right).add(T::widen(offset(turn)));
                    $rounded
                },
            )
        };
    }
    match shifts.joining {
        Joining::None => results!(|total, _| (total.lowered(guard), all)),
        Joining::Early => results!(|total, addend| (
            total
                .add(T::widen(addend).raised(left.max(0) as u32).lowered((-left).max(0) as u32))
                .lowered(guard),
            all
        )),
        Joining::Late if left == 0 => {
            results!(|total, addend| (total.lowered(guard).add(T::widen(addend)), all))
        }
        Joining::Late => {
            results!(|total, addend| (total.lowered(guard).add(T::widen(addend).raised(left as u32)), all))
        }
        Joining::Mask => results!(|total, mask| (total.lowered(guard), mask.equal(V::splat(0)).xor(all))),
    }
}

/// Writes what `rounded(turn, sum, addend)` gives, where its mask is set and a result exists; and zero elsewhere.
/// Narrow results are left for [`saturate`], since their peak mostly shows that there is nothing to do.
#[inline(always)]
fn write<V: Lanes, T: Total<V>>(sheet: Sheet, rounded: impl Fn(usize, T, V) -> (T, V)) -> Tally {
    let (plan, results, zero) = (sheet.work.plan, sheet.results, V::splat(0));
    let (sums, addends) = (&sheet.sums[..results.len() * T::BLOCKS], &sheet.addends[..results.len()]);
    let lanes = V::counting_from(sheet.first_lane);
    let (is_there, mut peaks) = (V::splat(sheet.work.lane_count as i32).greater(lanes), zero);
    if T::IS_NARROW && !plan.zeroes_some {
        for (turn, ((result, sum), addend)) in results.iter().zip(sums).zip(addends).enumerate() {
            let (total, _) = rounded(turn, T::widen(V::read(sum)), V::read(addend));
            let units = total.wrapped().and(is_there);
            units.write(result);
            peaks = peaks.widest(units);
        }
        return Tally { peak: peaks.largest(), saturations: 0 };
    }

    let (is_relu, bits) = (plan.finish == Finish::Relu, plan.format.bits);
    let least = V::splat(if is_relu { 0 } else { i32::MIN });

    // The lines that each lane has left to write.
    let is_causal = plan.causal == Some((Loop::Line, Loop::Lane));
    let ends = if is_causal { lanes.add(V::splat(1 - sheet.first_line as i32)) } else { V::splat(i32::MAX) };
    let mut remaining = ends.and(is_there);

    let mut tally = Tally::default();
    for (turn, sum) in (0..results.len()).zip(sums.chunks_exact(T::BLOCKS)) {
        let (total, mask) = rounded(turn, T::load(sum), V::read(&addends[turn]));
        let exists = remaining.greater(zero).and(mask);
        let units = if T::IS_NARROW || total.fits(bits) {
            total.wrapped().max(least).and(exists)
        } else {
            let ((low, high), zero) = (limits::<V>(sheet), T::widen(zero));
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
fn saturate<V: Lanes>(sheet: Sheet) -> Tally {
    let ((low, high), mut peaks, mut tally) = (limits::<V>(sheet), V::splat(0), Tally::default());
    for result in sheet.results {
        let (units, unchanged) = V::read(result).saturate(low, high);
        units.write(result);
        peaks = peaks.widest(units);
        if !sheet.work.plan.quiet {
            tally.count(unchanged);
        }
    }
    Tally { peak: peaks.largest(), ..tally }
}

#[inline(always)]
fn limits<V: Lanes>(sheet: Sheet) -> (V, V) {
    (V::splat(sheet.work.plan.format.min() as i32), V::splat(sheet.work.plan.format.max() as i32))
}

#[inline(always)]
fn logarithms<V: Lanes, T: Total<V>>(sheet: Sheet) -> Tally {
    let (plan, shifts, mut tally) = (sheet.work.plan, sheet.work.shifts, Tally::default());
    let (Finish::Log { power, .. }, Some(offset)) = (plan.finish, plan.log_offset) else { return tally };
    debug_assert!(plan.rounding == Rounding::Floor);
    let (limit, lanes) =
        (1 << (plan.format.bits + GUARD_BITS - 1), LANES.min(sheet.work.lane_count - sheet.first_lane));
    let logarithm = logarithm_by(power, offset, sheet.work.tables);

    for (turn, (result, sum)) in sheet.results.iter().zip(sheet.sums.chunks_exact(T::BLOCKS)).enumerate() {
        let sum = T::load(sum);
        let mut totals = shifted(sum.signed(V::splat(shifts.sign)), shifts.sum);
        if plan.addend.is_some() {
            totals = totals.add(shifted(T::widen(V::read(&sheet.addends[turn])), shifts.addend));
        }
        V::splat(0).write(result);
        for (&total, cell) in totals.to_integers()[..lanes].iter().zip(&result.0) {
            let held = total.max(-limit).min(limit - 1);
            cell.set(logarithm(held));
            tally.peak = tally.peak.max(cell.get().unsigned_abs());
            tally.saturations += u64::from(held != total);
        }
    }
    tally
}
