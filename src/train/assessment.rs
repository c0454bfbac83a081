//! A model's score on held-out examples, beside the score that the targets' frequencies alone get.
//!
//! A target is a token that the model is scored on predicting.

use anyhow::Result;

use super::{
    Job, Writer,
    frequencies::{Frequencies, answer_of},
    score::score_record,
};
use crate::{
    data::{Example, ScoredRecord},
    engine::Engine,
};

/// The model beats the frequencies if its loss is lower by this many standard errors, which luck seldom gives.
const STANDARD_ERRORS: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Assessment {
    /// Mean nats per target.
    pub loss: f64,
    /// The loss of [`Frequencies`] on the same examples.
    pub frequency_loss: f64,
    /// The standard error of the difference between the two losses.
    pub standard_error: f64,
    /// Only data with prompts has an accuracy.
    pub accuracy: Option<Accuracy>,
}

/// Shares of the examples whose whole answer is right.
#[derive(Clone, Copy, Debug)]
pub struct Accuracy {
    pub of_model: f64,
    /// The share for always giving the answer that is commonest in training.
    pub of_commonest: f64,
}

impl Assessment {
    /// Scores `examples` on `engine`, which has trained for `steps` steps of `job`. `before_each` is given the
    /// number of examples that are done, and its error stops the scoring.
    pub fn new(
        job: &Job,
        steps: u64,
        engine: &mut dyn Engine,
        examples: impl Iterator<Item = Example>,
        mut before_each: impl FnMut(u64) -> Result<()>,
    ) -> Result<Self> {
        let frequencies = Frequencies::count(job, steps);
        let commonest = frequencies.commonest_answer();
        let writer = Writer { vocabulary: &job.dataset.vocabulary, context: job.config.model.context };
        let writer = job.dataset.has_prompts().then_some(writer);
        let mut totals = Totals::default();
        for example in examples {
            before_each(totals.examples)?;
            let frequency_loss = frequencies.loss(&example);
            totals.commonest_answers +=
                u64::from(commonest.is_some_and(|answer| answer == answer_of(&example)));
            let record = ScoredRecord { examples: vec![example], is_writable: true };
            let score = score_record(|example| engine.forward(example), &record, writer)?;
            let loss = score.summed_loss;
            totals.examples += 1;
            totals.targets += score.targets;
            totals.right_answers += u64::from(score.is_exact);
            totals.loss += loss;
            totals.frequency_loss += frequency_loss;
            totals.squared_gains += (frequency_loss - loss).powi(2);
        }
        let share = |count: u64| count as f64 / totals.examples as f64;
        Ok(Self {
            loss: totals.loss / totals.targets as f64,
            frequency_loss: totals.frequency_loss / totals.targets as f64,
            standard_error: totals.deviation_of_gain() / totals.targets as f64,
            accuracy: commonest.map(|_| Accuracy {
                of_model: share(totals.right_answers),
                of_commonest: share(totals.commonest_answers),
            }),
        })
    }

    pub fn beats_frequencies(&self) -> bool {
        self.frequency_loss - self.loss > STANDARD_ERRORS * self.standard_error
    }
}

/// Sums over the examples. An example's gain is its loss by frequencies less its loss by the model.
#[derive(Default)]
struct Totals {
    examples: u64,
    targets: u64,
    right_answers: u64,
    commonest_answers: u64,
    loss: f64,
    frequency_loss: f64,
    squared_gains: f64,
}

impl Totals {
    /// The standard deviation of the sum of the gains.
    fn deviation_of_gain(&self) -> f64 {
        let gain = self.frequency_loss - self.loss;
        (self.squared_gains - gain * gain / self.examples as f64).max(0.0).sqrt()
    }
}
