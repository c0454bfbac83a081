//! The fast engine of block-scaled arithmetic. It gives the same bits as the plain engine, on any processor and any
//! number of threads.
//!
//! - Once: `layout` gives each tensor its place, `plan` translates each node, and `schedule` lists the plans of a
//!   step, or those that `demand` finds a forward pass to need.
//! - A matrix product: `product` has `cut` make blocks of `a` (`strip`) and of `b` (`tile`, `frozen`), which `dot`
//!   multiplies.
//! - Any other node: `terms` computes it, with the functions of `tables`.
//! - Both get their operands from `reader` and give their sums to `writer`, one `run` of vectors at a time.
//! - The kernels are written in the vectors of `simd`. Only `x86` has instructions of a particular processor.
//!
//! A training step's *prologue* prepares the weights before its examples, and its *epilogue* runs the optimizer after
//! them.

mod arena;
mod context;
mod cut;
mod demand;
mod dot;
mod frozen;
mod layout;
mod memory;
mod plan;
mod processor;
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

use std::{
    collections::BTreeMap,
    ops::Range,
    slice,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use anyhow::Result;
use rayon::prelude::*;

use self::{
    context::{ExamplePass, NodeContext, ScoredPositions, ThreadBuffers, share},
    memory::{EngineMemory, TensorCounts},
    processor::Processor,
    schedule::{NodeSchedule, can_split},
    tile::ColumnTile,
};
use crate::{
    config::Train,
    data::Example,
    engine::{
        Engine, Saturations, Tensors, all_to_load,
        pass::{self, CachedTokens},
        ranges_by_name,
    },
    graph::{Graph, Rates, TensorId},
    numerics::noise,
};

/// A model with fewer useful multiply-adds in an example ends it before a second thread has woken.
const MIN_MULTIPLY_ADDS_FOR_THREADS: u64 = 4_000_000;
/// Each example that runs on a thread of its own holds a copy of the gradients. With more weights than this, those
/// copies would be large, and so are the nodes, which the threads then share instead.
const MAX_WEIGHTS_FOR_COPIES: usize = 1 << 23;
/// Planning for a short example and soon again for a longer one would cost more than this many positions' memory.
const MIN_CAPACITY: usize = 32;

/// The choices that change the engine's speed, and none of its bits.
#[derive(Clone, Copy, Debug)]
struct EngineTuning {
    processor: Processor,
    threads: usize,
    /// A node gets a thread for each so many cycles of work, which is several times what handing it over takes.
    cycles_for_a_thread: usize,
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
    team: Vec<ThreadBuffers>,
    cached: CachedTokens,
}

impl Fast {
    /// A large model runs on rayon's threads. The examples of a batch get a thread each, and threads that are left
    /// over share the large nodes of an example.
    pub fn new(graph: &Graph, train: &Train) -> Self {
        let is_large = graph.useful_multiply_adds(graph.positions.end) >= MIN_MULTIPLY_ADDS_FOR_THREADS;
        let tuning = EngineTuning {
            processor: Processor::fastest(),
            threads: if is_large { rayon::current_num_threads() } else { 1 },
            cycles_for_a_thread: 20_000,
            slab_elements: 1 << 23,
        };
        Self::tuned(graph, train, tuning)
    }

    fn tuned(graph: &Graph, train: &Train, tuning: EngineTuning) -> Self {
        let memory = EngineMemory::new(graph, tuning);
        let splits = graph.parameter_count() <= MAX_WEIGHTS_FOR_COPIES && can_split(graph, &memory.sites);
        Self {
            graph: graph.clone(),
            train: train.clone(),
            memory,
            parallel_examples: if splits { tuning.threads.min(train.batch) } else { 1 },
            training: NodeSchedule::default(),
            scoring: NodeSchedule::default(),
            kept_tiles: Vec::new(),
            team: (0..tuning.threads).map(|_| ThreadBuffers::default()).collect(),
            cached: CachedTokens::default(),
        }
    }

    /// Runs `work` inside rayon's pool if there are several threads, since its own threads hand tasks over sooner.
    fn in_pool<R: Send>(&mut self, work: impl FnOnce(&mut Self) -> R + Send) -> R {
        if self.team.len() > 1 { rayon::scope(|_| work(self)) } else { work(self) }
    }

    /// The positions to plan for. They double, so that a growing text is planned only a few times.
    fn capacity_for(&self, length: usize) -> usize {
        length.max(MIN_CAPACITY).next_power_of_two().min(self.graph.positions.end)
    }

    /// Runs one step, and gives its loss. The examples run in rounds, each with an own arena.
    fn learn(&mut self, step: u64, examples: &[Example]) -> f64 {
        self.cached.forget();
        let Some(longest) = examples.iter().map(Example::length).max() else { return 0.0 };
        let at_once = self.parallel_examples;
        if longest > self.training.capacity {
            let capacity = self.capacity_for(longest);
            self.training =
                NodeSchedule::for_training(&self.graph, &self.memory.sites, capacity, at_once > 1);
            self.memory.prepare(&self.graph, &self.training, at_once);
        }
        let Self { graph, train, memory, training: schedule, kept_tiles, team, .. } = self;
        let rates = &pass::rates(train, step, examples);
        let pass = |index: usize| ExamplePass {
            own: index % at_once,
            length: examples[index].length(),
            key: noise::key(train.seed, step, index as u64),
            scoring: None,
        };
        let mut loss = 0.0;
        for round in run::pieces(0..examples.len(), at_once) {
            round
                .clone()
                .for_each(|index| memory.feed(graph, schedule, index % at_once, &examples[index], rates));
            if round.start == 0 {
                run_prologue(memory, schedule, &pass(0), team, kept_tiles);
            }
            let run = |nodes, index, team: &mut [ThreadBuffers]| {
                NodeContext { memory, kept_tiles, pass: &pass(index) }.run(nodes, team)
            };
            if round.len() == 1 {
                run(&schedule.example, round.start, team);
            } else {
                let team_size = team.len() / round.len();
                let teams = team.par_chunks_mut(team_size).zip(round.clone());
                teams.for_each(|(team, index)| run(&schedule.example, index, team));
            }
            if !schedule.additions.is_empty() {
                share(team, schedule.additions.len(), &|total, buffers| {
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
                run(&schedule.epilogue, round.end - 1, team);
            }
        }
        loss
    }

    /// Runs the forward pass on `example`, and gives these rows of the logits.
    fn score(&mut self, example: &Example, wanted: Range<usize>) -> Vec<f64> {
        let length = example.length();
        if length > self.scoring.capacity {
            self.scoring =
                NodeSchedule::for_logits(&self.graph, &self.memory.sites, self.capacity_for(length));
            self.memory.prepare(&self.graph, &self.scoring, 1);
            self.cached.forget();
        }
        let Self { graph, train, memory, scoring: schedule, kept_tiles, team, cached, .. } = self;
        memory.feed(graph, schedule, 0, example, &Rates::unused(train));
        let has_weights = cached.has_weights();
        let first =
            cached.replace(graph, &example.tokens, if schedule.can_resume { wanted.start } else { 0 });
        let scoring = Some(ScoredPositions { wanted: wanted.clone(), new: first..length });
        let pass = &ExamplePass { own: 0, length, key: 0, scoring };
        if !has_weights {
            run_prologue(memory, schedule, pass, team, kept_tiles);
        }
        NodeContext { memory, kept_tiles, pass }.run(&schedule.example, team);
        memory.rows(&graph[graph.logits], schedule.site(graph.logits), wanted)
    }

    fn counted(&self, count: fn(&TensorCounts) -> &AtomicU64) -> Saturations {
        let counts = self.memory.counts.iter().map(|counts| count(counts).load(Relaxed));
        Saturations::new(&self.graph, &Vec::from_iter(counts))
    }
}

/// Runs a schedule's prologue, and cuts the weights that it has prepared.
fn run_prologue(
    memory: &EngineMemory,
    schedule: &NodeSchedule,
    pass: &ExamplePass,
    team: &mut [ThreadBuffers],
    kept_tiles: &mut Vec<Vec<ColumnTile>>,
) {
    let context = NodeContext { memory, kept_tiles: &[], pass };
    context.run(&schedule.prologue, team);
    context.cut_weights(&schedule.example, &mut team[0], kept_tiles);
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
        Ok(self.in_pool(|engine| engine.learn(step, examples)))
    }

    fn forward(&mut self, example: &Example) -> Result<Vec<f64>> {
        Ok(self.in_pool(|engine| engine.score(example, engine.graph.logit_rows(example.length()))))
    }

    fn logits_at(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f64>> {
        Ok(self.in_pool(|engine| engine.score(&Example::unscored(tokens), position..position + 1)))
    }

    fn saturations(&self) -> Saturations {
        self.counted(|counts| &counts.saturations)
    }

    fn scoring_saturations(&self) -> Saturations {
        self.counted(|counts| &counts.scoring_saturations)
    }

    fn track_ranges(&mut self) {
        self.memory.tracks_ranges = true;
        self.memory.counts.iter_mut().for_each(|counts| *counts.peak.get_mut() = 0);
    }

    fn ranges(&self) -> BTreeMap<String, f64> {
        let range = |id: TensorId| match f32::from_bits(self.memory.counts[id.0].peak.load(Relaxed)) {
            0.0 => 0.0,
            peak => self.graph[id].rounded(peak.into()),
        };
        ranges_by_name(&self.graph, self.graph.ids().filter(|_| self.memory.tracks_ranges).map(range))
    }
}
