//! The families of pretrained models. A family is one architecture of Hugging Face `transformers`, and the TOML file of
//! its name in this folder describes it, for both import and export.
//!
//! A file has the fields of [`ModelFamily`]. With `like = "llama"`, it takes each field that it lacks from that file.
//! A *module* is what PyTorch calls so: an embedding, a projection or a norm.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Model, Positions, Projection, declare::choices};
use crate::graph::Pooling;

choices! {
    FamilyName { Gpt2, Llama, Qwen2, Qwen3, Bert, DistilBert, Roberta }
}

const FILES: [(FamilyName, &str); 7] = [
    (FamilyName::Gpt2, include_str!("gpt2.toml")),
    (FamilyName::Llama, include_str!("llama.toml")),
    (FamilyName::Qwen2, include_str!("qwen2.toml")),
    (FamilyName::Qwen3, include_str!("qwen3.toml")),
    (FamilyName::Bert, include_str!("bert.toml")),
    (FamilyName::DistilBert, include_str!("distilbert.toml")),
    (FamilyName::Roberta, include_str!("roberta.toml")),
];

pub static FAMILIES: LazyLock<[ModelFamily; FILES.len()]> = LazyLock::new(|| {
    FILES
        .map(|(name, _)| fields_of(name).try_into().expect("a family's file has the fields of `ModelFamily`"))
});

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelFamily {
    /// The `model_type` of its `config.json`.
    pub name: FamilyName,
    /// Its class that predicts the next token. An encoder has none.
    pub language_model: Option<String>,
    /// Its class that gives a whole text a class or a number.
    pub sequence_model: String,
    /// The start of the name of every tensor that is not part of a head.
    pub prefix: String,
    /// The name of the list of layers.
    pub layers: String,
    /// The projections that LoRA adapts by default.
    pub lora_targets: Vec<String>,
    /// Whether a layer's matrices are stored as inputs by outputs.
    #[serde(default)]
    pub transposes_projections: bool,
    /// The starts of the names of the tensors that only pretraining uses. They are not read.
    #[serde(default)]
    pub pretraining_tensors: Vec<String>,
    /// The token that pads a batch, unless the tokenizer's files name another.
    pub pad_token: Option<String>,
    /// Whether the first position has the row of the position embedding that follows the pad token's number.
    #[serde(default)]
    pub counts_positions_from_pad: bool,
    /// The keys of `[model]` that all of its models share.
    pub model: Map<String, Value>,
    /// The keys of `config.json` that set a key of `[model]`.
    pub keys: BTreeMap<String, FamilyKey>,
    /// Other keys of `config.json` that change what a model computes, each with the JSON of the one value that is
    /// implemented.
    #[serde(default)]
    pub only: BTreeMap<String, String>,
    /// Further keys for the `config.json` of an export.
    #[serde(default)]
    pub exported: Map<String, Value>,
    /// Its names for the modules outside the layers, by their names in a checkpoint.
    pub modules: BTreeMap<String, String>,
    /// Its names for the modules within a layer, by their names in a checkpoint.
    pub layer: BTreeMap<String, String>,
    pub head: FamilyHead,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FamilyKey {
    /// The key of `[model]`.
    pub sets: String,
    /// The value in `transformers` when the key is left out, unless that follows from other keys.
    pub default: Option<Value>,
}

/// The head of [`ModelFamily::sequence_model`].
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FamilyHead {
    pub pooling: Pooling,
    pub pooler: Option<Pooler>,
    /// The name of the projection to the logits.
    pub module: String,
}

/// A projection from width to width with a bias and an activation, between the pooling and the head's last projection.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pooler {
    pub module: String,
    pub activation: PoolerActivation,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PoolerActivation {
    Tanh,
    Relu,
}

fn fields_of(name: FamilyName) -> toml::Table {
    let (_, text) = FILES.iter().find(|(each, _)| *each == name).expect("every family has a file");
    let mut own: toml::Table = text.parse().expect("a family's file is TOML");
    let like = own.remove("like").map(|like| like.try_into().expect("`like` names a family"));
    let mut fields = like.map(fields_of).unwrap_or_default();
    fields.extend(own);
    fields.insert("name".into(), name.to_string().into());
    fields
}

impl FamilyName {
    pub fn family(self) -> &'static ModelFamily {
        FAMILIES.iter().find(|family| family.name == self).expect("every family has a file")
    }
}

impl std::fmt::Display for FamilyName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl ModelFamily {
    /// The name of a projection's module within a layer, if the family has that projection.
    pub fn projection(&self, projection: Projection) -> Option<&str> {
        self.layer.get(projection.name()).map(String::as_str)
    }

    /// Whether a model that has no head still has the pooler, which pretraining has then trained.
    pub fn has_pretrained_pooler(&self) -> bool {
        self.head.pooler.as_ref().is_some_and(|pooler| pooler.module.starts_with(&self.prefix))
    }

    /// Whether one module computes the queries, the keys and the values.
    pub fn joins_inputs(&self) -> bool {
        self.projection(Projection::Query) == self.projection(Projection::Key)
    }
}

impl Model {
    /// The family that `model.family` names, or else the one that the model's shape is nearest to.
    pub(crate) fn nearest_family(&self) -> &'static ModelFamily {
        let nearest = match self.positions {
            Positions::Rotary if self.qk_norm => FamilyName::Qwen3,
            Positions::Rotary if self.has_bias(Projection::Query) && !self.bias => FamilyName::Qwen2,
            Positions::Rotary => FamilyName::Llama,
            Positions::Learned if !self.post_norm => FamilyName::Gpt2,
            Positions::Learned if self.token_types > 0 => FamilyName::Bert,
            Positions::Learned => FamilyName::DistilBert,
        };
        self.family.unwrap_or(nearest).family()
    }
}
