//! What a run changes: the weights that `train.trainable` names, or LoRA's adapters.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use wildmatch::WildMatch;

use super::{Config, FAMILIES};
use crate::{
    error::refuse,
    graph::{Init, Parameter},
    text::excerpt,
};

/// The matrices of a layer, in the order of the forward pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Projection {
    Query,
    Key,
    Value,
    Output,
    Gate,
    Up,
    Down,
}

impl Projection {
    pub const ALL: [Self; 7] =
        [Self::Query, Self::Key, Self::Value, Self::Output, Self::Gate, Self::Up, Self::Down];

    /// The projection's name within a layer.
    pub fn name(self) -> &'static str {
        match self {
            Self::Query => "attention.query",
            Self::Key => "attention.key",
            Self::Value => "attention.value",
            Self::Output => "attention.output",
            Self::Gate => "mlp.gate",
            Self::Up => "mlp.up",
            Self::Down => "mlp.down",
        }
    }

    pub fn module(self, layer: usize) -> String {
        format!("layers.{layer}.{}", self.name())
    }

    /// Whether `target`, from `train.lora_targets`, names this projection, as tapegrad or any family does.
    fn is_named(self, target: &str) -> bool {
        let mut names = FAMILIES.iter().filter_map(|family| family.projection(self)).chain([self.name()]);
        target == "all-linear" || names.any(|name| is_lora_target(name, target))
    }
}

/// PEFT's rule for whether a target names a module: it is the module's name, or the last words of that name.
pub fn is_lora_target(module: &str, target: &str) -> bool {
    module.strip_suffix(target).is_some_and(|start| start.is_empty() || start.ends_with('.'))
}

/// A LoRA adapter. The model uses `weight + lora_alpha / lora_rank * up * down` in place of the frozen weight.
#[derive(Clone, Debug)]
pub struct Adapter {
    pub layer: usize,
    pub projection: Projection,
    /// The module name of the first matrix, which is rank by inputs. GPT-2's queries, keys and values share one.
    pub down: String,
    /// The module name of the second matrix, which is outputs by rank.
    pub up: String,
}

/// A token whose row of the frozen output head learns beside the adapters, as with PEFT's
/// `trainable_token_indices`. With tied embeddings that is its row of the embedding too.
#[derive(Clone, Debug)]
pub struct TokenRow {
    pub token: u32,
    /// The name of the parameter that is added to the row. It is 1 by width, and starts at zero.
    pub parameter: String,
}

impl Config {
    /// The model's parameters, and then the adapters'.
    pub(crate) fn parameters(&self) -> Vec<Parameter> {
        let rank = self.train.lora_rank;
        let is_chosen = self.trainable_matcher();
        let mut all = self.model.parameters();
        let head = self.model.head_names();
        for parameter in all.iter_mut().filter(|parameter| !head.contains(&parameter.name)) {
            parameter.is_frozen = rank > 0 || !is_chosen(&parameter.name);
        }
        let mut listed = HashSet::new();
        for Adapter { projection, down, up, .. } in self.adapters() {
            let [outputs, inputs] = self.model.shape_of(projection).expect("only what exists is adapted");
            // The matrices are initialised as in PEFT, so that a new adapter changes nothing.
            let uniform = Init::Uniform((inputs as f64).sqrt().recip());
            for (module, shape, init) in [(down, [rank, inputs], uniform), (up, [outputs, rank], Init::Zeros)]
            {
                let name = format!("{module}.weight");
                if listed.insert(module) {
                    all.push(Parameter { name, shape: shape.into(), init, is_frozen: false });
                }
            }
        }
        for TokenRow { parameter: name, .. } in self.token_rows() {
            all.push(Parameter {
                name,
                shape: vec![1, self.model.width],
                init: Init::Zeros,
                is_frozen: false,
            });
        }
        all
    }

    pub(crate) fn frozen_names(&self) -> HashSet<String> {
        self.parameters().into_iter().filter(|each| each.is_frozen).map(|each| each.name).collect()
    }

    /// The count of the values that training changes.
    pub(crate) fn trainable_count(&self) -> u64 {
        self.parameters().iter().filter(|each| !each.is_frozen).map(|each| each.len() as u64).sum()
    }

    pub(crate) fn adapters(&self) -> Vec<Adapter> {
        let targets = self.lora_targets();
        let is_chosen = self.trainable_matcher();
        // PEFT gives a module one adapter, even if that module is several projections.
        let is_joined = self.model.nearest_family().joins_inputs();
        let mut adapters = Vec::new();
        for layer in (0..self.model.layers).filter(|_| self.train.lora_rank > 0) {
            for projection in Projection::ALL.into_iter().filter(|&each| self.model.shape_of(each).is_some())
            {
                let module = projection.module(layer);
                let is_target = targets.iter().any(|target| projection.is_named(target));
                if is_target && is_chosen(&format!("{module}.weight")) {
                    let is_shared = is_joined && projection.is_named("c_attn");
                    let owner = if is_shared { format!("layers.{layer}.attention") } else { module.clone() };
                    let down = format!("{owner}.lora_A");
                    let up = format!("{module}.lora_B");
                    adapters.push(Adapter { layer, projection, down, up });
                }
            }
        }
        adapters
    }

    /// The rows of the head that learn beside the adapters, in ascending order of their tokens.
    pub(crate) fn token_rows(&self) -> Vec<TokenRow> {
        let has_rows = self.train.lora_rank > 0 && self.model.task.is_none();
        let tokens = self.train.trainable_tokens.iter().flatten().filter(|_| has_rows);
        let row = |&token| TokenRow {
            token,
            parameter: format!("{}.lora_row.{token}.weight", self.model.head_module()),
        };
        BTreeSet::from_iter(tokens).into_iter().map(row).collect()
    }

    /// Whether `train.trainable` matches the matrix that gives the logits.
    pub(crate) fn may_adapt_head(&self) -> bool {
        self.trainable_matcher()(&format!("{}.weight", self.model.head_module()))
    }

    pub(crate) fn lora_scale(&self) -> f64 {
        self.train.lora_alpha / self.train.lora_rank as f64
    }

    /// Refuses a pattern, a token or a LoRA target that names nothing in the model. This is apart from the other
    /// checks, since the data and the model that the run starts from may still change `[model]` after those.
    pub(crate) fn check_names(&self) -> Result<()> {
        let parameters = self.model.parameters();
        for pattern in &self.train.trainable {
            let matcher = WildMatch::new(pattern);
            if !parameters.iter().any(|parameter| matcher.matches(&parameter.name)) {
                refuse!(
                    "train.trainable has {:?}, which matches no weight. `*` stands for any part of a name, as in \
                     \"layers.0.*\", \"*.mlp.*\" or \"token_embedding.weight\"",
                    excerpt(pattern)
                );
            }
        }
        let vocab = self.model.vocab.unwrap_or(0);
        if let Some(TokenRow { token, .. }) =
            self.token_rows().pop().filter(|row| row.token as usize >= vocab)
        {
            refuse!("train.trainable_tokens has {token}, and the model has only the tokens below {vocab}");
        }
        let existing = || Projection::ALL.into_iter().filter(|&each| self.model.shape_of(each).is_some());
        for target in self.lora_targets().into_iter().filter(|_| self.train.lora_rank > 0) {
            if !existing().any(|projection| projection.is_named(target)) {
                refuse!(
                    "train.lora_targets has {:?}, which this model lacks. It has {}. PEFT's names for them will \
                     do, and so will all-linear",
                    excerpt(target),
                    Vec::from_iter(existing().map(Projection::name)).join(", ")
                );
            }
        }
        Ok(())
    }

    fn lora_targets(&self) -> Vec<&str> {
        let targets = self.train.lora_targets.as_ref().unwrap_or(&self.model.nearest_family().lora_targets);
        targets.iter().map(String::as_str).collect()
    }

    /// A function that tells whether `train.trainable` matches a weight's name.
    fn trainable_matcher(&self) -> impl Fn(&str) -> bool {
        let patterns = Vec::from_iter(self.train.trainable.iter().map(|pattern| WildMatch::new(pattern)));
        move |name| patterns.iter().any(|pattern| pattern.matches(name))
    }
}
