//! The `f64` values of all tensors, each in a *buffer*.
//!
//! A *square* is a temporary with a row and a column for each position, such as attention's scores. At a long context
//! the squares are nearly all of the memory, so those that are never live together share a buffer.

use std::ops::{Index, IndexMut};

use crate::{
    engine::{
        fast::placement::{are_shared, lasting_tensors, own_offsets},
        pass::result_mask,
    },
    graph::{Graph, TensorId},
};

pub struct FloatMemory {
    buffers: Vec<Vec<f64>>,
    /// The index of each tensor's buffer.
    places: Vec<usize>,
}

impl FloatMemory {
    /// Every buffer starts empty.
    pub fn new(graph: &Graph) -> Self {
        let is_shared = are_shared(graph);
        let is_square =
            |id: &TensorId| graph[*id].rows.per_token && graph[*id].columns.per_token && !is_shared[id.0];
        // What a causal mask hides is never written and must stay zero, so only squares with the same mask share.
        let mask = graph.ids().find(is_square).map(|id| graph[id].causal);
        let mut counts = Vec::from_iter(graph.ids().map(|id| is_square(&id).then_some(1)));
        for node in graph.nodes().filter(|node| Some(result_mask(node)) != mask) {
            counts[node.out.0] = None;
        }
        let (offsets, count) = own_offsets(&counts, &lasting_tensors(graph), &Vec::from_iter(graph.nodes()));
        let tensors = graph.tensors.len();
        Self {
            buffers: vec![Vec::new(); tensors + count],
            places: (0..tensors)
                .map(|index| offsets[index].map_or(index, |offset| tensors + offset))
                .collect(),
        }
    }
}

impl Index<TensorId> for FloatMemory {
    type Output = Vec<f64>;

    #[inline]
    fn index(&self, id: TensorId) -> &Vec<f64> {
        &self.buffers[self.places[id.0]]
    }
}

impl IndexMut<TensorId> for FloatMemory {
    #[inline]
    fn index_mut(&mut self, id: TensorId) -> &mut Vec<f64> {
        &mut self.buffers[self.places[id.0]]
    }
}
