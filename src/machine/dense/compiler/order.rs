//! Puts the tasks in an order in which the matrix unit and the vector unit both have work.
//!
//! It simulates the two units, as if every tile were in the scratchpad. Each takes the first task in the
//! [fused order](Precedence::fused_order) that it can start at once. A task's *rank* is its place in that order. A
//! *chain* is the tasks that give one tile of a matrix product, and holds a set of accumulators while it runs.

use std::collections::BTreeSet;

use super::{precedence::Precedence, task::TaskList};
use crate::{isa::dense::DenseCore, machine::dense::durations::Timing};

/// A unit chooses among so many tasks. More would scatter its work over more tiles than the scratchpad holds.
const CHOICES: usize = 8;
/// The vector unit runs ahead of the first task that is still open by at most so many ranks.
const MOST_RANKS_AHEAD: usize = 64;

/// A task, with the cycles in which it is expected to start and to finish.
#[derive(Clone, Copy)]
pub struct Timed {
    pub task: usize,
    pub start: u64,
    pub finish: u64,
}

/// Gives the order, and tells each chain's tasks which set of accumulators they have.
pub fn schedule(list: &mut TaskList, precedence: &Precedence, core: &DenseCore) -> Vec<Timed> {
    let mut scheduler = Scheduler::new(list, precedence, core);
    let order = Vec::from_iter((0..list.tasks.len()).map(|_| scheduler.take_next()));
    let sets = Vec::from_iter(scheduler.chains.iter().map(|chain| chain.set));
    for task in &mut list.tasks {
        if let Some(set) = task.chain.and_then(|chain| sets[chain]) {
            task.use_set(set);
        }
    }
    order
}

struct Scheduler<'a> {
    list: &'a TaskList,
    precedence: &'a Precedence,
    core: &'a DenseCore,
    by_rank: Vec<usize>,
    ranks: Vec<usize>,
    /// For each task, how many that it needs are not scheduled yet, and when those that are will have finished.
    unmet: Vec<usize>,
    ready_at: Vec<u64>,
    open_ranks: BTreeSet<usize>,
    /// The ranks of the tasks that need nothing more: those of no chain, those that start one, and those that go on
    /// with one.
    free: BTreeSet<usize>,
    starting: BTreeSet<usize>,
    continuing: BTreeSet<usize>,
    chains: Vec<ChainState>,
    open_chains: BTreeSet<usize>,
    /// When each set of accumulators becomes free, or `None` while a chain has it.
    sets: [Option<u64>; DenseCore::ACCUMULATOR_SETS],
    matrix_free_at: u64,
    vector_free_at: u64,
}

#[derive(Clone, Copy, Default)]
struct ChainState {
    set: Option<usize>,
    /// How many tasks outside the chain it still needs.
    unmet: usize,
}

impl<'a> Scheduler<'a> {
    fn new(list: &'a TaskList, precedence: &'a Precedence, core: &'a DenseCore) -> Self {
        let count = list.tasks.len();
        let by_rank = precedence.fused_order(list);
        let mut ranks = vec![0; count];
        by_rank.iter().enumerate().for_each(|(rank, &task)| ranks[task] = rank);
        let mut chains = vec![ChainState::default(); list.chains];
        for (task, before) in list.tasks.iter().zip(&precedence.before) {
            if let Some(chain) = task.chain {
                chains[chain].unmet +=
                    before.iter().filter(|&&other| list.tasks[other].chain != task.chain).count();
            }
        }
        let mut scheduler = Self {
            list,
            precedence,
            core,
            by_rank,
            ranks,
            unmet: precedence.before.iter().map(Vec::len).collect(),
            ready_at: vec![0; count],
            open_ranks: (0..count).collect(),
            free: BTreeSet::new(),
            starting: BTreeSet::new(),
            continuing: BTreeSet::new(),
            chains,
            open_chains: (0..list.chains).collect(),
            sets: [Some(0); DenseCore::ACCUMULATOR_SETS],
            matrix_free_at: 0,
            vector_free_at: 0,
        };
        (0..count).filter(|&task| precedence.before[task].is_empty()).for_each(|task| scheduler.offer(task));
        scheduler
    }

    fn offer(&mut self, task: usize) {
        let ready = match self.list.tasks[task].chain {
            None => &mut self.free,
            Some(chain) if self.chains[chain].set.is_none() => &mut self.starting,
            Some(_) => &mut self.continuing,
        };
        ready.insert(self.ranks[task]);
    }

    /// The set of accumulators that is free first, with that cycle.
    fn free_set(&self) -> Option<(u64, usize)> {
        self.sets.iter().enumerate().filter_map(|(set, &free_at)| Some((free_at?, set))).min()
    }

    /// A chain that waits for other tasks keeps its accumulators from them. So only the first open chains, for which
    /// there are sets enough, may start before all that they need is scheduled.
    fn may_start(&self, chain: usize) -> bool {
        self.chains[chain].unmet == 0
            || self.open_chains.iter().take(self.sets.len()).any(|&open| open == chain)
    }

    /// The task that can start first, with that cycle. Of several, it is the one of the lowest rank.
    fn choose(&self) -> (u64, usize) {
        let start_of = |rank: usize, not_before: u64| {
            let task = self.by_rank[rank];
            let unit_free_at =
                if self.list.tasks[task].is_multiply() { self.matrix_free_at } else { self.vector_free_at };
            (self.ready_at[task].max(unit_free_at).max(not_before), rank)
        };
        let last_rank = self.open_ranks.first().expect("a task is left") + MOST_RANKS_AHEAD;
        let free = self.free.range(..=last_rank).take(CHOICES);
        let running = free.chain(&self.continuing).map(|&rank| start_of(rank, 0));
        let may_start = |rank: &&usize| {
            self.list.tasks[self.by_rank[**rank]].chain.is_some_and(|chain| self.may_start(chain))
        };
        let starting = self.free_set().into_iter().flat_map(|(free_at, _)| {
            self.starting.iter().take(CHOICES).filter(may_start).map(move |&rank| start_of(rank, free_at))
        });
        running.chain(starting).min().expect("the first open task, or a chain that is in its way, can run")
    }

    fn take_next(&mut self) -> Timed {
        let (start, rank) = self.choose();
        let index = self.by_rank[rank];
        let task = &self.list.tasks[index];
        for ranks in [&mut self.open_ranks, &mut self.free, &mut self.starting, &mut self.continuing] {
            ranks.remove(&rank);
        }
        let timing = Timing::of(self.core, &task.operation, usize::MAX);
        let finish = start + timing.busy + timing.latency;
        *if task.is_multiply() { &mut self.matrix_free_at } else { &mut self.vector_free_at } =
            start + timing.busy;

        if let Some(chain) = task.chain {
            let set = self.chains[chain]
                .set
                .or(self.free_set().map(|(_, set)| set))
                .expect("a chain starts with a set");
            self.chains[chain].set = Some(set);
            self.sets[set] = (!task.is_multiply()).then_some(finish);
            if !task.is_multiply() {
                self.open_chains.remove(&chain);
            }
        }
        for &next in &self.precedence.after[index] {
            let follower = &self.list.tasks[next];
            // The matrix unit orders its own additions, so a chain's next product need not wait for this one's end.
            if !(task.is_multiply() && follower.is_multiply()) {
                self.ready_at[next] = self.ready_at[next].max(finish);
            }
            if let Some(chain) = follower.chain.filter(|&chain| task.chain != Some(chain)) {
                self.chains[chain].unmet -= 1;
            }
            self.unmet[next] -= 1;
            if self.unmet[next] == 0 {
                self.offer(next);
            }
        }
        Timed { task: index, start, finish }
    }
}
