//! Orders instructions so that the pipeline stays full.
//!
//! A *node* of the graph computes one matrix of results, and becomes one instruction. A *section* is the prologue, the
//! forward pass, the backward pass or the epilogue of a training step. An *issue* is one cycle of the multipliers.

use crate::{
    compiler::{Lowering, Task},
    graph::Node,
};

/// A node may pass at most so many earlier ones. A node that is put off keeps its operands in memory for longer.
const MOST_NODES_PASSED: usize = 48;
/// No node passes one that takes so many cycles. A wait is under 1% of that, and so not worth any memory.
const LONG_NODE_CYCLES: u64 = 1024;

/// Fills the waits between dependent nodes with independent ones, within each section.
pub fn hide_latency(tasks: Vec<Task>, lowering: &Lowering) -> Vec<Task> {
    let sections = tasks.chunk_by(|one, other| one.section == other.section);
    sections
        .flat_map(|section| order(section, lowering).into_iter().map(|index| section[index].clone()))
        .collect()
}

/// The indices of `tasks` in their new order. This is list scheduling: of the nodes that can start soonest, it takes
/// the one on which the longest chain of later nodes depends.
fn order(tasks: &[Task], lowering: &Lowering) -> Vec<usize> {
    let nodes: Vec<&Node> = tasks.iter().map(|task| &task.node).collect();
    let cycles: Vec<u64> = nodes.iter().map(|node| lowering.cycles(node)).collect();
    // An instruction that is accepted this long after the last issue of another finds all of its results.
    let latency = lowering.chip.pipeline().result_turn() as u64;
    let window_before = |index: usize| index.saturating_sub(MOST_NODES_PASSED)..index;

    // For each node, the length of the longest chain of later nodes that depend on it.
    let mut chain = vec![0; nodes.len()];
    for later in (0..nodes.len()).rev() {
        for earlier in
            window_before(later).filter(|&earlier| lowering.must_precede(nodes[earlier], nodes[later]))
        {
            chain[earlier] = chain[earlier].max(chain[later] + 1);
        }
    }

    // For each node that has been scheduled, the cycle from which its results can be read.
    let mut written_at: Vec<Option<u64>> = vec![None; nodes.len()];
    let mut order = Vec::new();
    let mut now = 0;
    // The first node that has not been scheduled.
    let mut oldest = 0;
    while oldest < nodes.len() {
        let reach = if cycles[oldest] >= LONG_NODE_CYCLES { 1 } else { MOST_NODES_PASSED };
        // The cycle in which a node could start, or `None` while a node that must precede it is unscheduled.
        let start_of = |index: usize| {
            window_before(index).try_fold(now, |start, earlier| match written_at[earlier] {
                None => (!lowering.must_precede(nodes[earlier], nodes[index])).then_some(start),
                Some(time) => Some(if lowering.reads_from(nodes[index], nodes[earlier]) {
                    start.max(time)
                } else {
                    start
                }),
            })
        };
        let (start, _, index) = (oldest..nodes.len().min(oldest + reach))
            .filter(|&index| written_at[index].is_none())
            .filter_map(|index| Some((start_of(index)?, std::cmp::Reverse(chain[index]), index)))
            .min()
            .expect("the oldest node waits for none");
        now = start + cycles[index];
        written_at[index] = Some(now + latency);
        order.push(index);
        oldest += written_at[oldest..].iter().take_while(|time| time.is_some()).count();
    }
    order
}
