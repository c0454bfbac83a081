//! The plans of a whole step. Examples that run in parallel each get a *replica*: a copy of the plans, with its own
//! inputs and activations. All replicas share the weights.
//!
//! A *plan* is what the kernels need to know of one *node*, which is one matrix operation. A training step's
//! *prologue* prepares the weights before its examples, and its *epilogue* runs the optimizer after them.

use super::{
    lanes::{Vector, VectorTask},
    memory::{Scratch, TensorMemory, Workspace},
    microkernel::Kernel16,
    place::{TensorLayout, TensorPlace},
    plan::NodePlan,
    portable::Portable,
    run::NodeList,
    sizes::TileSizes,
    split::{partition, split_totals},
};
use crate::{
    config::Train,
    data::Example,
    engine::{golden::plain::Pass, pass},
    graph::{Graph, Input, Node, Rates, Role, TensorId},
};

/// The most memory that all replicas but the first may take together for their own tensors.
const MAX_REPLICA_BYTES: usize = 160 << 20;

/// Which vector instructions the kernels use, and the sizes of their tiles.
#[derive(Clone, Copy)]
pub struct Kernels {
    pub is_portable: bool,
    pub kernel16: Option<Kernel16>,
    pub sizes: TileSizes,
}

impl Kernels {
    pub fn fastest() -> Self {
        #[cfg(target_arch = "x86_64")]
        return Self { is_portable: false, kernel16: super::avx512::kernel16(), sizes: TileSizes::REAL };
        #[cfg(not(target_arch = "x86_64"))]
        Self { is_portable: true, kernel16: None, sizes: TileSizes::REAL }
    }
}

/// The plans that run one example at a time, on the replica's own activations.
pub struct Replica {
    pub places: Vec<TensorPlace>,
    pub forward: Vec<NodePlan>,
    backward: Vec<NodePlan>,
    /// The replica's share of the prologue's nodes and, below, of the epilogue's nodes.
    pub prologue: Vec<NodePlan>,
    pub epilogue: Vec<NodePlan>,
    /// `additions[other]` is this replica's share of the nodes that add replica `other`'s contributions to the
    /// step's gradients, or with plain SGD to the weights.
    pub additions: Vec<Vec<NodePlan>>,
}

/// The replicas of a graph, and the memory that they run in.
pub struct StepPlan {
    graph: Graph,
    pub train: Train,
    pub replicas: Vec<Replica>,
    pub memory: TensorMemory,
    inputs: Vec<(TensorId, Input)>,
    kernels: Kernels,
}

/// A replica, with the workspace and the threads' scratches that it runs in.
pub struct ReplicaRunner<'a> {
    pub replica: &'a Replica,
    pub workspace: &'a mut Workspace,
    pub scratches: &'a [Scratch],
}

impl StepPlan {
    /// The memory starts with `first_vectors`. The rest of it is zeros, except for the constants.
    pub fn new(
        whole: &Graph,
        train: &Train,
        threads: usize,
        kernels: Kernels,
        first_vectors: Vec<Vector>,
    ) -> Self {
        let mut graph = whole.clone();
        let replicas = threads.min(train.batch);
        let additions = if replicas > 1 { split_totals(&mut graph) } else { None };
        let layout = TensorLayout::new(&graph, whole.tensors.len());
        let replicas = additions
            .as_ref()
            .map_or(1, |_| replicas.min(1 + MAX_REPLICA_BYTES / (layout.own_vectors * size_of::<Vector>())));
        if replicas == 1 && additions.is_some() {
            return Self::new(whole, train, 1, kernels, first_vectors);
        }

        let places = Vec::from_iter((0..replicas).map(|replica| layout.places(replica)));
        let additions = additions.unwrap_or_default();
        let [prologues, additions, epilogues] =
            [&graph.prologue, &additions, &graph.epilogue].map(|nodes| partition(nodes, replicas));
        let plan = |replica: usize, nodes: &[&Node]| {
            nodes.iter().map(|node| NodePlan::new(&graph, &places[replica], node, &kernels.sizes)).collect()
        };
        let replica = |replica: usize| Replica {
            places: places[replica].clone(),
            forward: plan(replica, &Vec::from_iter(&graph.forward)),
            backward: plan(replica, &Vec::from_iter(&graph.backward)),
            prologue: plan(replica, &prologues[replica]),
            epilogue: plan(replica, &epilogues[replica]),
            additions: (0..replicas).map(|other| plan(other, &additions[replica])).collect(),
        };
        let memory =
            TensorMemory::new(first_vectors, layout.vectors(replicas), replicas * graph.tensors.len());
        for id in graph.ids() {
            if let Some(units) = graph[id].constant_units() {
                places.iter().for_each(|places| {
                    memory.set(places[id.0], graph[id].columns.end, units.iter().copied())
                });
            }
        }
        let input = |id| if let Role::Input(input) = graph[id].role { Some((id, input)) } else { None };
        Self {
            inputs: graph.ids().filter_map(input).collect(),
            replicas: (0..replicas).map(replica).collect(),
            train: train.clone(),
            graph,
            memory,
            kernels,
        }
    }

    pub fn workspace(&self) -> (Workspace, Scratch) {
        let Replica { places, forward, backward, .. } = &self.replicas[0];
        Workspace::with_scratch(places, forward.iter().chain(backward), &self.kernels.sizes)
    }

    /// Writes an example and its step's rates to a replica's input tensors.
    pub fn feed(&self, replica: &Replica, example: &Example, rates: &Rates) {
        for &(id, input) in &self.inputs {
            let tensor = &self.graph[id];
            let units = pass::input_units(tensor, input, example, rates);
            self.memory.set(replica.places[id.0], tensor.columns.end, units);
        }
    }

    pub fn run(&self, plans: &[NodePlan], runner: &mut ReplicaRunner, pass: Pass, is_training: bool) {
        let Self { graph, memory, kernels, .. } = self;
        let ReplicaRunner { replica, workspace, scratches } = runner;
        let places = &replica.places;
        let nodes =
            NodeList { graph, places, plans, memory, workspace, scratches, kernels, pass, is_training };
        if kernels.is_portable {
            return nodes.run::<Portable>();
        }
        #[cfg(target_arch = "x86_64")]
        let Err(nodes) = super::avx2::with_lanes(nodes) else { return };
        nodes.run::<Portable>();
    }

    /// Runs the forward and backward passes of one example, and leaves its loss in the workspace.
    pub fn learn(&self, runner: &mut ReplicaRunner, example: &Example, rates: &Rates, pass: Pass) {
        let replica = runner.replica;
        let loss = self.graph.loss;
        self.feed(replica, example, rates);
        self.run(&replica.forward, runner, pass, true);
        self.run(&replica.backward, runner, pass, true);
        let value =
            |position| self.graph[loss].value(replica.places[loss.0].get(&self.memory.vectors, 0, position));
        runner.workspace.loss = pass::summed_loss(&self.graph, example, value);
    }
}
