//! Puts the tasks in an order in which the matrix unit and the vector unit both have work.
//!
//! It simulates the two units, as if every tile were in the scratchpad. Each takes the first task in the
//! [fused order](Precedence::fused_order) that it can start at once. A task's *rank* is its place in that order. A
//! *chain* is the tasks that give one tile of a matrix product, and holds a set of accumulators while it runs. Its
//! last task, the *drain*, frees that set. A *filler* is a chain whose results no task needs, such as a weight's
//! gradient. It is kept back for a while, to give the matrix unit work while the vector unit has the most to do.

use std::collections::BTreeSet;

use super::{precedence::Precedence, task::TaskList};
use crate::{isa::dense::DenseCore, machine::dense::durations::Timing};

/// A unit chooses among so many tasks. More would scatter its work over more tiles than the scratchpad holds.
const CHOICES: usize = 8;
/// No task but a filler runs ahead of the first task that is still open by more than so many ranks.
const MOST_RANKS_AHEAD: usize = 64;
/// A filler gives way to the chains of so many later ranks. Its factors must last that much longer.
const FILLER_DELAY: usize = 64;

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
    /// The ranks of the tasks that are not scheduled yet, but for those of fillers.
    open_ranks: BTreeSet<usize>,
    /// The ranks of the tasks that need nothing more: those of no chain, those that start a filler or another
    /// chain, and those that go on with one.
    free: BTreeSet<usize>,
    fillers: BTreeSet<usize>,
    starting: BTreeSet<usize>,
    continuing: BTreeSet<usize>,
    chains: Vec<ChainState>,
    /// The chains that are not drained yet, but for the fillers.
    open_chains: BTreeSet<usize>,
    /// When each set of accumulators becomes free, or `None` while a chain has it.
    sets: [Option<u64>; DenseCore::ACCUMULATOR_SETS],
    matrix_free_at: u64,
    vector_free_at: u64,
}

#[derive(Clone, Copy, Default)]
struct ChainState {
    set: Option<usize>,
    is_filler: bool,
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
        for (index, task) in list.tasks.iter().enumerate() {
            if let Some(chain) = task.chain {
                let others =
                    precedence.before[index].iter().filter(|&&other| list.tasks[other].chain != task.chain);
                chains[chain].unmet += others.count();
                // The drain is the chain's last task, so it decides.
                chains[chain].is_filler = precedence.after[index].is_empty();
            }
        }
        let is_filler = |task: usize| list.tasks[task].chain.is_some_and(|chain| chains[chain].is_filler);
        let open_ranks = (0..count).filter(|&rank| !is_filler(by_rank[rank])).collect();
        let open_chains = (0..list.chains).filter(|&chain| !chains[chain].is_filler).collect();
        let mut scheduler = Self {
            list,
            precedence,
            core,
            by_rank,
            ranks,
            unmet: precedence.before.iter().map(Vec::len).collect(),
            ready_at: vec![0; count],
            open_ranks,
            free: BTreeSet::new(),
            fillers: BTreeSet::new(),
            starting: BTreeSet::new(),
            continuing: BTreeSet::new(),
            chains,
            open_chains,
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
            Some(chain) if self.chains[chain].set.is_some() => &mut self.continuing,
            Some(chain) if self.chains[chain].is_filler => &mut self.fillers,
            Some(_) => &mut self.starting,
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

    /// The first cycle in which a task could start, and its rank. Of several tasks that can start together, a drain
    /// goes first, since the matrix unit waits for its set, and then the task of the lowest rank.
    fn choose(&self) -> (u64, usize) {
        let choice = |rank: usize, not_before: u64, urgency: usize| {
            let task = self.by_rank[rank];
            let is_multiply = self.list.tasks[task].is_multiply();
            let unit_free_at = if is_multiply { self.matrix_free_at } else { self.vector_free_at };
            (self.ready_at[task].max(unit_free_at).max(not_before), urgency, rank)
        };
        let last_rank = self.open_ranks.first().map_or(0, |first| first + MOST_RANKS_AHEAD);
        let free = self.free.range(..=last_rank).take(CHOICES).map(|&rank| choice(rank, 0, rank));
        let continuing = self.continuing.iter().map(|&rank| {
            let is_drain = !self.list.tasks[self.by_rank[rank]].is_multiply();
            choice(rank, 0, if is_drain { 0 } else { rank })
        });
        let mut choices = Vec::from_iter(free.chain(continuing));
        if let Some((free_at, _)) = self.free_set() {
            for (ranks, delay) in
                [(self.starting.range(..=last_rank), 0), (self.fillers.range(..), FILLER_DELAY)]
            {
                let may_start = |rank: &&usize| {
                    self.list.tasks[self.by_rank[**rank]].chain.is_some_and(|chain| self.may_start(chain))
                };
                choices.extend(
                    ranks.take(CHOICES).filter(may_start).map(|&rank| choice(rank, free_at, rank + delay)),
                );
            }
        }
        let (start, _, rank) =
            choices.into_iter().min().expect("the first open task, or a chain in its way, can run");
        (start, rank)
    }

    fn take_next(&mut self) -> Timed {
        let (start, rank) = self.choose();
        let index = self.by_rank[rank];
        let task = &self.list.tasks[index];
        for ranks in [
            &mut self.open_ranks,
            &mut self.free,
            &mut self.fillers,
            &mut self.starting,
            &mut self.continuing,
        ] {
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
