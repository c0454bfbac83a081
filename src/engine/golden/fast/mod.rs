//! The fast golden engine. It gives the bits of the plain one, eight results at a time.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod bounds;
mod brief;
mod digits;
mod finish;
mod formulas;
mod lanes;
mod matrix;
mod memory;
mod pack;
mod panel;
mod place;
mod plan;
mod portable;
mod route;
mod routine;
mod run;
mod split;
mod sums;
#[cfg(test)]
mod tests;
mod tile;

use std::{collections::BTreeMap, ops::Range};

use anyhow::Result;
use rayon::prelude::*;

use self::{
    lanes::Group,
    memory::{Counts, Scratch, Worker},
    place::Place,
    routine::{Crew, Kernels, Routine},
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

pub struct Golden {
    graph: Graph,
    routine: Routine,
    /// One for each of the routine's teams, and one for each thread.
    workers: Vec<Worker>,
    scratches: Vec<Scratch>,
    tracks_ranges: bool,
    last_example_loss: f64,
    seen: Seen,
}

impl Golden {
    /// A large model runs on rayon's threads: first its examples side by side, and then each of its large nodes.
    pub fn new(graph: &Graph, train: &Train) -> Self {
        Self::with(graph, train, Self::threads_for(graph), Kernels::widest(), Vec::new())
    }

    /// Takes other binary points for all but the frozen weights, which alone keep their values.
    pub(in crate::engine) fn move_points(&mut self, graph: &Graph, train: &Train) {
        let (mut blocks, old) = (std::mem::take(&mut self.routine.memory.blocks), self.frozen());
        blocks.truncate(old.iter().map(|place| place.end()).max().unwrap_or(0));
        let peaks = Vec::from_iter(old.iter().map(|place| self.routine.memory.peak(place)));
        *self = Self::with(graph, train, Self::threads_for(graph), Kernels::widest(), blocks);
        self.frozen().iter().zip(peaks).for_each(|(place, peak)| self.routine.memory.set_peak(place, peak));
    }

    fn frozen(&self) -> Vec<Place> {
        self.graph.ids().filter(|&id| self.graph[id].role == Role::Frozen).map(|id| self.place(id)).collect()
    }

    fn place(&self, id: TensorId) -> Place {
        self.routine.teams[0].places[id.0]
    }

    fn threads_for(graph: &Graph) -> usize {
        let terms = |node: &Node| node.rows.end * node.columns.end * node.sum.map_or(1, |sum| sum.depth.end);
        let is_large = graph.forward.iter().map(terms).sum::<usize>() >= TERMS_WORTH_A_THREAD;
        if is_large { rayon::current_num_threads() } else { 1 }
    }

    /// `blocks` is the start of its memory.
    fn with(graph: &Graph, train: &Train, threads: usize, kernels: Kernels, blocks: Vec<Group>) -> Self {
        let routine = Routine::new(graph, train, threads, kernels, blocks);
        let (worker, scratch) = routine.worker();
        Self {
            graph: graph.clone(),
            workers: vec![worker; routine.teams.len()],
            scratches: vec![scratch; threads],
            routine,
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
        for Worker { magnitudes, counts, .. } in &mut self.workers {
            magnitudes.resize(counts.len(), Magnitudes::default());
        }
        let loss = self.step(step, examples)?;
        let mut all = vec![Magnitudes::default(); self.graph.tensors.len()];
        for Worker { magnitudes, .. } in &mut self.workers {
            all.iter_mut().zip(magnitudes.drain(..)).for_each(|(all, part)| all.merge(&part));
        }
        Ok((loss, all))
    }

    /// On one of rayon's own threads if there are several, which hands work to the others sooner.
    fn in_pool<R: Send>(&mut self, work: impl FnOnce(&mut Self) -> R + Send) -> R {
        if self.scratches.len() > 1 { rayon::scope(|_| work(self)) } else { work(self) }
    }

    /// Runs `work` for each of the first `count` teams at once. They share the threads.
    fn with_teams(&mut self, count: usize, work: &(dyn Fn(&Routine, usize, &mut Crew) + Sync)) {
        let (routine, threads) = (&self.routine, &self.scratches);
        let run = |(number, worker)| {
            let scratches = &threads[number * threads.len() / count..(number + 1) * threads.len() / count];
            work(routine, number, &mut Crew { team: &routine.teams[number], worker, scratches })
        };
        match &mut self.workers[..count] {
            [alone] => run((0, alone)),
            workers => workers.par_iter_mut().enumerate().for_each(run),
        }
    }

    /// The logits of these positions.
    fn forward(&mut self, tokens: &[u32], positions: Range<usize>) -> Vec<f64> {
        let pass = Pass::forward(tokens);
        if !self.seen.has_weights() {
            self.with_teams(self.workers.len(), &|routine, _, crew| {
                routine.run(&crew.team.prologue, crew, pass, false)
            });
        }
        let first = self.seen.replace(&self.graph, tokens, positions.start);
        self.with_teams(1, &|routine, _, crew| {
            routine.feed(crew.team, &pass::without_targets(tokens), &Rates::unused(&routine.train));
            routine.run(&crew.team.forward, crew, Pass { first, ..pass }, false);
        });
        self.values(self.graph.logits, positions)
    }

    fn learn(&mut self, step: u64, examples: &[Example]) -> f64 {
        let (teams, rates) = (self.workers.len(), &pass::rates(&self.routine.train, step, examples));
        let pass =
            |routine: &Routine, index: usize| Pass::new(&routine.train, rates, step, index, &examples[index]);
        self.seen.forget();
        let Some(last) = examples.len().checked_sub(1) else { return 0.0 };
        self.with_teams(teams, &|routine, _, crew| {
            routine.run(&crew.team.prologue, crew, pass(routine, 0), true)
        });
        let mut loss = 0.0;
        for start in (0..examples.len()).step_by(teams) {
            let count = teams.min(examples.len() - start);
            self.with_teams(count, &|routine, team, crew| {
                routine.learn(crew, &examples[start + team], rates, pass(routine, start + team))
            });
            for worker in &self.workers[..count] {
                (loss, self.last_example_loss) = (loss + worker.loss, worker.loss);
            }
            self.with_teams(teams, &|routine, _, crew| {
                for (team, additions) in
                    crew.team.additions[..count].iter().enumerate().filter(|(_, plans)| !plans.is_empty())
                {
                    let mut crew = Crew { team: &routine.teams[team], worker: crew.worker, ..*crew };
                    routine.run(additions, &mut crew, pass(routine, start + team), true);
                }
            });
        }
        self.with_teams(teams, &|routine, team, crew| {
            if team > last {
                routine.feed(crew.team, &examples[last], rates);
            }
            routine.run(&crew.team.epilogue, crew, pass(routine, last), true);
        });
        loss
    }

    fn values(&self, id: TensorId, rows: Range<usize>) -> Vec<f64> {
        let (tensor, place, blocks) = (&self.graph[id], self.place(id), &self.routine.memory.blocks);
        let row =
            |row| (0..tensor.columns.end).map(move |column| tensor.value(place.get(blocks, row, column)));
        rows.flat_map(row).collect()
    }

    fn counts(&self, id: TensorId) -> impl Iterator<Item = Counts> {
        self.workers.iter().map(move |worker| worker.counts[id.0])
    }

    fn summed(&self, count: fn(Counts) -> u64) -> Saturations {
        Saturations::new(
            &self.graph,
            &Vec::from_iter(self.graph.ids().map(|id| self.counts(id).map(count).sum())),
        )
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
            self.routine.memory.set(self.place(id), tensor.columns.end, units);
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

    fn logits(&mut self, tokens: &[u32]) -> Result<Vec<f64>> {
        Ok(self.in_pool(|golden| golden.forward(tokens, 0..tokens.len())))
    }

    fn logits_at(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f64>> {
        Ok(self.in_pool(|golden| golden.forward(tokens, position..position + 1)))
    }

    fn saturations(&self) -> Saturations {
        self.summed(|counts| counts.saturations)
    }

    fn scoring_saturations(&self) -> Saturations {
        self.summed(|counts| counts.scoring_saturations)
    }

    fn track_ranges(&mut self) {
        self.tracks_ranges = true;
        self.workers.iter_mut().flat_map(|worker| &mut worker.counts).for_each(|counts| counts.range = 0);
    }

    fn ranges(&self) -> BTreeMap<String, f64> {
        let range = |id: TensorId| {
            let units = self.counts(id).map(|counts| counts.range).max();
            f64::from(units.unwrap_or(0)) * self.graph[id].format.unit()
        };
        ranges_by_name(&self.graph, self.graph.ids().filter(|_| self.tracks_ranges).map(range))
    }
}
