//! Runs nodes, each in the narrowest arithmetic that its operands' peaks prove exact.

use super::{
    finish::{Tally, finish},
    lanes::{LANES, Lanes, Task, Total},
    matrix,
    memory::{Memory, Place},
    panel::Panel,
    plan::{Kernel, Loop, Plan, Shifts, Terms},
    sums,
};
use crate::{
    engine::{
        golden::plain::{Pass, result},
        pass,
    },
    graph::{Addend, Graph, Term},
    numerics::{GUARD_BITS, SCALE_FRACTION_BITS, Tables},
};

const NARROW_LIMIT: f64 = i32::MAX as f64;
/// Half of what an `i64` holds, since bounds this large are rounded.
const WIDE_LIMIT: f64 = (1u64 << 62) as f64;

pub struct Nodes<'a> {
    pub graph: &'a Graph,
    pub places: &'a [Place],
    pub plans: &'a [Plan],
    pub memory: &'a mut Memory,
    pub pass: Pass,
    pub counts_saturations: bool,
}

impl Task for Nodes<'_> {
    type Output = ();

    fn run<V: Lanes>(self) {
        V::enter(
            #[inline(always)]
            || {
                for plan in self.plans {
                    let tally = match in_lanes::<V>(plan, self.memory, &self.graph.tables, self.pass) {
                        Some(tally) => tally,
                        None => one_by_one(self.graph, self.places, plan, self.memory, self.pass),
                    };
                    let (memory, out) = (&mut *self.memory, plan.node.out.0);
                    memory.peaks[out] = tally.peak.max(if plan.keeps_peak { memory.peaks[out] } else { 0 });
                    if self.counts_saturations {
                        memory.ranges[out] = memory.ranges[out].max(tally.peak);
                        memory.saturations[out] += if plan.node.quiet { 0 } else { tally.saturations };
                    }
                }
            },
        );
    }
}

/// Gives nothing if a total might not fit 64 bits.
#[inline(always)]
fn in_lanes<V: Lanes>(plan: &Plan, memory: &Memory, tables: &Tables, pass: Pass) -> Option<Tally> {
    let (shifts, length) = (plan.shifts(pass.rate_exponent), pass.length);
    let addend = match plan.node.addend {
        Some(Addend::Add(addend)) => f64::from(memory.peaks[addend.tensor.0]) * power_of_two(shifts.addend),
        _ => 0.0,
    };
    // The largest sum for which every total stays under `limit`, with its rounding offset and its floors.
    let room = |limit: f64| {
        let room = (limit - addend - f64::from(2 << GUARD_BITS)) * power_of_two(-shifts.sum);
        if room < limit { room } else { limit }
    };
    let terms = plan.terms.as_ref();
    let peaks = terms.map_or([0, 0], |terms| [terms.a, terms.b].map(|source| memory.peaks[source.tensor.0]));
    let bound = terms.map_or(0.0, |terms| largest_sum(terms, peaks, tables, length));
    let is_one_hot = terms.is_some_and(|terms| matches!(terms.kernel, Kernel::OneHot(_)));
    if bound > room(WIDE_LIMIT) || (is_one_hot && bound > NARROW_LIMIT) {
        return None;
    }

    let product = u64::from(peaks[0]) * u64::from(peaks[1]);
    let packed = terms.filter(|terms| {
        let are_short = peaks[0] <= terms.short_peaks[0] && peaks[1] <= terms.short_peaks[1];
        terms.kernel == Kernel::Matrix && are_short && product < 1 << 30
    });
    if let Some(terms) = packed {
        matrix::pack_lines::<V>(
            &memory.blocks,
            terms,
            plan.lines.indices(length),
            length,
            &memory.scratch.packed_lines,
        );
    }

    let (lane_count, narrow_room, mut tally) =
        (plan.lanes.indices(length).end, room(NARROW_LIMIT), Tally::default());
    for index in 0..lane_count.div_ceil(LANES) {
        let panel = Panel {
            plan,
            blocks: &memory.blocks,
            scratch: &memory.scratch,
            tables,
            index,
            lane_count,
            lines: plan.lines_of(index, length),
            depths: terms.map_or(0..0, |terms| plan.depths_of(terms, index, length)),
        };
        let mut bound = bound;
        if let Some(terms) = packed {
            matrix::pack_lanes::<V>(&panel, terms);
            if bound > narrow_room {
                bound = f64::from(matrix::largest_lane::<V>(&panel)) * f64::from(peaks[1]);
            }
        }
        let part = if bound <= narrow_room {
            fill_and_finish::<V, V>(&panel, packed.map(|_| 0), shifts, pass)
        } else {
            let chunk = |_| {
                if bound <= NARROW_LIMIT {
                    panel.depths.len()
                } else {
                    (i32::MAX as u64 / (2 * product)) as usize
                }
            };
            fill_and_finish::<V, V::Wide>(&panel, packed.map(chunk), shifts, pass)
        };
        tally = Tally { peak: tally.peak.max(part.peak), saturations: tally.saturations + part.saturations };
    }
    Some(tally)
}

/// `chunk` is there if the operands are packed, and is what [`matrix::multiply`] takes.
#[inline(always)]
fn fill_and_finish<V: Lanes, T: Total<V>>(
    panel: &Panel,
    chunk: Option<usize>,
    shifts: Shifts,
    pass: Pass,
) -> Tally {
    match (&panel.plan.terms, chunk) {
        (Some(terms), Some(chunk)) => matrix::multiply::<V, T>(panel, terms, pass.length, chunk),
        (Some(terms @ Terms { kernel: Kernel::OneHot(hot), .. }), _) => {
            sums::one_hot::<V, T>(panel, terms, *hot)
        }
        (Some(terms), _) => sums::of_terms::<V, T>(panel, terms),
        (None, _) => {
            for sum in &panel.scratch.sums[..panel.lines.len() * T::BLOCKS] {
                V::splat(0).write(sum);
            }
        }
    }
    finish::<V, T>(panel, shifts, pass.key)
}

/// A bound on the sum, and on every value on the way to it.
#[inline(always)]
fn largest_sum(terms: &Terms, [a_peak, b_peak]: [u32; 2], tables: &Tables, length: usize) -> f64 {
    let (a, b, depth) =
        (f64::from(a_peak), f64::from(b_peak), terms.depth.indices(length).len() as u32 as f64);
    match terms.term {
        Term::Product => a * b * depth,
        Term::Max => a * b,
        Term::OneHot(_) if terms.kernel == Kernel::OneHot(Loop::Depth) => b,
        Term::OneHot(_) => b * depth,
        Term::Scale => {
            let octaves = SCALE_FRACTION_BITS + (b_peak >> tables.log_fraction);
            a * power_of_two(octaves.max(tables.exp2_fraction()) as i32 + 1) * depth
        }
        Term::Exp => power_of_two(2 * SCALE_FRACTION_BITS as i32) * depth,
        Term::Gelu | Term::GeluSlope => a * power_of_two(tables.gelu_format.bits as i32 - 1) * depth,
    }
}

/// As `powi`, but with no call.
#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    let bias = f64::MAX_EXP - 1;
    f64::from_bits(((exponent.clamp(1 - bias, bias) + bias) as u64) << (f64::MANTISSA_DIGITS - 1))
}

/// The plain engine's arithmetic, for formats so far apart that 64 bits might not do.
#[cold]
fn one_by_one(graph: &Graph, places: &[Place], plan: &Plan, memory: &Memory, pass: Pass) -> Tally {
    let (node, mut tally) = (&plan.node, Tally::default());
    let element = |operand: crate::graph::Operand, index: [usize; 3]| {
        let [row, column] =
            [operand.row, operand.column].map(|axis| axis.map_or(0, |axis| index[axis as usize]));
        memory.get(places[operand.tensor.0], row, column)
    };
    for lane in 0..plan.lanes.indices(pass.length).end.next_multiple_of(LANES) {
        for line in plan.lines_of(lane / LANES, pass.length) {
            let (row, column) = plan.out.lane_and_line(lane, line);
            let exists = node.rows.indices(pass.length).contains(&row)
                && pass::columns(node, pass.length, row).contains(&column);
            let (units, saturated) =
                if exists { result(graph, node, plan.salt, pass, row, column, element) } else { (0, false) };
            plan.out.cell(&memory.blocks, lane, line).set(units);
            tally.peak = tally.peak.max(units.unsigned_abs());
            tally.saturations += u64::from(saturated);
        }
    }
    tally
}
