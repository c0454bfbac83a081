//! The fast golden engine. It gives the same bits as the plain golden engine, which is the fixed-point reference, on
//! any processor and any number of threads.
//!
//! - Once: `layout` gives each tensor its place, `plan` translates each node, and `replicas` holds the plans of a step.
//! - For each node, `run` picks the width of the `accumulator` from the `bounds` of the sums.
//! - A matrix product: `pack` narrows its factors to 16 bits, and `matrix` multiplies them.
//! - Any other node: `terms` computes it.
//! - Both give their sums to `finish`, one `tile` at a time.
//!
//! A *node* computes one matrix. A *replica* runs one of the examples that are computed in parallel. A training step's
//! *prologue* prepares the weights before its examples, and its *epilogue* runs the optimizer after them.

mod accumulator;
mod bounds;
mod finish;
mod layout;
mod matrix;
mod memory;
mod pack;
mod plan;
mod replicas;
mod run;
mod split;
mod terms;
#[cfg(test)]
mod tests;
mod tile;

use std::{collections::BTreeMap, ops::Range};

use anyhow::Result;
use rayon::prelude::*;

use self::{
    memory::TensorMemory,
    plan::NodePlan,
    replicas::{KeptTensors, Replica, StepPlan},
    run::{CompiledKernels, KernelScratch, NodeRunner, Workspace, kernels_for},
};
use super::plain::Pass;
use crate::{
    config::Train,
    data::Example,
    engine::{
        Engine, Magnitudes, Saturations, Tensors, all_to_load,
        fast::{counts::ResultCounts, pieces, processor::Processor, threads::Threads},
        pass::{self, CachedTokens},
    },
    graph::{Graph, Rates, TensorId},
    numerics::Values,
};

pub struct Golden {
    graph: Graph,
    train: Train,
    kernels: Box<dyn CompiledKernels>,
    threads: Threads,
    plan: StepPlan,
    memory: TensorMemory,
    counts: ResultCounts,
    /// One for each replica that there may be.
    workspaces: Vec<Workspace>,
    /// One for each thread.
    scratches: Vec<KernelScratch>,
    last_example_loss: f64,
    cached: CachedTokens,
}

/// A replica at work, with its share of the threads.
struct RunningReplica<'a> {
    number: usize,
    replica: &'a Replica,
    plan: &'a StepPlan,
    kernels: &'a dyn CompiledKernels,
    runner: NodeRunner<'a>,
}

impl RunningReplica<'_> {
    fn feed(&self, example: &Example, rates: &Rates) {
        self.plan.feed(self.runner.memory, self.replica, example, rates);
    }

    fn run(&mut self, plans: &[NodePlan], pass: Pass) {
        self.kernels.run_nodes(&mut self.runner, &self.replica.places, plans, pass);
    }

    /// Adds this replica's share of the contributions of replica `other` to their totals.
    fn add_contributions(&mut self, other: usize, pass: Pass) {
        let places = &self.plan.replicas[other].places;
        self.kernels.run_nodes(&mut self.runner, places, &self.replica.additions[other], pass);
    }
}

impl Golden {
    /// A large model runs on rayon's threads. The examples of a batch get a thread each, and threads that are left
    /// over share the large nodes of an example.
    pub fn new(graph: &Graph, train: &Train) -> Self {
        Self::with(graph, train, Threads::for_graph(graph), kernels_for(Processor::fastest()))
    }

    fn with(graph: &Graph, train: &Train, threads: Threads, kernels: Box<dyn CompiledKernels>) -> Self {
        let replicas = threads.count.min(train.batch);
        let plan = StepPlan::new(graph, pass::capacity_for(graph, 1), replicas, kernels.lanes());
        let mut memory = TensorMemory::new(kernels.lanes());
        plan.prepare(&mut memory, KeptTensors::None);
        Self {
            graph: graph.clone(),
            train: train.clone(),
            kernels,
            threads,
            plan,
            memory,
            counts: ResultCounts::new(graph),
            workspaces: (0..replicas).map(|_| Workspace::default()).collect(),
            scratches: (0..threads.count).map(|_| KernelScratch::default()).collect(),
            last_example_loss: 0.0,
            cached: CachedTokens::default(),
        }
    }

    fn plan_anew(&mut self, capacity: usize, kept: KeptTensors) {
        self.plan = StepPlan::new(&self.graph, capacity, self.workspaces.len(), self.kernels.lanes());
        self.plan.prepare(&mut self.memory, kept);
        self.cached.forget();
    }

    /// Makes room for an example of `length` tokens.
    fn make_room(&mut self, length: usize) {
        if length > self.plan.capacity {
            self.plan_anew(pass::capacity_for(&self.graph, length), KeptTensors::Shared);
        }
    }

    /// Switches to `graph`, which differs only in its binary points. Frozen weights keep their formats and values,
    /// and every other tensor must be loaded again.
    pub(in crate::engine) fn move_points(&mut self, graph: Graph) {
        self.counts = ResultCounts::new(&graph);
        self.graph = graph;
        self.plan_anew(self.plan.capacity, KeptTensors::Frozen);
    }

    /// Runs [`Engine::step`], and also gives a histogram of the magnitudes of each tensor that is multiplied.
    /// Counting makes the step slower.
    pub(in crate::engine) fn sampled_step(
        &mut self,
        step: u64,
        examples: &[Example],
    ) -> Result<(f64, Vec<Magnitudes>)> {
        let mut all = vec![Magnitudes::default(); self.graph.tensors.len()];
        self.workspaces.iter_mut().for_each(|workspace| workspace.magnitudes.clone_from(&all));
        let loss = self.step(step, examples)?;
        for Workspace { magnitudes, .. } in &mut self.workspaces {
            all.iter_mut().zip(magnitudes.drain(..)).for_each(|(all, part)| all.merge(&part));
        }
        Ok((loss, all))
    }

    /// Runs `work` for each of the first `count` replicas in parallel. Each gets an equal share of the threads.
    fn on_replicas(&mut self, count: usize, is_training: bool, work: &(dyn Fn(&mut RunningReplica) + Sync)) {
        let Self { plan, kernels, memory, counts, threads, workspaces, scratches, .. } = self;
        let run = |(number, (workspace, scratches))| {
            let graph = &plan.graph;
            let runner =
                NodeRunner { graph, memory, counts, threads: *threads, is_training, workspace, scratches };
            work(&mut RunningReplica {
                number,
                replica: &plan.replicas[number],
                plan,
                kernels: &**kernels,
                runner,
            })
        };
        match &mut workspaces[..count] {
            [alone] => run((0, (alone, scratches))),
            all => all
                .par_iter_mut()
                .zip(scratches.par_chunks_mut(threads.count / count))
                .enumerate()
                .for_each(run),
        }
    }

    /// Runs the forward pass on `example`, and gives the logits at `positions`.
    fn logit_rows(&mut self, example: &Example, positions: Range<usize>) -> Vec<f64> {
        self.make_room(example.length());
        let pass = Pass::forward(example);
        if !self.cached.has_weights() {
            self.on_replicas(self.plan.replicas.len(), false, &|own| own.run(&own.replica.prologue, pass));
        }
        let first = self.cached.replace(&self.graph, &example.tokens, positions.start);
        let rates = &Rates::unused(&self.train);
        self.on_replicas(1, false, &|own| {
            own.feed(example, rates);
            own.run(&own.replica.forward, Pass { first, ..pass });
        });
        self.values(self.graph.logits, positions)
    }

    /// Runs one step, and gives its loss. The examples run in rounds, with one example on each replica.
    fn learn(&mut self, step: u64, examples: &[Example]) -> f64 {
        self.cached.forget();
        let Some(longest) = examples.iter().map(Example::length).max() else { return 0.0 };
        self.make_room(longest);
        let replicas = self.plan.replicas.len();
        let rates = &pass::rates(&self.train, step, examples);
        let seed = self.train.seed;
        let pass = |index: usize| Pass::new(seed, rates, step, index, &examples[index]);
        self.on_replicas(replicas, true, &|own| own.run(&own.replica.prologue, pass(0)));
        let mut loss = 0.0;
        for round in pieces(0..examples.len(), replicas) {
            self.on_replicas(round.len(), true, &|own| {
                let index = round.start + own.number;
                own.feed(&examples[index], rates);
                own.run(&own.replica.forward, pass(index));
                own.run(&own.replica.backward, pass(index));
            });
            for (replica, example) in self.plan.replicas.iter().zip(&examples[round.clone()]) {
                let units = |position| self.memory.get(&replica.places[self.graph.loss.0], 0, position);
                let value = |position| self.graph[self.graph.loss].value(units(position));
                self.last_example_loss = pass::summed_loss(&self.graph, example, value);
                loss += self.last_example_loss;
            }
            if replicas > 1 {
                self.on_replicas(replicas, true, &|own| {
                    round.clone().for_each(|index| own.add_contributions(index - round.start, pass(index)))
                });
            }
        }
        let last = examples.len() - 1;
        self.on_replicas(replicas, true, &|own| {
            // A replica that got no example still needs the step's rates for its part of the epilogue.
            if own.number > last {
                own.feed(&examples[last], rates);
            }
            own.run(&own.replica.epilogue, pass(last));
        });
        loss
    }

    /// The real values of some rows of a tensor, row after row.
    fn values(&self, id: TensorId, rows: Range<usize>) -> Vec<f64> {
        let tensor = &self.graph[id];
        let place = &self.plan.replicas[0].places[id.0];
        let mut values = Vec::with_capacity(rows.len() * tensor.columns.end);
        for row in rows {
            values.extend(
                (0..tensor.columns.end).map(|column| tensor.value(self.memory.get(place, row, column))),
            );
        }
        values
    }
}

impl Engine for Golden {
    fn graph(&self) -> &Graph {
        &self.graph
    }

    fn load(&mut self, tensors: &Tensors) -> Result<()> {
        self.cached.forget();
        for (id, values) in all_to_load(&self.graph, tensors)? {
            self.memory.load(&self.plan.replicas[0].places[id.0], &self.graph[id], &values);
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
        Ok(self.threads.run(|| self.learn(step, examples)))
    }

    fn forward(&mut self, example: &Example) -> Result<Vec<f64>> {
        Ok(self.threads.run(|| self.logit_rows(example, self.graph.logit_rows(example.length()))))
    }

    fn logits_at(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f64>> {
        Ok(self.threads.run(|| self.logit_rows(&Example::unscored(tokens), position..position + 1)))
    }

    fn last_example_loss(&self) -> Option<f64> {
        Some(self.last_example_loss)
    }

    fn saturations(&self) -> Saturations {
        self.counts.saturations(&self.graph, true)
    }

    fn scoring_saturations(&self) -> Saturations {
        self.counts.saturations(&self.graph, false)
    }

    fn track_ranges(&mut self) {
        self.counts.track_ranges();
    }

    fn ranges(&self) -> BTreeMap<String, f64> {
        self.counts.ranges(&self.graph, |tensor, units| f64::from(units) * tensor.format().unit())
    }
}
