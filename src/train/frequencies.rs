//! A predictor that knows only how often each target occurs in training. A model has learnt if it beats this one.
//!
//! A target is a token, a class or a number that the model is scored on predicting. Of numbers, this predictor knows
//! the mean. In data with prompts or classes, an example's answer is all its targets in order.

use std::collections::HashMap;

use super::Job;
use crate::{config::Task, data::Example};

/// Even a very short run is measured against the frequencies of this many targets.
const FEWEST_TARGETS: u64 = 20_000;
/// More targets than this would hardly change the frequencies.
const MOST_TARGETS: u64 = 1_000_000;

pub struct Frequencies {
    /// How often each token or class is a target.
    token_counts: Vec<u64>,
    target_count: u64,
    /// How often each whole answer occurs. Empty for data without prompts or classes.
    answer_counts: HashMap<Vec<u32>, u64>,
    answer_count: u64,
    has_prompts: bool,
    /// The sum of a regression's numbers.
    number_total: f64,
}

impl Frequencies {
    /// Counts the training examples of the job, each at most once.
    pub fn count(job: &Job) -> Self {
        let Job { config, dataset, .. } = job;
        let examples_trained_on = config.train.steps * config.train.batch as u64;
        let task = config.model.task;
        let choices = if task.is_some() { config.model.logit_count() } else { dataset.vocabulary.size() };
        let mut counts = Self {
            token_counts: vec![0; choices],
            target_count: 0,
            answer_counts: HashMap::new(),
            answer_count: 0,
            has_prompts: dataset.has_prompts(),
            number_total: 0.0,
        };
        let mut example = Example::default();
        for number in 0..dataset.training_count() as u64 {
            let enough = if number < examples_trained_on { MOST_TARGETS } else { FEWEST_TARGETS };
            if counts.target_count >= enough {
                break;
            }
            dataset.fill_training(config.train.seed, number, &mut example);
            for &target in example.targets.iter().flatten() {
                counts.token_counts[target as usize] += 1;
            }
            counts.target_count += example.target_count() as u64;
            counts.number_total += example.real_number().unwrap_or(0.0);
            if counts.has_prompts || task == Some(Task::Classify) {
                *counts.answer_counts.entry(answer_of(&example)).or_default() += 1;
                counts.answer_count += 1;
            }
        }
        counts
    }

    /// The predictor's loss on `example` in nats, summed over its targets.
    ///
    /// With prompts it predicts whole answers, so that a model gets no credit for only spelling the labels.
    pub fn loss(&self, example: &Example) -> f64 {
        if let Some(number) = example.real_number() {
            return (number - self.number_total / self.target_count as f64).powi(2);
        }
        let answer = answer_of(example);
        let spelling_loss: f64 = answer.iter().map(|&token| -libm::log(self.chance_of(token))).sum();
        if !self.has_prompts {
            return spelling_loss;
        }
        // Witten-Bell smoothing: each different answer in training counts as one case of meeting a new answer,
        // and a new answer is spelt token by token.
        let novelties = self.answer_counts.len() as f64;
        let cases = self.answer_count as f64 + novelties;
        match self.answer_counts.get(&answer) {
            Some(&count) => -libm::log((count as f64 + novelties * libm::exp(-spelling_loss)) / cases),
            None => spelling_loss - libm::log(novelties / cases),
        }
    }

    /// The answer that training has most often, if the data has prompts or classes. A tie goes to the first in token order.
    pub fn commonest_answer(&self) -> Option<&[u32]> {
        let ranked = self.answer_counts.iter().min_by_key(|&(answer, &count)| (u64::MAX - count, answer));
        ranked.map(|(answer, _)| answer.as_slice())
    }

    /// The probability of `token`. Each token is counted once more than it occurred, so that none is impossible.
    fn chance_of(&self, token: u32) -> f64 {
        let cases = self.target_count + self.token_counts.len() as u64;
        (self.token_counts[token as usize] + 1) as f64 / cases as f64
    }
}

/// The targets of an example, in order.
pub fn answer_of(example: &Example) -> Vec<u32> {
    example.targets.iter().flatten().copied().collect()
}
