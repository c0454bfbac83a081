//! The plans of a whole step. Examples that run in parallel each get a *replica*: a copy of the plans, with its own
//! inputs and activations. All replicas share the weights.
//!
//! A *plan* is what the kernels need to know of one *node*, which is one matrix operation. A training step's
//! *prologue* prepares the weights before its examples, and its *epilogue* runs the optimizer after them.

use super::{
    layout::{TensorLayout, TensorPlace},
    memory::TensorMemory,
    plan::NodePlan,
    split::{partition, split_totals},
};
use crate::{
    data::Example,
    engine::{
        fast::placement::{are_shared, can_split},
        pass,
    },
    graph::{Graph, Input, Node, Rates, Role, TensorId},
};

/// The most memory that all replicas but the first may take together for their own tensors.
const MAX_REPLICA_BYTES: usize = 160 << 20;

/// The plans that run one example at a time, on the replica's own activations.
pub struct Replica {
    pub places: Vec<TensorPlace>,
    pub forward: Vec<NodePlan>,
    pub backward: Vec<NodePlan>,
    /// The replica's share of the prologue's nodes and, below, of the epilogue's nodes.
    pub prologue: Vec<NodePlan>,
    pub epilogue: Vec<NodePlan>,
    /// `additions[other]` is this replica's share of the nodes that add replica `other`'s contributions to the
    /// step's gradients, or with plain SGD to the weights.
    pub additions: Vec<Vec<NodePlan>>,
}

pub struct StepPlan {
    /// The engine's graph, with any tensors that splitting it among the replicas has added.
    pub graph: Graph,
    /// The most positions that an example may have.
    pub capacity: usize,
    pub replicas: Vec<Replica>,
    layout: TensorLayout,
    inputs: Vec<(TensorId, Input)>,
}

/// The tensors whose values outlast a change of plan.
#[derive(Clone, Copy)]
pub enum KeptTensors {
    None,
    Frozen,
    Shared,
}

impl StepPlan {
    /// A plan with up to `replicas` replicas, for vectors of so many `lanes`.
    pub fn new(whole: &Graph, capacity: usize, replicas: usize, lanes: usize) -> Self {
        let mut graph = whole.clone();
        let mut is_shared = are_shared(whole);
        let additions =
            if replicas > 1 && can_split(whole, &is_shared) { split_totals(&mut graph) } else { None };
        is_shared.resize(graph.tensors.len(), false);
        // A pattern has a row for each position, so like an activation it follows the capacity.
        for (tensor, is_shared) in graph.tensors.iter().zip(&mut is_shared) {
            *is_shared &= !matches!(tensor.role, Role::Constant(_) | Role::Pattern(_));
        }
        let layout = TensorLayout::new(&graph, &is_shared, capacity, lanes);
        let vector_bytes = lanes * size_of::<i32>();
        let fitting = 1 + MAX_REPLICA_BYTES / (layout.own_vectors * vector_bytes);
        let replicas = if additions.is_some() { replicas.min(fitting) } else { 1 };
        if replicas == 1 && additions.is_some() {
            return Self::new(whole, capacity, 1, lanes);
        }

        let places = Vec::from_iter((0..replicas).map(|replica| layout.places(replica)));
        let additions = additions.unwrap_or_default();
        let [prologues, additions, epilogues] =
            [&graph.prologue, &additions, &graph.epilogue].map(|nodes| partition(nodes, replicas));
        let plan = |replica: usize, nodes: &[&Node]| {
            nodes.iter().map(|node| NodePlan::new(&graph, &places[replica], node)).collect()
        };
        let replica = |replica: usize| Replica {
            places: places[replica].clone(),
            forward: plan(replica, &Vec::from_iter(&graph.forward)),
            backward: plan(replica, &Vec::from_iter(&graph.backward)),
            prologue: plan(replica, &prologues[replica]),
            epilogue: plan(replica, &epilogues[replica]),
            additions: (0..replicas).map(|other| plan(other, &additions[replica])).collect(),
        };
        let input = |id| if let Role::Input(input) = graph[id].role { Some((id, input)) } else { None };
        Self {
            inputs: graph.ids().filter_map(input).collect(),
            replicas: (0..replicas).map(replica).collect(),
            graph,
            capacity,
            layout,
        }
    }

    /// Gives `memory` the size that this plan needs, and its constants. All else that is not `kept` becomes zero.
    pub fn prepare(&self, memory: &mut TensorMemory, kept: KeptTensors) {
        let Self { graph, layout, replicas, .. } = self;
        let kept = match kept {
            KeptTensors::None => 0,
            KeptTensors::Frozen => layout.frozen_vectors,
            KeptTensors::Shared => layout.shared_vectors,
        };
        let vectors = layout.shared_vectors + replicas.len() * layout.own_vectors;
        memory.resize(kept, vectors, replicas.len() * graph.tensors.len());
        for (index, tensor) in graph.tensors.iter().enumerate() {
            let Some(values) = pass::constants(tensor, self.capacity) else { continue };
            for replica in replicas {
                let units = values.iter().map(|&value| tensor.quantize(value));
                memory.fill(&replica.places[index], tensor.columns.indices(self.capacity).end, units);
            }
        }
    }

    /// Writes an example and its step's rates to a replica's input tensors.
    pub fn feed(&self, memory: &TensorMemory, replica: &Replica, example: &Example, rates: &Rates) {
        for &(id, input) in &self.inputs {
            let tensor = &self.graph[id];
            memory.fill(
                &replica.places[id.0],
                tensor.columns.end,
                pass::input_units(tensor, input, example, rates),
            );
        }
    }
}
