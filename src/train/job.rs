//! What to train, on what, and from where.

use std::sync::Arc;

use anyhow::Result;

use super::{EngineKind, LogRow, PointSource, points};
use crate::{
    checkpoint::Checkpoint,
    config::{Config, DataFormat, Model, Train},
    data::{Corpus, Dataset, Example},
    engine::{Tensors, initial_tensors},
    error::refuse,
    graph::{Graph, useful_multiply_adds},
    host::Workload,
    isa::Chip,
    memory::{self, without_guards_if_needed},
};

pub struct Job {
    /// With `model.vocab` filled in.
    pub config: Config,
    pub dataset: Arc<Dataset>,
    pub graph: Graph,
    /// What to load before `first_step`.
    pub tensors: Tensors,
    /// The steps already taken. The job ends at `train.steps`.
    pub first_step: u64,
    /// A chip that exists, in place of the one that the config describes.
    pub chip: Option<Chip>,
    pub points: PointSource,
    /// The log of the steps before `first_step`, where it is known.
    pub earlier_log: Vec<LogRow>,
}

impl Job {
    /// From random weights. `dataset` was loaded for `config`.
    pub fn fresh(config: Config, dataset: Dataset) -> Result<Self> {
        let graph = Graph::new(&config)?;
        let tensors = initial_tensors(&graph, &config.train);
        let (dataset, points) = (dataset.into(), PointSource::Config);
        Ok(Self {
            config,
            dataset,
            graph,
            tensors,
            first_step: 0,
            chip: None,
            points,
            earlier_log: Vec::new(),
        })
    }

    /// Reads the config's data. What the user should know is added to the dataset's notices.
    ///
    /// A checkpoint of the same data and optimizer, short of `train.steps`, is continued. Any other gives
    /// the first weights of a new schedule.
    pub fn load(mut config: Config, from: Option<Checkpoint>) -> Result<Self> {
        let corpus = Corpus::load(config.data.path.as_deref())?;
        let Some(mut from) = from else {
            let mut dataset = Dataset::for_training(&corpus, &mut config, None)?;
            if config.data.path.is_none() && config.data.format == DataFormat::Stream {
                dataset
                    .notices
                    .push("no text was given with --data, so the built-in names serve as the stream".into());
            }
            return Self::fresh(config, dataset);
        };
        let is_same_text = corpus.sha256() == from.data_sha256;
        if config.data.path.is_none() && !is_same_text {
            let source = from.config.data.path.map_or("other data".into(), |path| path.display().to_string());
            refuse!(
                "the checkpoint was trained on {source}, not the built-in names. Give the text to learn from with --data"
            );
        }
        // A table that the checkpoint learnt as plain text stays plain text.
        config.data.records = config.data.records.or(from.config.data.records.filter(|_| is_same_text));
        config.model.vocab = config.model.vocab.or(from.config.model.vocab);
        require_same_model(&config.model, &from.config.model)?;
        let mut dataset = Dataset::for_training(&corpus, &mut config, Some(&from.vocabulary))?;

        let (train, step) = (&config.train, from.step);
        let why_anew = [
            (dataset.sha256 != from.data_sha256, "the data is not the checkpoint's".into()),
            (train.optimizer != from.config.train.optimizer, "the optimizer is not the checkpoint's".into()),
            (
                step >= train.steps,
                format!("the checkpoint has taken {step} steps, and train.steps asks for no more"),
            ),
        ];
        let first_step = if let Some((_, reason)) = why_anew.iter().find(|(applies, _)| *applies) {
            dataset.notices.push(format!("{reason}: fine-tuning its weights for {} new steps", train.steps));
            from.keep_weights_only();
            0
        } else {
            dataset.notices.push(format!("continuing from step {step} to step {}", train.steps));
            step
        };
        let inherited = if first_step > 0 { points::inherited(&config, &from.config)? } else { None };
        let points =
            if inherited.is_some() { PointSource::Rehearsal { loss: None } } else { PointSource::Config };
        let config = inherited.unwrap_or(config);
        let (graph, dataset, tensors) = (Graph::new(&config)?, dataset.into(), from.tensors);
        Ok(Self { graph, config, dataset, tensors, first_step, chip: None, points, earlier_log: Vec::new() })
    }

    /// The job for a chip that exists, if one is given. Also gives a notice if that changes the arithmetic.
    pub fn on_chip(self, chip: Option<Chip>) -> Result<(Self, Option<&'static str>)> {
        const NOTICE: &str = "this chip has no room for the softmax's guards, so numerics.guards is set to false. \
                              A long run or a large vocabulary may then diverge; a newly generated chip has the room";
        match chip.as_ref().and_then(|chip| without_guards_if_needed(&self.config, chip)) {
            Some(config) => Ok((Self { graph: Graph::new(&config)?, config, chip, ..self }, Some(NOTICE))),
            None => Ok((Self { chip, ..self }, None)),
        }
    }

    /// The same data and first weights under another config, in software.
    pub(super) fn with_config(&self, config: Config) -> Result<Self> {
        let (dataset, tensors, earlier_log) =
            (self.dataset.clone(), self.tensors.clone(), self.earlier_log.clone());
        Ok(Self { graph: Graph::new(&config)?, config, dataset, tensors, chip: None, earlier_log, ..*self })
    }

    /// The job with the rest of its schedule pressed into `steps` steps, and no scoring on the way.
    pub(super) fn shortened(&self, steps: u64) -> Result<Self> {
        let train = &self.config.train;
        let scaled =
            |step: u64| (u128::from(step) * u128::from(steps) / u128::from(self.steps_left())) as u64;
        let (first_step, warmup_steps) = (scaled(self.first_step), scaled(train.warmup_steps));
        let train = Train { steps: first_step + steps, warmup_steps, eval_every: None, ..train.clone() };
        let job = self.with_config(Config { train, ..self.config.clone() })?;
        Ok(Self { first_step, earlier_log: Vec::new(), ..job })
    }

    pub fn workload(&self) -> Workload<'_> {
        let Self { config, dataset, graph, tensors, chip, .. } = self;
        Workload { config, dataset, graph, tensors, chip: chip.as_ref() }
    }

    pub fn steps_left(&self) -> u64 {
        self.config.train.steps - self.first_step
    }

    /// How often the training data has been seen after `steps` steps.
    pub(super) fn passes(&self, steps: u64) -> f64 {
        self.dataset.passes(steps * self.config.train.batch as u64)
    }

    /// A rough guess that follows from the job alone, good for telling minutes from hours.
    pub fn seconds_per_step(&self, engine: EngineKind) -> f64 {
        const EXAMPLES: u64 = 16;
        const SECONDS_PER_EXAMPLE: f64 = 1.5e-5;
        let memory = self.chip.as_ref().map_or(self.config.hardware.memory, |chip| chip.memory);
        let multiply_adds_per_second = match engine {
            EngineKind::Golden => 2e10,
            EngineKind::Float => 5e8,
            EngineKind::Rtl => memory::kind(memory).simulation().multiply_adds_per_second,
        };
        let mut example = Example::default();
        let multiply_adds = (0..EXAMPLES).map(|number| {
            self.dataset.fill_training(0, number, &mut example);
            useful_multiply_adds(&self.config.model, example.tokens.len()) as f64
        });
        let multiply_adds = multiply_adds.sum::<f64>() / EXAMPLES as f64;
        self.config.train.batch as f64 * (SECONDS_PER_EXAMPLE + multiply_adds / multiply_adds_per_second)
    }

    /// The job's model with `tensors`, after `step` steps on `engine`.
    pub fn checkpoint(&self, step: u64, engine: &str, tensors: Tensors) -> Checkpoint {
        Checkpoint {
            config: self.config.clone(),
            vocabulary: self.dataset.vocabulary.clone(),
            step,
            engine: engine.into(),
            data_sha256: self.dataset.sha256.clone(),
            tensors,
        }
    }
}

fn require_same_model(wanted: &Model, trained: &Model) -> Result<()> {
    let (wanted, trained) = (toml::Table::try_from(wanted)?, toml::Table::try_from(trained)?);
    let differences = trained.iter().filter(|(key, value)| wanted.get(*key) != Some(value));
    let differences: Vec<String> = differences.map(|(key, value)| format!("model.{key} = {value}")).collect();
    if !differences.is_empty() {
        refuse!("the checkpoint holds another model. To use it, set:\n  {}", differences.join("\n  "));
    }
    Ok(())
}
