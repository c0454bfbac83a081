//! A model's loss on all of a file, or of data in memory.
//!
//! A target is a token, a class or a number that the model is scored on predicting.

use std::{ops::ControlFlow, path::Path};

use anyhow::Result;
use serde::Serialize;

use super::{Model, notices::note_data};
use crate::{
    checkpoint::Checkpoint,
    data::{Corpus, Dataset, Example, InMemoryData},
    train::{EngineKind, Progress, Stage, Work, Writer, heavy_saturations, score_records},
};

/// What [`Model::evaluate`] found. It serialises as `tapegrad eval --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    pub engine: EngineKind,
    /// Mean nats per target. For a regression it is the mean squared error as a share of the variance of the labels
    /// in training.
    pub loss: f64,
    pub examples: u64,
    pub targets: u64,
    /// How many prompts, or examples of a model with a head, were longer than the context, and so were shortened.
    pub shortened_prompts: usize,
    /// How many of the file's characters the model's vocabulary lacks. They are left out.
    pub unknown_symbols: usize,
    /// How many computed values did not fit their format.
    pub saturations: u64,
    /// With prompts, the share of the examples whose whole answer is right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact_match: Option<f64>,
    /// For a classifier, the share of the examples whose class is right.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
    /// For a regression, the root of the mean squared error, in the label's own unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rmse: Option<f64>,
    /// How many examples have every target right.
    #[serde(skip)]
    pub exact_examples: u64,
    /// A sentence for each of the few tensors that saturated most, if they did so often enough to change the loss.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Model {
    /// Scores all the text or records in `file`. If `observer` cancels, the error is
    /// [`Failure::Interrupted`](crate::Failure::Interrupted).
    pub fn evaluate(
        &self,
        file: impl AsRef<Path>,
        observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Evaluation> {
        self.evaluate_corpus(&Corpus::load(Some(file.as_ref()))?, observer)
    }

    /// [`Self::evaluate`], for data in memory.
    pub fn evaluate_data(
        &self,
        data: InMemoryData,
        observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Evaluation> {
        self.evaluate_corpus(&Corpus::in_memory(data.into(), self.config())?, observer)
    }

    pub(crate) fn evaluate_corpus(
        &self,
        corpus: &Corpus,
        mut observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Evaluation> {
        let dataset_for = |Checkpoint { config, vocabulary, schema, .. }: &Checkpoint| match config.model.task
        {
            Some(_) => Dataset::labelled(corpus, config, vocabulary, schema),
            None => Dataset::new(corpus, config, vocabulary.clone()),
        };
        let checkpoint =
            self.checkpoint_for_reading(|checkpoint| Ok(dataset_for(checkpoint)?.longest_line()))?;
        let dataset = dataset_for(&checkpoint)?;
        note_data(&dataset);
        let mut runner = self.runner(&checkpoint)?;

        let context = checkpoint.config.model.context;
        let mut observer = |progress| observer(Progress { context, ..progress });
        let total = dataset.all().len() as u64;
        let mut work = Work::default();
        let logits = |example: &Example| {
            // Judging an answer may take more forward passes than there are examples.
            Stage::Scoring.report(work.examples.min(total), total, &mut observer)?;
            work.examples += 1;
            work.tokens += example.length() as u64;
            runner.forward(example)
        };
        let writer = Writer { vocabulary: &checkpoint.vocabulary, context };
        let score = score_records(logits, dataset.all_records(), dataset.has_prompts().then_some(writer))?;

        let saturations = runner.software.scoring_saturations();
        let heavy = heavy_saturations(runner.software.graph(), &saturations, work);
        let right_share = score.exact as f64 / score.examples as f64;
        Ok(Evaluation {
            engine: self.engine(),
            loss: score.loss,
            examples: score.examples,
            targets: score.targets,
            shortened_prompts: dataset.shortened_prompts,
            unknown_symbols: dataset.unknown_symbols,
            saturations: saturations.total,
            exact_match: dataset.has_prompts().then_some(right_share),
            accuracy: (!self.classes().is_empty()).then_some(right_share),
            rmse: checkpoint.schema.root_mean_square_error(score.loss),
            exact_examples: score.exact,
            warnings: heavy.into_iter().map(|(_, fact)| fact).collect(),
        })
    }
}
