//! The order of the training examples. Any step's examples follow from the seed and the step alone.
//!
//! A stream is running text, and its pieces are its characters or tokens. Each of its examples is a window, which is as
//! many pieces as the context holds. A target is a token that the model is scored on predicting.

use std::ops::Range;

use anyhow::Result;

use super::{Dataset, Examples, RandomUse};
use crate::{
    config::{MAX_STEPS, Train},
    data::{Example, shuffle::permute},
    error::refuse,
    numerics::random::Random,
};

impl Dataset {
    /// The count of examples in one pass over the training data.
    pub fn training_count(&self) -> usize {
        self.count_in_a_pass(self.is_shuffled)
    }

    fn count_in_a_pass(&self, is_shuffled: bool) -> usize {
        let text = match &self.examples {
            Examples::Labelled(labelled) => return labelled.kept.len(),
            Examples::Text(text) => text,
        };
        match &text.training_lines {
            Some(lines) => lines.count,
            None if is_shuffled => (text.stream_targets() / text.context).max(1),
            // Windows that never move need one more, to reach the targets after the last whole window.
            None => text.stream_targets().div_ceil(text.context).max(1),
        }
    }

    /// How many times the training data has been seen after this many examples.
    pub fn passes(&self, examples_seen: u64) -> f64 {
        let examples_in_a_pass = match self.text().filter(|text| text.training_lines.is_none()) {
            Some(stream) if self.is_shuffled => {
                (stream.stream_targets() as f64 / stream.context as f64).max(1.0)
            }
            _ => self.training_count() as f64,
        };
        examples_seen as f64 / examples_in_a_pass
    }

    /// Fills `example` with the training example of this `number`, which is `step * batch` plus its place in the
    /// batch. An `example` of text that is reused does not allocate.
    ///
    /// With `data.shuffle`, each pass over the data has a new order, and a stream's windows start at new offsets.
    pub fn fill_training(&self, seed: u64, number: u64, example: &mut Example) {
        let count = self.training_count();
        let pass = number / count as u64;
        let mut index = (number % count as u64) as usize;
        let mut random = Random::keyed(&[RandomUse::Order as u64, seed, pass]);
        if self.is_shuffled {
            index = permute(index, count, random.word());
        }
        self.fill_at(index, self.is_shuffled.then_some(random), seed, number, example);
    }

    /// One pass over the training examples in the data's own order, for a run that has had `first_number` examples.
    pub fn in_order(&self, seed: u64, first_number: u64) -> impl Iterator<Item = Example> {
        (0..self.count_in_a_pass(false)).map(move |index| {
            let mut example = Example::default();
            self.fill_at(index, None, seed, first_number + index as u64, &mut example);
            example
        })
    }

    /// Fills `example` with the one at `index` in the data. `random` moves a stream's windows, if they move. An
    /// encoder's masks follow from the `seed` and the example's `number` in the run.
    fn fill_at(&self, index: usize, random: Option<Random>, seed: u64, number: u64, example: &mut Example) {
        let mask_keys = [RandomUse::TrainingMask as u64, seed, number];
        match &self.examples {
            Examples::Text(text) => text.fill_training(index, random, &mask_keys, example),
            Examples::Labelled(labelled) => example.clone_from(&labelled.kept[index]),
        }
    }

    /// The mean number of targets in a training example. It is the same for every seed.
    pub(super) fn mean_targets(&self) -> f64 {
        const MEASURED_EXAMPLES: usize = 512;
        let count = self.training_count().min(MEASURED_EXAMPLES);
        let mut example = Example::default();
        let targets = (0..count as u64).map(|number| {
            self.fill_training(0, number, &mut example);
            example.target_count()
        });
        targets.sum::<usize>() as f64 / count as f64
    }

    /// Fills one example for each place in the batch of `step`, which counts from 0.
    pub fn fill_batch(&self, seed: u64, step: u64, batch: &mut [Example]) {
        let first = step * batch.len() as u64;
        for (number, example) in (first..).zip(batch) {
            self.fill_training(seed, number, example);
        }
    }

    /// The examples of each of these steps.
    pub fn batches(&self, train: &Train, steps: Range<u64>) -> Vec<Vec<Example>> {
        let batch = |step| {
            let mut batch = vec![Example::default(); train.batch];
            self.fill_batch(train.seed, step, &mut batch);
            batch
        };
        steps.map(batch).collect()
    }

    /// Replaces `train.epochs` by the `train.steps` that make at least that many passes over the training data.
    pub(super) fn turn_epochs_into_steps(&self, train: &mut Train) -> Result<()> {
        let Some(epochs) = train.epochs.take() else { return Ok(()) };
        let examples = (epochs * self.training_count() as f64).round().max(1.0);
        let steps = (examples / train.batch as f64).ceil();
        if steps > MAX_STEPS as f64 {
            refuse!(
                "train.epochs = {epochs} of {} takes {steps} steps, and the limit is {MAX_STEPS}: lower it, or raise \
                 train.batch",
                self.name
            );
        }
        train.steps = steps as u64;
        Ok(())
    }
}
