//! The flags of the commands that only read a model.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::flags::ChipFlag;
use crate::{
    api::{Model, ModelOptions},
    train::EngineKind,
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
    pub fn open(&self, options: ModelOptions) -> Result<Model> {
        Model::open_with(&self.checkpoint, ModelOptions { base: self.base.clone(), ..options })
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
    pub fn open(&self, data: Option<&Path>) -> Result<Model> {
        self.model.open(ModelOptions {
            settings: self.set.clone(),
            data: data.map(PathBuf::from),
            engine: self.engine,
            chip_file: self.chip.chip.clone(),
            ..ModelOptions::default()
        })
    }
}
