//! Orders the tasks so that few large tensors are alive at once.
//!
//! A *task* is a graph node, or a part of one, with the section of the program that it runs in. The *scratchpad* is the
//! on-chip RAM that tensors are loaded into for computing.

use crate::compiler::{Lowering, Section, Task};

/// A weight's gradient is moved behind at most so many later nodes.
const MOST_NODES_PASSED: usize = 6;

/// Moves each weight's gradient a few nodes later, and otherwise keeps the graph's order. In that order a weight's
/// gradient stands between the gradient of a layer's input and its reader. The scratchpad would then have to keep
/// the input's gradient while the weight's large operands pass through.
pub fn for_locality(mut tasks: Vec<Task>, lowering: &Lowering) -> Vec<Task> {
    let is_weight_gradient = |task: &Task| {
        let out = &lowering.graph[task.node.out];
        task.section == Section::Backward
            && task.node.addend.is_some()
            && !out.rows.per_token
            && !out.columns.per_token
            && out.rows.end > 1
    };
    let may_swap = |earlier: &Task, later: &Task| {
        earlier.section == later.section && !lowering.must_precede(&earlier.node, &later.node)
    };
    for _ in 0..MOST_NODES_PASSED {
        for index in (1..tasks.len()).rev() {
            if is_weight_gradient(&tasks[index - 1])
                && !is_weight_gradient(&tasks[index])
                && may_swap(&tasks[index - 1], &tasks[index])
            {
                tasks.swap(index - 1, index);
            }
        }
    }
    tasks
}
