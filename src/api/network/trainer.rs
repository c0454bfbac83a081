//! Trains a model of the user's own, on the examples that the user gives it step by step.

use std::collections::BTreeMap;

use anyhow::Result;

use super::example::{self, NetworkExample};
use crate::{data::Example, train::Runner};

/// A [`Network`](super::Network) in an engine.
///
/// With the `rtl` engine, the chip and the golden model both take every step. Their weights are compared every so often
/// and in [`Self::weights`], and their logits in [`Self::logits`]. A difference is a
/// [`Failure::Check`](crate::Failure::Check).
pub struct NetworkTrainer {
    runner: Runner,
    steps_taken: u64,
}

impl NetworkTrainer {
    pub(super) fn new(runner: Runner) -> Self {
        Self { runner, steps_taken: 0 }
    }

    /// Takes the next step of the config's schedule, on `train.batch` examples. Gives their mean loss for a target.
    pub fn step(&mut self, examples: &[NetworkExample]) -> Result<f64> {
        let batch = example::batch(self.runner.software.graph(), examples)?;
        let targets: usize = batch.iter().map(Example::target_count).sum();
        let step = self.steps_taken;
        let loss = self.runner.software.step(step, &batch)?;
        self.steps_taken += 1;
        self.runner.follow(step, &[batch])?;
        Ok(loss / targets as f64)
    }

    /// The output that the loss reads, row after row. The example needs no targets.
    pub fn logits(&mut self, example: &NetworkExample) -> Result<Vec<f64>> {
        let example = example.unscored(self.runner.software.graph())?;
        self.runner.forward(&example)
    }

    /// The values of each parameter, row after row.
    pub fn weights(&mut self) -> Result<BTreeMap<String, Vec<f64>>> {
        let tensors = self.runner.read()?;
        let names = self.runner.software.graph().parameters.iter().map(|parameter| &parameter.name);
        Ok(names.map(|name| (name.clone(), tensors[name].to_vec())).collect())
    }

    /// For each tensor that has had any, the results of the steps so far that did not fit its format.
    pub fn saturations(&self) -> BTreeMap<String, u64> {
        self.runner.software.saturations().by_tensor
    }

    /// With the `rtl` engine, the chip's cycles in the steps so far.
    pub fn cycles(&self) -> Option<u64> {
        self.runner.rtl.as_ref().map(|rtl| rtl.cycles)
    }
}
