//! What a trainer or a chip is made from: a config, the first weights, the data, and perhaps a chip that exists.
//!
//! A job is the model to train, with its data and first weights. An adapter is what a LoRA run trains, and its base is
//! the frozen model that it adapts. The hub is Hugging Face's.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};

use super::{
    Model,
    notices::{note_data, note_unused_rates},
};
use crate::{
    checkpoint::Checkpoint,
    config::{Config, Task, key_of},
    data::{Corpus, Dataset, InMemoryData},
    error::refuse,
    hub, machine, text,
    train::{Job, LogRow, Observer, Stage, clipping_notice},
};

/// Where a run's first weights come from.
///
/// A model's unfinished run is continued if the config has the same data and optimizer. Any other model is
/// fine-tuned, with a new schedule.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Start {
    /// Random weights, which follow from `train.seed`.
    #[default]
    Random,
    /// A checkpoint, a run's folder, a Hugging Face folder or a name on the hub. With LoRA, a whole model becomes
    /// the base of the new adapter.
    Saved {
        path: PathBuf,
        /// Where the base of an adapter is, if it has moved.
        base: Option<PathBuf>,
    },
    /// A model in memory. It has no file that a new adapter could name as its base, so a LoRA run that starts from
    /// a whole model saves the frozen weights too.
    Model(Box<Model>),
}

impl Start {
    /// The model at `path`, which may also be a name on the hub.
    pub fn saved(path: impl Into<PathBuf>) -> Self {
        Self::Saved { path: path.into(), base: None }
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Saved { path, .. } => Some(path),
            Self::Random | Self::Model(_) => None,
        }
    }
}

impl From<Model> for Start {
    fn from(model: Model) -> Self {
        Self::Model(Box::new(model))
    }
}

/// All that a run is made from, for [`Trainer::of`](crate::Trainer::of), [`Chip::of`](crate::Chip::of) and
/// [`Learner::start`](crate::Learner::start). From a config alone, it has random weights and the config's own data.
#[derive(Clone, Debug)]
pub struct RunInputs {
    pub(crate) config: Config,
    pub(crate) settings: Vec<String>,
    pub(crate) start: Start,
    pub(crate) in_memory: Option<Arc<InMemoryData>>,
    /// A chip that exists, in place of the one that the config describes.
    pub(crate) chip: Option<machine::Chip>,
}

impl From<Config> for RunInputs {
    fn from(config: Config) -> Self {
        Self { config, settings: Vec::new(), start: Start::Random, in_memory: None, chip: None }
    }
}

impl RunInputs {
    pub(super) fn new(config: &Config, start: Start, chip_file: Option<&Path>) -> Result<Self> {
        let chip = read_chip_file(chip_file, &[])?;
        Ok(Self { start, chip, ..config.clone().into() })
    }

    /// Tells which `table.key=value` settings the config was loaded with, so that one which has no effect is reported.
    pub fn with_settings(self, settings: Vec<String>) -> Self {
        Self { settings, ..self }
    }

    pub fn with_start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Learns `data` in place of `data.path`, and holds none of it out.
    pub fn with_data(mut self, data: InMemoryData) -> Self {
        self.config.data.path = None;
        if data.has_labels() {
            self.config.model.task.get_or_insert(Task::Classify);
        }
        Self { in_memory: Some(data.into()), ..self }
    }

    fn corpus(&self) -> Result<Corpus> {
        match &self.in_memory {
            Some(data) => Corpus::in_memory(data.clone(), &self.config),
            None => Corpus::of(&self.config),
        }
    }

    /// Reads the data, and returns it with the config that it completes. No weights are made or read.
    pub(crate) fn data(&self) -> Result<(Config, Dataset)> {
        let mut config = self.config.clone();
        note_unused_rates(&config, &self.settings);
        let dataset = Dataset::for_training(&self.corpus()?, &mut config, None)?;
        note_data(&dataset);
        Ok((config, dataset))
    }

    /// Reads the data and the first weights.
    pub(crate) fn job(&self) -> Result<Job> {
        let checkpoint = match &self.start {
            Start::Random => None,
            Start::Saved { path, base } => Some(hub::open(path, base.as_deref(), &self.config)?.checkpoint),
            Start::Model(model) => Some(model.checkpoint.clone()),
        };
        let job = Job::of_corpus(self.corpus()?, self.config.clone(), checkpoint)?;
        self.require_settings_kept(&job.config)?;
        note_unused_rates(&job.config, &self.settings);
        note_data(&job.dataset);
        let earlier_log = self.start.path().map(|path| log_before(path, job.first_step)).unwrap_or_default();
        Ok(Job { earlier_log, chip: self.chip.clone(), ..job })
    }

    /// Refuses a setting of the model's shape that the model which the run starts from has overruled in the `settled`
    /// config.
    fn require_settings_kept(&self, settled: &Config) -> Result<()> {
        for setting in &self.settings {
            let key = key_of(setting);
            let settled_value = model_value(settled, &key);
            let is_open =
                key == "model.vocab" || (key == "model.context" && self.config.has_automatic_context);
            if !is_open && settled_value != model_value(&self.config, &key) {
                refuse!(
                    "`{}` does not suit the model that --from names, which has {}: leave it out",
                    text::excerpt(setting),
                    settled_value.map_or("auto".into(), |value| value.to_string())
                );
            }
        }
        Ok(())
    }
}

impl Config {
    /// What the model's head predicts, if the config gives it one.
    pub fn task(&self) -> Option<Task> {
        self.model.task
    }

    /// The learning rate at the top of the schedule, unless it is left to the data.
    pub fn learning_rate(&self) -> Option<f64> {
        self.train.learning_rate
    }
}

/// The config's value for `key`. It is `None` for "auto", and for a key outside `[model]`.
fn model_value(config: &Config, key: &str) -> Option<toml::Value> {
    toml::Table::try_from(&config.model).ok()?.remove(key.strip_prefix("model.")?)
}

/// The rows up to `step` of the log beside a checkpoint, so that a continued run has a whole curve.
fn log_before(checkpoint: &Path, step: u64) -> Vec<LogRow> {
    let folder = Checkpoint::file(checkpoint).with_file_name("");
    if step == 0 || !folder.join(LogRow::FILE_NAME).exists() {
        return Vec::new();
    }
    let rows = LogRow::read(&folder).inspect_err(|error| log::warn!("the log starts anew, since {error:#}"));
    rows.into_iter().flatten().take_while(|row| row.step <= step).collect()
}

/// Reads a `chip.toml`, if there is one. Each of `settings` that asks for other hardware then gets a notice.
pub(crate) fn read_chip_file(path: Option<&Path>, settings: &[String]) -> Result<Option<machine::Chip>> {
    const MAX_BYTES: u64 = 1 << 20;
    let Some(path) = path else { return Ok(None) };
    let text = text::read(path, MAX_BYTES, "chip description")?;
    let chip = machine::from_toml(&text).with_context(|| path.display().to_string())?;
    // These keys change the program and not the chip.
    let of_program = match chip.fixed() {
        Some(_) => &["hardware.recompute"][..],
        None => &["hardware.queue", "hardware.memory_bytes"],
    };
    for setting in settings {
        let key = key_of(setting);
        if (key.starts_with("hardware.") && !of_program.contains(&key.as_str())) || key == "tapeout.top" {
            log::warn!("`{}` has no effect, since --chip describes the hardware", text::excerpt(setting));
        }
    }
    Ok(Some(chip))
}

/// Makes the job ready for the golden engine. Where its config gives fixed-point widths without binary points, a
/// rehearsal, which is training in software, chooses them.
pub(super) fn with_points(job: Job, observer: &mut Observer<'_>) -> Result<Job> {
    let steps = job.rehearsal_steps();
    if steps > 0 {
        log::info!("Choosing binary points from a rehearsal of {}", text::counted(steps, "step"));
    }
    let job = job.with_points(observer)?;
    if steps > 0 {
        Stage::Rehearsing.report(steps, steps, observer)?;
    }
    if let Some(notice) = clipping_notice(&job.graph, &job.tensors) {
        log::warn!("{notice}");
    }
    Ok(job)
}
