//! From a config to the graph of its training step, and to the learning rate and related factors of each step.
//!
//! `graph/` knows no config, so this folder is where a config's keys become calls to the graph's builder.

mod check;
mod rate_recipe;
mod rates;
mod settings;
mod transformer;

use anyhow::Result;

pub use rate_recipe::{RateRecipe, RateRule};
pub use settings::builder;

use crate::{config::Config, error::refuse, graph::Graph};

impl Graph {
    /// The training step of a config's transformer. `model.vocab` or `model.inputs` must have been filled in.
    pub(crate) fn new(config: &Config) -> Result<Self> {
        if config.model.vocab.is_none() && config.model.inputs.is_none() {
            refuse!("the size of the vocabulary is not known: give --data, or set model.vocab");
        }
        config.check_names()?;
        check::check_rate(&config.train)?;
        let graph = transformer::build(config)?;
        check::check_tensor_keys(&config.numerics, &graph)?;
        Ok(graph)
    }
}

/// Refuses a config that does not suit `graph`, which is that of a model other than the transformer.
pub fn check_config(config: &Config, graph: &Graph) -> Result<()> {
    check::check_rate(&config.train)?;
    check::check_tensor_keys(&config.numerics, graph)
}
