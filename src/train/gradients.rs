//! Checks a graph's backward pass against its own forward pass, by finite differences in the float engine.

use anyhow::Result;

use crate::{
    config::Train,
    data::Example,
    engine::{Engine, Float, Tensors},
    error::Failure,
    graph::Graph,
};

/// The distance by which a weight is moved each way. It is so small that it seldom crosses a ReLU's corner.
const NUDGE: f64 = 1e-6;
/// A gradient may be off by this share of the largest in its parameter. A right rule is off by about `NUDGE` squared.
const RELATIVE_TOLERANCE: f64 = 1e-5;
/// It may also be off by this share of the loss, which is a hundred times what the loss's rounding adds to a slope.
const TOLERANCE_OF_LOSS: f64 = 100.0 * f64::EPSILON / NUDGE;
/// Each value takes two steps to measure. So in each parameter, only this many values with the largest gradients are
/// measured, and as many that are spread evenly.
const MEASURED_VALUES: usize = 32;

/// The gradients of one batch's loss at some weights.
pub struct GradientProbe<'a> {
    engine: Float,
    batch: &'a [Example],
    weights: Tensors,
    /// The weights after a step, which has subtracted their gradients.
    updated: Tensors,
    loss: f64,
}

impl<'a> GradientProbe<'a> {
    /// `graph` and `train` must be those of plain SGD on the summed loss, at a constant rate of 1.
    pub fn new(graph: &Graph, train: &Train, weights: Tensors, batch: &'a [Example]) -> Result<Self> {
        let mut engine = Float::new(graph, train);
        engine.load(&weights)?;
        let loss = engine.step(0, batch)?;
        Ok(Self { updated: engine.read()?, engine, batch, weights, loss })
    }

    /// A parameter's gradient, as the backward pass gives it.
    pub fn computed(&self, name: &str) -> Vec<f64> {
        self.weights[name]
            .iter()
            .zip(self.updated[name].iter())
            .map(|(before, after)| before - after)
            .collect()
    }

    /// The slope of the loss along one value of a parameter, from the forward pass alone.
    pub fn measured(&mut self, name: &str, index: usize) -> Result<f64> {
        let mut loss_with = |change: f64| {
            let mut nudged = self.weights[name].to_vec();
            nudged[index] += change;
            let mut weights = self.weights.clone();
            weights.insert(name.into(), nudged.into_iter().collect());
            self.engine.load(&weights)?;
            self.engine.step(0, self.batch)
        };
        Ok((loss_with(NUDGE)? - loss_with(-NUDGE)?) / (2.0 * NUDGE))
    }
}

/// Fails if a computed gradient is not the measured one. It names the last such parameter, since a wrong rule also
/// spoils the gradients of all that comes before its op.
pub fn check_gradients(graph: &Graph, probe: &mut GradientProbe<'_>) -> Result<()> {
    for name in graph.parameters.iter().rev().map(|parameter| &parameter.name) {
        let computed = probe.computed(name);
        let mut indices = Vec::from_iter(0..computed.len());
        indices.sort_by(|&left, &right| computed[right].abs().total_cmp(&computed[left].abs()));
        let tolerance =
            RELATIVE_TOLERANCE * computed[indices[0]].abs() + TOLERANCE_OF_LOSS * probe.loss.abs().max(1.0);
        indices.truncate(MEASURED_VALUES);
        indices.extend((0..computed.len()).step_by(computed.len().div_ceil(MEASURED_VALUES)));
        for index in indices {
            let measured = probe.measured(name, index)?;
            let error = (measured - computed[index]).abs();
            if error > tolerance || error.is_nan() {
                return Err(Failure::Check(format!(
                    "the backward pass gives value {index} of {name} the gradient {:.6e}, but the loss's slope is \
                     {measured:.6e}: check the rules of the ops between that parameter and the loss",
                    computed[index]
                ))
                .into());
            }
        }
    }
    Ok(())
}
