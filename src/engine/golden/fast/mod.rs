//! The fast golden engine. It gives the same bits as the plain golden engine, which is the fixed-point reference,
//! and computes eight results at a time.
//!
//! `place` says how tensors are stored, and defines lane, line and panel. `plan` translates each node into that
//! layout once, and `replicas` holds the plans of a whole step. `run` picks a kernel for a plan: `small_run`,
//! `matrix` or `sums` computes the sums, and `finish` rounds and stores them. Kernels are written in the operations
//! of `lanes`, which `avx2` and `portable` implement.
//!
//! A *node* computes one matrix, each result a sum of *terms* such as `a * b`. A *replica* runs one of the examples
//! that are computed in parallel. A training step's *prologue* prepares the weights before its examples, and its
//! *epilogue* runs the optimizer after them.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod bounds;

mod coverage;
mod digits;
mod finish;
mod formulas;
mod lanes;
mod matrix;
mod memory;
mod microkernel;
mod pack;
mod place;
mod plan;
mod portable;
mod replicas;
mod run;
mod sizes;
mod small_plan;
mod small_run;
mod split;
mod sums;
#[cfg(test)]
mod tests;
mod tile;

use std::{collections::BTreeMap, ops::Range};

use anyhow::Result;
use rayon::prelude::*;

use self::{
    lanes::Vector,
    memory::{Scratch, TensorStats, Workspace},
    place::TensorPlace,
    replicas::{Kernels, ReplicaRunner, StepPlan},
};
use super::plain::Pass;
use crate::{
    config::Train,
    data::Example,
    engine::{
        Engine, Magnitudes, Saturations, Tensors, all_to_load,
        pass::{self, CachedTokens},
        ranges_by_name,
    },
    graph::{Graph, Node, Rates, Role, TensorId},
    numerics::Values,
};

/// A forward pass with fewer terms than this ends before a second thread has woken, so it stays on one thread.
const MIN_TERMS_FOR_THREADS: usize = 4_000_000;

pub struct Golden {
    graph: Graph,
    step_plan: StepPlan,
    /// One for each replica.
    workspaces: Vec<Workspace>,
    /// One for each thread.
    scratches: Vec<Scratch>,
    tracks_ranges: bool,
    last_example_loss: f64,
    cached: CachedTokens,
}

impl Golden {
    /// A large model runs on rayon's threads. The examples of a batch get a thread each, and threads that are left
    /// over share the large nodes of an example.
    pub fn new(graph: &Graph, train: &Train) -> Self {
        Self::with(graph, train, Self::threads_for(graph), Kernels::fastest(), Vec::new())
    }

    /// Switches to `graph`, which differs only in its binary points. Frozen weights keep their formats and values,
    /// and every other tensor must be loaded again.
    pub(in crate::engine) fn move_points(&mut self, graph: &Graph, train: &Train) {
        let old = self.frozen();
        // The frozen weights lie at the start of the memory, so the new engine takes that part over without a copy.
        let mut vectors = std::mem::take(&mut self.step_plan.memory.vectors);
        vectors.truncate(old.iter().map(|place| place.end()).max().unwrap_or(0));
        let peaks = Vec::from_iter(old.iter().map(|place| self.step_plan.memory.peak(place)));
        *self = Self::with(graph, train, Self::threads_for(graph), Kernels::fastest(), vectors);
        self.frozen().iter().zip(peaks).for_each(|(place, peak)| self.step_plan.memory.set_peak(place, peak));
    }

    fn frozen(&self) -> Vec<TensorPlace> {
        self.graph.ids().filter(|&id| self.graph[id].role == Role::Frozen).map(|id| self.place(id)).collect()
    }

    fn place(&self, id: TensorId) -> TensorPlace {
        self.step_plan.replicas[0].places[id.0]
    }

    fn threads_for(graph: &Graph) -> usize {
        let terms = |node: &Node| node.rows.end * node.columns.end * node.sum.map_or(1, |sum| sum.depth.end);
        let is_large = graph.forward.iter().map(terms).sum::<usize>() >= MIN_TERMS_FOR_THREADS;
        if is_large { rayon::current_num_threads() } else { 1 }
    }

    /// The engine's memory starts with `vectors`, and the rest of it is zeros.
    fn with(graph: &Graph, train: &Train, threads: usize, kernels: Kernels, vectors: Vec<Vector>) -> Self {
        let step_plan = StepPlan::new(graph, train, threads, kernels, vectors);
        let (workspace, scratch) = step_plan.workspace();
        Self {
            graph: graph.clone(),
            workspaces: vec![workspace; step_plan.replicas.len()],
            scratches: vec![scratch; threads],
            step_plan,
            tracks_ranges: false,
            last_example_loss: 0.0,
            cached: CachedTokens::default(),
        }
    }

    /// Runs [`Engine::step`], and also gives a histogram of the magnitudes of each tensor that is multiplied.
    /// Counting makes the step slower.
    pub(in crate::engine) fn sampled_step(
        &mut self,
        step: u64,
        examples: &[Example],
    ) -> Result<(f64, Vec<Magnitudes>)> {
        for Workspace { magnitudes, counts, .. } in &mut self.workspaces {
            magnitudes.resize(counts.len(), Magnitudes::default());
        }
        let loss = self.step(step, examples)?;
        let mut all = vec![Magnitudes::default(); self.graph.tensors.len()];
        for Workspace { magnitudes, .. } in &mut self.workspaces {
            all.iter_mut().zip(magnitudes.drain(..)).for_each(|(all, part)| all.merge(&part));
        }
        Ok((loss, all))
    }

    /// Runs `work`. If the engine has several threads, `work` runs inside rayon's pool, because a thread of the
    /// pool hands tasks to the others sooner than an outside thread does.
    fn in_pool<R: Send>(&mut self, work: impl FnOnce(&mut Self) -> R + Send) -> R {
        if self.scratches.len() > 1 { rayon::scope(|_| work(self)) } else { work(self) }
    }

    /// Runs `work` for each of the first `count` replicas in parallel. Each replica gets an equal share of the
    /// threads.
    fn on_replicas(&mut self, count: usize, work: &(dyn Fn(&StepPlan, usize, &mut ReplicaRunner) + Sync)) {
        let step_plan = &self.step_plan;
        let threads = &self.scratches;
        let run = |(number, workspace)| {
            let scratches = &threads[number * threads.len() / count..(number + 1) * threads.len() / count];
            let replica = &step_plan.replicas[number];
            work(step_plan, number, &mut ReplicaRunner { replica, workspace, scratches })
        };
        match &mut self.workspaces[..count] {
            [alone] => run((0, alone)),
            workspaces => workspaces.par_iter_mut().enumerate().for_each(run),
        }
    }

    /// Runs the forward pass on `example`, and gives the logits at `positions`.
    fn logit_rows(&mut self, example: &Example, positions: Range<usize>) -> Vec<f64> {
        let pass = Pass::forward(example);
        if !self.cached.has_weights() {
            self.on_replicas(self.workspaces.len(), &|step_plan, _, runner| {
                step_plan.run(&runner.replica.prologue, runner, pass, false)
            });
        }
        let first = self.cached.replace(&self.graph, &example.tokens, positions.start);
        self.on_replicas(1, &|step_plan, _, runner| {
            step_plan.feed(runner.replica, example, &Rates::unused(&step_plan.train));
            step_plan.run(&runner.replica.forward, runner, Pass { first, ..pass }, false);
        });
        self.values(self.graph.logits, positions)
    }

    /// Runs one step, and gives its loss. The examples run in rounds, with one example on each replica.
    fn learn(&mut self, step: u64, examples: &[Example]) -> f64 {
        let replicas = self.workspaces.len();
        let rates = &pass::rates(&self.step_plan.train, step, examples);
        let pass = |step_plan: &StepPlan, index: usize| {
            Pass::new(&step_plan.train, rates, step, index, &examples[index])
        };
        self.cached.forget();
        let Some(last) = examples.len().checked_sub(1) else { return 0.0 };
        self.on_replicas(replicas, &|step_plan, _, runner| {
            step_plan.run(&runner.replica.prologue, runner, pass(step_plan, 0), true)
        });
        let mut loss = 0.0;
        for start in (0..examples.len()).step_by(replicas) {
            let count = replicas.min(examples.len() - start);
            self.on_replicas(count, &|step_plan, replica, runner| {
                step_plan.learn(runner, &examples[start + replica], rates, pass(step_plan, start + replica))
            });
            for workspace in &self.workspaces[..count] {
                loss += workspace.loss;
                self.last_example_loss = workspace.loss;
            }
            // Add each example's contributions to the gradient totals, in the examples' order.
            self.on_replicas(replicas, &|step_plan, _, runner| {
                let additions = runner.replica.additions[..count].iter().enumerate();
                for (number, plans) in additions.filter(|(_, plans)| !plans.is_empty()) {
                    let replica = &step_plan.replicas[number];
                    let mut runner = ReplicaRunner { replica, workspace: runner.workspace, ..*runner };
                    step_plan.run(plans, &mut runner, pass(step_plan, start + number), true);
                }
            });
        }
        self.on_replicas(replicas, &|step_plan, replica, runner| {
            // A replica that got no example still needs the step's rates for its part of the epilogue.
            if replica > last {
                step_plan.feed(runner.replica, &examples[last], rates);
            }
            step_plan.run(&runner.replica.epilogue, runner, pass(step_plan, last), true);
        });
        loss
    }

    /// The real values of some rows of a tensor, row after row.
    fn values(&self, id: TensorId, rows: Range<usize>) -> Vec<f64> {
        let tensor = &self.graph[id];
        let place = self.place(id);
        let vectors = &self.step_plan.memory.vectors;
        let row =
            |row| (0..tensor.columns.end).map(move |column| tensor.value(place.get(vectors, row, column)));
        rows.flat_map(row).collect()
    }

    fn counts(&self, id: TensorId) -> impl Iterator<Item = TensorStats> {
        self.workspaces.iter().map(move |workspace| workspace.counts[id.0])
    }

    /// One of the two saturation counts of `TensorStats`, summed over the replicas.
    fn summed(&self, count: fn(TensorStats) -> u64) -> Saturations {
        let by_tensor = Vec::from_iter(self.graph.ids().map(|id| self.counts(id).map(count).sum()));
        Saturations::new(&self.graph, &by_tensor)
    }
}

impl Engine for Golden {
    fn graph(&self) -> &Graph {
        &self.graph
    }

    fn load(&mut self, tensors: &Tensors) -> Result<()> {
        self.cached.forget();
        for (id, values) in all_to_load(&self.graph, tensors)? {
            let tensor = &self.graph[id];
            let units = values.iter().map(|value| tensor.quantize(value));
            self.step_plan.memory.set(self.place(id), tensor.columns.end, units);
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Tensors> {
        let named = |id| {
            (self.graph[id].name.clone(), Values::Double(self.values(id, 0..self.graph[id].rows.end).into()))
        };
        Ok(self.graph.persistent().map(named).collect())
    }

    fn step(&mut self, step: u64, examples: &[Example]) -> Result<f64> {
        Ok(self.in_pool(|golden| golden.learn(step, examples)))
    }

    fn forward(&mut self, example: &Example) -> Result<Vec<f64>> {
        Ok(self.in_pool(|golden| golden.logit_rows(example, golden.graph.logit_rows(example.length()))))
    }

    fn logits_at(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f64>> {
        Ok(self.in_pool(|golden| golden.logit_rows(&Example::unscored(tokens), position..position + 1)))
    }

    fn last_example_loss(&self) -> Option<f64> {
        Some(self.last_example_loss)
    }

    fn saturations(&self) -> Saturations {
        self.summed(|counts| counts.saturations)
    }

    fn scoring_saturations(&self) -> Saturations {
        self.summed(|counts| counts.scoring_saturations)
    }

    fn track_ranges(&mut self) {
        self.tracks_ranges = true;
        self.workspaces
            .iter_mut()
            .flat_map(|workspace| &mut workspace.counts)
            .for_each(|counts| counts.range = 0);
    }

    fn ranges(&self) -> BTreeMap<String, f64> {
        let range = |id: TensorId| {
            let units = self.counts(id).map(|counts| counts.range).max();
            f64::from(units.unwrap_or(0)) * self.graph[id].format().unit()
        };
        ranges_by_name(&self.graph, self.graph.ids().filter(|_| self.tracks_ranges).map(range))
    }
}
