//! The plain engine of block-scaled arithmetic, which computes one result at a time. The fast engine and the chip
//! are tested against it.
//!
//! A training step's *prologue* prepares the weights before its examples, and its *epilogue* runs the optimizer
//! after them.

use anyhow::Result;

use super::result::Computation;
use crate::{
    config::Train,
    data::Example,
    engine::{Engine, Saturations, Tensors, all_to_load, pass},
    graph::{Graph, Node, Rates, Role, Tensor, TensorId},
    numerics::{mx::Dither, noise},
};

pub struct Plain {
    graph: Graph,
    train: Train,
    state: PlainState,
}

struct PlainState {
    values: Vec<Vec<f32>>,
    saturations: Vec<u64>,
}

/// The values that `tensor` stores for these real ones.
fn stored(tensor: &Tensor, values: impl Iterator<Item = f64>) -> Vec<f32> {
    tensor.storage().round_all(values, tensor.columns.end)
}

impl Plain {
    pub fn new(graph: &Graph, train: &Train) -> Self {
        let first_values = |tensor: &Tensor| match tensor.constants() {
            Some(constants) => stored(tensor, constants.into_iter()),
            None => vec![0.0; tensor.len()],
        };
        let state = PlainState {
            values: graph.tensors.iter().map(first_values).collect(),
            saturations: vec![0; graph.tensors.len()],
        };
        Self { graph: graph.clone(), train: train.clone(), state }
    }

    /// A tensor's present values, row after row.
    pub fn values(&self, id: TensorId) -> &[f32] {
        &self.state.values[id.0]
    }

    /// Runs [`Engine::step`]. After each node, `watch` gets the node, the example's index in the step, and all
    /// values of the tensor that the node wrote. The prologue counts as part of the first example, and the epilogue
    /// of the last.
    pub fn watched_step(
        &mut self,
        step: u64,
        examples: &[Example],
        mut watch: impl FnMut(&Node, usize, &[f32]),
    ) -> f64 {
        let graph = &self.graph;
        let state = &mut self.state;
        let rates = pass::rates(&self.train, step, examples);
        let mut loss = 0.0;
        for (index, example) in examples.iter().enumerate() {
            let prologue = if index == 0 { &graph.prologue[..] } else { &[] };
            let epilogue = if index + 1 == examples.len() { &graph.epilogue[..] } else { &[] };
            let key = noise::key(self.train.seed, step, index as u64);
            state.feed(graph, example, &rates);
            for node in [prologue, &graph.forward, &graph.backward, epilogue].into_iter().flatten() {
                state.saturations[node.out.0] += state.run(graph, node, example.length(), key);
                watch(node, index, &state.values[node.out.0]);
            }
            loss += pass::summed_loss(graph, example, |position| state.values[graph.loss.0][position].into());
        }
        loss
    }
}

impl Engine for Plain {
    fn graph(&self) -> &Graph {
        &self.graph
    }

    fn load(&mut self, tensors: &Tensors) -> Result<()> {
        for (id, values) in all_to_load(&self.graph, tensors)? {
            self.state.values[id.0] = stored(&self.graph[id], values.iter());
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Tensors> {
        Ok(self
            .graph
            .persistent()
            .map(|id| (self.graph[id].name.clone(), self.values(id).to_vec().into()))
            .collect())
    }

    fn step(&mut self, step: u64, examples: &[Example]) -> Result<f64> {
        Ok(self.watched_step(step, examples, |_, _, _| {}))
    }

    fn forward(&mut self, example: &Example) -> Result<Vec<f64>> {
        let graph = &self.graph;
        self.state.feed(graph, example, &Rates::unused(&self.train));
        for node in graph.prologue.iter().chain(&graph.forward) {
            self.state.run(graph, node, example.length(), 0);
        }
        let count = graph.logit_rows(example.length()).len() * graph[graph.logits].columns.end;
        Ok(self.values(graph.logits)[..count].iter().map(|&logit| logit.into()).collect())
    }

    fn saturations(&self) -> Saturations {
        Saturations::new(&self.graph, &self.state.saturations)
    }
}

impl PlainState {
    fn feed(&mut self, graph: &Graph, example: &Example, rates: &Rates) {
        for (tensor, values) in graph.tensors.iter().zip(&mut self.values) {
            let Role::Input(input) = tensor.role else { continue };
            for (element, value) in values.iter_mut().zip(pass::input_values(tensor, input, example, rates)) {
                *element = tensor.storage().round(value);
            }
        }
    }

    /// Runs one node on an example of `length` tokens, whose noise has this `key`. Gives the number of results that
    /// saturated.
    fn run(&mut self, graph: &Graph, node: &Node, length: usize, key: u16) -> u64 {
        let dither = Dither::new(key, &node.name);
        let results = Computation { graph, node, values: &self.values, length, dither }.results();
        for ((row, column), result) in pass::results(node, length).zip(&results) {
            self.values[node.out.0][row * graph[node.out].columns.end + column] = result.value;
        }
        results.iter().filter(|result| result.is_saturated).count() as u64
    }
}
