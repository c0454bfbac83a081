//! Prepares a model to read text, for evaluating, predicting and sampling: its settings, its context and its engine.
//!
//! The settings are the user's `table.key=value` changes to the model's config. An engine does the model's arithmetic:
//! in f64 (float), in the chip's formats in software (golden) or on a simulated chip (rtl).

use anyhow::Result;

use super::{Model, read_chip_file};
use crate::{
    checkpoint::Checkpoint,
    config::{self, Config, key_of},
    error::refuse,
    graph::Graph,
    train::{EngineKind, Runner, clipping_notice, for_reading, without_overruled_points},
};

/// The memory for logits grows with the context, and is hundreds of megabytes at this one.
const MOST_GROWN_CONTEXT: usize = 512;

impl Model {
    /// The model's config with the settings applied. It refuses a setting that does not suit the weights.
    pub(super) fn config_with_settings(&self) -> Result<Config> {
        let own = &self.checkpoint.config;
        let shape = config::Model { context: self.context, ..own.model.clone() };
        let mut settings = self.options.setting_texts();
        // Another program's model is read in fixed point, but its chip is on AXI, since only DRAM holds any size.
        let chooses_chip =
            |setting: &&str| key_of(setting).starts_with("numerics.") || key_of(setting) == "hardware.memory";
        let is_chip_chosen = self.options.chip_file.is_some() || settings.iter().any(chooses_chip);
        if self.engine() == EngineKind::Rtl && self.checkpoint.is_imported() && !is_chip_chosen {
            settings.push("numerics.format=mxint8");
        }
        let stored = Config { model: shape.clone(), ..own.clone() };
        let config = without_overruled_points(&stored, &settings)?.with(&settings)?;
        if (config::Model { context: self.context, ..config.model.clone() }) != shape {
            refuse!("--set cannot change the [model] table of a checkpoint, but for model.context");
        }
        let adapters = |config: &Config| (config.train.lora_rank, config.adapters().len());
        if adapters(&config) != adapters(own) {
            refuse!("--set cannot change which adapters a checkpoint has");
        }
        if config.data.tokenizer != own.data.tokenizer && !self.checkpoint.is_imported() {
            refuse!(
                "--set cannot change data.tokenizer: a checkpoint keeps the tokens that it was trained on"
            );
        }
        Ok(config)
    }

    /// The model's checkpoint with the settings applied, at the context that it is to read with.
    ///
    /// A pretrained model knows a longer context than it is fine-tuned at. Its context grows to the count of tokens
    /// that `needed_tokens` gives, so that it reads a long text whole, as it would in `transformers`. A model with a
    /// head keeps its context, so that it reads a text as it did in training.
    pub(super) fn checkpoint_for_reading(
        &self,
        needed_tokens: impl FnOnce(&Checkpoint) -> Result<usize>,
    ) -> Result<Checkpoint> {
        let mut config = self.config_with_settings()?;
        let mut checkpoint = self.checkpoint.clone();
        let longest = checkpoint.known_context().min(MOST_GROWN_CONTEXT);
        let is_context_stated = self.options.chip_file.is_some()
            || self.options.settings.iter().any(|setting| key_of(setting) == "model.context");
        if longest > config.model.context
            && !is_context_stated
            && config.model.task.is_none()
            && let Ok(grown) = config.with(&[&format!("model.context={longest}")])
        {
            let needed = needed_tokens(&Checkpoint { config: grown, ..checkpoint.clone() })?;
            config.model.context = needed.clamp(config.model.context, longest);
        }
        checkpoint.set_context(config.model.context)?;
        Ok(Checkpoint { config, ..checkpoint })
    }

    /// What does the model's arithmetic.
    pub fn engine(&self) -> EngineKind {
        self.options.engine.unwrap_or(EngineKind::of(&self.checkpoint))
    }

    /// The model's engine, loaded with what [`Self::checkpoint_for_reading`] gave.
    pub(super) fn runner(&self, checkpoint: &Checkpoint) -> Result<Runner> {
        let is_rounded = self.engine() != EngineKind::Float;
        let config = if is_rounded { for_reading(checkpoint)? } else { checkpoint.config.clone() };
        let chip = read_chip_file(self.options.chip_file.as_deref(), &self.options.settings)?;
        let graph = Graph::new(&config)?;
        if is_rounded && let Some(notice) = clipping_notice(&graph, &checkpoint.tensors) {
            log::warn!("{notice}");
        }
        Runner::new(self.engine(), &config, &graph, chip.as_ref(), &checkpoint.tensors)
    }
}
