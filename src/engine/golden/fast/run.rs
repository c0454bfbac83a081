//! Runs a list of nodes. A node's sums are computed in 32 bits if its operands' peaks prove that they fit, otherwise
//! in 64 bits, and as a last resort in the plain engine's 128 bits. A *peak* is a bound on a tensor's magnitudes.

use std::ops::Range;

use super::{
    accumulator::LongSums,
    bounds::{I32_LIMIT, largest_sum},
    finish::ResultStats,
    layout::TensorPlace,
    matrix,
    memory::TensorMemory,
    pack::{LARGEST_PEAK, PackedFactor},
    plan::{NodePlan, SumKernel, in_both_halves},
    terms,
    tile::{NodeRun, OperandBuffers, lanes_of},
};
use crate::{
    engine::{
        Magnitudes,
        fast::{
            counts::ResultCounts,
            instructions::InstructionSet,
            piece,
            processor::Processor,
            threads::{MULTIPLY_ADDS_A_CYCLE, Threads, share},
            vector::{SimdVector, StoredVector},
        },
        golden::plain::{Pass, result},
        pass,
    },
    graph::{Class, Graph, Operand},
};

/// The buffers of one thread's kernels. They grow to what the largest node needs, and then stay.
#[derive(Default)]
pub struct KernelScratch {
    pub buffers: OperandBuffers,
    pub packed_b: PackedFactor,
    pub one_hot_sums: Vec<StoredVector>,
    /// Of the results that the thread has written for a node that it shares with others.
    stats: ResultStats,
}

/// What one of the examples that run at once keeps besides its tensors.
#[derive(Default)]
pub struct Workspace {
    packed_a: PackedFactor,
    /// A histogram for each tensor during [`Golden::sampled_step`](super::Golden::sampled_step), and empty otherwise.
    pub magnitudes: Vec<Magnitudes>,
}

/// All that nodes need to run on one example.
pub struct NodeRunner<'a> {
    pub graph: &'a Graph,
    pub memory: &'a TensorMemory,
    pub counts: &'a ResultCounts,
    pub threads: Threads,
    pub is_training: bool,
    pub workspace: &'a mut Workspace,
    /// One for each thread that may share a node.
    pub scratches: &'a mut [KernelScratch],
}

/// The kernels, as compiled for one instruction set.
pub trait CompiledKernels: Send + Sync {
    fn lanes(&self) -> usize;
    /// `places` are those that `plans` were made for.
    fn run_nodes(&self, runner: &mut NodeRunner, places: &[TensorPlace], plans: &[NodePlan], pass: Pass);
}

pub fn kernels_for(processor: Processor) -> Box<dyn CompiledKernels> {
    match processor {
        Processor::Portable => Box::new(pulp::Scalar256b),
        #[cfg(target_arch = "x86_64")]
        Processor::Avx2(simd) => Box::new(simd),
        #[cfg(target_arch = "x86_64")]
        Processor::Avx512(_, simd) => Box::new(simd),
    }
}

impl<S: InstructionSet> CompiledKernels for S {
    fn lanes(&self) -> usize {
        S::LANES
    }

    fn run_nodes(&self, runner: &mut NodeRunner, places: &[TensorPlace], plans: &[NodePlan], pass: Pass) {
        let NodeRunner { graph, memory, counts, is_training, .. } = *runner;
        let Some(plan) = plans.first() else { return };
        // One value serves all nodes, since a small node takes little longer than filling it in anew.
        let mut run = NodeRun {
            simd: *self,
            memory: memory.view(),
            tables: graph.tables(),
            keys: in_both_halves(pass.key),
            plan,
            shifts: plan.shifts(pass.rate_exponent),
            lanes: 0..0,
            lines: 0..0,
            depths: 0..0,
        };
        for plan in plans {
            run.plan = plan;
            run.shifts = plan.shifts(pass.rate_exponent);
            run.lanes = plan.lanes.indices(pass.length);
            run.lines = plan.lines.indices(pass.length);
            run.depths = plan.depths.indices(pass.length);
            if plan.lanes.per_token {
                run.lanes.start = pass.first;
            }
            let stats = match runner.with_kernel(&run) {
                Some(stats) => stats,
                None => one_by_one(graph, memory, places, &run, pass),
            };
            let kept = if plan.keeps_peak || pass.first > 0 { memory.peak(&plan.out) } else { 0 };
            memory.set_peak(&plan.out, stats.peak.max(kept));
            counts.add_peak(plan.tensor, is_training, stats.peak);
            if !plan.quiet {
                counts.add_saturations(plan.tensor, is_training, stats.saturations);
            }
            if let Some(magnitudes) = runner.workspace.magnitudes.get_mut(plan.tensor.0) {
                count_magnitudes(graph, &run, magnitudes);
            }
        }
    }
}

impl NodeRunner<'_> {
    /// Runs a node, unless it has no vector kernel or its sums might overflow in that.
    #[inline(always)]
    fn with_kernel<S: InstructionSet>(&mut self, run: &NodeRun<S>) -> Option<ResultStats> {
        let NodeRun { plan, shifts, tables, .. } = *run;
        let mut peaks = [0; 2];
        let mut bound = 0;
        if let Some(sum) = &plan.sum {
            peaks = [self.memory.peak(&sum.a.place), self.memory.peak(&sum.b.place)];
            bound = largest_sum(sum, peaks, tables, run.depths.len());
        }
        let can_run = match plan.kernel {
            SumKernel::OneByOne => false,
            SumKernel::Scatter => bound <= I32_LIMIT,
            SumKernel::Matrix => peaks[0].max(peaks[1]) <= LARGEST_PEAK,
            _ => true,
        };
        if !can_run || bound > shifts.max_i64_sum {
            return None;
        }
        let scratches = self.threads.worth(|| cycles(run), self.scratches);
        if let (SumKernel::Matrix, Some(sum)) = (plan.kernel, &plan.sum) {
            return Some(matrix::multiply(run, sum, (peaks, bound), &mut self.workspace.packed_a, scratches));
        }
        let fits_32_bits = bound <= shifts.max_i32_sum;
        Some(share_results(
            scratches,
            &run.panels(),
            1,
            #[inline(always)]
            move |panels, scratch| match fits_32_bits {
                true => terms::compute::<S, SimdVector<S>>(run, panels, scratch),
                false => terms::compute::<S, LongSums<S>>(run, panels, scratch),
            },
        ))
    }
}

/// Has `work` compute all of `whole` at once on one thread, or on several threads in pieces of `size`.
#[inline(always)]
pub fn share_results(
    scratches: &mut [KernelScratch],
    whole: &Range<usize>,
    size: usize,
    work: impl Fn(Range<usize>, &mut KernelScratch) -> ResultStats + Sync,
) -> ResultStats {
    if let [alone] = scratches {
        return work(whole.clone(), alone);
    }
    let whole = whole.clone();
    share(scratches, whole.len().div_ceil(size), move |task, scratch| {
        let stats = work(piece(&whole, size, task), scratch);
        scratch.stats.include(stats);
    });
    let mut stats = ResultStats::default();
    scratches.iter_mut().for_each(|scratch| stats.include(std::mem::take(&mut scratch.stats)));
    stats
}

/// About how long a node takes on one thread.
fn cycles<S: InstructionSet>(run: &NodeRun<S>) -> usize {
    let panels = run.panels();
    let middle = (panels.start + panels.end) / 2;
    let results = panels.len() * S::LANES * run.lines_of(middle).len();
    match run.plan.kernel {
        SumKernel::Matrix => results * run.depths_of(middle).len() / MULTIPLY_ADDS_A_CYCLE,
        SumKernel::Reduction => results * run.depths_of(middle).len(),
        _ => results,
    }
}

/// Adds a node's results to its tensor's histogram, if that tensor's binary point is chosen from its magnitudes.
#[cold]
fn count_magnitudes<S: InstructionSet>(graph: &Graph, run: &NodeRun<S>, magnitudes: &mut Magnitudes) {
    let tensor = &graph[run.plan.tensor];
    let is_operand = tensor.kind.is_some() && matches!(tensor.class, Class::Activations | Class::Gradients);
    if !is_operand && tensor.class != Class::Weights {
        return;
    }
    let unit = tensor.format().unit();
    for panel in run.panels() {
        let lanes = S::LANES.min(run.lanes.end - lanes_of::<S>(panel).start);
        for line in run.lines_of(panel) {
            let vector = &run.memory.elements[run.plan.out.vector(panel, line) * S::LANES..][..lanes];
            vector.iter().for_each(|units| magnitudes.add(f64::from(units.get()) * unit));
        }
    }
}

/// Runs a node one result at a time in the plain engine's arithmetic. Like the kernels, it writes zeros where the
/// causal mask hides a result.
#[cold]
fn one_by_one<S: InstructionSet>(
    graph: &Graph,
    memory: &TensorMemory,
    places: &[TensorPlace],
    run: &NodeRun<S>,
    pass: Pass,
) -> ResultStats {
    let plan = run.plan;
    let node = &*plan.node;
    let element = |operand: Operand, index: [usize; 3]| {
        let [row, column] =
            [operand.row, operand.column].map(|axis| axis.map_or(0, |axis| index[axis as usize]));
        memory.get(&places[operand.tensor.0], row, column)
    };
    let mut stats = ResultStats::default();
    for lane in run.lanes.clone() {
        for line in run.lines_of(lane / S::LANES) {
            let (row, column) = plan.out.lane_and_line(lane, line);
            let exists = pass::columns(node, pass.length, row).contains(&column);
            let (units, saturated) = if exists {
                result(graph, node, plan.salts as u16, pass, row, column, element)
            } else {
                (0, false)
            };
            memory.set(&plan.out, row, column, units);
            stats.include(ResultStats { peak: units.unsigned_abs(), saturations: saturated.into() });
        }
    }
    stats
}
