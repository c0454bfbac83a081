//! The float engine: each node's formula in f64, with no rounding, saturation or lookup table.
//!
//! A *node* is one matrix operation of a training step.

mod memory;
mod nodes;
mod terms;

use std::{collections::BTreeMap, ops::Range};

use anyhow::Result;

use self::{memory::FloatMemory, nodes::FloatState};
use super::{
    Engine, Tensors, all_to_load,
    pass::{self, CachedTokens},
    ranges_by_name,
};
use crate::{
    config::Train,
    data::Example,
    graph::{Graph, Rates, Role, Tensor},
};

pub struct Float {
    graph: Graph,
    /// `graph`, with its tensors as they are stored: many have room for only `capacity` positions.
    shortened: Graph,
    capacity: usize,
    train: Train,
    state: FloatState,
    cached: CachedTokens,
}

/// Whether a tensor holds nothing from one step to the next, so that it can be made anew for longer examples.
fn follows_capacity(tensor: &Tensor) -> bool {
    !tensor.role.is_persistent() && !matches!(tensor.role, Role::Frozen | Role::Step)
}

impl Float {
    pub fn new(graph: &Graph, train: &Train) -> Self {
        let mut values = FloatMemory::new(graph);
        for id in graph.ids().filter(|&id| !follows_capacity(&graph[id])) {
            values[id] = vec![0.0; graph[id].len()];
        }
        Self {
            graph: graph.clone(),
            shortened: graph.clone(),
            capacity: 0,
            train: train.clone(),
            state: FloatState { values, ranges: Vec::new(), sums: Vec::new() },
            cached: CachedTokens::default(),
        }
    }

    /// Makes room for an example of `length` tokens.
    fn make_room(&mut self, length: usize) {
        if length <= self.capacity {
            return;
        }
        self.capacity = pass::capacity_for(&self.graph, length);
        for id in self.graph.ids().filter(|&id| follows_capacity(&self.graph[id])) {
            let tensor = pass::shortened(&self.graph[id], self.capacity);
            self.state.values[id] = tensor.constants().unwrap_or_else(|| vec![0.0; tensor.len()]);
            self.shortened.tensors[id.0] = tensor;
        }
        self.cached.forget();
    }

    /// Runs the forward pass on `example`, and gives the logits at `positions`.
    fn logit_rows(&mut self, example: &Example, positions: Range<usize>) -> Vec<f64> {
        self.make_room(example.length());
        let graph = &self.shortened;
        let state = &mut self.state;
        let rates = Rates::unused(&self.train);
        // Only training counts towards the ranges, which are the tensors' largest magnitudes, so they are set aside
        // during this pass.
        let ranges = std::mem::take(&mut state.ranges);
        state.feed(graph, example, &rates);
        if !self.cached.has_weights() {
            state.run(graph, &graph.prologue, 0..0, &rates);
        }
        let first = self.cached.replace(graph, &example.tokens, positions.start);
        state.run(graph, &graph.forward, first..example.length(), &rates);
        state.ranges = ranges;
        let vocabulary = graph[graph.logits].columns.end;
        state.values[graph.logits][positions.start * vocabulary..positions.end * vocabulary].to_vec()
    }
}

impl Engine for Float {
    fn graph(&self) -> &Graph {
        &self.graph
    }

    fn load(&mut self, tensors: &Tensors) -> Result<()> {
        self.cached.forget();
        for (id, values) in all_to_load(&self.graph, tensors)? {
            self.state.values[id] = values.to_vec();
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Tensors> {
        let named = |id| (self.graph[id].name.clone(), self.state.values[id].iter().copied().collect());
        Ok(self.graph.persistent().map(named).collect())
    }

    fn step(&mut self, step: u64, examples: &[Example]) -> Result<f64> {
        self.make_room(examples.iter().map(Example::length).max().unwrap_or(1));
        let graph = &self.shortened;
        let state = &mut self.state;
        let rates = pass::rates(&self.train, step, examples);
        let mut loss = 0.0;
        self.cached.forget();
        state.run(graph, &graph.prologue, 0..0, &rates);
        for example in examples {
            state.feed(graph, example, &rates);
            state.run(graph, &graph.forward, 0..example.length(), &rates);
            state.run(graph, &graph.backward, 0..example.length(), &rates);
            loss += pass::summed_loss(graph, example, |position| state.values[graph.loss][position]);
        }
        state.run(graph, &graph.epilogue, 0..0, &rates);
        Ok(loss)
    }

    fn forward(&mut self, example: &Example) -> Result<Vec<f64>> {
        Ok(self.logit_rows(example, self.graph.logit_rows(example.length())))
    }

    fn logits_at(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f64>> {
        Ok(self.logit_rows(&Example::unscored(tokens), position..position + 1))
    }

    fn track_ranges(&mut self) {
        self.state.ranges = vec![0.0; self.graph.tensors.len()];
    }

    fn ranges(&self) -> BTreeMap<String, f64> {
        ranges_by_name(&self.graph, self.state.ranges.iter().copied())
    }
}
