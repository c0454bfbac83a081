//! Turns a tile's sums into its results: adds the addend, rounds, saturates, and applies the ReLU, mask or
//! logarithm.
//!
//! The *addend* is a value that is added to each sum, such as a bias. A tensor is stored in vectors of eight
//! integers: one coordinate runs across the *lanes* of the vectors, and the other counts *lines*. A *tile* is a
//! range of lines of eight lanes. A *peak* is a bound on the magnitudes of a set of values.

use super::{
    bounds::AddendStage,
    lanes::{Accumulator, LANES, Lanes, Vector, kernel},
    plan::NodeLoop,
    tile::NodeRun,
};
use crate::{
    engine::golden::arithmetic::logarithm_by,
    graph::Finish,
    numerics::{GUARD_BITS, Rounding, noise},
};

/// The peak of some results, and how many of them saturated.
#[derive(Clone, Copy, Default)]
pub struct ResultStats {
    pub peak: u32,
    pub saturations: u64,
}

impl std::ops::AddAssign for ResultStats {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = Self { peak: self.peak.max(other.peak), saturations: self.saturations + other.saturations };
    }
}

impl ResultStats {
    /// Counts the lanes that saturated. `unchanged` is -1 in each lane that did not, and 0 in each lane that did.
    #[inline(always)]
    fn count<V: Lanes>(&mut self, unchanged: V) {
        self.saturations += (LANES as i32 + unchanged.to_array().into_iter().sum::<i32>()) as u64;
    }
}

/// A tile whose sums are complete.
#[derive(Clone, Copy)]
pub struct SummedTile<'a> {
    pub work: &'a NodeRun<'a>,
    pub first_lane: usize,
    pub first_line: usize,
    pub results: &'a [Vector],
    pub sums: &'a [Vector],
    pub addends: &'a [Vector],
    /// The buffer for the tile's rounding noise.
    pub offsets: &'a [Vector],
}

#[inline(always)]
pub fn finish<V: Lanes, T: Accumulator<V>>(summed: SummedTile) -> ResultStats {
    let plan = summed.work.plan;
    let guard = summed.work.shifts.guard;
    if plan.log_offset.is_some() {
        return kernel!(V, move logarithms::<V, T>(summed));
    }
    let stats = if plan.rounding == Rounding::Stochastic && guard > 0 {
        match plan.out.rows_in_lanes {
            true => fill_noise::<V, true>(summed, guard as u32),
            false => fill_noise::<V, false>(summed, guard as u32),
        }
        let noise = &summed.offsets[..summed.results.len()];
        round::<V, T>(
            summed,
            #[inline(always)]
            |iteration| V::read(&noise[iteration]),
        )
    } else {
        let offset = V::splat(summed.work.shifts.offset);
        round::<V, T>(
            summed,
            #[inline(always)]
            |_| offset,
        )
    };
    if T::IS_I32 && stats.peak >> (plan.format.bits - 1) > 0 {
        return kernel!(V, move saturate::<V>(summed));
    }
    stats
}

/// Writes the top `guard` bits of each result's noise to `summed.offsets`. The hash works on 16 bits, so one vector
/// hashes two lines at once, one in each half of a lane.
#[inline(always)]
fn fill_noise<V: Lanes, const ROWS_IN_LANES: bool>(summed: SummedTile, guard: u32) {
    let key = V::splat(summed.work.key.into());
    let salt = V::splat(summed.work.plan.salt.into());
    let key = key.pair_with(key);
    let salt = salt.pair_with(salt);
    let lanes = V::counting_from(summed.first_lane);
    let lanes = lanes.pair_with(lanes);
    let first = summed.first_line as i32;
    let mut lines = V::splat(first).pair_with(V::splat(first + 1));
    let two = V::splat(2).pair_with(V::splat(2));
    let kept = V::splat((1 << guard) - 1);
    for [even, odd] in &summed.offsets.as_chunks().0[..summed.results.len().div_ceil(2)] {
        let (row, column) = if ROWS_IN_LANES { (lanes, lines) } else { (lines, lanes) };
        let mut x = column.xor(key);
        let mut y = row.xor(salt);
        for _ in 0..noise::ROUNDS {
            x = x.rotate_halves_left(noise::BITS - noise::RIGHT).add_halves(y).xor(key);
            y = y.rotate_halves_left(noise::LEFT).xor(x);
        }
        x.shr_all(16 - guard).and(kept).write(even);
        x.shr_all(32 - guard).and(kept).write(odd);
        lines = lines.add_halves(two);
    }
}

/// Shifts `total` to the left, or to the right if `shift` is negative.
#[inline(always)]
fn shifted<V: Lanes, T: Accumulator<V>>(total: T, shift: i32) -> T {
    match shift {
        0 => total,
        1.. => total.shl_all(shift as u32),
        _ => total.shr_all(shift.unsigned_abs()),
    }
}

/// Rounds and stores a tile's results. `offset` gives what rounding adds on each line.
#[inline(always)]
fn round<V: Lanes, T: Accumulator<V>>(summed: SummedTile, offset: impl Fn(usize) -> V) -> ResultStats {
    let shifts = summed.work.shifts;
    let all = V::splat(-1);
    // A shift to the left is rare, so it has a loop of its own and costs the main loop nothing.
    if shifts.sum > 0 {
        for sum in summed.sums[..summed.results.len() * T::VECTORS].chunks_exact(T::VECTORS) {
            T::load(sum).shl_all(shifts.sum as u32).store(sum);
        }
    }
    let right = shifts.right;
    let guard = shifts.guard as u32;
    let sign = V::splat(shifts.sign);
    let left = shifts.addend;
    /// Compiles a separate loop for each way of adding the addend. `$rounded` gives the result and its mask.
    macro_rules! results {
        (|$total:ident, $addend:pat_param| $rounded:expr) => {
            write::<V, T>(
                summed,
                #[inline(always)]
                |iteration, sum, $addend| {
                    let $total = sum.signed(sign).shr_all(right).add(T::widen(offset(iteration)));
                    $rounded
                },
            )
        };
    }
    match shifts.addend_stage {
        AddendStage::None => results!(|total, _| (total.shr_all(guard), all)),
        AddendStage::Early => results!(|total, addend| (
            total
                .add(T::widen(addend).shl_all(left.max(0) as u32).shr_all((-left).max(0) as u32))
                .shr_all(guard),
            all
        )),
        AddendStage::Late if left == 0 => {
            results!(|total, addend| (total.shr_all(guard).add(T::widen(addend)), all))
        }
        AddendStage::Late => {
            results!(|total, addend| (total.shr_all(guard).add(T::widen(addend).shl_all(left as u32)), all))
        }
        AddendStage::Mask => results!(|total, mask| (total.shr_all(guard), mask.equal(V::splat(0)).xor(all))),
    }
}

/// Stores the results. `rounded(iteration, sum, addend)` gives a line's results and a mask. Zero is stored where the
/// mask is clear, and where no result exists. 32-bit results are not saturated here: their peak usually shows that
/// none needs it, and [`saturate`] runs only if one does.
#[inline(always)]
fn write<V: Lanes, T: Accumulator<V>>(
    summed: SummedTile,
    rounded: impl Fn(usize, T, V) -> (T, V),
) -> ResultStats {
    let plan = summed.work.plan;
    let results = summed.results;
    let zero = V::splat(0);
    let sums = &summed.sums[..results.len() * T::VECTORS];
    let addends = &summed.addends[..results.len()];
    let lanes = V::counting_from(summed.first_lane);
    let is_present = V::splat(summed.work.lane_count as i32).greater(lanes);
    let mut peaks = zero;
    if T::IS_I32 && !plan.zeroes_some {
        for (iteration, ((result, sum), addend)) in results.iter().zip(sums).zip(addends).enumerate() {
            let (total, _) = rounded(iteration, T::widen(V::read(sum)), V::read(addend));
            let units = total.wrapped().and(is_present);
            units.write(result);
            peaks = peaks.max_abs(units);
        }
        return ResultStats { peak: peaks.max_lane(), saturations: 0 };
    }

    let is_relu = plan.finish == Finish::Relu;
    let bits = plan.format.bits;
    let least = V::splat(if is_relu { 0 } else { i32::MIN });

    // The number of lines that each lane still has results for. The causal mask ends a lane at its own position.
    let is_causal = plan.causal == Some((NodeLoop::Line, NodeLoop::Lane));
    let ends = if is_causal { lanes.add(V::splat(1 - summed.first_line as i32)) } else { V::splat(i32::MAX) };
    let mut remaining = ends.and(is_present);

    let mut stats = ResultStats::default();
    for (iteration, sum) in (0..results.len()).zip(sums.chunks_exact(T::VECTORS)) {
        let (total, mask) = rounded(iteration, T::load(sum), V::read(&addends[iteration]));
        let exists = remaining.greater(zero).and(mask);
        let units = if T::IS_I32 || total.fits(bits) {
            total.wrapped().max(least).and(exists)
        } else {
            let (low, high) = limits::<V>(summed);
            let zero = T::widen(zero);
            let (units, unchanged) =
                T::select(exists, if is_relu { total.max(zero) } else { total }, zero).saturate(low, high);
            stats.count(unchanged);
            units
        };
        units.write(&results[iteration]);
        peaks = peaks.max_abs(units);
        remaining = remaining.add(V::splat(-1));
    }
    ResultStats { peak: peaks.max_lane(), ..stats }
}

/// Saturates the stored results of a tile to their format.
#[inline(always)]
fn saturate<V: Lanes>(summed: SummedTile) -> ResultStats {
    let (low, high) = limits::<V>(summed);
    let mut peaks = V::splat(0);
    let mut stats = ResultStats::default();
    for result in summed.results {
        let (units, unchanged) = V::read(result).saturate(low, high);
        units.write(result);
        peaks = peaks.max_abs(units);
        if !summed.work.plan.quiet {
            stats.count(unchanged);
        }
    }
    ResultStats { peak: peaks.max_lane(), ..stats }
}

/// The least and the greatest value of the result's format, in all lanes.
#[inline(always)]
fn limits<V: Lanes>(summed: SummedTile) -> (V, V) {
    (V::splat(summed.work.plan.format.min() as i32), V::splat(summed.work.plan.format.max() as i32))
}

/// Finishes a tile with [`Finish::Log`], one lane at a time.
#[inline(always)]
fn logarithms<V: Lanes, T: Accumulator<V>>(summed: SummedTile) -> ResultStats {
    let plan = summed.work.plan;
    let shifts = summed.work.shifts;
    let mut stats = ResultStats::default();
    let (Finish::Log { power, .. }, Some(offset)) = (plan.finish, plan.log_offset) else { return stats };
    debug_assert!(plan.rounding == Rounding::Floor);
    let limit = 1 << (plan.format.bits + GUARD_BITS - 1);
    let lanes = LANES.min(summed.work.lane_count - summed.first_lane);
    let logarithm = logarithm_by(power, offset, summed.work.tables);

    for (iteration, (result, sum)) in
        summed.results.iter().zip(summed.sums.chunks_exact(T::VECTORS)).enumerate()
    {
        let sum = T::load(sum);
        let mut totals = shifted(sum.signed(V::splat(shifts.sign)), shifts.sum);
        if plan.addend.is_some() {
            totals = totals.add(shifted(T::widen(V::read(&summed.addends[iteration])), shifts.addend));
        }
        V::splat(0).write(result);
        for (&total, cell) in totals.to_integers()[..lanes].iter().zip(&result.0) {
            let held = total.max(-limit).min(limit - 1);
            cell.set(logarithm(held));
            stats.peak = stats.peak.max(cell.get().unsigned_abs());
            stats.saturations += u64::from(held != total);
        }
    }
    stats
}
