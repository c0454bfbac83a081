//! Orders instructions so that the pipeline stays full.

use crate::{
    compiler::{Lowering, Task},
    graph::Node,
};

/// How far a node may be put off. Putting off a weight's gradient keeps two more tensors alive.
const WINDOW: usize = 48;
/// A node this long is not worth the memory that putting it off costs.
const LONG: u64 = 1024;

/// Fills the waits between dependent nodes with independent ones, within each section.
pub fn hide_latency(tasks: Vec<Task>, lowering: &Lowering) -> Vec<Task> {
    let sections = tasks.chunk_by(|one, other| one.section == other.section);
    sections
        .flat_map(|section| order(section, lowering).into_iter().map(|index| section[index].clone()))
        .collect()
}

/// List scheduling: of the nodes that can start soonest, take the one with the most waits ahead of it.
fn order(tasks: &[Task], lowering: &Lowering) -> Vec<usize> {
    let nodes: Vec<&Node> = tasks.iter().map(|task| &task.node).collect();
    let cycles: Vec<u64> = nodes.iter().map(|node| lowering.cycles(node)).collect();
    // An instruction that is accepted this long after the last issue of another finds all of its results.
    let latency = lowering.chip.pipeline().result_turn() as u64;
    let window_before = |index: usize| index.saturating_sub(WINDOW)..index;

    let mut chain = vec![0; nodes.len()];
    for later in (0..nodes.len()).rev() {
        for earlier in
            window_before(later).filter(|&earlier| lowering.must_precede(nodes[earlier], nodes[later]))
        {
            chain[earlier] = chain[earlier].max(chain[later] + 1);
        }
    }

    let mut written_at: Vec<Option<u64>> = vec![None; nodes.len()];
    let (mut order, mut now, mut oldest) = (Vec::new(), 0, 0);
    while oldest < nodes.len() {
        let reach = if cycles[oldest] >= LONG { 1 } else { WINDOW };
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
