//! The planned nodes of a training step, or of a forward pass alone. `layout.rs` says what a capacity is.
//!
//! The examples of a batch meet only in nodes of the form `total = sum + total`, where the total is a weight's
//! gradient, or with plain SGD the weight itself. To run examples on separate threads, a schedule *splits* each such
//! node: the example stores its sum as a *part*, and an *addition* later adds the parts in the examples' order.

use std::collections::BTreeMap;

use super::{
    demand::{NeededNode, needed_nodes},
    layout::{TensorSite, all_sites},
    plan::{NodePlanner, NodeWork, PlannedNode},
    writer::ResultLimits,
};
use crate::{
    graph::{Graph, Input, Node, Role, Span, Tensor, TensorId},
    numerics::mx::Storage,
};

#[derive(Default)]
pub struct NodeSchedule {
    pub capacity: usize,
    /// The size of an example's own arena.
    pub arena_size: usize,
    sites: Vec<Option<TensorSite>>,
    pub inputs: Vec<(TensorId, Input)>,
    pub prologue: Vec<PlannedNode>,
    /// The forward pass, and in training the backward pass.
    pub example: Vec<PlannedNode>,
    /// For each total, the additions of one example's parts.
    pub additions: Vec<Vec<PlannedNode>>,
    pub epilogue: Vec<PlannedNode>,
    /// Whether a forward pass leaves what the next one needs of its positions.
    pub can_resume: bool,
}

impl NodeSchedule {
    fn new(graph: &Graph, (sites, arena_size): (Vec<Option<TensorSite>>, usize), capacity: usize) -> Self {
        let input = |id| if let Role::Input(input) = graph[id].role { Some((id, input)) } else { None };
        Self {
            capacity,
            arena_size,
            sites,
            inputs: graph.ids().filter_map(input).collect(),
            ..Self::default()
        }
    }

    pub fn site(&self, id: TensorId) -> TensorSite {
        self.sites[id.0].expect("the inputs, the logits and the loss have sites")
    }

    pub fn for_training(
        graph: &Graph,
        shared: &[Option<TensorSite>],
        capacity: usize,
        is_split: bool,
    ) -> Self {
        let mut tensors = graph.tensors.clone();
        let mut add_part = |total: TensorId| {
            tensors.push(Tensor { encoding: Storage::Float32.into(), ..graph[total].clone() });
            TensorId(tensors.len() - 1)
        };
        let nodes = || graph.forward.iter().chain(&graph.backward);
        let is_total = |id: TensorId| is_split && shared[id.0].is_some();
        let parts = Vec::from_iter(nodes().map(|node| is_total(node.out).then(|| add_part(node.out))));
        let lasting = Vec::from_iter(parts.iter().flatten().copied().chain([graph.loss]));
        let layout = all_sites(&tensors, shared, &Vec::from_iter(graph.nodes()), &lasting, capacity);
        let schedule = Self::new(graph, layout, capacity);

        let mut planner = NodePlanner::for_examples(graph, &schedule.sites);
        let mut additions = BTreeMap::<_, Vec<_>>::new();
        let plan_example = |(node, part): (&Node, Option<TensorId>)| {
            let whole = planner.plan(node);
            let Some(part) = part else { return whole };
            let part = planner.address(part.each());
            let addition = PlannedNode {
                spans: [node.rows, node.columns, Span::ONE],
                depth_mask: None,
                work: NodeWork::StoredSum(part),
                ..whole
            };
            additions.entry(node.out).or_default().push(addition);
            PlannedNode {
                negate: false,
                addend: None,
                limits: ResultLimits::NONE,
                out: part,
                counted: None,
                ..whole
            }
        };
        let example = nodes().zip(parts).map(plan_example).collect();
        let [prologue, epilogue] = [&graph.prologue, &graph.epilogue].map(|nodes| {
            let mut planner = NodePlanner::new(graph, &schedule.sites);
            nodes.iter().map(|node| planner.plan(node)).collect()
        });
        Self { prologue, example, additions: additions.into_values().collect(), epilogue, ..schedule }
    }

    pub fn for_logits(graph: &Graph, shared: &[Option<TensorSite>], capacity: usize) -> Self {
        let needed = needed_nodes(graph);
        let nodes = Vec::from_iter(needed.prologue.iter().chain(&needed.forward).map(|needed| needed.node));
        let lasting = Vec::from_iter(needed.kept.iter().flatten().copied().chain([graph.logits]));
        let schedule =
            Self::new(graph, all_sites(&graph.tensors, shared, &nodes, &lasting, capacity), capacity);
        let plan = |mut planner: NodePlanner, nodes: &[NeededNode]| {
            let plan = |needed: &NeededNode| PlannedNode {
                positions: needed.positions,
                ..planner.plan(needed.node)
            };
            nodes.iter().map(plan).collect()
        };
        let prologue = plan(NodePlanner::new(graph, &schedule.sites), &needed.prologue);
        let growing = needed.kept.as_deref().unwrap_or_default();
        let planner = NodePlanner::for_examples(graph, &schedule.sites).with_growing(growing, capacity);
        let example = plan(planner, &needed.forward);
        Self { prologue, example, can_resume: needed.kept.is_some(), ..schedule }
    }
}
