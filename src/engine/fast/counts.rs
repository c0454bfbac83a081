//! What an engine counts of each tensor as its threads write it: the saturations, and the largest magnitude.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

use crate::{
    engine::{Saturations, ranges_by_name},
    graph::{Graph, Tensor, TensorId},
};

#[derive(Default)]
struct TensorCounts {
    /// The saturations in forward passes outside a training step, and those in training steps.
    saturations: [AtomicU64; 2],
    /// The largest magnitude that training has written, in the engine's own bits.
    peak: AtomicU32,
}

pub struct ResultCounts {
    tensors: Vec<TensorCounts>,
    tracks_ranges: bool,
}

impl ResultCounts {
    pub fn new(graph: &Graph) -> Self {
        Self { tensors: graph.ids().map(|_| TensorCounts::default()).collect(), tracks_ranges: false }
    }

    #[inline(always)]
    pub fn add_saturations(&self, id: TensorId, is_training: bool, count: u64) {
        if count > 0 {
            self.tensors[id.0].saturations[usize::from(is_training)].fetch_add(count, Relaxed);
        }
    }

    /// A tensor that an engine has added to its graph is not counted.
    #[inline(always)]
    pub fn add_peak(&self, id: TensorId, is_training: bool, peak: u32) {
        if self.tracks_ranges
            && is_training
            && let Some(counts) = self.tensors.get(id.0)
            && peak > counts.peak.load(Relaxed)
        {
            counts.peak.fetch_max(peak, Relaxed);
        }
    }

    pub fn saturations(&self, graph: &Graph, in_training: bool) -> Saturations {
        let counts =
            self.tensors.iter().map(|counts| counts.saturations[usize::from(in_training)].load(Relaxed));
        Saturations::new(graph, &Vec::from_iter(counts))
    }

    pub fn track_ranges(&mut self) {
        self.tracks_ranges = true;
        self.tensors.iter_mut().for_each(|counts| *counts.peak.get_mut() = 0);
    }

    /// [`Engine::ranges`](crate::engine::Engine::ranges). `value` gives the real value of a tensor's peak.
    pub fn ranges(&self, graph: &Graph, value: impl Fn(&Tensor, u32) -> f64) -> BTreeMap<String, f64> {
        let tracked = graph.tensors.iter().zip(&self.tensors).filter(|_| self.tracks_ranges);
        ranges_by_name(graph, tracked.map(|(tensor, counts)| value(tensor, counts.peak.load(Relaxed))))
    }
}
