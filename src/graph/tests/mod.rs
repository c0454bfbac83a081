mod bag_of_embeddings;
mod finite_differences;
mod heads;
mod random_nodes;
mod refusals;
mod sharing;

use crate::{
    config::Config,
    engine::{Tensors, initial_values},
    graph::{Builder, Graph, Init, Parameter, Weight},
    model,
};

/// A small chip on AXI, which other tests build too.
const ON_AXI: &str =
    "numerics.format=mxint8 hardware.memory=axi hardware.multipliers=32 hardware.scratchpad_bytes=8192";

/// A small chip with PSRAM, and its 8-bit arithmetic.
fn with_psram() -> Config {
    Config::load("tinytapeout-small", &[]).unwrap()
}

/// The default config with these settings, which are separated by spaces. No test here uses its `[model]`.
fn config(settings: &str) -> Config {
    Config::default().with(&Vec::from_iter(settings.split_whitespace())).unwrap()
}

fn builder(context: usize, config: &Config) -> Builder {
    model::builder(context, &config.numerics, &config.train).unwrap()
}

/// Registers a parameter with random first values.
fn random_weight(graph: &mut Builder, name: &str, shape: &[usize]) -> Weight {
    graph.parameter(Parameter::new(name, shape, Init::Normal)).unwrap()
}

fn first_weights(graph: &Graph, config: &Config) -> Tensors {
    let named = |parameter: &Parameter| (parameter.name.clone(), initial_values(parameter, &config.train));
    graph.parameters.iter().map(named).collect()
}
