//! The fast engine of block-scaled arithmetic. It gives the same bits as the plain engine, on any processor and any
//! number of threads.
//!
//! - Once: `layout` gives each tensor its place, `plan` translates each node, and `schedule` lists the plans of a
//!   step, or those that `demand` finds a forward pass to need.
//! - A matrix product: `product` has `cut` make blocks of `a` (`strip`) and of `b` (`tile`, `frozen`, `growing`),
//!   which `dot` multiplies.
//! - Any other node: `terms` computes it, with the functions of `tables`.
//! - Both get their operands from `reader` and give their sums to `writer`, one `run` of vectors at a time.
//! - The kernels are written in the vectors of `engine/fast/`. `x86` has the dot products of particular processors.
//!
//! A training step's *prologue* prepares the weights before its examples, and its *epilogue* runs the optimizer after
//! them.

mod context;
mod cut;
mod demand;
mod dot;
mod frozen;
mod growing;
mod layout;
mod memory;
mod plan;
mod product;
mod reader;
mod run;
mod schedule;
mod simd;
mod strip;
mod tables;
mod terms;
#[cfg(test)]
mod tests;
mod tile;
mod writer;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::{collections::BTreeMap, ops::Range, slice};

use anyhow::Result;
use rayon::prelude::*;

use self::{
    context::{ExamplePass, NodeContext, ScoredPositions, ThreadScratch},
    memory::EngineMemory,
    schedule::NodeSchedule,
    tile::ColumnTile,
};
use crate::{
    config::Train,
    data::Example,
    engine::{
        Engine, Saturations, Tensors, all_to_load,
        fast::{
            pieces,
            placement::{are_shared, can_split},
            processor::Processor,
            threads::{Threads, share},
        },
        pass::{self, CachedTokens},
    },
    graph::{Graph, Rates, TensorId},
    numerics::noise,
};

/// Each example that runs on a thread of its own holds a copy of the gradients. With more weights than this, those
/// copies would be large, and so are the nodes, which the threads then share instead.
const MAX_WEIGHTS_FOR_COPIES: usize = 1 << 23;

/// The choices that change the engine's speed, and none of its bits.
#[derive(Clone, Copy, Debug)]
struct EngineTuning {
    processor: Processor,
    threads: Threads,
    /// A matrix product cuts about this many elements of `a` at a time, at most.
    slab_elements: usize,
}

pub struct Fast {
    graph: Graph,
    train: Train,
    memory: EngineMemory,
    /// How many examples of a batch run at once.
    parallel_examples: usize,
    training: NodeSchedule,
    scoring: NodeSchedule,
    /// The cuts of the weights that learn, as of the last prologue.
    kept_tiles: Vec<Vec<ColumnTile>>,
    scratches: Vec<ThreadScratch>,
    cached: CachedTokens,
}

impl Fast {
    /// A large model runs on rayon's threads. The examples of a batch get a thread each, and threads that are left
    /// over share the large nodes of an example.
    pub fn new(graph: &Graph, train: &Train) -> Self {
        let tuning = EngineTuning {
            processor: Processor::fastest(),
            threads: Threads::for_graph(graph),
            slab_elements: 1 << 23,
        };
        Self::tuned(graph, train, tuning)
    }

    fn tuned(graph: &Graph, train: &Train, tuning: EngineTuning) -> Self {
        let memory = EngineMemory::new(graph, tuning);
        let splits =
            graph.parameter_count() <= MAX_WEIGHTS_FOR_COPIES && can_split(graph, &are_shared(graph));
        Self {
            graph: graph.clone(),
            train: train.clone(),
            memory,
            parallel_examples: if splits { tuning.threads.count.min(train.batch) } else { 1 },
            training: NodeSchedule::default(),
            scoring: NodeSchedule::default(),
            kept_tiles: Vec::new(),
            scratches: (0..tuning.threads.count).map(|_| ThreadScratch::default()).collect(),
            cached: CachedTokens::default(),
        }
    }

    /// Runs one step, and gives its loss. The examples run in rounds, each with an own arena.
    fn learn(&mut self, step: u64, examples: &[Example]) -> f64 {
        self.cached.forget();
        let Some(longest) = examples.iter().map(Example::length).max() else { return 0.0 };
        let at_once = self.parallel_examples;
        if longest > self.training.capacity {
            let capacity = pass::capacity_for(&self.graph, longest);
            self.training =
                NodeSchedule::for_training(&self.graph, &self.memory.sites, capacity, at_once > 1);
            self.memory.prepare(&self.graph, &self.training, at_once);
        }
        let Self { graph, train, memory, training: schedule, kept_tiles, scratches, .. } = self;
        let rates = &pass::rates(train, step, examples);
        let pass = |index: usize| ExamplePass {
            own: index % at_once,
            length: examples[index].length(),
            key: noise::key(train.seed, step, index as u64),
            scoring: None,
        };
        let mut loss = 0.0;
        for round in pieces(0..examples.len(), at_once) {
            round
                .clone()
                .for_each(|index| memory.feed(graph, schedule, index % at_once, &examples[index], rates));
            if round.start == 0 {
                run_prologue(memory, schedule, &pass(0), scratches, kept_tiles);
            }
            let run = |nodes, index, scratches: &mut [ThreadScratch]| {
                NodeContext { memory, kept_tiles, pass: &pass(index) }.run(nodes, scratches)
            };
            if round.len() == 1 {
                run(&schedule.example, round.start, scratches);
            } else {
                let threads = scratches.len() / round.len();
                let shares = scratches.par_chunks_mut(threads).zip(round.clone());
                shares.for_each(|(scratches, index)| run(&schedule.example, index, scratches));
            }
            if !schedule.additions.is_empty() {
                share(scratches, schedule.additions.len(), |total, buffers| {
                    round
                        .clone()
                        .for_each(|index| run(&schedule.additions[total], index, slice::from_mut(buffers)))
                });
            }
            for index in round.clone() {
                let value =
                    |position| memory.get(schedule.site(graph.loss), index % at_once, [0, position]).into();
                loss += pass::summed_loss(graph, &examples[index], value);
            }
            if round.end == examples.len() {
                run(&schedule.epilogue, round.end - 1, scratches);
            }
        }
        loss
    }

    /// Runs the forward pass on `example`, and gives these rows of the logits.
    fn score(&mut self, example: &Example, wanted: Range<usize>) -> Vec<f64> {
        let length = example.length();
        if length > self.scoring.capacity {
            self.scoring = NodeSchedule::for_logits(
                &self.graph,
                &self.memory.sites,
                pass::capacity_for(&self.graph, length),
            );
            self.memory.prepare(&self.graph, &self.scoring, 1);
            self.cached.forget();
        }
        let Self { graph, train, memory, scoring: schedule, kept_tiles, scratches, cached, .. } = self;
        memory.feed(graph, schedule, 0, example, &Rates::unused(train));
        let has_weights = cached.has_weights();
        let first =
            cached.replace(graph, &example.tokens, if schedule.can_resume { wanted.start } else { 0 });
        let scoring = Some(ScoredPositions { wanted: wanted.clone(), new: first..length });
        let pass = &ExamplePass { own: 0, length, key: 0, scoring };
        if !has_weights {
            run_prologue(memory, schedule, pass, scratches, kept_tiles);
        }
        NodeContext { memory, kept_tiles, pass }.run(&schedule.example, scratches);
        memory.rows(&graph[graph.logits], schedule.site(graph.logits), wanted)
    }
}

/// Runs a schedule's prologue, and cuts the weights that it has prepared.
fn run_prologue(
    memory: &EngineMemory,
    schedule: &NodeSchedule,
    pass: &ExamplePass,
    scratches: &mut [ThreadScratch],
    kept_tiles: &mut Vec<Vec<ColumnTile>>,
) {
    let context = NodeContext { memory, kept_tiles: &[], pass };
    context.run(&schedule.prologue, scratches);
    context.cut_weights(&schedule.example, &mut scratches[0], kept_tiles);
}

impl Engine for Fast {
    fn graph(&self) -> &Graph {
        &self.graph
    }

    fn load(&mut self, tensors: &Tensors) -> Result<()> {
        self.cached.forget();
        for (id, values) in all_to_load(&self.graph, tensors)? {
            self.memory.load(&self.graph, id, &values);
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Tensors> {
        let named = |id: TensorId| (self.graph[id].name.clone(), self.memory.values(&self.graph, id));
        Ok(self.graph.persistent().map(named).collect())
    }

    fn step(&mut self, step: u64, examples: &[Example]) -> Result<f64> {
        Ok(self.memory.tuning.threads.run(|| self.learn(step, examples)))
    }

    fn forward(&mut self, example: &Example) -> Result<Vec<f64>> {
        Ok(self.memory.tuning.threads.run(|| self.score(example, self.graph.logit_rows(example.length()))))
    }

    fn logits_at(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f64>> {
        Ok(self.memory.tuning.threads.run(|| self.score(&Example::unscored(tokens), position..position + 1)))
    }

    fn saturations(&self) -> Saturations {
        self.memory.counts.saturations(&self.graph, true)
    }

    fn scoring_saturations(&self) -> Saturations {
        self.memory.counts.saturations(&self.graph, false)
    }

    fn track_ranges(&mut self) {
        self.memory.counts.track_ranges();
    }

    fn ranges(&self) -> BTreeMap<String, f64> {
        self.memory.counts.ranges(&self.graph, |tensor, peak| match f32::from_bits(peak) {
            0.0 => 0.0,
            peak => tensor.rounded(peak.into()),
        })
    }
}
