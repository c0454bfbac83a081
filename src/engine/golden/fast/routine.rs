//! The planned graph, which all threads share, and what each thread does with it.

use super::{
    lanes::{Group, Task},
    memory::{Memory, Place, lay_out},
    plan::Plan,
    portable::Portable,
    run::Nodes,
};
use crate::{
    config::Train,
    data::Example,
    engine::{
        golden::plain::{Pass, input_units},
        pass,
    },
    graph::{Graph, Input, Node, Rates, Role, TensorId},
};

pub struct Routine {
    graph: Graph,
    pub train: Train,
    pub places: Vec<Place>,
    inputs: Vec<(TensorId, Input)>,
    /// The weights that an example reads.
    pub weights: Vec<TensorId>,
    pub prologue: Vec<Plan>,
    pub forward: Vec<Plan>,
    backward: Vec<Plan>,
    /// What [`split_totals`](super::split::split_totals) gave, if there are several threads.
    additions: Vec<Plan>,
    pub epilogue: Vec<Plan>,
    /// Whether to leave the processor's vector instructions unused.
    is_portable: bool,
}

#[derive(Clone)]
pub struct Worker {
    pub memory: Memory,
    /// Of its last example.
    pub loss: f64,
}

impl Routine {
    pub fn new(graph: Graph, additions: &[Node], train: &Train, is_portable: bool) -> Self {
        let places = lay_out(&graph);
        let plan = |nodes: &[Node]| nodes.iter().map(|node| Plan::new(&graph, &places, node)).collect();
        let input = |id| if let Role::Input(input) = graph[id].role { Some((id, input)) } else { None };
        let read = graph.forward.iter().flat_map(Node::tensors);
        Self {
            inputs: graph.ids().filter_map(input).collect(),
            weights: read
                .filter(|&id| matches!(graph[id].role, Role::Step | Role::Parameter(_) | Role::Frozen))
                .collect(),
            prologue: plan(&graph.prologue),
            forward: plan(&graph.forward),
            backward: plan(&graph.backward),
            additions: plan(additions),
            epilogue: plan(&graph.epilogue),
            train: train.clone(),
            graph,
            places,
            is_portable,
        }
    }

    /// Zeros, but for the constants and the `first_blocks`.
    pub fn memory(&self, first_blocks: Vec<Group>) -> Memory {
        let packed_blocks = self.forward.iter().chain(&self.backward).map(Plan::packed_blocks).max();
        let mut memory = Memory::new(&self.places, packed_blocks.unwrap_or(0), first_blocks);
        for id in self.graph.ids() {
            if let Some(units) = self.graph[id].constant_units() {
                memory.set(id, self.places[id.0], self.graph[id].columns.end, units.into_iter());
            }
        }
        memory
    }

    pub fn feed(&self, memory: &mut Memory, example: &Example, rates: &Rates) {
        for &(id, input) in &self.inputs {
            let tensor = &self.graph[id];
            let positions = tensor.columns.indices(example.tokens.len());
            let units = positions.map(|position| input_units(tensor, input, position, example, rates));
            memory.set(id, self.places[id.0], tensor.columns.end, units);
        }
    }

    pub fn run(&self, plans: &[Plan], memory: &mut Memory, pass: Pass, is_training: bool) {
        let nodes = Nodes { graph: &self.graph, places: &self.places, plans, memory, pass, is_training };
        if self.is_portable {
            return nodes.run::<Portable>();
        }
        #[cfg(target_arch = "x86_64")]
        let Err(nodes) = super::avx2::with_lanes(nodes) else { return };
        nodes.run::<Portable>();
    }

    /// The forward and backward passes of one example.
    pub fn learn(&self, worker: &mut Worker, example: &Example, rates: &Rates, pass: Pass) {
        let (memory, loss) = (&mut worker.memory, self.graph.loss);
        self.feed(memory, example, rates);
        self.run(&self.forward, memory, pass, true);
        self.run(&self.backward, memory, pass, true);
        let value = |position| self.graph[loss].value(memory.get(self.places[loss.0], 0, position));
        worker.loss = pass::summed_loss(example, value);
    }

    /// Adds an example's parts to the totals in `memory`. It ran there too, unless it ran in `other`.
    pub fn add_parts(&self, memory: &mut Memory, other: Option<&Memory>, pass: Pass) {
        for addition in &self.additions {
            if let (Some(other), Some(terms)) = (other, addition.terms) {
                memory.copy_from(other, terms.a.tensor, terms.a.place);
            }
            self.run(std::slice::from_ref(addition), memory, pass, true);
        }
    }
}
