//! Changes to a model that keep what it computes: another context, more tokens or classes, LoRA adapters merged in.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Checkpoint;
use crate::{
    config::{Adapter, Positions, TaskHead, TokenRow},
    data::{Schema, Vocabulary},
    error::refuse,
    numerics::Values,
};

impl Checkpoint {
    /// The longest context that the model has weights for. Rotary positions need none, and so have no limit.
    pub fn most_context(&self) -> usize {
        if self.config.model.positions == Positions::Rotary { usize::MAX } else { self.known_context() }
    }

    /// The longest context that the model has been trained at, here or in its pretraining.
    pub fn known_context(&self) -> usize {
        let model = &self.config.model;
        model.context + self.tensors.get(Self::LATER_POSITIONS).map_or(0, |rows| rows.len() / model.width)
    }

    /// Gives the model another context. The learnt positions past it move to [`Self::LATER_POSITIONS`], and come
    /// back from there.
    pub fn set_context(&mut self, context: usize) -> Result<()> {
        const POSITIONS: &str = "position_embedding.weight";
        if context > self.most_context() {
            refuse!(
                "the model has learnt {0} positions: set model.context to {0} or less",
                self.most_context()
            );
        }
        self.config.model.context = context;
        let Some(used) = self.tensors.remove(POSITIONS) else { return Ok(()) };
        let later = self.tensors.remove(Self::LATER_POSITIONS);
        let all: Values = used.iter().chain(later.iter().flat_map(Values::iter)).collect();
        let length = context * self.config.model.width;

        // The weight itself was removed above, so only its optimizer state still has a name that ends so. A position
        // that comes back starts with a state of zero.
        for (_, state) in self.tensors.iter_mut().filter(|(name, _)| name.ends_with(POSITIONS)) {
            *state = state.iter().chain(std::iter::repeat(0.0)).take(length).collect();
        }
        self.tensors.insert(POSITIONS.into(), all.part(0..length));
        if length < all.len() {
            self.tensors.insert(Self::LATER_POSITIONS.into(), all.part(length..all.len()));
        }
        Ok(())
    }

    /// Moves each token's rows of the embedding and the head to its place in `vocabulary`, and gives the model `vocab`
    /// rows. A new row is the mean of the old ones, so its logit is the mean logit, and the new token takes little of
    /// the probability.
    pub fn grow(&mut self, vocabulary: &Vocabulary, vocab: usize) {
        self.keep_weights_only();
        let mut old_tokens = vocabulary.tokens_in(&self.vocabulary);
        old_tokens.resize(vocab, None);
        for name in ["token_embedding.weight", "head.weight"] {
            self.move_rows(name, self.config.model.width, self.vocabulary.size(), &old_tokens);
        }
        self.vocabulary = vocabulary.clone();
        self.config.model.vocab = Some(vocab);
    }

    /// Moves each class's row of the head to its place in `classes`. A new class's row is made as a new token's is.
    pub fn set_classes(&mut self, classes: &[String]) {
        self.keep_weights_only();
        let old_classes = std::mem::replace(&mut self.schema.classes, classes.into());
        let old_row = |class| old_classes.iter().position(|old| old == class).map(|row| row as u32);
        let old_rows = Vec::from_iter(classes.iter().map(old_row));
        for (part, width) in [("weight", self.config.model.width), ("bias", 1)] {
            self.move_rows(&format!("{}.{part}", TaskHead::OUTPUT), width, old_classes.len(), &old_rows);
        }
        self.config.model.outputs = Some(classes.len());
    }

    /// Forgets the last projection of the head, and what it predicted.
    pub fn remove_head(&mut self) {
        self.tensors.retain(|name, _| !name.starts_with(TaskHead::OUTPUT));
        self.schema = Schema {
            classes: Vec::new(),
            label: None,
            label_column: None,
            class_type: None,
            ..self.schema.clone()
        };
    }

    /// Gives the matrix `name`, if there is one, the `old_rows`. A new row is the mean of the first `known` rows.
    fn move_rows(&mut self, name: &str, width: usize, known: usize, old_rows: &[Option<u32>]) {
        let Some(matrix) = self.tensors.get_mut(name) else { return };
        let old = matrix.to_vec();
        let column_sum = |column| (0..known).map(|row| old[row * width + column]).sum::<f64>();
        let mean = Vec::from_iter((0..width).map(|column| column_sum(column) / known as f64));
        let value = |index: usize| match old_rows[index / width] {
            Some(row) => old[row as usize * width + index % width],
            None => mean[index % width],
        };
        *matrix = (0..old_rows.len() * width).map(value).collect();
    }

    /// Adds each adapter to the weight that it adapts, and leaves a model without LoRA. The sums are rounded to
    /// f32, as PEFT's are.
    pub fn merge(&mut self) {
        self.keep_weights_only();
        self.config.adapters().into_iter().for_each(|adapter| self.merge_adapter(adapter));
        self.merge_token_rows();
        self.tensors.retain(|name, _| !name.contains(".lora_"));
        // The binary points were chosen for the tensors before the merge.
        self.config.numerics.tensors.clear();
        self.config.train.lora_rank = 0;
        self.config.train.trainable_tokens = None;
        self.base = None;
    }

    /// The token's row of the head: the frozen row plus the change that training has learnt.
    pub fn merged_row(&self, row: &TokenRow) -> Vec<f64> {
        let model = &self.config.model;
        let head = &self.tensors[&format!("{}.weight", model.head_module())];
        let changes = self.tensors[&row.parameter].iter().enumerate();
        changes.map(|(column, change)| head.get(row.token as usize * model.width + column) + change).collect()
    }

    /// `weight += scale * up * down`, where `up` is outputs by rank, and `down` is rank by inputs.
    fn merge_adapter(&mut self, Adapter { layer, projection, down, up }: Adapter) {
        let rank = self.config.train.lora_rank;
        let scale = self.config.lora_scale();
        let name = format!("{}.weight", projection.module(layer));
        let [down, up] = [down, up].map(|module| self.tensors[&format!("{module}.weight")].to_vec());
        let inputs = down.len() / rank;
        let merged = self.tensors[&name].changed(move |index, weight| {
            let row_of_up = &up[index / inputs * rank..][..rank];
            let column_of_down = down[index % inputs..].iter().step_by(inputs);
            let product: f64 = row_of_up.iter().zip(column_of_down).map(|(up, down)| up * down).sum();
            (weight + scale * product) as f32
        });
        self.tensors.insert(name, merged);
    }

    fn merge_token_rows(&mut self) {
        let rows = self.config.token_rows();
        if rows.is_empty() {
            return;
        }
        let width = self.config.model.width;
        let name = format!("{}.weight", self.config.model.head_module());
        let rows = BTreeMap::from_iter(rows.iter().map(|row| (row.token as usize, self.merged_row(row))));
        let head = self.tensors[&name].changed(move |index, value| {
            rows.get(&(index / width)).map_or(value, |row| row[index % width]) as f32
        });
        self.tensors.insert(name, head);
    }
}
