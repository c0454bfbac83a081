//! An image's model on a board: turns files and prompts into the examples that the firmware takes, and its answers into
//! labels and text. An image is the folder that `tapegrad image` writes.

use std::{path::Path, time::Duration};

use anyhow::Result;

use super::{Predictions, SampleOptions, notices::note_data, predict::softmax};
use crate::{
    checkpoint::Checkpoint,
    config::{Train, key_of},
    data::{Corpus, Label, RawExample},
    error::refuse,
    graph::Rates,
    host::{
        board::{BoardPrediction, Learnt, RemoteBoard, packing},
        image::BoardImage,
    },
    text::excerpt,
    train::{Observer, Progress, Stage, likeliest},
};

/// The keys that only the host reads. The rest are compiled into the image's program.
const HOST_KEYS: [&str; 9] = [
    "train.learning_rate",
    "train.schedule",
    "train.warmup_steps",
    "data.records",
    "data.field",
    "data.column",
    "data.label_column",
    "data.prompt_column",
    "data.header",
];

/// How to reach a board, and the image that it runs.
pub struct BoardAccess {
    pub link: String,
    pub timeout: Duration,
    pub image: BoardImage,
}

/// How [`BoardAccess::learn`] goes through its data.
pub struct BoardLesson<'a> {
    pub data: &'a Path,
    /// Changes to the image's config, each `table.key=value`.
    pub settings: &'a [String],
    pub epochs: u32,
    /// The steps from one of the firmware's copies of the weights to the next.
    pub keep_every: u32,
}

impl BoardAccess {
    pub fn open(&self) -> Result<RemoteBoard> {
        RemoteBoard::open(&self.link, self.timeout, self.image.clone())
    }

    /// Opens a board that holds the image's model already.
    pub fn open_loaded(&self) -> Result<RemoteBoard> {
        let board = self.open()?;
        board.require_loaded()?;
        Ok(board)
    }

    /// Learns all of the data, in its order. As in `train`, the last step fills its batch from the data's start, and
    /// the schedule spans the steps.
    pub fn learn(&self, lesson: &BoardLesson<'_>, observer: &mut Observer<'_>) -> Result<Learnt> {
        let checkpoint = self.checkpoint_with(lesson.settings)?;
        let examples = read_examples(lesson.data, &checkpoint, true)?;
        let batch = checkpoint.config.train.batch;
        let Ok(steps) = u32::try_from((examples.len() * lesson.epochs as usize).div_ceil(batch)) else {
            refuse!(
                "{} passes over the data are more steps than a board counts: lower --epochs",
                lesson.epochs
            );
        };
        let train = Train { steps: steps.into(), ..checkpoint.config.train };
        let packed_step = |step: u32| {
            let numbers = (step as usize * batch..).take(batch);
            let batch = Vec::from_iter(numbers.map(|number| examples[number % examples.len()].clone()));
            packing::step(Rates::learning_rate(&train, step.into()), &batch)
        };
        self.open_loaded()?.learn(steps, lesson.keep_every, packed_step, |learnt| {
            let done = learnt.last_step - learnt.first_step;
            let progress = Progress::new(Stage::Training, done.into(), steps.into());
            _ = observer(Progress { loss: Some(learnt.loss), ..progress });
        })
    }

    /// The label of each example of `data`, for a model with a head.
    pub fn predict(
        &self,
        data: &Path,
        settings: &[String],
        observer: &mut Observer<'_>,
    ) -> Result<Predictions> {
        let checkpoint = self.checkpoint_with(settings)?;
        if checkpoint.config.model.task.is_none() {
            refuse!("the model has no head, and predicts only tokens: use `tapegrad board sample`");
        }
        let examples = read_examples(data, &checkpoint, false)?;
        let schema = checkpoint.schema;
        let report = |done: usize| Stage::Scoring.report(done as u64, examples.len() as u64, observer);
        let answers = self.open_loaded()?.predict(&examples, schema.classes.len(), report)?;
        let mut predictions =
            Predictions { labels: Vec::new(), classes: schema.classes, probabilities: Vec::new() };
        for BoardPrediction { raw_number, logits } in answers {
            if let Some(standardizer) = schema.label {
                predictions.labels.push(Label::Number(standardizer.value_of_raw(raw_number)));
            } else {
                predictions
                    .labels
                    .push(Label::Class(predictions.classes[likeliest(&logits) as usize].clone()));
                predictions.probabilities.push(softmax(&logits));
            }
        }
        Ok(predictions)
    }

    /// Draws text from the board's logits, and gives each sample to `on_sample` at once.
    pub fn sample(
        &self,
        options: &SampleOptions,
        observer: &mut Observer<'_>,
        on_sample: impl FnMut(&str),
    ) -> Result<Vec<String>> {
        options.check_ranges()?;
        let checkpoint = self.image.checkpoint()?;
        if checkpoint.config.model.task.is_some() {
            refuse!("the model has a head, and writes no text: `tapegrad board predict` gives its labels");
        }
        let prompt = options.noted_prompt(&checkpoint)?;
        let vocab = checkpoint.config.model.logit_count();
        let mut board = self.open_loaded()?;
        let mut last_tokens = Vec::new();
        let logits = |tokens: &[u32], position| {
            let follows = tokens.len() > 1 && tokens[..tokens.len() - 1] == last_tokens;
            last_tokens = tokens.into();
            board.logits(tokens, position, follows, vocab)
        };
        options.draw(&checkpoint, &prompt, logits, observer, on_sample)
    }

    fn checkpoint_with(&self, settings: &[String]) -> Result<Checkpoint> {
        if let Some(setting) = settings.iter().find(|setting| !HOST_KEYS.contains(&key_of(setting).as_str()))
        {
            refuse!(
                "`{}` needs a new image. On a board, --set changes only {}",
                excerpt(setting),
                HOST_KEYS.join(", ")
            );
        }
        let checkpoint = self.image.checkpoint()?;
        let config = checkpoint.config.with(&Vec::from_iter(settings.iter().map(String::as_str)))?;
        if config.train.learning_rate.is_none() {
            refuse!("on a board, train.learning_rate must be a number");
        }
        Ok(Checkpoint { config, ..checkpoint })
    }
}

fn read_examples(data: &Path, checkpoint: &Checkpoint, needs_labels: bool) -> Result<Vec<RawExample>> {
    let Checkpoint { config, vocabulary, schema, .. } = checkpoint;
    let corpus = Corpus::load(Some(data))?;
    let (examples, dataset) = RawExample::read_all(&corpus, config, vocabulary, schema, needs_labels)?;
    note_data(&dataset);
    Ok(examples)
}
