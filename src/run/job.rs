//! What to train, on what, and from where.

use anyhow::Result;

use super::clipping_notice;
use crate::{
    checkpoint::Checkpoint,
    config::{Config, DataFormat, Model},
    data::{Corpus, Dataset},
    engine::{Tensors, initial_tensors},
    error::refuse,
    graph::Graph,
    isa::Chip,
};

pub struct Job {
    /// With `model.vocab` filled in.
    pub config: Config,
    pub dataset: Dataset,
    pub graph: Graph,
    /// What to load before `first_step`.
    pub tensors: Tensors,
    /// The steps already taken. The job ends at `train.steps`.
    pub first_step: u64,
    /// A chip that exists, in place of the one that the config describes.
    pub chip: Option<Chip>,
}

impl Job {
    /// From random weights. `dataset` was loaded for `config`.
    pub fn fresh(config: Config, dataset: Dataset) -> Result<Self> {
        let graph = Graph::new(&config)?;
        let tensors = initial_tensors(&graph, &config.train);
        Ok(Self { config, dataset, graph, tensors, first_step: 0, chip: None })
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
        let is_same_data = corpus.sha256() == from.data_sha256;
        if config.data.path.is_none() && !is_same_data {
            let source = from.config.data.path.map_or("other data".into(), |path| path.display().to_string());
            refuse!(
                "the checkpoint was trained on {source}, not the built-in names. Give the text to learn from with --data"
            );
        }
        config.model.vocab = config.model.vocab.or(from.config.model.vocab);
        require_same_model(&config.model, &from.config.model)?;
        let mut dataset = Dataset::for_training(&corpus, &mut config, Some(&from.vocabulary))?;

        let (train, step) = (&config.train, from.step);
        let why_anew = [
            (!is_same_data, "the data is not the checkpoint's".into()),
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
        let graph = Graph::new(&config)?;
        dataset.notices.extend(clipping_notice(&graph, &from.tensors));
        Ok(Self { graph, config, dataset, tensors: from.tensors, first_step, chip: None })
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
