//! Orders the tasks so that few large tensors are alive at once.

use crate::compiler::{Lowering, Section, Task};

/// The nodes that a weight's gradient lets pass.
const PUT_OFF: usize = 6;

/// The graph's own order keeps each chain of nodes together. But it has a weight's gradient between the gradient
/// of a layer's input and its reader, where both would have to stay in the scratchpad.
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
    for _ in 0..PUT_OFF {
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
