//! A model or a learner as bytes that need no other file. `docs/formats.md` describes them.
//!
//! An adapter is what a LoRA run trains, and its base is the frozen model that it adapts.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Learner, Model, ModelOptions};
use crate::{
    checkpoint::{Base, Checkpoint},
    data::Example,
    error::Failure,
    train::EngineKind,
};

const FORMAT_VERSION: u32 = 1;
/// JSON writes a line break in a string as an escape, so the first one ends the preamble.
const PREAMBLE_END: u8 = b'\n';

/// What a checkpoint does not hold. It comes first, as one line of JSON.
#[derive(Serialize, Deserialize)]
struct Preamble {
    format_version: u32,
    /// The context of the model's config, which for a pretrained model may be longer than the checkpoint's.
    known_context: usize,
    /// The checkpoint names no base, so that it holds the frozen weights too.
    base: Option<Base>,
    engine: Option<EngineKind>,
    settings: Vec<String>,
    waiting: Vec<Example>,
}

impl Model {
    /// The whole model with the optimizer's state, and for an adapter the weights of its base too.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        encode(self, Vec::new())
    }

    /// Reads what [`Self::to_bytes`] or [`Learner::to_bytes`] gave, in this release or an earlier one.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode(bytes).map(|(model, _)| model)
    }
}

impl Learner {
    /// [`Model::to_bytes`], with the examples that wait for their batch to fill.
    pub fn to_bytes(&mut self) -> Result<Vec<u8>> {
        let waiting = self.waiting.clone();
        encode(self.model()?, waiting)
    }

    /// A learner that goes on with the same bits as the one that gave `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (model, waiting) = decode(bytes)?;
        let mut learner = Self::from(model);
        learner.waiting = waiting;
        Ok(learner)
    }
}

fn encode(model: &Model, waiting: Vec<Example>) -> Result<Vec<u8>> {
    let mut checkpoint = model.checkpoint.clone();
    let mut bytes = serde_json::to_vec(&Preamble {
        format_version: FORMAT_VERSION,
        known_context: checkpoint.config.model.context,
        base: checkpoint.base.take().map(|base| base.stored()),
        engine: model.options.engine,
        settings: model.options.settings.clone(),
        waiting,
    })?;
    checkpoint.set_context(model.context)?;
    bytes.push(PREAMBLE_END);
    bytes.extend(checkpoint.to_bytes());
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> Result<(Model, Vec<Example>)> {
    const DAMAGED: &str = "they are cut short, damaged, or not a model's";
    let read = || {
        let end = bytes.iter().position(|&byte| byte == PREAMBLE_END).context(DAMAGED)?;
        let preamble: serde_json::Value = serde_json::from_slice(&bytes[..end]).ok().context(DAMAGED)?;
        ensure!(
            preamble["format_version"] == FORMAT_VERSION,
            "this release reads their format {FORMAT_VERSION}; a later format needs a later tapegrad"
        );
        let Preamble { known_context, base, engine, settings, waiting, .. } =
            serde_json::from_value(preamble).ok().context(DAMAGED)?;
        let mut checkpoint = Checkpoint { base, ..Checkpoint::from_bytes(&bytes[end + 1..])? };
        let context = checkpoint.config.model.context;
        checkpoint.set_context(known_context)?;
        let options = ModelOptions { engine, settings, ..ModelOptions::default() };
        Ok((Model { checkpoint, context, options, dataset: None }, waiting))
    };
    read().map_err(|error| Failure::Input(format!("cannot use the model's bytes: {error:#}")).into())
}
