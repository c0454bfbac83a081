//! A model that goes on learning from a stream of examples, as a chip does under its driver.
//!
//! A driver is the firmware that gives a chip its examples. It counts steps on from those that the model has taken,
//! keeps the optimizer's state and the standardisation, and uses the config's learning rate with no schedule.

use std::ops::ControlFlow;

use anyhow::Result;

use super::{
    Model, ModelOptions, Predictions, Predictor, RunInputs, SampleOptions, Samples, inputs::with_points,
    notices::note_data,
};
use crate::{
    checkpoint::Checkpoint,
    config::Schedule,
    data::{Corpus, Dataset, Example, InMemoryData},
    error::{Failure, refuse},
    numerics::Values,
    train::{EngineKind, Observer, Progress, Stage, for_reading},
};

/// A model that keeps its engine loaded between calls, to learn and to predict a few examples at a time.
///
/// It takes a step whenever it has `train.batch` examples, and the rest wait for the next call. So the weights do not
/// depend on how a stream is cut into calls. A call that fails or is cancelled changes nothing.
///
/// ```
/// use tapegrad::{Config, InMemoryData, Label, Learner, Start, Trainer, unobserved};
///
/// let config = Config::load("sensor", &["train.steps=10", "train.batch=2"])?;
/// let (model, _) = Trainer::new(&config, Start::Random, None)?.run(unobserved)?.finished()?;
///
/// let mut learner = Learner::from(model);
/// let still = InMemoryData::series(vec![vec![0.1; 30]], 3).with_labels(vec![Label::Class("rest".into())]);
/// for _ in 0..5 {
///     learner.learn(still.clone(), unobserved)?;
/// }
/// assert_eq!((learner.model()?.steps(), learner.waiting_examples()), (12, 1));
/// # Ok::<(), anyhow::Error>(())
/// ```
pub struct Learner {
    /// Its count of steps is always current, and its tensors are unless `has_newer_tensors`.
    model: Model,
    /// The engine, once a call has needed it.
    loaded: Option<Predictor>,
    /// The engine of the last sample, until the next step. A pretrained model samples at a longer context than it
    /// learns at, so this cannot be `loaded`.
    sampling: Option<Predictor>,
    /// Whether the engine has taken steps since its tensors were last copied to `model`.
    has_newer_tensors: bool,
    /// Whether [`Self::require_learnable`] has passed.
    is_learnable: bool,
    /// The examples of the next step, which are fewer than a batch.
    pub(super) waiting: Vec<Example>,
}

impl From<Model> for Learner {
    fn from(model: Model) -> Self {
        Self {
            model,
            loaded: None,
            sampling: None,
            has_newer_tensors: false,
            is_learnable: false,
            waiting: Vec::new(),
        }
    }
}

impl Learner {
    /// Makes the model that a run of `inputs` would start with, and has it learn their data once, in its order.
    ///
    /// That data settles what a chip's image would fix: the classes or the symbols, the standardisation, and an
    /// automatic context, rate or binary point.
    pub fn start(
        inputs: &RunInputs,
        engine: EngineKind,
        mut observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Self> {
        let job = inputs.job()?;
        let job = if engine == EngineKind::Float { job } else { with_points(job, &mut observer)? };
        let checkpoint = job.checkpoint(job.first_step, &engine.to_string(), job.tensors.clone());
        let model = Model::trained(checkpoint, job.dataset.clone()).on_engine(engine);
        let mut learner = Self { is_learnable: true, ..model.into() };
        learner.learn_dataset(&job.dataset, &mut observer)?;
        Ok(learner)
    }

    /// Learns each example of `data` once, in its order. A class, or a symbol to predict, that the model lacks is refused.
    pub fn learn(
        &mut self,
        data: InMemoryData,
        mut observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<()> {
        self.require_learnable()?;
        let Checkpoint { config, vocabulary, schema, .. } = &self.loaded()?.checkpoint;
        let corpus = Corpus::in_memory(data.into(), config)?;
        let dataset = Dataset::for_more_training(&corpus, config, vocabulary, schema)?;
        note_data(&dataset);
        self.learn_dataset(&dataset, &mut observer)
    }

    /// The labels that a model with a head gives to `data`.
    pub fn predict(
        &mut self,
        data: InMemoryData,
        observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Predictions> {
        self.model.require_head()?;
        self.loaded()?.predict_data(data, observer)
    }

    /// [`Model::sample`], which loads the model into an engine only once.
    pub fn sample(
        &mut self,
        options: &SampleOptions,
        observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Samples> {
        self.copy_newer_tensors()?;
        self.model.sample_on(&mut self.sampling, options, observer, |_| {})
    }

    /// Sets the learning rate of the steps to come.
    pub fn set_rate(&mut self, rate: f64) -> Result<()> {
        // The settings are checked at the context that the model learns at, which may be shorter than the one it knows.
        self.model.config_with_settings()?.with(&[&format!("train.learning_rate={rate}")])?;
        self.copy_newer_tensors()?;
        self.model.checkpoint.config.train.learning_rate = Some(rate);
        self.loaded = None;
        Ok(())
    }

    /// The model after the steps so far.
    pub fn model(&mut self) -> Result<&Model> {
        self.copy_newer_tensors()?;
        Ok(&self.model)
    }

    /// How many examples wait for their batch to fill. [`Self::model`] has not learnt them.
    pub fn waiting_examples(&self) -> usize {
        self.waiting.len()
    }

    fn loaded(&mut self) -> Result<&mut Predictor> {
        if self.loaded.is_none() {
            let mut checkpoint = self.model.checkpoint_for_reading(|_| Ok(0))?;
            checkpoint.config.train.schedule = Schedule::Constant;
            checkpoint.config.train.warmup_steps = 0;
            self.loaded = Some(Predictor { runner: self.model.runner(&checkpoint)?, checkpoint });
        }
        Ok(self.loaded.as_mut().expect("the engine has just been loaded"))
    }

    /// Refuses a model that was opened only to be read.
    fn require_learnable(&mut self) -> Result<()> {
        if self.is_learnable {
            return Ok(());
        }
        let Model { checkpoint, options: ModelOptions { settings, .. }, .. } = &self.model;
        let reason = if checkpoint.is_imported() {
            "another program trained it"
        } else if !settings.is_empty() {
            "it was opened with settings"
        } else if self.model.engine() != EngineKind::Float && for_reading(checkpoint)? != checkpoint.config {
            "it was trained in float, and so has no binary points"
        } else {
            self.is_learnable = true;
            return Ok(());
        };
        refuse!(
            "the model cannot go on learning, since {reason}. Give it to a config as the model to start from"
        )
    }

    fn learn_dataset(&mut self, dataset: &Dataset, observer: &mut Observer<'_>) -> Result<()> {
        let Checkpoint { config, step, .. } = &self.model.checkpoint;
        let batch = config.train.batch;
        let first_number = step * batch as u64 + self.waiting.len() as u64;
        let mut examples = self.waiting.clone();
        examples.extend(dataset.in_order(config.train.seed, first_number));
        let waiting = examples.split_off(examples.len() - examples.len() % batch);

        let steps = examples.len() / batch;
        if steps > 0 {
            self.sampling = None;
            // One step on the golden engine can neither fail nor be cancelled, so it needs no copy to go back to.
            if steps > 1 || self.model.engine() != EngineKind::Golden {
                self.copy_newer_tensors()?;
            }
            self.take_steps(&examples, observer).inspect_err(|_| self.loaded = None)?;
            self.model.checkpoint.step += steps as u64;
            self.has_newer_tensors = true;
        }
        self.waiting = waiting;
        Ok(())
    }

    /// Has the engine learn `examples`, which are whole batches. It may be left part of the way through them.
    fn take_steps(&mut self, examples: &[Example], observer: &mut Observer<'_>) -> Result<()> {
        let first_step = self.model.steps();
        let engine = self.model.engine();
        let Predictor { checkpoint, runner } = self.loaded()?;
        let batches = examples.chunks(checkpoint.config.train.batch);
        let total = batches.len() as u64;
        for (done, batch) in (0..).zip(batches) {
            if done > 0 {
                Stage::Training.report(done, total, observer)?;
            }
            runner.software.step(first_step + done, batch)?;
            if engine == EngineKind::Rtl {
                runner.follow(first_step + done, &[batch.into()])?;
            }
        }
        // Reading compares a simulated chip's weights with the golden model's.
        if engine != EngineKind::Golden && !runner.read()?.values().all(Values::is_finite) {
            let message = "the weights overflowed, so the steps are undone: lower train.learning_rate";
            return Err(Failure::Check(message.into()).into());
        }
        Ok(())
    }

    fn copy_newer_tensors(&mut self) -> Result<()> {
        let Some(loaded) = self.loaded.as_mut().filter(|_| self.has_newer_tensors) else { return Ok(()) };
        let tensors = loaded.runner.read()?;
        let engine = self.model.engine().to_string();
        let Model { checkpoint, context, .. } = &mut self.model;
        // An adapter that was opened has its base's context, and the engine only the one that it was trained at.
        let known_context = checkpoint.config.model.context;
        if known_context == *context {
            checkpoint.tensors.extend(tensors);
        } else {
            checkpoint.set_context(*context)?;
            checkpoint.tensors.extend(tensors);
            checkpoint.set_context(known_context)?;
        }
        checkpoint.engine = engine;
        self.has_newer_tensors = false;
        Ok(())
    }
}
