//! The labels that a model with a head gives to texts or to series of readings.

use std::{ops::ControlFlow, path::Path};

use anyhow::Result;
use serde::Serialize;

use super::{Model, notices::note_data};
use crate::{
    checkpoint::Checkpoint,
    config::DataFormat,
    data::{Corpus, Dataset, InMemoryData, Label, Observation},
    error::refuse,
    train::{Progress, Runner, Stage, likeliest},
};

/// What a model predicted. It serialises as `tapegrad predict --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Predictions {
    /// For each example, its likeliest class or its number. Of tied classes the first wins.
    pub labels: Vec<Label>,
    /// Empty for a regression.
    pub classes: Vec<String>,
    /// For each example, the probability of each of `classes`. Empty for a regression.
    pub probabilities: Vec<Vec<f64>>,
}

/// A model with its engine loaded, for a caller that predicts many times.
///
/// ```
/// use tapegrad::{Config, Label, Observation, Start, Trainer, unobserved};
///
/// let config = Config::load("sensor", &["train.steps=100"])?;
/// let (model, _) = Trainer::new(&config, Start::Random, None)?.run(unobserved)?.finished()?;
///
/// let still = Observation::Readings(vec![0.1; 10 * model.channels().unwrap()]);
/// let predictions = model.predictor()?.predict(&[still], unobserved)?;
/// assert_eq!(predictions.labels, [Label::Class("rest".into())]);
/// # Ok::<(), anyhow::Error>(())
/// ```
pub struct Predictor {
    pub(super) checkpoint: Checkpoint,
    pub(super) runner: Runner,
}

impl Model {
    /// A classifier's classes, in the order of its probabilities. Any other model has none.
    pub fn classes(&self) -> &[String] {
        &self.checkpoint.schema.classes
    }

    /// What [`InMemoryData::with_class_type`] said of the classes in training.
    pub fn class_type(&self) -> Option<&str> {
        self.checkpoint.schema.class_type.as_deref()
    }

    /// The names of the columns that the model was trained on, if they had names.
    pub fn columns(&self) -> &[String] {
        &self.checkpoint.schema.columns
    }

    /// The numbers in each of [`InMemoryData::rows`], for a model that reads numbers.
    pub fn row_length(&self) -> Option<usize> {
        self.checkpoint.schema.row_length(self.context, self.config().data.format == DataFormat::Stream)
    }

    /// The numbers at each position, for a model that reads numbers.
    pub fn channels(&self) -> Option<usize> {
        self.checkpoint.config.model.inputs
    }

    /// Loads the model into its engine. A model without a head is refused.
    pub fn predictor(&self) -> Result<Predictor> {
        self.require_head()?;
        let checkpoint = self.checkpoint_for_reading(|_| Ok(0))?;
        Ok(Predictor { runner: self.runner(&checkpoint)?, checkpoint })
    }

    pub(super) fn require_head(&self) -> Result<()> {
        if self.checkpoint.config.model.task.is_none() {
            refuse!(
                "the model has no head, and predicts only tokens: use `tapegrad sample`, or train it with model.task"
            );
        }
        Ok(())
    }

    /// [`Predictor::predict`], for a caller that predicts once.
    pub fn predict(
        &self,
        observations: &[Observation],
        observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Predictions> {
        self.predictor()?.predict(observations, observer)
    }
}

impl Predictor {
    /// If `observer` cancels, the error is [`Failure::Interrupted`](crate::Failure::Interrupted).
    pub fn predict(
        &mut self,
        observations: &[Observation],
        observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Predictions> {
        self.predict_data(InMemoryData::new(observations.iter().cloned()), observer)
    }

    /// Predicts each example of `data`, whose labels are not read.
    pub fn predict_data(
        &mut self,
        data: InMemoryData,
        observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Predictions> {
        self.predict_corpus(&Corpus::in_memory(data.into(), &self.checkpoint.config)?, observer)
    }

    /// Predicts each example of `file`, which is read as the training data was, but needs no labels.
    pub fn predict_file(
        &mut self,
        file: impl AsRef<Path>,
        observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Predictions> {
        self.predict_corpus(&Corpus::load(Some(file.as_ref()))?, observer)
    }

    pub(crate) fn predict_corpus(
        &mut self,
        corpus: &Corpus,
        mut observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Predictions> {
        let Checkpoint { config, vocabulary, schema, .. } = &self.checkpoint;
        let dataset = Dataset::unlabelled(corpus, config, vocabulary, schema)?;
        note_data(&dataset);
        let mut predictions =
            Predictions { labels: Vec::new(), classes: schema.classes.clone(), probabilities: Vec::new() };
        let examples = dataset.all();
        let total = examples.len() as u64;
        for (done, example) in (0..).zip(examples) {
            Stage::Scoring.report(done, total, &mut observer)?;
            let logits = self.runner.forward(&example)?;
            if let Some(standardizer) = schema.label {
                predictions.labels.push(Label::Number(standardizer.restored(logits[0])));
            } else {
                predictions.labels.push(Label::Class(schema.classes[likeliest(&logits) as usize].clone()));
                predictions.probabilities.push(softmax(&logits));
            }
        }
        Ok(predictions)
    }
}

pub(super) fn softmax(logits: &[f64]) -> Vec<f64> {
    let largest = logits.iter().copied().fold(f64::MIN, f64::max);
    let powers = logits.iter().map(|logit| (logit - largest).exp());
    let total: f64 = powers.clone().sum();
    powers.map(|power| power / total).collect()
}
