//! The engines that run the graph of a training step in software, and the trait that they share with the simulated
//! chip.

mod elastic;
mod fast;
mod float;
mod golden;
mod init;
mod magnitudes;
pub mod mx;
mod pass;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::Result;

pub use elastic::{ELASTIC_BITS, Elastic, Fidelity, Usage, frozen_format};
pub use float::Float;
#[cfg(test)]
pub use golden::logarithm;
pub use golden::{Golden, Plain};
pub use init::{deferred_initial_values, initial_tensors, initial_values};
pub use magnitudes::Magnitudes;
pub use pass::{input_units, input_values};

pub use crate::numerics::Tensors;
use crate::{
    data::Example,
    error::refuse,
    graph::{Graph, Role, Tensor, TensorId},
    numerics::Values,
};

/// An engine trains one graph. Each example must have from 1 to `context` positions, with tokens inside the
/// vocabulary or with a reading for each channel.
pub trait Engine: Send {
    fn graph(&self) -> &Graph;

    /// Sets the weights and the optimizer's state, rounding each value to its tensor's format. Optimizer state that
    /// `tensors` lacks becomes zero. A frozen weight that `tensors` lacks keeps its values.
    fn load(&mut self, tensors: &Tensors) -> Result<()>;

    /// The exact value of every persistent tensor: the weights that learn, and the optimizer's state.
    fn read(&mut self) -> Result<Tensors>;

    /// Runs step number `step`, counted from zero. Gives its loss in nats, summed over the targets.
    fn step(&mut self, step: u64, examples: &[Example]) -> Result<f64>;

    /// Runs one step for each batch, starting with step `first`, and gives their losses.
    fn steps(&mut self, first: u64, batches: &[Vec<Example>]) -> Result<Vec<f64>> {
        (first..).zip(batches).map(|(step, examples)| self.step(step, examples)).collect()
    }

    /// The logits of `example`, with the shape [positions, vocabulary], or one row for a task's head. No weight
    /// changes.
    fn forward(&mut self, example: &Example) -> Result<Vec<f64>>;

    /// [`Engine::forward`] on `tokens`.
    fn logits(&mut self, tokens: &[u32]) -> Result<Vec<f64>> {
        self.forward(&Example::unscored(tokens))
    }

    /// The logits at one position. An engine may reuse attention's keys and values from its previous call.
    fn logits_at(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f64>> {
        let vocabulary = self.graph()[self.graph().logits].columns.end;
        Ok(self.logits(tokens)?[position * vocabulary..][..vocabulary].into())
    }

    /// The results that saturated in all steps so far.
    fn saturations(&self) -> Saturations {
        Saturations::default()
    }

    /// The results that saturated in all calls of [`Engine::forward`] so far.
    fn scoring_saturations(&self) -> Saturations {
        Saturations::default()
    }

    /// The loss of the last step's last example, in nats and summed over its targets, if the engine keeps it.
    fn last_example_loss(&self) -> Option<f64> {
        None
    }

    /// Clears [`Engine::ranges`] and starts recording them, which may slow later steps.
    fn track_ranges(&mut self) {}

    /// The largest magnitude written to each tensor while tracking. Empty if the engine cannot tell.
    fn ranges(&self) -> BTreeMap<String, f64> {
        BTreeMap::new()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Saturations {
    pub total: u64,
    /// The tensors that saturated, by name. A chip knows only the total.
    pub by_tensor: BTreeMap<String, u64>,
}

impl Saturations {
    /// `counts` has one entry for each tensor of the graph.
    fn new(graph: &Graph, counts: &[u64]) -> Self {
        let counted = graph.tensors.iter().zip(counts).filter(|&(_, &count)| count > 0);
        let by_tensor = counted.map(|(tensor, &count)| (tensor.name.clone(), count)).collect();
        Self { total: counts.iter().sum(), by_tensor }
    }
}

/// The values that [`Engine::load`] gives to one tensor.
pub fn values_to_load(tensor: &Tensor, tensors: &Tensors) -> Result<Values> {
    let name = &tensor.name;
    match tensors.get(name) {
        Some(values) if values.len() == tensor.len() => Ok(values.clone()),
        Some(values) => refuse!(
            "the tensor {name} has {} values, but this model needs {}: keep the [model] table it was trained with",
            values.len(),
            tensor.len()
        ),
        None if tensor.role == Role::OptimizerState => Ok(vec![0f32; tensor.len()].into()),
        None => refuse!("the weights have no tensor {name}: keep the [model] table they were trained with"),
    }
}

/// Each tensor that [`Engine::load`] sets, with its values.
fn all_to_load(graph: &Graph, tensors: &Tensors) -> Result<Vec<(TensorId, Values)>> {
    let given =
        graph.loaded().filter(|&id| graph[id].role != Role::Frozen || tensors.contains_key(&graph[id].name));
    given.map(|id| Ok((id, values_to_load(&graph[id], tensors)?))).collect()
}

/// The result of [`Engine::ranges`]. `magnitudes` has one entry for each tensor of the graph.
fn ranges_by_name(graph: &Graph, magnitudes: impl Iterator<Item = f64>) -> BTreeMap<String, f64> {
    let is_written = |tensor: &Tensor| {
        !matches!(tensor.role, Role::Input(_) | Role::Constant(_) | Role::Pattern(_) | Role::Frozen)
    };
    let written = graph.tensors.iter().zip(magnitudes).filter(|(tensor, _)| is_written(tensor));
    written.map(|(tensor, magnitude)| (tensor.name.clone(), magnitude)).collect()
}
