//! Checks a graph's backward pass against its own forward pass, in the float engine.

use super::first_weights;
use crate::{
    config::Config,
    data::Example,
    engine::{Engine, Float, Tensors},
    graph::Graph,
};

/// With these settings, one step subtracts exactly the gradient from each weight.
pub const SUBTRACT_GRADIENT: &str = "train.optimizer=sgd train.learning_rate=1 train.schedule=constant";

/// The distance by which a weight is moved each way. It is small enough to cross no ReLU's corner here.
const NUDGE: f64 = 1e-6;

/// Central differences of a loss near 1, in f64, are good to about `1e-16 / NUDGE`.
pub const TOLERANCE: f64 = 1e-7;

/// The largest difference between the computed and the measured gradient, over every value of every parameter.
/// `config` must have [`SUBTRACT_GRADIENT`].
pub fn largest_gradient_error(graph: &Graph, config: &Config, batch: &[Example]) -> f64 {
    let weights = first_weights(graph, config);
    let mut engine = Float::new(graph, &config.train);
    let mut step_from = |weights: &Tensors| {
        engine.load(weights).unwrap();
        let loss = engine.step(0, batch).unwrap();
        (loss, engine.read().unwrap())
    };
    let (_, updated) = step_from(&weights);

    let mut largest_error: f64 = 0.0;
    for (name, values) in &weights {
        let mut largest_gradient: f64 = 0.0;
        for index in 0..values.len() {
            let mut loss_with = |change: f64| {
                let mut nudged = values.to_vec();
                nudged[index] += change;
                let mut weights = weights.clone();
                weights.insert(name.clone(), nudged.into_iter().collect());
                step_from(&weights).0
            };
            let measured = (loss_with(NUDGE) - loss_with(-NUDGE)) / (2.0 * NUDGE);
            let computed = values.get(index) - updated[name].get(index);
            assert!(measured.is_finite() && computed.is_finite(), "{name}[{index}]");
            largest_error = largest_error.max((measured - computed).abs());
            largest_gradient = largest_gradient.max(measured.abs());
        }
        assert!(largest_gradient > 1000.0 * TOLERANCE, "the gradient of {name} is too small to check");
    }
    largest_error
}
