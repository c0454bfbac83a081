//! The flags of the commands that only read a model.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::{console::note, flags::ChipFlag};
use crate::{
    checkpoint::Checkpoint,
    config::{Config, Model, key_of},
    error::refuse,
    graph::Graph,
    hub::{self, Opened},
    train::{EngineKind, Runner, clipping_notice, for_reading},
};

#[derive(Args)]
pub struct ModelFlags {
    /// A model.safetensors from `train` or its folder, a Hugging Face folder, or a name on the hub
    checkpoint: PathBuf,
    /// Where the base of an adapter is, if it has moved
    #[arg(long, value_name = "MODEL")]
    base: Option<PathBuf>,
}

impl ModelFlags {
    /// `settings` and `data` say what another program's weights leave unsaid.
    pub fn open(&self, settings: &[&str], data: Option<&Path>) -> Result<Opened> {
        // The settings are for the model, and are checked against that.
        let mut wanted = Config::default().with(settings).unwrap_or_default();
        wanted.data.path = wanted.data.path.or(data.map(PathBuf::from));
        wanted.train.lora_rank = 0;
        hub::open(&self.checkpoint, self.base.as_deref(), &wanted)
    }
}

#[derive(Args)]
pub struct CheckpointFlags {
    #[command(flatten)]
    model: ModelFlags,
    /// What does the arithmetic [default: golden, or float for a checkpoint trained in float]
    #[arg(long, value_enum, ignore_case = true)]
    engine: Option<EngineKind>,
    /// Change one key of the checkpoint's config, which in [model] can only be the context; may be repeated
    #[arg(long, value_name = "TABLE.KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    chip: ChipFlag,
}

impl CheckpointFlags {
    /// `data` is the text that the model is to read, if any.
    ///
    /// A pretrained model knows a longer context than it is adapted at. Its context grows to the count of tokens
    /// that `needed` gives, so that it reads a long text whole, as it would in `transformers`.
    pub fn read(
        &self,
        data: Option<&Path>,
        needed: impl FnOnce(&Checkpoint) -> Result<usize>,
    ) -> Result<Checkpoint> {
        /// The memory for logits grows with the context, and is hundreds of megabytes at this one.
        const MOST_GROWN_CONTEXT: usize = 512;
        let settings = Vec::from_iter(self.set.iter().map(String::as_str));
        let Opened { mut checkpoint, context } = self.model.open(&settings, data)?;
        let model = Model { context, ..checkpoint.config.model.clone() };
        let config = Config { model: model.clone(), ..checkpoint.config.clone() }.with(&settings)?;
        if (Model { context, ..config.model.clone() }) != model {
            refuse!("--set cannot change the [model] table of a checkpoint, but for model.context");
        }
        let adapters = |config: &Config| (config.train.lora_rank, config.adapters().len());
        if adapters(&config) != adapters(&checkpoint.config) {
            refuse!("--set cannot change which adapters a checkpoint has");
        }
        if config.data.tokenizer != checkpoint.config.data.tokenizer && !checkpoint.is_imported() {
            refuse!(
                "--set cannot change data.tokenizer: a checkpoint keeps the tokens that it was trained on"
            );
        }
        let mut context = config.model.context;
        let longest = checkpoint.known_context().min(MOST_GROWN_CONTEXT);
        let is_stated =
            self.chip.chip.is_some() || self.set.iter().any(|setting| key_of(setting) == "model.context");
        if longest > context
            && !is_stated
            && let Ok(grown) = config.with(&[&format!("model.context={longest}")])
        {
            context = needed(&Checkpoint { config: grown, ..checkpoint.clone() })?.clamp(context, longest);
        }
        checkpoint.set_context(context)?;
        let model = Model { context, ..config.model.clone() };
        Ok(Checkpoint { config: Config { model, ..config }, ..checkpoint })
    }

    pub fn runner(&self, checkpoint: &Checkpoint) -> Result<(EngineKind, Runner)> {
        let (engine, tensors) = (self.engine.unwrap_or(EngineKind::of(checkpoint)), &checkpoint.tensors);
        let config =
            if engine == EngineKind::Float { checkpoint.config.clone() } else { for_reading(checkpoint)? };
        let chip = self.chip.load(&self.set)?;
        let graph = Graph::new(&config)?;
        if let Some(notice) = clipping_notice(&graph, tensors).filter(|_| engine != EngineKind::Float) {
            note!("note: {notice}");
        }
        Ok((engine, Runner::new(engine, &config, &graph, chip.as_ref(), tensors)?))
    }
}
