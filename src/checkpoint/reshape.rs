//! Changes to a model that keep what it computes: a shorter context, more tokens, adapters merged in.

use anyhow::Result;

use super::Checkpoint;
use crate::{
    config::{Adapter, Positions},
    data::Vocabulary,
    error::refuse,
    numerics::Values,
};

impl Checkpoint {
    /// The longest context that it has weights for.
    pub fn most_context(&self) -> usize {
        let model = &self.config.model;
        if model.positions == Positions::Rotary { usize::MAX } else { model.context }
    }

    pub fn set_context(&mut self, context: usize) -> Result<()> {
        if context > self.most_context() {
            refuse!(
                "the model has learnt {0} positions: set model.context to {0} or less",
                self.most_context()
            );
        }
        let length = context * self.config.model.width;
        for (_, values) in
            self.tensors.iter_mut().filter(|(name, _)| name.ends_with("position_embedding.weight"))
        {
            *values = values.picked(0..length);
        }
        self.config.model.context = context;
        Ok(())
    }

    /// Moves each token's rows to its place in `vocabulary`, and gives the model `vocab` rows. A new row is the
    /// mean of the old ones, so that it takes little from what the model predicts.
    pub fn grow(&mut self, vocabulary: &Vocabulary, vocab: usize) {
        self.keep_weights_only();
        let (width, known) = (self.config.model.width, self.vocabulary.size());
        let mut old_tokens = vocabulary.tokens_in(&self.vocabulary);
        old_tokens.resize(vocab, None);
        for name in ["token_embedding.weight", "head.weight"] {
            let Some(old) = self.tensors.get_mut(name) else { continue };
            let column_sum = |column| (0..known).map(|row| old.get(row * width + column)).sum::<f64>();
            let mean = Vec::from_iter((0..width).map(|column| column_sum(column) / known as f64));
            let value = |index: usize| match old_tokens[index / width] {
                Some(token) => old.get(token as usize * width + index % width),
                None => mean[index % width],
            };
            *old = (0..vocab * width).map(value).collect();
        }
        (self.vocabulary, self.config.model.vocab) = (vocabulary.clone(), Some(vocab));
    }

    /// Adds each adapter to the weight that it adapts, in f32 as PEFT does, and leaves a model without LoRA.
    pub fn merge(&mut self) {
        self.keep_weights_only();
        let (rank, scale) = (self.config.train.lora_rank, self.config.lora_scale());
        for Adapter { layer, projection, down, up } in self.config.adapters() {
            let name = format!("{}.weight", projection.module(layer));
            let [down, up] = [down, up].map(|module| self.tensors[&format!("{module}.weight")].to_vec());
            let inputs = down.len() / rank;
            let merged = self.tensors[&name].iter().enumerate().map(|(index, weight)| {
                let factors = up[index / inputs * rank..][..rank]
                    .iter()
                    .zip(down[index % inputs..].iter().step_by(inputs));
                (weight + scale * factors.map(|(up, down)| up * down).sum::<f64>()) as f32
            });
            let merged = Values::from(Vec::from_iter(merged));
            self.tensors.insert(name, merged);
        }
        self.tensors.retain(|name, _| !name.contains(".lora_"));
        self.config.numerics.tensors.clear();
        (self.config.train.lora_rank, self.base) = (0, None);
    }
}
