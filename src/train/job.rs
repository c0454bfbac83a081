//! A job: the model to train, its data, its first weights and its chip.

use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::{EngineKind, LogRow, PointSource, frequencies::Frequencies};
use crate::{
    checkpoint::{Base, Checkpoint},
    config::{Config, Train},
    data::{Dataset, Example},
    engine::{Tensors, deferred_initial_values, initial_values},
    error::refuse,
    graph::Graph,
    host::Workload,
    machine::{self, Chip, Simulation},
};

pub struct Job {
    /// The config as the data has completed it, with `model.vocab` filled in.
    pub config: Config,
    pub dataset: Arc<Dataset>,
    pub graph: Arc<Graph>,
    /// The weights, and any optimizer state, that an engine loads before `first_step`.
    pub tensors: Tensors,
    /// Where the frozen weights of a LoRA run came from.
    pub base: Option<Base>,
    /// The steps already taken. The job ends at `train.steps`.
    pub first_step: u64,
    /// A chip that exists, in place of the one that the config describes.
    pub chip: Option<Chip>,
    pub points: PointSource,
    /// The log of the steps before `first_step`, where it is known.
    pub earlier_log: Vec<LogRow>,
    /// They are counted when first needed, and the job's trials share them.
    pub frequencies: Arc<OnceLock<Frequencies>>,
}

impl Job {
    /// A model with more weights than this takes seconds a step.
    pub(super) const MANY_WEIGHTS: u64 = 10_000_000;

    /// A job that starts from random weights. `dataset` must have been loaded for `config`.
    pub fn fresh(config: Config, dataset: Dataset) -> Result<Self> {
        Self::new(config, dataset, Tensors::new())
    }

    /// A job at step 0. Each parameter that `tensors` lacks is initialised as its config says.
    pub fn new(config: Config, dataset: impl Into<Arc<Dataset>>, mut tensors: Tensors) -> Result<Self> {
        let dataset = dataset.into();
        let graph = Graph::new(&config)?;
        if config.trainable_count() == 0 {
            refuse!(
                "nothing would learn: widen train.trainable, which with LoRA must match a matrix that is adapted"
            );
        }
        // The engine is not chosen yet, so this checks for the golden one, which needs the least memory.
        super::footprint::require_to_train(&graph, &dataset, EngineKind::Golden, &tensors)?;
        for parameter in &graph.parameters {
            // Block-scaled arithmetic reads a weight as an f32, so it loses nothing by deferred values.
            let is_deferred = parameter.is_frozen && !config.numerics.is_fixed();
            let values = if is_deferred { deferred_initial_values } else { initial_values };
            tensors.entry(parameter.name.clone()).or_insert_with(|| values(parameter, &config.train));
        }
        Ok(Self {
            config,
            dataset,
            graph: graph.into(),
            tensors,
            base: None,
            first_step: 0,
            chip: None,
            points: PointSource::Config,
            earlier_log: Vec::new(),
            frequencies: Arc::default(),
        })
    }

    /// A job with the same data and first weights, another config, and no chip.
    pub(super) fn with_config(&self, config: Config) -> Result<Self> {
        Ok(self.with_graph(Graph::new(&config)?.into(), config))
    }

    fn with_graph(&self, graph: Arc<Graph>, config: Config) -> Self {
        Self {
            graph,
            config,
            dataset: self.dataset.clone(),
            tensors: self.tensors.clone(),
            base: self.base.clone(),
            chip: None,
            earlier_log: self.earlier_log.clone(),
            frequencies: self.frequencies.clone(),
            ..*self
        }
    }

    /// The job with the rest of its schedule scaled to take `steps` steps, and without `train.eval_every`.
    pub(super) fn shortened(&self, steps: u64) -> Self {
        let train = &self.config.train;
        let scaled =
            |step: u64| (u128::from(step) * u128::from(steps) / u128::from(self.steps_left())) as u64;
        let first_step = scaled(self.first_step);
        let warmup_steps = scaled(train.warmup_steps);
        let train = Train { steps: first_step + steps, warmup_steps, eval_every: None, ..train.clone() };
        // A step's graph does not depend on the schedule.
        let job = self.with_graph(self.graph.clone(), Config { train, ..self.config.clone() });
        Self { first_step, earlier_log: Vec::new(), ..job }
    }

    /// The job at another learning rate.
    pub(super) fn at_rate(&self, rate: f64) -> Result<Self> {
        let train = Train { learning_rate: Some(rate), ..self.config.train.clone() };
        self.with_config(Config { train, ..self.config.clone() })
    }

    pub fn guessing_loss(&self) -> f64 {
        self.config.model.guessing_loss()
    }

    pub fn workload(&self) -> Workload<'_> {
        let Self { config, dataset, graph, tensors, chip, .. } = self;
        Workload { config, dataset, graph, tensors, chip: chip.as_ref() }
    }

    /// Whether the model is so large that a step takes seconds. Extra work, such as scoring between steps or trying
    /// other settings after a failure, is then cut short or left out.
    pub fn is_large(&self) -> bool {
        self.config.model.parameter_count() > Self::MANY_WEIGHTS
    }

    pub fn steps_left(&self) -> u64 {
        self.config.train.steps - self.first_step
    }

    /// How many passes over the training data have been made after `steps` steps.
    pub(super) fn passes(&self, steps: u64) -> f64 {
        self.dataset.passes(steps * self.config.train.batch as u64)
    }

    /// What a simulator must know of the chip that the job runs on.
    pub fn simulation(&self) -> &'static Simulation {
        let of_config = || machine::simulation(self.config.hardware.memory, self.config.tapeout.process);
        self.chip.as_ref().map_or_else(of_config, Chip::simulation)
    }

    /// A rough estimate of a step's time, good for telling minutes from hours. It is the same on every computer.
    pub fn seconds_per_step(&self, engine: EngineKind) -> f64 {
        /// How many examples the multiply-adds are averaged over.
        const EXAMPLES: u64 = 16;
        /// The cost of an example apart from its multiply-adds.
        const SECONDS_PER_EXAMPLE: f64 = 1.5e-5;
        let multiply_adds_per_second = match engine {
            EngineKind::Golden => 2e10,
            EngineKind::Float => 5e8,
            EngineKind::Rtl => self.simulation().multiply_adds_per_second,
        };
        let mut example = Example::default();
        let multiply_adds = (0..EXAMPLES).map(|number| {
            self.dataset.fill_training(0, number, &mut example);
            self.graph.useful_multiply_adds(example.length()) as f64
        });
        let multiply_adds = multiply_adds.sum::<f64>() / EXAMPLES as f64;
        self.config.train.batch as f64 * (SECONDS_PER_EXAMPLE + multiply_adds / multiply_adds_per_second)
    }

    /// The job's model with the `trained` tensors, after `step` steps on `engine`.
    pub fn checkpoint(&self, step: u64, engine: &str, trained: Tensors) -> Checkpoint {
        let unchanged = Checkpoint::unchanged_names(&self.config);
        let kept = self.tensors.clone().into_iter().filter(|(name, _)| unchanged.contains(name));
        Checkpoint {
            config: self.config.clone(),
            vocabulary: self.dataset.vocabulary.clone(),
            schema: self.dataset.schema.clone(),
            step,
            engine: engine.into(),
            data_sha256: self.dataset.sha256.clone(),
            tensors: kept.chain(trained).collect(),
            base: self.base.clone(),
        }
    }
}
