//! A model's score on held-out examples, beside the score that the targets' frequencies alone get.
//!
//! A target is a token, a class or a number that the model is scored on predicting.

use anyhow::Result;

use super::{
    Confusion, Job, Observer, Stage, Writer,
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
    /// How far luck may move the loss of a model with a head, where one confident mistake outweighs many right
    /// answers. It is zero for a model that predicts tokens.
    pub noise: f64,
    /// Only data with prompts or classes has an accuracy.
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
    /// Scores all of the job's held-out data on `engine`. A classifier also gives which classes it confused.
    pub fn of_heldout(
        job: &Job,
        engine: &mut dyn Engine,
        observer: &mut Observer<'_>,
    ) -> Result<(Self, Option<Confusion>)> {
        let total = job.dataset.heldout().len() as u64;
        let mut confusion = Confusion::of(&job.dataset.schema.classes);
        let mut done = 0;
        let logits = |example: &Example| {
            // Judging an answer may take more forward passes than there are examples.
            Stage::Scoring.report(done.min(total), total, observer)?;
            done += 1;
            let logits = engine.forward(example)?;
            if let Some(confusion) = &mut confusion {
                confusion.add(example, &logits);
            }
            Ok(logits)
        };
        let assessment = Self::new(job, logits, job.dataset.heldout_records())?;
        Ok((assessment, confusion))
    }

    /// `logits` is the forward pass of the model that `job` has trained.
    pub fn new(
        job: &Job,
        mut logits: impl FnMut(&Example) -> Result<Vec<f64>>,
        records: impl Iterator<Item = ScoredRecord>,
    ) -> Result<Self> {
        let frequencies = job.frequencies.get_or_init(|| Frequencies::count(job));
        let commonest = frequencies.commonest_answer();
        let writer = Writer { vocabulary: &job.dataset.vocabulary, context: job.config.model.context };
        let writer = job.dataset.has_prompts().then_some(writer);
        let mut totals = Totals::default();
        for record in records {
            let frequency_loss: f64 = record.examples.iter().map(|example| frequencies.loss(example)).sum();
            let answer = Vec::from_iter(record.examples.iter().flat_map(answer_of));
            totals.commonest_answers += u64::from(commonest == Some(&answer[..]));
            let score = score_record(&mut logits, &record, writer)?;
            let loss = score.summed_loss;
            totals.examples += 1;
            totals.targets += score.targets;
            totals.right_answers += u64::from(score.is_exact);
            totals.loss += loss;
            totals.frequency_loss += frequency_loss;
            totals.squared_gains += (frequency_loss - loss).powi(2);
        }
        let share = |count: u64| count as f64 / totals.examples as f64;
        let standard_error = totals.deviation_of_gain() / totals.targets as f64;
        Ok(Self {
            loss: totals.loss / totals.targets as f64,
            frequency_loss: totals.frequency_loss / totals.targets as f64,
            standard_error,
            noise: job.config.model.task.map_or(0.0, |_| STANDARD_ERRORS * standard_error),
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
