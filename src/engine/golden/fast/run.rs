//! Runs nodes, each in the narrowest arithmetic that its operands' peaks prove exact.

use super::{
    bounds::{NARROW_LIMIT, Shifts, largest_sum},
    digits::WideProduct,
    finish::{Tally, finish},
    lanes::{LANES, Lanes, Task, Total, kernel},
    matrix::{self, Part},
    memory::{Memory, Place},
    panel::Panel,
    plan::{Kernel, Plan, Terms},
    sums,
};
use crate::{
    config::Class,
    engine::{
        golden::plain::{Pass, result},
        pass,
    },
    graph::{Graph, Operand},
    numerics::Tables,
};

pub struct Nodes<'a> {
    pub graph: &'a Graph,
    pub places: &'a [Place],
    pub plans: &'a [Plan],
    pub memory: &'a mut Memory,
    pub pass: Pass,
    pub is_training: bool,
}

impl Task for Nodes<'_> {
    type Output = ();

    fn run<V: Lanes>(self) {
        for plan in self.plans {
            let tally = kernel!(V, in_lanes::<V>(plan, self.memory, &self.graph.tables, self.pass));
            let tally =
                tally.unwrap_or_else(|| one_by_one(self.graph, self.places, plan, self.memory, self.pass));
            let (memory, out) = (&mut *self.memory, plan.tensor.0);
            memory.peaks[out] =
                tally.peak.max(if plan.keeps_peak || self.pass.first > 0 { memory.peaks[out] } else { 0 });
            let saturations = if plan.quiet { 0 } else { tally.saturations };
            if self.is_training {
                memory.ranges[out] = memory.ranges[out].max(tally.peak);
                memory.saturations[out] += saturations;
            } else {
                memory.scoring_saturations[out] += saturations;
            }
            if !memory.magnitudes.is_empty() {
                count_magnitudes(self.graph, plan, memory, self.pass);
            }
        }
    }
}

/// Counts the results of the tensors whose points follow from their magnitudes.
#[cold]
fn count_magnitudes(graph: &Graph, plan: &Plan, memory: &mut Memory, pass: Pass) {
    let tensor = &graph[plan.tensor];
    let is_operand = tensor.kind.is_some() && matches!(tensor.class, Class::Activations | Class::Gradients);
    if !is_operand && tensor.class != Class::Weights {
        return;
    }
    let (unit, magnitudes) = (tensor.format.unit(), &mut memory.magnitudes[plan.tensor.0]);
    for panel in plan.panels(pass) {
        for line in plan.lines_of(panel, pass.length) {
            let block = &memory.blocks[plan.out.block(panel, line)];
            block.0.iter().for_each(|units| magnitudes.add(f64::from(units.get()) * unit));
        }
    }
}

/// Gives nothing if a total might not fit 64 bits.
#[inline(always)]
fn in_lanes<V: Lanes>(plan: &Plan, memory: &Memory, tables: &Tables, pass: Pass) -> Option<Tally> {
    let (shifts, length) = (plan.shifts(pass.rate_exponent), pass.length);
    let terms = plan.terms.as_ref();
    let peaks =
        terms.map_or([0, 0], |terms| [&terms.a, &terms.b].map(|source| memory.peaks[source.tensor.0]));
    let bound = terms.map_or(0, |terms| largest_sum(terms, peaks, tables, length));
    let is_one_hot = terms.is_some_and(|terms| matches!(terms.kernel, Kernel::OneHot(_)));
    if bound > shifts.wide_room || (is_one_hot && bound > NARROW_LIMIT) {
        return None;
    }

    let product = i64::from(peaks[0]) * i64::from(peaks[1]);
    let packed = terms.filter(|terms| {
        let are_short = peaks[0] <= terms.short_peaks[0] && peaks[1] <= terms.short_peaks[1];
        terms.kernel == Kernel::Matrix && are_short && product < 1 << 30
    });
    if let Some(terms) = packed {
        let (lines, packed) = (plan.lines.indices(length), &memory.scratch.packed_lines);
        kernel!(
            V,
            matrix::pack_lines::<V>(
                &memory.blocks,
                terms,
                lines,
                length,
                packed,
                #[inline(always)]
                |whole| whole
            )
        );
    }
    let wide = terms
        .filter(|terms| terms.kernel == Kernel::Matrix && packed.is_none())
        .and_then(|terms| Some((terms, WideProduct::pack::<V>(plan, terms, memory, peaks, length)?)));

    let (lane_count, narrow_room, mut tally) =
        (plan.lanes.indices(length).end, shifts.narrow_room, Tally::default());
    for index in plan.panels(pass) {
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
            kernel!(
                V,
                matrix::pack_lanes::<V>(
                    &panel,
                    terms,
                    #[inline(always)]
                    |whole| whole
                )
            );
            if bound > narrow_room {
                bound = i64::from(kernel!(V, matrix::largest_lane::<V>(&panel))) * i64::from(peaks[1]);
            }
        }
        let part = if let Some((terms, product)) = wide {
            product.multiply::<V>(&panel, terms, length);
            kernel!(V, finish::<V, V::Wide>(&panel, shifts, pass.key))
        } else if bound <= narrow_room {
            fill_and_finish::<V, V>(&panel, packed.map(|_| 0), shifts, pass)
        } else {
            let chunk = |_| {
                if bound <= NARROW_LIMIT {
                    panel.depths.len()
                } else {
                    (NARROW_LIMIT / (2 * product)) as usize
                }
            };
            fill_and_finish::<V, V::Wide>(&panel, packed.map(chunk), shifts, pass)
        };
        tally = Tally { peak: tally.peak.max(part.peak), saturations: tally.saturations + part.saturations };
    }
    Some(tally)
}

/// `chunk` is there if the operands are packed, and is that of [`Part`].
#[inline(always)]
fn fill_and_finish<V: Lanes, T: Total<V>>(
    panel: &Panel,
    chunk: Option<usize>,
    shifts: &Shifts,
    pass: Pass,
) -> Tally {
    match (&panel.plan.terms, chunk) {
        (Some(terms), Some(chunk)) => {
            kernel!(V, matrix::multiply::<V, T>(panel, terms, pass.length, Part { chunk, ..Part::default() }))
        }
        (Some(terms @ Terms { kernel: Kernel::OneHot(hot), .. }), _) => {
            kernel!(V, sums::one_hot::<V, T>(panel, terms, *hot))
        }
        (Some(terms), _) => sums::of_terms::<V, T>(panel, terms),
        (None, _) => {
            for sum in &panel.scratch.sums[..panel.lines.len() * T::BLOCKS] {
                V::splat(0).write(sum);
            }
        }
    }
    kernel!(V, finish::<V, T>(panel, shifts, pass.key))
}

/// The plain engine's arithmetic, for formats so far apart that 64 bits might not do.
#[cold]
fn one_by_one(graph: &Graph, places: &[Place], plan: &Plan, memory: &Memory, pass: Pass) -> Tally {
    let (node, mut tally) = (&*plan.node, Tally::default());
    let element = |operand: Operand, index: [usize; 3]| {
        let [row, column] =
            [operand.row, operand.column].map(|axis| axis.map_or(0, |axis| index[axis as usize]));
        memory.get(places[operand.tensor.0], row, column)
    };
    for lane in plan.panels(pass).flat_map(|panel| panel * LANES..(panel + 1) * LANES) {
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
