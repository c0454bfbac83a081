//! Supports generating text. A forward pass can compute the newest position alone, using the keys and values that
//! earlier passes left in memory.
//!
//! A *task* is a node of the training step's graph, or a part of one, that is to become an instruction.

use super::{Section, Task};
use crate::graph::{Axis, Graph, Node, TensorId};

/// The axis of a task that such a pass cuts down to the newest position. A task that computes only some positions of
/// attention's scores has none, and always runs whole.
pub fn query_axis(task: &Task, graph: &Graph) -> Option<Axis> {
    let positions = graph.positions;
    queries(&task.node).filter(|&axis| applies(task, graph) && task.node.span(axis) == positions)
}

/// The tensors from which the task reads earlier positions. They must keep their memory for the whole forward pass.
pub fn kept(task: &Task, graph: &Graph) -> impl Iterator<Item = TensorId> {
    let is_kept = move |operand: &crate::graph::Operand| {
        applies(task, graph) && graph[operand.tensor].rows.per_token && operand.row != queries(&task.node)
    };
    task.node.operands().filter(is_kept).map(|operand| operand.tensor)
}

fn applies(task: &Task, graph: &Graph) -> bool {
    graph.is_causal && task.section == Section::Forward
}

fn queries(node: &Node) -> Option<Axis> {
    [Axis::Row, Axis::Column].into_iter().find(|&axis| node.span(axis).per_token)
}
