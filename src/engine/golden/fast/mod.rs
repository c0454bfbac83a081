//! The fast golden engine. It gives the bits of the plain one, eight results at a time.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod bounds;
mod digits;
mod finish;
mod formulas;
mod lanes;
mod matrix;
mod memory;
mod panel;
mod plan;
mod portable;
mod routine;
mod run;
mod split;
mod sums;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, ops::Range};

use anyhow::Result;
use rayon::prelude::*;

use self::{
    lanes::Group,
    routine::{Routine, Worker},
};
use super::plain::Pass;
use crate::{
    config::Train,
    data::Example,
    engine::{
        Engine, Magnitudes, Saturations, Tensors, all_to_load,
        pass::{self, Seen},
        ranges_by_name,
    },
    graph::{Graph, Node, Rates, Role, TensorId},
    numerics::Values,
};

/// An example with fewer terms than this is over before a thread has woken.
const TERMS_WORTH_A_THREAD: usize = 4_000_000;
/// Each thread has all tensors to itself. Threads beyond the first may take this much together.
const THREADS_BYTES: usize = 160 << 20;

pub struct Golden {
    graph: Graph,
    program: Routine,
    /// One for each thread. The first has the weights.
    workers: Vec<Worker>,
    tracks_ranges: bool,
    last_example_loss: f64,
    seen: Seen,
}

impl Golden {
    /// A large model runs the examples of a step on rayon's threads.
    pub fn new(graph: &Graph, train: &Train) -> Self {
        Self::with(graph, train, Self::threads_for(graph), false, Vec::new())
    }

    /// Takes other binary points for all but the frozen weights, which alone keep their values.
    pub(in crate::engine) fn move_points(&mut self, graph: &Graph, train: &Train) {
        let frozen = |graph: &Graph| Vec::from_iter(graph.ids().filter(|&id| graph[id].role == Role::Frozen));
        let (old, memory) = (frozen(&self.graph), &mut self.workers[0].memory);
        let (mut blocks, peaks) = (std::mem::take(&mut memory.blocks), std::mem::take(&mut memory.peaks));
        blocks.truncate(old.iter().map(|id| self.program.places[id.0].blocks().end).max().unwrap_or(0));
        *self = Self::with(graph, train, Self::threads_for(graph), false, blocks);
        for (new, old) in frozen(graph).into_iter().zip(old) {
            self.workers[0].memory.peaks[new.0] = peaks[old.0];
        }
    }

    fn threads_for(graph: &Graph) -> usize {
        let terms = |node: &Node| node.rows.end * node.columns.end * node.sum.map_or(1, |sum| sum.depth.end);
        let is_large = graph.forward.iter().map(terms).sum::<usize>() >= TERMS_WORTH_A_THREAD;
        if is_large { rayon::current_num_threads() } else { 1 }
    }

    /// `blocks` is the start of its memory.
    fn with(graph: &Graph, train: &Train, threads: usize, is_portable: bool, blocks: Vec<Group>) -> Self {
        let (mut split, threads) = (graph.clone(), threads.min(train.batch));
        let additions = if threads > 1 { split::split_totals(&mut split) } else { None };
        let threads = if additions.is_some() { threads } else { 1 };
        let program = Routine::new(split, &additions.unwrap_or_default(), train, is_portable);
        let memory = program.memory(blocks);
        let affordable = 1 + THREADS_BYTES / (memory.blocks.len() * size_of::<Group>());
        let workers = vec![Worker { memory, loss: 0.0 }; threads.min(affordable)];
        Self {
            graph: graph.clone(),
            program,
            workers,
            tracks_ranges: false,
            last_example_loss: 0.0,
            seen: Seen::default(),
        }
    }

    /// The part of the last step's loss that a chip still holds afterwards.
    pub fn last_example_loss(&self) -> f64 {
        self.last_example_loss
    }

    /// [`Engine::step`], which also gives the magnitudes of each tensor that is multiplied. It is slower.
    pub(in crate::engine) fn sampled_step(
        &mut self,
        step: u64,
        examples: &[Example],
    ) -> Result<(f64, Vec<Magnitudes>)> {
        for Worker { memory, .. } in &mut self.workers {
            memory.magnitudes.resize(memory.peaks.len(), Magnitudes::default());
        }
        let loss = self.step(step, examples)?;
        let mut all = vec![Magnitudes::default(); self.graph.tensors.len()];
        for Worker { memory, .. } in &mut self.workers {
            all.iter_mut().zip(memory.magnitudes.drain(..)).for_each(|(all, part)| all.merge(&part));
        }
        Ok((loss, all))
    }

    /// The logits of these positions.
    fn forward(&mut self, tokens: &[u32], positions: Range<usize>) -> Vec<f64> {
        let (program, memory) = (&self.program, &mut self.workers[0].memory);
        program.feed(memory, &pass::without_targets(tokens), &Rates::unused(&program.train));
        if !self.seen.has_weights() {
            program.run(&program.prologue, memory, Pass::forward(tokens), false);
        }
        let first = self.seen.replace(&self.graph, tokens, positions.start);
        program.run(&program.forward, memory, Pass { first, ..Pass::forward(tokens) }, false);
        self.values(self.graph.logits, positions)
    }

    fn values(&self, id: TensorId, rows: Range<usize>) -> Vec<f64> {
        let (tensor, place, memory) = (&self.graph[id], self.program.places[id.0], &self.workers[0].memory);
        let row =
            |row| (0..tensor.columns.end).map(move |column| tensor.value(memory.get(place, row, column)));
        rows.flat_map(row).collect()
    }
}

impl Engine for Golden {
    fn graph(&self) -> &Graph {
        &self.graph
    }

    fn load(&mut self, tensors: &Tensors) -> Result<()> {
        self.seen.forget();
        for (id, values) in all_to_load(&self.graph, tensors)? {
            let tensor = &self.graph[id];
            let units = values.iter().map(|value| tensor.quantize(value));
            self.workers[0].memory.set(id, self.program.places[id.0], tensor.columns.end, units);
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
        let (program, workers, rates) =
            (&self.program, &mut self.workers, pass::rates(&self.program.train, step, examples));
        let pass = |index: usize| Pass::new(&program.train, &rates, step, index, &examples[index]);
        self.seen.forget();
        let Some(last) = examples.len().checked_sub(1) else { return Ok(0.0) };
        program.run(&program.prologue, &mut workers[0].memory, pass(0), true);
        let (first, others) = workers.split_at_mut(1);
        for other in others {
            program
                .weights
                .iter()
                .for_each(|&id| other.memory.copy_from(&first[0].memory, id, program.places[id.0]));
        }

        let mut loss = 0.0;
        for start in (0..examples.len()).step_by(workers.len()) {
            let count = workers.len().min(examples.len() - start);
            let work = |(offset, worker)| {
                program.learn(worker, &examples[start + offset], &rates, pass(start + offset))
            };
            if count == 1 {
                work((0, &mut workers[0]));
            } else {
                workers[..count].par_iter_mut().enumerate().for_each(work);
            }
            let (first, others) = workers.split_at_mut(1);
            for offset in 0..count {
                let other = offset.checked_sub(1).map(|index| &others[index]);
                self.last_example_loss = other.unwrap_or(&first[0]).loss;
                loss += self.last_example_loss;
                program.add_parts(
                    &mut first[0].memory,
                    other.map(|other| &other.memory),
                    pass(start + offset),
                );
            }
        }
        program.run(&program.epilogue, &mut workers[0].memory, pass(last), true);
        Ok(loss)
    }

    fn logits(&mut self, tokens: &[u32]) -> Result<Vec<f64>> {
        Ok(self.forward(tokens, 0..tokens.len()))
    }

    fn logits_at(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f64>> {
        Ok(self.forward(tokens, position..position + 1))
    }

    fn saturations(&self) -> Saturations {
        let count = |id: TensorId| self.workers.iter().map(|worker| worker.memory.saturations[id.0]).sum();
        Saturations::new(&self.graph, &Vec::from_iter(self.graph.ids().map(count)))
    }

    fn scoring_saturations(&self) -> Saturations {
        Saturations::new(&self.graph, &self.workers[0].memory.scoring_saturations[..self.graph.tensors.len()])
    }

    fn track_ranges(&mut self) {
        self.tracks_ranges = true;
        self.workers.iter_mut().for_each(|worker| worker.memory.ranges.fill(0));
    }

    fn ranges(&self) -> BTreeMap<String, f64> {
        let range = |id: TensorId| {
            let units = self.workers.iter().map(|worker| worker.memory.ranges[id.0]).max();
            f64::from(units.unwrap_or(0)) * self.graph[id].format.unit()
        };
        ranges_by_name(&self.graph, self.graph.ids().filter(|_| self.tracks_ranges).map(range))
    }
}
