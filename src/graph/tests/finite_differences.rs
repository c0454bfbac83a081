//! Checks a graph's backward pass against its own forward pass, in the float engine.

use super::first_weights;
use crate::{config::Config, data::Example, graph::Graph, train::GradientProbe};

/// With these settings, one step subtracts exactly the gradient from each weight.
pub const SUBTRACT_GRADIENT: &str = "train.optimizer=sgd train.learning_rate=1 train.schedule=constant";

/// Central differences of a loss near 1, in f64, are good to about 1e-10.
pub const TOLERANCE: f64 = 1e-7;

/// The largest difference between the computed and the measured gradient, over every value of every parameter.
/// `config` must have [`SUBTRACT_GRADIENT`].
pub fn largest_gradient_error(graph: &Graph, config: &Config, batch: &[Example]) -> f64 {
    let weights = first_weights(graph, config);
    let mut probe = GradientProbe::new(graph, &config.train, weights.clone(), batch).unwrap();
    let mut largest_error: f64 = 0.0;
    for name in weights.keys() {
        let mut largest_gradient: f64 = 0.0;
        for (index, computed) in probe.computed(name).into_iter().enumerate() {
            let measured = probe.measured(name, index).unwrap();
            assert!(measured.is_finite() && computed.is_finite(), "{name}[{index}]");
            largest_error = largest_error.max((measured - computed).abs());
            largest_gradient = largest_gradient.max(measured.abs());
        }
        assert!(largest_gradient > 1000.0 * TOLERANCE, "the gradient of {name} is too small to check");
    }
    largest_error
}
