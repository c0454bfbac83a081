//! A model: opening it, saving it, exporting it and reading its weights.
//!
//! An adapter is what a LoRA run trains, and its base is the frozen model that it adapts. The hub is Hugging Face's.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use serde::Serialize;

use crate::{
    checkpoint::Checkpoint,
    config::Config,
    data::Dataset,
    error::refuse,
    files::{Kept, OutputDir},
    hub::{self, Opened},
    train::EngineKind,
};

/// A transformer with its weights and its tokens. It comes from [`Model::open`] or from a
/// [`Trainer`](crate::Trainer). Clones share their weights.
///
/// ```
/// use tapegrad::{Config, Model, SampleOptions, Start, Trainer, unobserved};
///
/// let config = Config::load("microgpt", &["train.steps=5"])?;
/// let (model, _) = Trainer::new(&config, Start::Random, None)?.run(unobserved)?.finished()?;
///
/// let folder = tempfile::tempdir()?;
/// model.save(folder.path())?;
/// let reopened = Model::open(folder.path())?;
/// assert_eq!(reopened.weights_sha256(), model.weights_sha256());
///
/// let options = SampleOptions { prompt: "em".into(), count: Some(1), ..Default::default() };
/// assert!(reopened.sample(&options, unobserved)?.samples[0].starts_with("em"));
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone)]
pub struct Model {
    /// All the weights. An adapter has the context of its base, if that is longer than its own.
    pub(super) checkpoint: Checkpoint,
    /// The context that the model was last trained at, or tapegrad's default if another program trained it.
    pub(super) context: usize,
    pub(super) options: ModelOptions,
    /// What the model has just been trained on, for [`Model::chip`]. A model that was opened has none.
    pub(super) dataset: Option<Arc<Dataset>>,
}

/// How [`Model::open_with`] opens a model, and how the model then evaluates and samples.
#[derive(Clone, Debug, Default)]
pub struct ModelOptions {
    /// Where the base of an adapter is, if it has moved.
    pub base: Option<PathBuf>,
    /// Changes to the model's config for evaluating and sampling, each `table.key=value`. Of `[model]`, only the
    /// context can change. For a bare file of weights from another program, they also give the model's
    /// shape, which such a file does not record.
    pub settings: Vec<String>,
    /// The text whose characters are the tokens, for another program's weights that come with no tokenizer.
    pub data: Option<PathBuf>,
    /// What does the arithmetic. The default is golden, which is the chip's arithmetic in software, or float for a model
    /// that was trained in float.
    pub engine: Option<EngineKind>,
    /// The `chip.toml` of a chip that was generated earlier, in place of the config's `[hardware]`.
    pub chip_file: Option<PathBuf>,
}

/// One tensor of a model's weights.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WeightTensor {
    /// The tensor's name in a checkpoint, such as `token_embedding.weight`.
    pub name: String,
    pub shape: Vec<usize>,
    /// Row after row.
    pub values: Vec<f64>,
}

/// What [`Model::export`] wrote. It serialises as `tapegrad export --json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Export {
    pub folder: String,
    /// The model to load the export onto, if the export is an adapter.
    #[serde(skip)]
    pub base: Option<String>,
}

impl Model {
    /// Opens a checkpoint, a run's folder, a Hugging Face folder, or a name on the hub, which it downloads.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, ModelOptions::default())
    }

    /// [`Self::open`], with options.
    pub fn open_with(path: impl AsRef<Path>, options: ModelOptions) -> Result<Self> {
        // The settings may not suit the default config. They are checked below, against the model's own.
        let mut wanted = Config::default().with(&options.setting_texts()).unwrap_or_default();
        wanted.data.path = wanted.data.path.or(options.data.clone());
        wanted.train.lora_rank = 0;
        let Opened { checkpoint, context } = hub::open(path.as_ref(), options.base.as_deref(), &wanted)?;
        let model = Self { checkpoint, context, options, dataset: None };
        if !model.options.settings.is_empty() {
            model.config_with_settings()?;
        }
        Ok(model)
    }

    /// Opens a model for a run of `config` to start from, as [`Start::Model`](crate::Start::Model). Unlike
    /// [`Self::open`] it takes an encoder that has no head yet. Nothing refers to `path` afterwards, so it may be
    /// a temporary folder.
    pub fn open_as_start(path: impl AsRef<Path>, config: &Config) -> Result<Self> {
        let mut wanted = config.clone();
        wanted.train.lora_rank = 0;
        let Opened { checkpoint, context } = hub::open(path.as_ref(), None, &wanted)?;
        Ok(Self { checkpoint, context, options: ModelOptions::default(), dataset: None })
    }

    pub(super) fn trained(checkpoint: Checkpoint, dataset: Arc<Dataset>) -> Self {
        let context = checkpoint.config.model.context;
        Self { checkpoint, context, options: ModelOptions::default(), dataset: Some(dataset) }
    }

    /// Chooses what does the model's arithmetic from now on.
    pub fn on_engine(mut self, engine: EngineKind) -> Self {
        self.options.engine = Some(engine);
        self
    }

    /// The config that the model was trained with, with the learning rate and the binary points that the run chose.
    pub fn config(&self) -> &Config {
        &self.checkpoint.config
    }

    /// A config that trains such a model again, on other data: [`Self::config`] without the data's files and sizes.
    pub fn recipe(&self) -> Config {
        let mut config = self.checkpoint.config.clone();
        config.data.path = None;
        config.data.validation = None;
        config.model.context = self.context;
        config.model.vocab = None;
        config.model.inputs = None;
        config.model.outputs = None;
        config
    }

    /// For an adapter, the path of its base or its name on the hub. `None` if the model holds all its weights itself.
    pub fn base(&self) -> Option<&str> {
        self.checkpoint.base.as_ref().map(|base| base.name.as_str())
    }

    /// How many steps the model's last run has taken.
    pub fn steps(&self) -> u64 {
        self.checkpoint.step
    }

    /// Each tensor of the weights, frozen ones included. A tensor is copied only when the iterator reaches it.
    pub fn weights(&self) -> impl Iterator<Item = WeightTensor> + '_ {
        self.checkpoint.config.parameters().into_iter().filter_map(|parameter| {
            let values = self.checkpoint.tensors.get(&parameter.name)?.to_vec();
            Some(WeightTensor { name: parameter.name, shape: parameter.shape, values })
        })
    }

    /// The hash of the weights that learn, which a run reports as `weights_sha256`.
    pub fn weights_sha256(&self) -> String {
        self.checkpoint.trained_sha256()
    }

    /// Writes `model.safetensors` in `folder`, and returns the file's path. A different model that is already
    /// there is kept under another name.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<PathBuf> {
        let mut checkpoint = self.checkpoint.clone();
        if checkpoint.base.is_some() {
            // Opening the adapter gave it the context of its base.
            checkpoint.set_context(self.context)?;
        }
        let out = OutputDir::new(folder.as_ref(), "train");
        out.write_model(Checkpoint::FILE_NAME, checkpoint.encode(), Kept::Previous)
    }

    /// The whole model, with the adapters added to its weights. A model without adapters comes back unchanged.
    pub fn merged(&self) -> Self {
        let mut merged = self.clone();
        if self.has_adapters() {
            merged.checkpoint.merge();
        }
        merged
    }

    /// Whether the model was trained with LoRA, and has not been merged since.
    pub fn has_adapters(&self) -> bool {
        self.checkpoint.config.train.lora_rank > 0
    }

    /// Writes the model for Hugging Face `transformers`, or as a PEFT adapter if it has adapters. To write the
    /// whole of an adapted model, export [`Self::merged`].
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<Export> {
        if self.channels().is_some() {
            refuse!(
                "`transformers` has no model that reads numbers. The checkpoint is a safetensors file with PyTorch's layouts"
            );
        }
        let mut checkpoint = self.checkpoint.clone();
        checkpoint.set_context(checkpoint.known_context())?;
        let files = hub::export(&checkpoint)?;
        let out = OutputDir::new(folder.as_ref(), "export");
        out.write_all(&files)?;
        Ok(Export { folder: out.path().to_string_lossy().into(), base: self.base().map(String::from) })
    }
}

/// Leaves out the weights, of which there may be millions.
impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Model");
        fields.field("model", &self.checkpoint.config.model).field("steps", &self.steps());
        fields.finish_non_exhaustive()
    }
}

impl ModelOptions {
    pub(super) fn setting_texts(&self) -> Vec<&str> {
        self.settings.iter().map(String::as_str).collect()
    }
}
