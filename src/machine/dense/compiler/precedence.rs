//! Which tasks must come before which, and the order in which tiles are used again soonest.

use std::{collections::HashMap, ops::Range};

use super::task::{Access, TaskList};

/// More readers than the nodes of an optimizer have for one tile.
const FEW_READERS: usize = 4;

pub struct Precedence {
    /// For each task, the tasks that must come before it.
    pub before: Vec<Vec<usize>>,
    pub after: Vec<Vec<usize>>,
}

/// The earlier accesses to a tile that a later one may conflict with, each with its task.
#[derive(Default)]
struct TileHistory<'a> {
    reads: Vec<(usize, &'a Access)>,
    writes: Vec<(usize, &'a Access)>,
}

impl Access {
    fn overlaps(&self, other: &Self) -> bool {
        let overlap =
            |one: &Range<usize>, other: &Range<usize>| one.start < other.end && other.start < one.end;
        overlap(&self.rows, &other.rows) && overlap(&self.columns, &other.columns)
    }

    fn covers(&self, other: &Self) -> bool {
        let covers =
            |one: &Range<usize>, other: &Range<usize>| one.start <= other.start && other.end <= one.end;
        covers(&self.rows, &other.rows) && covers(&self.columns, &other.columns)
    }
}

fn overlapping(earlier: &[(usize, &Access)], access: &Access) -> impl Iterator<Item = usize> {
    earlier.iter().filter(|(_, earlier)| earlier.overlaps(access)).map(|&(task, _)| task)
}

impl Precedence {
    pub fn new(list: &TaskList) -> Self {
        let mut histories = HashMap::<usize, TileHistory>::new();
        let mut latest_in_chain = vec![None; list.chains];
        let mut before = Vec::new();
        let mut after = vec![Vec::new(); list.tasks.len()];
        for (index, task) in list.tasks.iter().enumerate() {
            let mut earlier =
                Vec::from_iter(task.chain.and_then(|chain| latest_in_chain[chain].replace(index)));
            for read in task.reads.iter().flatten() {
                let history = histories.entry(read.tile).or_default();
                earlier.extend(overlapping(&history.writes, read));
                history.reads.push((index, read));
            }
            if let Some(write) = &task.writes {
                let history = histories.entry(write.tile).or_default();
                for accesses in [&mut history.reads, &mut history.writes] {
                    earlier.extend(overlapping(accesses, write).filter(|&other| other != index));
                    accesses.retain(|(_, older)| !write.covers(older));
                }
                history.writes.push((index, write));
            }
            earlier.sort_unstable();
            earlier.dedup();
            earlier.iter().for_each(|&other| after[other].push(index));
            before.push(earlier);
        }
        Self { before, after }
    }

    /// The tasks in an order that uses each tile while it is still in the scratchpad.
    ///
    /// Chains keep their order. Any other task follows at once on the last task that it needs, so a tile passes
    /// through several nodes before the next tile starts. A task that needs no other waits until another needs it.
    pub fn fused_order(&self, list: &TaskList) -> Vec<usize> {
        let is_free = |task: usize| list.tasks[task].chain.is_none();
        let is_lazy =
            |task: usize| is_free(task) && self.before[task].is_empty() && !self.after[task].is_empty();
        let count_eager = |tasks: &Vec<usize>| tasks.iter().filter(|&&task| !is_lazy(task)).count();
        let mut unmet = Vec::from_iter(self.before.iter().map(count_eager));
        let mut is_listed = vec![false; list.tasks.len()];
        let mut order = Vec::new();
        for first in (0..list.tasks.len()).filter(|&task| !is_lazy(task)) {
            let mut stack = vec![first];
            while let Some(task) = stack.pop() {
                if is_listed[task] {
                    continue;
                }
                let lazy =
                    Vec::from_iter(self.before[task].iter().copied().filter(|&other| !is_listed[other]));
                for listed in lazy.into_iter().chain([task]) {
                    is_listed[listed] = true;
                    order.push(listed);
                    // A lazy task that many read, such as a rate, must not draw them all in.
                    let followers = if listed == task || self.after[listed].len() <= FEW_READERS {
                        &self.after[listed][..]
                    } else {
                        &[]
                    };
                    for &next in followers.iter().rev() {
                        unmet[next] -= usize::from(listed == task);
                        if unmet[next] == 0 && is_free(next) && next != task {
                            stack.push(next);
                        }
                    }
                }
            }
        }
        order
    }
}
