//! Checks that the program keeps the graph's order wherever one node writes what another reads or writes.
//!
//! A *node* is one matrix of results in the graph of a training step.

use std::collections::{BTreeMap, HashMap};

use super::{Rule, Violation, loops::Rectangle};
use crate::{
    compiler::{Entry, NodeId},
    graph::{Graph, Role, TensorId},
};

/// Elements of a tensor that an instruction reads or writes.
pub struct TensorAccess {
    pub tensor: TensorId,
    pub elements: Rectangle,
    pub is_write: bool,
}

/// The accesses since the program last went on to another example: by tensor, and then by node in the graph's order.
#[derive(Default)]
pub struct Order {
    accesses: HashMap<TensorId, BTreeMap<NodeId, Vec<TensorAccess>>>,
}

impl Order {
    /// Records the accesses of `entry`. None of them may conflict with an access of a node that comes later in the
    /// graph but has already run.
    pub fn record(
        &mut self,
        graph: &Graph,
        entry: &Entry,
        accesses: Vec<TensorAccess>,
    ) -> Result<(), Violation> {
        let Some(source) = entry.source else { return Ok(()) };
        // Attention scores may be computed again after their first readers. Only one node writes each tensor of
        // scores, so it is enough that every read finds them in memory, which `contents` checks.
        for access in accesses.into_iter().filter(|access| graph[access.tensor].role != Role::Scores) {
            let by_node = self.accesses.entry(access.tensor).or_default();
            let conflicts = |other: &TensorAccess| {
                (access.is_write || other.is_write) && access.elements.meets(&other.elements)
            };
            let mut later_nodes = by_node.range(source..).filter(|(node, _)| **node != source);
            if let Some((later, _)) = later_nodes.find(|(_, accesses)| accesses.iter().any(conflicts)) {
                let later = &later.node(graph).name;
                let tensor = &graph[access.tensor].name;
                let message = format!("runs after {later}, but must use {tensor} before it");
                return Err(Violation::new(Rule::Order, message));
            }
            by_node.entry(source).or_default().push(access);
        }
        Ok(())
    }
}
