//! Runs nodes, each in the narrowest arithmetic that its operands' peaks prove exact.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::{
    bounds::{NARROW_LIMIT, largest_sum},
    brief,
    digits::{LARGEST_PEAK, SHORT_PEAK},
    finish::Tally,
    lanes::{LANES, Lanes, Task, Total, kernel},
    matrix::Product,
    memory::{Memory, Scratch, Worker},
    panel::{Panel, Work},
    place::Place,
    plan::{Kernel, Plan, Terms},
    sums::{self, with_formula},
    tile::Sixteen,
};
use crate::{
    config::Class,
    engine::{
        golden::plain::{Pass, result},
        pass,
    },
    graph::{Graph, Operand},
};

/// A node with fewer terms than this is over before a thread has woken. A matrix product's are cheaper.
const TERMS_WORTH_SHARING: usize = if cfg!(test) { 0 } else { 1 << 15 };
const MATRIX_TERMS_WORTH_SHARING: usize = 32 * TERMS_WORTH_SHARING;
/// An element-wise node does so many lines at a time, whose sums stay in the cache.
const MOST_LINES: usize = if cfg!(test) { 16 } else { 128 };

pub struct Nodes<'a> {
    pub graph: &'a Graph,
    pub places: &'a [Place],
    pub plans: &'a [Plan],
    pub memory: &'a Memory,
    pub worker: &'a mut Worker,
    /// One for each thread that may share a node.
    pub scratches: &'a [Scratch],
    pub sixteen: Option<Sixteen>,
    pub pass: Pass,
    pub is_training: bool,
}

impl Task for Nodes<'_> {
    type Output = ();

    fn run<V: Lanes>(mut self) {
        kernel!(V, {
            let Self { graph, memory, pass: pass @ Pass { length, key, .. }, sixteen, .. } = self;
            let Some(plan) = self.plans.first() else { return };
            let (blocks, tables, shifts) =
                (&memory.blocks[..], &graph.tables, plan.shifts(pass.rate_exponent));
            let mut work = Work {
                plan,
                blocks,
                tables,
                shifts,
                sixteen,
                length,
                key,
                panels: 0..0,
                lane_count: 0,
                bound: 0,
            };
            for plan in self.plans {
                (work.plan, work.shifts) = (plan, plan.shifts(pass.rate_exponent));
                let peaks = plan
                    .terms
                    .as_ref()
                    .map_or([0, 0], |terms| [memory.peak(&terms.a.place), memory.peak(&terms.b.place)]);
                work.bound = plan.terms.as_ref().map_or(0, |terms| largest_sum(terms, peaks, tables, length));
                let tally = self.run_one::<V>(&mut work, peaks);
                let kept = if plan.keeps_peak || pass.first > 0 { memory.peak(&plan.out) } else { 0 };
                memory.set_peak(&plan.out, tally.peak.max(kept));
                let (counts, saturations) =
                    (&mut self.worker.counts[plan.tensor.0], if plan.quiet { 0 } else { tally.saturations });
                if self.is_training {
                    counts.range = counts.range.max(tally.peak);
                    counts.saturations += saturations;
                } else {
                    counts.scoring_saturations += saturations;
                }
                if !self.worker.magnitudes.is_empty() {
                    count_magnitudes(graph, plan, memory, self.worker, pass);
                }
            }
        })
    }
}

impl Nodes<'_> {
    #[inline(always)]
    fn run_one<V: Lanes>(&mut self, work: &mut Work, peaks: [u32; 2]) -> Tally {
        let (plan, scratch) = (work.plan, &self.scratches[0]);
        if let (Some(terms), Some(routes)) = (&plan.terms, plan.routes.get(work.length.wrapping_sub(1)))
            && work.bound <= work.shifts.narrow_room
            && (routes.b.is_empty() || peaks[0].max(peaks[1]) <= SHORT_PEAK)
            && self.pass.first == 0
        {
            work.lane_count = routes.lane_count;
            let (work, mut tally) = (&*work, Tally::default());
            brief::pack_b::<V>(work.blocks, routes, scratch);
            for route in &routes.panels {
                tally += kernel!(V, move brief::panel::<V>(work, terms, route, scratch));
            }
            return tally;
        }
        (work.panels, work.lane_count) = (plan.panels(self.pass), plan.lanes.indices(work.length).end);
        self.run_large::<V>(work, peaks)
    }

    #[inline(never)]
    fn run_large<V: Lanes>(&mut self, work: &Work, peaks: [u32; 2]) -> Tally {
        let (&Work { plan, length, bound, shifts, .. }, terms) = (work, work.plan.terms.as_ref());
        let is_too_wide = match terms.map(|terms| terms.kernel) {
            Some(Kernel::OneHot(_)) => bound > NARROW_LIMIT,
            Some(Kernel::Matrix) => peaks[0].max(peaks[1]) > LARGEST_PEAK,
            _ => false,
        };
        if is_too_wide || bound > shifts.wide_room {
            return one_by_one(self.graph, self.places, plan, self.memory, self.pass);
        }
        let depth = terms.map_or(1, |terms| terms.depth.indices(length).len());
        let size = work.panels.len() * LANES * plan.lines.indices(length).len() * depth;
        let threads = |worth| if size >= worth { self.scratches } else { &self.scratches[..1] };
        match plan.matrix() {
            Some(terms) => {
                let threads = threads(MATRIX_TERMS_WORTH_SHARING);
                let packed = &mut self.worker.packed;
                let product = kernel!(V, move Product::new::<V>(work, terms, peaks, packed));
                share(threads, product.bands(), |band, scratch| kernel!(V, product.band::<V>(band, scratch)))
            }
            None => share(threads(TERMS_WORTH_SHARING), work.panels.len(), |number, scratch| {
                whole_panel::<V>(work, work.panels.start + number, scratch)
            }),
        }
    }
}

/// Runs each task, on as many threads as there are `scratches`.
#[inline(always)]
fn share(scratches: &[Scratch], tasks: usize, run: impl Fn(usize, &Scratch) -> Tally + Sync) -> Tally {
    if scratches.len().min(tasks) > 1 {
        return on_threads(&scratches[..scratches.len().min(tasks)], tasks, &run);
    }
    let mut tally = Tally::default();
    for task in 0..tasks {
        tally += run(task, &scratches[0]);
    }
    tally
}

fn on_threads(scratches: &[Scratch], tasks: usize, run: &(dyn Fn(usize, &Scratch) -> Tally + Sync)) -> Tally {
    let (next, add) = (AtomicUsize::new(0), |mut sum: Tally, tally| {
        sum += tally;
        sum
    });
    let take_turns = |scratch| {
        let own = std::iter::from_fn(|| Some(next.fetch_add(1, Relaxed)).filter(|&task| task < tasks));
        own.map(|task| run(task, scratch)).fold(Tally::default(), add)
    };
    scratches.par_iter().map(take_turns).reduce(Tally::default, add)
}

#[inline(always)]
fn whole_panel<V: Lanes>(work: &Work, index: usize, scratch: &Scratch) -> Tally {
    let (mut lines, mut tally) = (work.plan.lines_of(index, work.length), Tally::default());
    let is_one_hot = matches!(work.plan.terms, Some(Terms { kernel: Kernel::OneHot(_), .. }));
    while !lines.is_empty() {
        let end = if is_one_hot { lines.end } else { lines.end.min(lines.start + MOST_LINES) };
        let panel = &work.panel(index, lines.start..end, scratch, &scratch.sums);
        let is_narrow = work.bound <= work.shifts.narrow_room;
        tally +=
            if is_narrow { fill_and_finish::<V, V>(panel) } else { fill_and_finish::<V, V::Wide>(panel) };
        lines.start = end;
    }
    tally
}

#[inline(always)]
fn fill_and_finish<V: Lanes, T: Total<V>>(panel: &Panel) -> Tally {
    match &panel.plan.terms {
        Some(terms @ Terms { kernel: Kernel::OneHot(hot), .. }) => {
            kernel!(V, sums::one_hot::<V, T>(panel, terms, *hot))
        }
        Some(terms) => {
            with_formula!(terms, panel.tables, |term| kernel!(V, sums::fill::<V, T>(panel, terms, term)))
        }
        None => kernel!(
            V,
            for sum in &panel.sums[..panel.lines.len() * T::BLOCKS] {
                V::splat(0).write(sum)
            }
        ),
    }
    panel.finish::<V, T>()
}

/// Counts the results of the tensors whose points follow from their magnitudes.
#[cold]
fn count_magnitudes(graph: &Graph, plan: &Plan, memory: &Memory, worker: &mut Worker, pass: Pass) {
    let tensor = &graph[plan.tensor];
    let is_operand = tensor.kind.is_some() && matches!(tensor.class, Class::Activations | Class::Gradients);
    if !is_operand && tensor.class != Class::Weights {
        return;
    }
    let (unit, magnitudes) = (tensor.format.unit(), &mut worker.magnitudes[plan.tensor.0]);
    for panel in plan.panels(pass) {
        for line in plan.lines_of(panel, pass.length) {
            let block = &memory.blocks[plan.out.block(panel, line)];
            block.0.iter().for_each(|units| magnitudes.add(f64::from(units.get()) * unit));
        }
    }
}

/// The plain engine's arithmetic, for formats so far apart that 64 bits might not do.
#[cold]
fn one_by_one(graph: &Graph, places: &[Place], plan: &Plan, memory: &Memory, pass: Pass) -> Tally {
    let (node, mut tally) = (&*plan.node, Tally::default());
    let element = |operand: Operand, index: [usize; 3]| {
        let [row, column] =
            [operand.row, operand.column].map(|axis| axis.map_or(0, |axis| index[axis as usize]));
        places[operand.tensor.0].get(&memory.blocks, row, column)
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
