//! Runs a list of nodes. A node's sums are computed in 32 bits if its operands' peaks prove that they fit,
//! otherwise in 64 bits, and as a last resort in the plain engine's 128 bits.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*. A
//! *peak* is a bound on the magnitudes of a set of values. A tensor is stored in vectors of eight integers: one
//! coordinate runs across the *lanes* of the vectors, and the other counts *lines*. A *panel* is all the lines of
//! eight lanes. A *tile* is a range of lines of one panel of the result. A *task* is the work that a thread takes
//! at a time.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::{
    bounds::{I32_LIMIT, largest_sum},
    digits::{I16_PEAK, LARGEST_PEAK},
    finish::ResultStats,
    lanes::{Accumulator, LANES, Lanes, VectorTask, kernel},
    matrix::MatrixProduct,
    memory::{Scratch, TensorMemory, Workspace},
    place::TensorPlace,
    plan::{Kernel, NodePlan, SumPlan},
    replicas::Kernels,
    small_run,
    sums::{self, with_formula},
    tile::{NodeRun, PanelTile},
};
use crate::{
    engine::{
        golden::plain::{Pass, result},
        pass,
    },
    graph::{Class, Graph, Operand},
};

/// Nodes to run one after another on one example, with all that they need.
pub struct NodeList<'a> {
    pub graph: &'a Graph,
    pub places: &'a [TensorPlace],
    pub plans: &'a [NodePlan],
    pub memory: &'a TensorMemory,
    pub workspace: &'a mut Workspace,
    /// One for each thread that may share a node.
    pub scratches: &'a [Scratch],
    pub kernels: &'a Kernels,
    pub pass: Pass,
    pub is_training: bool,
}

impl VectorTask for NodeList<'_> {
    type Output = ();

    fn run<V: Lanes>(mut self) {
        kernel!(V, {
            let Self { graph, memory, pass: pass @ Pass { length, key, .. }, kernels, .. } = self;
            let Some(plan) = self.plans.first() else { return };
            let vectors = &memory.vectors[..];
            let tables = graph.tables();
            let shifts = plan.shifts(pass.rate_exponent);
            // One value is reused for all nodes, since a small node takes little longer than filling it in anew.
            let mut work = NodeRun {
                plan,
                vectors,
                tables,
                shifts,
                kernels,
                length,
                key,
                panels: 0..0,
                lane_count: 0,
                bound: 0,
            };
            for plan in self.plans {
                work.plan = plan;
                work.shifts = plan.shifts(pass.rate_exponent);
                let peaks = plan
                    .terms
                    .as_ref()
                    .map_or([0, 0], |terms| [memory.peak(&terms.a.place), memory.peak(&terms.b.place)]);
                work.bound = plan.terms.as_ref().map_or(0, |terms| largest_sum(terms, peaks, tables, length));
                let stats = self.run_one::<V>(&mut work, peaks);
                let kept = if plan.keeps_peak || pass.first > 0 { memory.peak(&plan.out) } else { 0 };
                memory.set_peak(&plan.out, stats.peak.max(kept));
                let counts = &mut self.workspace.counts[plan.tensor.0];
                let saturations = if plan.quiet { 0 } else { stats.saturations };
                if self.is_training {
                    counts.range = counts.range.max(stats.peak);
                    counts.saturations += saturations;
                } else {
                    counts.scoring_saturations += saturations;
                }
                if !self.workspace.magnitudes.is_empty() {
                    count_magnitudes(graph, plan, memory, self.workspace, pass);
                }
            }
        })
    }
}

impl NodeList<'_> {
    /// Runs one node. `peaks` are those of its `a` and `b`.
    #[inline(always)]
    fn run_one<V: Lanes>(&mut self, work: &mut NodeRun, peaks: [u32; 2]) -> ResultStats {
        let plan = work.plan;
        let scratch = &self.scratches[0];
        if let (Some(terms), Some(small_plan)) =
            (&plan.terms, plan.small_plans.get(work.length.wrapping_sub(1)))
            && work.bound <= work.shifts.max_i32_sum
            && (small_plan.b.is_empty() || peaks[0].max(peaks[1]) <= I16_PEAK)
            && self.pass.first == 0
        {
            work.lane_count = small_plan.lane_count;
            let work = &*work;
            let mut stats = ResultStats::default();
            small_run::pack_b::<V>(work.vectors, small_plan, scratch);
            for panel_plan in &small_plan.panels {
                stats += kernel!(V, move small_run::panel::<V>(work, terms, panel_plan, scratch));
            }
            return stats;
        }
        work.panels = plan.panels(self.pass);
        work.lane_count = plan.lanes.indices(work.length).end;
        self.run_large::<V>(work, peaks)
    }

    #[inline(never)]
    fn run_large<V: Lanes>(&mut self, work: &NodeRun, peaks: [u32; 2]) -> ResultStats {
        let &NodeRun { plan, length, bound, shifts, .. } = work;
        let terms = work.plan.terms.as_ref();
        let is_too_large = match terms.map(|terms| terms.kernel) {
            Some(Kernel::OneHot(_)) => bound > I32_LIMIT,
            Some(Kernel::Matrix) => peaks[0].max(peaks[1]) > LARGEST_PEAK,
            _ => false,
        };
        if !plan.has_kernel || is_too_large || bound > shifts.max_i64_sum {
            return one_by_one(self.graph, self.places, plan, self.memory, self.pass);
        }
        let depth = terms.map_or(1, |terms| terms.depth.indices(length).len());
        let size = work.panels.len() * LANES * plan.lines.indices(length).len() * depth;
        let sizes = &self.kernels.sizes;
        let threads = |min_terms| if size >= min_terms { self.scratches } else { &self.scratches[..1] };
        match plan.matrix() {
            Some(terms) => {
                let threads = threads(sizes.min_shared_matrix_terms);
                let packed = &mut self.workspace.packed;
                let product = kernel!(V, move MatrixProduct::new::<V>(work, terms, peaks, packed));
                share(threads, product.bands(), |band, scratch| kernel!(V, product.band::<V>(band, scratch)))
            }
            None => share(threads(sizes.min_shared_terms), work.panels.len(), |number, scratch| {
                whole_panel::<V>(work, work.panels.start + number, scratch)
            }),
        }
    }
}

/// Calls `run` for each task number below `tasks`, on as many threads as there are `scratches`.
#[inline(always)]
fn share(
    scratches: &[Scratch],
    tasks: usize,
    run: impl Fn(usize, &Scratch) -> ResultStats + Sync,
) -> ResultStats {
    if scratches.len().min(tasks) > 1 {
        return on_threads(&scratches[..scratches.len().min(tasks)], tasks, &run);
    }
    let mut stats = ResultStats::default();
    for task in 0..tasks {
        stats += run(task, &scratches[0]);
    }
    stats
}

/// Each thread takes the next task that is left, until there is none.
fn on_threads(
    scratches: &[Scratch],
    tasks: usize,
    run: &(dyn Fn(usize, &Scratch) -> ResultStats + Sync),
) -> ResultStats {
    let next = AtomicUsize::new(0);
    let add = |mut sum: ResultStats, stats| {
        sum += stats;
        sum
    };
    let take_tasks = |scratch| {
        let own = std::iter::from_fn(|| Some(next.fetch_add(1, Relaxed)).filter(|&task| task < tasks));
        own.map(|task| run(task, scratch)).fold(ResultStats::default(), add)
    };
    scratches.par_iter().map(take_tasks).reduce(ResultStats::default, add)
}

/// Computes panel number `index` of any node but a matrix product, in tiles whose sums stay in the cache.
#[inline(always)]
fn whole_panel<V: Lanes>(work: &NodeRun, index: usize, scratch: &Scratch) -> ResultStats {
    let mut lines = work.plan.lines_of(index, work.length);
    let mut stats = ResultStats::default();
    let is_one_hot = matches!(work.plan.terms, Some(SumPlan { kernel: Kernel::OneHot(_), .. }));
    while !lines.is_empty() {
        let end = if is_one_hot { lines.end } else { lines.end.min(lines.start + work.kernels.sizes.lines) };
        let tile = &work.tile(index, lines.start..end, scratch, &scratch.sums);
        let fits_i32 = work.bound <= work.shifts.max_i32_sum;
        stats += if fits_i32 { fill_and_finish::<V, V>(tile) } else { fill_and_finish::<V, V::I64>(tile) };
        lines.start = end;
    }
    stats
}

#[inline(always)]
fn fill_and_finish<V: Lanes, T: Accumulator<V>>(tile: &PanelTile) -> ResultStats {
    match &tile.plan.terms {
        Some(terms @ SumPlan { kernel: Kernel::OneHot(hot), .. }) => {
            kernel!(V, sums::one_hot::<V, T>(tile, terms, *hot))
        }
        Some(terms) => {
            with_formula!(terms, tile.tables, |term| kernel!(V, sums::fill::<V, T>(tile, terms, term)))
        }
        None => kernel!(
            V,
            for sum in &tile.sums[..tile.lines.len() * T::VECTORS] {
                V::splat(0).write(sum)
            }
        ),
    }
    tile.finish::<V, T>()
}

/// Adds a node's results to its tensor's histogram, if that tensor's binary point is chosen from its magnitudes.
#[cold]
fn count_magnitudes(
    graph: &Graph,
    plan: &NodePlan,
    memory: &TensorMemory,
    workspace: &mut Workspace,
    pass: Pass,
) {
    let tensor = &graph[plan.tensor];
    let is_operand = tensor.kind.is_some() && matches!(tensor.class, Class::Activations | Class::Gradients);
    if !is_operand && tensor.class != Class::Weights {
        return;
    }
    let unit = tensor.format().unit();
    let magnitudes = &mut workspace.magnitudes[plan.tensor.0];
    for panel in plan.panels(pass) {
        for line in plan.lines_of(panel, pass.length) {
            let vector = &memory.vectors[plan.out.address(panel, line)];
            vector.0.iter().for_each(|units| magnitudes.add(f64::from(units.get()) * unit));
        }
    }
}

/// Runs a node one result at a time in the plain engine's arithmetic, for a node that no vector kernel can run, or
/// whose sums a kernel might overflow.
#[cold]
fn one_by_one(
    graph: &Graph,
    places: &[TensorPlace],
    plan: &NodePlan,
    memory: &TensorMemory,
    pass: Pass,
) -> ResultStats {
    let node = &*plan.node;
    let mut stats = ResultStats::default();
    let element = |operand: Operand, index: [usize; 3]| {
        let [row, column] =
            [operand.row, operand.column].map(|axis| axis.map_or(0, |axis| index[axis as usize]));
        places[operand.tensor.0].get(&memory.vectors, row, column)
    };
    // A node that writes only some lanes must leave the tensor's other lanes as they are.
    let (all_lanes, _) = plan.out.lane_and_line(graph[node.out].rows, graph[node.out].columns);
    let is_left = |lane: &usize| {
        all_lanes.indices(pass.length).contains(lane) && !plan.lanes.indices(pass.length).contains(lane)
    };
    for lane in
        plan.panels(pass).flat_map(|panel| panel * LANES..(panel + 1) * LANES).filter(|lane| !is_left(lane))
    {
        for line in plan.lines_of(lane / LANES, pass.length) {
            let (row, column) = plan.out.lane_and_line(lane, line);
            let exists = node.rows.indices(pass.length).contains(&row)
                && pass::columns(node, pass.length, row).contains(&column);
            let (units, saturated) =
                if exists { result(graph, node, plan.salt, pass, row, column, element) } else { (0, false) };
            plan.out.cell(&memory.vectors, lane, line).set(units);
            stats.peak = stats.peak.max(units.unsigned_abs());
            stats.saturations += u64::from(saturated);
        }
    }
    stats
}
