//! Turns the sums of a tile into its results, and stores them: steps 1 to 5 of fixed point in `graph/node.rs`.
//! `tile.rs` says what a tile is, and `bounds.rs` what a total and its guard bits are.

use std::ops::Range;

use super::{
    accumulator::Accumulator,
    bounds::AddendStage,
    plan::{LogPlan, NodeLoop},
    tile::{
        LaneEnds, NodeRun, TILE, TileBuffer, TilePosition, TileValues, cells_from, for_each_vector, lanes_of,
        unrolled,
    },
};
use crate::{
    engine::fast::{instructions::InstructionSet, processor::rare, vector::SimdVector},
    numerics::noise,
};

/// The largest magnitude among some results, and how many of them saturated.
#[derive(Clone, Copy, Default)]
pub struct ResultStats {
    pub peak: u32,
    pub saturations: u64,
}

impl ResultStats {
    #[inline(always)]
    pub fn include(&mut self, other: Self) {
        self.peak = self.peak.max(other.peak);
        self.saturations = self.saturations.wrapping_add(other.saturations);
    }
}

pub struct TileWriter<'a, S: InstructionSet> {
    run: &'a NodeRun<'a, S>,
    addend_buffer: &'a TileBuffer<S>,
    /// The hashes that [`Self::start_tile`] has drawn, for two lines in each vector.
    noise: &'a TileBuffer<S>,
    panel: usize,
    /// A mask of the panel's lanes that have results.
    in_use: SimdVector<S>,
    /// Whether the panel starts with lanes that an earlier pass over the same text has written, and that are needed.
    keeps_earlier_lanes: bool,
    ends: LaneEnds<S>,
    peaks: SimdVector<S>,
    saturations: u64,
}

impl<'a, S: InstructionSet> TileWriter<'a, S> {
    #[inline(always)]
    pub fn new(run: &'a NodeRun<'a, S>, [.., addend_buffer, noise]: &'a [TileBuffer<S>; 4]) -> Self {
        let zero = run.simd.vector(0);
        let ends = run.lane_ends(NodeLoop::Line, 0, 0);
        Self {
            run,
            addend_buffer,
            noise,
            panel: 0,
            in_use: zero,
            keeps_earlier_lanes: false,
            ends,
            peaks: zero,
            saturations: 0,
        }
    }

    /// Moves to `panel`, and gives its lines.
    #[inline(always)]
    pub fn start_panel(&mut self, panel: usize) -> Range<usize> {
        let run = self.run;
        let lines = run.lines_of(panel);
        let lanes = SimdVector::counting_from(run.simd, lanes_of::<S>(panel).start);
        self.panel = panel;
        self.in_use = run.simd.vector(run.lanes.end as u32).exceeds(lanes);
        self.keeps_earlier_lanes = false;
        if run.lanes.start > lanes_of::<S>(panel).start {
            rare();
            self.in_use = self.in_use & !self.earlier_lanes();
            self.keeps_earlier_lanes = run.plan.out.is_lasting;
        }
        self.ends = run.lane_ends(NodeLoop::Line, lines.end, panel);
        lines
    }

    /// A mask of the panel's lanes that come before the node's first.
    #[inline(always)]
    fn earlier_lanes(&self) -> SimdVector<S> {
        let simd = self.run.simd;
        simd.vector(self.run.lanes.start as u32)
            .exceeds(SimdVector::counting_from(simd, lanes_of::<S>(self.panel).start))
    }

    #[inline(always)]
    pub fn finish(self) -> ResultStats {
        ResultStats { peak: self.peaks.largest_lane(), saturations: self.saturations }
    }

    /// Draws the noise at `lines`, and gives the addend or the mask there. A kernel calls this before it fills the
    /// registers with sums, since both jobs need registers.
    #[inline(always)]
    pub fn start_tile<const N: usize>(&self, lines: &Range<usize>) -> TileValues<'a, S, N> {
        if self.run.shifts.adds_noise {
            self.draw_noise::<N>(lines.start);
        }
        let Some(addend) = &self.run.plan.addend else { return TileValues::Same(&self.addend_buffer[0]) };
        let tile =
            TilePosition { panel: self.panel, inner: NodeLoop::Line, iterations: lines.clone(), line: 0 };
        self.run.read(addend, &tile, self.addend_buffer)
    }

    /// Stores the results of `lines`, of which there are at most `N`. A lane that has no result gets zero, unless it
    /// is kept from an earlier pass.
    #[inline(always)]
    pub fn write<T: Accumulator<S>, const N: usize>(
        &mut self,
        lines: &Range<usize>,
        mut totals: [T; N],
        addends: TileValues<S, N>,
    ) {
        let NodeRun { simd, plan, shifts, ref memory, .. } = *self.run;
        if shifts.needs_aligning {
            self.align(&mut totals, addends);
        }
        match &plan.log {
            Some(log) if N == 1 => totals[0] = T::widen(self.logarithms(log, lines.start, totals[0])),
            _ => self.round(&mut totals, addends),
        }

        let mut results = [simd.vector(0); N];
        unrolled!(N, |index| results[index] = totals[index].narrowed().0 & self.in_use);
        if shifts.addend_stage == AddendStage::Mask {
            for_each_vector!(simd, addends, |index, mask| results[index] = results[index] & !mask.equals(0));
        }
        if plan.is_relu {
            unrolled!(N, |index| results[index] = results[index].max(0));
        }
        let left = self.ends.within(lines.start, N);
        if let Some(left) = left {
            unrolled!(N, |index| results[index] = results[index] & left.exceeds(index as u32));
        }
        self.saturate(&mut results, &totals);

        let cells = cells_from::<_, N>(memory.vectors, plan.out.vector(self.panel, lines.start));
        if self.keeps_earlier_lanes {
            rare();
            let earlier = self.earlier_lanes();
            unrolled!(N, |index| results[index] =
                results[index] | (earlier & SimdVector::new(simd, cells[index].get())));
        }
        if N == 1 || left.is_none() || plan.is_square {
            unrolled!(N, |index| cells[index].set(results[index].register));
        } else {
            let count = lines.end.wrapping_sub(lines.start);
            unrolled!(N, |index| if index < count {
                cells[index].set(results[index].register)
            });
        }
    }

    /// Gives the sums their sign and their guard bits, and adds an addend that has bits among those.
    #[inline(always)]
    fn align<T: Accumulator<S>, const N: usize>(&self, totals: &mut [T; N], addends: TileValues<S, N>) {
        let NodeRun { simd, shifts, .. } = *self.run;
        if shifts.negates {
            unrolled!(N, |index| totals[index] = totals[index].negative());
        }
        let shift = simd.vector(shifts.sum.unsigned_abs());
        if shifts.sum > 0 {
            unrolled!(N, |index| totals[index] = totals[index].shifted_left(shift));
        } else {
            unrolled!(N, |index| totals[index] = totals[index].shifted_right(shift));
        }
        if shifts.addend_stage == AddendStage::Early {
            let left = simd.vector(shifts.addend).max(0);
            let right = left - shifts.addend;
            for_each_vector!(simd, addends, |index, addend| {
                totals[index] = totals[index].plus(T::widen(addend).shifted_left(left).shifted_right(right))
            });
        }
    }

    /// Drops the guard bits, and adds an addend that has no bits among them.
    #[inline(always)]
    fn round<T: Accumulator<S>, const N: usize>(&self, totals: &mut [T; N], addends: TileValues<S, N>) {
        let NodeRun { simd, shifts, .. } = *self.run;
        let guard = simd.vector(shifts.guard);
        if shifts.adds_noise {
            self.add_noise(totals);
            unrolled!(N, |index| totals[index] = totals[index].shifted_right(guard));
        } else if shifts.guard > 0 {
            let offset = T::widen(simd.vector(shifts.offset));
            unrolled!(N, |index| totals[index] = totals[index].plus(offset).shifted_right(guard));
        }
        if shifts.addend_stage == AddendStage::Late {
            let left = simd.vector(shifts.addend);
            for_each_vector!(simd, addends, |index, addend| {
                totals[index] = totals[index].plus(T::widen(addend).shifted_left(left))
            });
        }
    }

    /// Hashes the [`noise`] of `N` lines. The hash works on 16 bits, so one vector hashes two lines at once, one in each
    /// half of a lane.
    #[inline(always)]
    fn draw_noise<const N: usize>(&self, first_line: usize) {
        let NodeRun { simd, plan, keys, .. } = *self.run;
        let key = simd.vector(keys);
        let lanes = [twice(SimdVector::counting_from(simd, lanes_of::<S>(self.panel).start)); TILE / 2];
        let mut lines = [twice(simd.vector(first_line as u32)); TILE / 2];
        unrolled!(TILE / 2, |pair| lines[pair] =
            lines[pair].add_16(simd.vector(2 * pair as u32).pair_with(simd.vector(2 * pair as u32 + 1))));
        // With a call for each order of the coordinates, what follows from the lanes alone is computed once.
        let hashes = match plan.out.rows_in_lanes {
            true => noise_hashes(lanes, lines, key, plan.salts),
            false => noise_hashes(lines, lanes, key, plan.salts),
        };
        unrolled!(N.div_ceil(2), |pair| self.noise[pair].set(hashes[pair].register));
    }

    /// Adds the top bits of each result's noise to its guard bits.
    #[inline(always)]
    fn add_noise<T: Accumulator<S>, const N: usize>(&self, totals: &mut [T; N]) {
        let NodeRun { simd, shifts, .. } = *self.run;
        let dropped = simd.vector(u32::BITS) - shifts.guard;
        unrolled!(N, |index| {
            let pair = SimdVector::new(simd, self.noise[index / 2].get());
            let hash = if index.is_multiple_of(2) { pair << u16::BITS } else { pair };
            totals[index] = totals[index].plus(T::widen(hash >> dropped))
        });
    }

    /// [`Finish::Log`](crate::graph::Finish::Log). An `f32` holds the place of a total's highest bit, followed by the
    /// bits below that one.
    #[inline(always)]
    fn logarithms<T: Accumulator<S>>(&mut self, log: &LogPlan, line: usize, total: T) -> SimdVector<S> {
        const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;
        const BIAS: u32 = 1f32.to_bits() >> FRACTION_BITS;
        /// A total that no `f32` holds exactly loses this many bits, once or twice. More remain than the table reads.
        const DROPPED_BITS: u32 = 12;
        let NodeRun { simd, tables, .. } = *self.run;
        let mut value = total.narrowed().0.max(1);
        let mut octaves = simd.vector(BIAS).negated();
        for dropped in [DROPPED_BITS, 2 * DROPPED_BITS] {
            let is_inexact = value.exceeds(1 << f32::MANTISSA_DIGITS);
            value = is_inexact.select(total.shifted_right(simd.vector(dropped)).narrowed().0, value);
            octaves = octaves + (is_inexact & DROPPED_BITS);
        }
        let index_bits = simd.vector(tables.log_fraction) + 1;
        let floats = value.to_floats() + (octaves << FRACTION_BITS);
        let highest = (simd.vector(log.input_bits) << FRACTION_BITS) - 1;
        let index = floats.min(highest) >> (simd.vector(FRACTION_BITS) - index_bits);
        let logarithms = (index >> index_bits << index_bits) + simd.look_up(&tables.log2, index);

        let excess = total.shifted_right(simd.vector(log.input_bits)).narrowed().0;
        let exists = self.in_use & self.ends.within(line, 1).unwrap_or(simd.vector(1)).exceeds(0);
        self.count(exists & !(excess.equals(0) | excess.equals(-1)));
        let largest = simd.vector(self.run.plan.largest);
        (simd.vector(log.offset) - logarithms * log.factor).shift_right_signed(2).max(!largest).min(largest)
    }

    /// Holds the results within their format, and notes their peak. That peak usually shows that none is outside.
    #[inline(always)]
    fn saturate<T: Accumulator<S>, const N: usize>(
        &mut self,
        results: &mut [SimdVector<S>; N],
        totals: &[T; N],
    ) {
        let NodeRun { simd, plan, .. } = *self.run;
        let largest = simd.vector(plan.largest);
        // Saturation is common in a quiet node, where a test for it would often be mispredicted.
        if plan.quiet {
            unrolled!(N, |index| results[index] = results[index].max(!largest).min(largest));
        }
        let mut peaks = peaks_of(results);
        if !plan.quiet && !simd.is_zero(peaks.max_unsigned(largest).equals(peaks)) {
            unrolled!(N, |index| {
                let held = results[index].max(!largest).min(largest);
                let fits_32_bits = totals[index].narrowed().1 | held.equals(0);
                self.count(!(held.equals(results[index]) & fits_32_bits));
                results[index] = held;
            });
            peaks = peaks_of(results);
        }
        self.peaks = self.peaks.max_unsigned(peaks);
    }

    /// Counts the lanes of a mask as saturations.
    #[inline(always)]
    fn count(&mut self, mask: SimdVector<S>) {
        self.saturations = self.saturations.wrapping_add(mask.simd.count_lanes(mask).into());
    }
}

/// The largest magnitude in each lane.
#[inline(always)]
fn peaks_of<S: InstructionSet, const N: usize>(results: &[SimdVector<S>; N]) -> SimdVector<S> {
    let mut peaks = results[0].simd.vector(0);
    unrolled!(N, |index| peaks = peaks.max_unsigned(results[index].abs()));
    peaks
}

/// The rounds of [`noise`], in each half of each lane. Each operation of a hash waits for the one before it, so the
/// hashes take turns.
#[inline(always)]
fn noise_hashes<S: InstructionSet, const N: usize>(
    rows: [SimdVector<S>; N],
    columns: [SimdVector<S>; N],
    key: SimdVector<S>,
    salts: u32,
) -> [SimdVector<S>; N] {
    let mut x = columns;
    let mut y = rows;
    unrolled!(N, |index| x[index] = x[index] ^ key);
    unrolled!(N, |index| y[index] = y[index] ^ salts);
    for _ in 0..noise::ROUNDS {
        unrolled!(N, |index| x[index] = rotate_16_left(x[index], noise::BITS - noise::RIGHT));
        unrolled!(N, |index| x[index] = x[index].add_16(y[index]) ^ key);
        unrolled!(N, |index| y[index] = rotate_16_left(y[index], noise::LEFT) ^ x[index]);
    }
    x
}

/// The low half of each lane, in both halves.
#[inline(always)]
fn twice<S: InstructionSet>(values: SimdVector<S>) -> SimdVector<S> {
    values.pair_with(values)
}

/// Rotates each half of each lane. The compiler turns these multiplications into shifts.
#[inline(always)]
fn rotate_16_left<S: InstructionSet>(values: SimdVector<S>, bits: u32) -> SimdVector<S> {
    let power = twice(values.simd.vector(1 << bits));
    values.multiply_16(power) | values.multiply_high_16(power)
}
