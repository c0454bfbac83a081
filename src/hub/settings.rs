//! Converts between Hugging Face's `config.json` and the `[model]` table, as the model's family says.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{config_json::ConfigJson, rope};
use crate::{
    config::{Activation, FAMILIES, Model, ModelFamily, Positions},
    error::refuse,
    text::excerpt,
};

/// Keys that change what a model of any family computes, each with the one value that is implemented.
const ONLY_VALUES: [(&str, &str); 5] = [
    ("quantization_config", "null"),
    ("add_cross_attention", "false"),
    ("pruned_heads", "{}"),
    ("is_encoder_decoder", "false"),
    ("auto_map", "null"),
];

/// The names of activations in `transformers`. An export has the first name of its activation.
const ACTIVATIONS: [(&str, Activation); 7] = [
    ("gelu_new", Activation::Gelu),
    ("gelu_pytorch_tanh", Activation::Gelu),
    ("gelu_fast", Activation::Gelu),
    ("gelu", Activation::ExactGelu),
    ("relu", Activation::Relu),
    ("silu", Activation::Swiglu),
    ("swish", Activation::Swiglu),
];

/// An MLP whose width is not stated is this many times as wide as the model.
const USUAL_MLP_RATIO: usize = 4;

/// The family of a `config.json`.
pub fn family_named(settings: ConfigJson) -> Result<&'static ModelFamily> {
    let name: String = settings.get("model_type")?.unwrap_or("unstated".into());
    FAMILIES.iter().find(|family| family.name.to_string() == name).with_context(|| {
        let names = Vec::from_iter(FAMILIES.iter().map(|family| family.name.to_string()));
        format!("its model_type is {}, and only these are implemented: {}", excerpt(&name), names.join(", "))
    })
}

/// The model of a `config.json`, at its longest context.
pub fn model_of(family: &ModelFamily, settings: ConfigJson) -> Result<Model> {
    let own_values = family.only.iter().map(|(key, only)| (&**key, &**only));
    ONLY_VALUES.into_iter().chain(own_values).try_for_each(|(key, only)| settings.require_only(key, only))?;

    let mut table = Value::from(family.model.clone());
    for (key, meaning) in &family.keys {
        let Some(mut value) = settings.get(key)?.or(meaning.default.clone()) else { continue };
        if meaning.sets == "activation" {
            value = json!(activation_named(family, key, &value)?);
        }
        table[&meaning.sets] = value;
        // The table is read after each key, so that a message can name the key that has the wrong type.
        Model::deserialize(&table).with_context(|| settings.unusable(key))?;
    }
    let mut model = Model::deserialize(&table)?;
    if table["mlp_width"].is_null() {
        model.mlp_width = model.width.saturating_mul(USUAL_MLP_RATIO);
    }
    if model.positions == Positions::Rotary {
        rope::read(settings, &mut model)?;
    }
    Ok(Model { family: Some(family.name), ..model.simplified() })
}

/// The activations that a model of `family` may have, with their names. Only SiLU is implemented in an MLP that has a
/// gate, and only there.
fn activations_of(family: &ModelFamily) -> impl Iterator<Item = (&'static str, Activation)> + use<> {
    let has_gate = family.layer.contains_key("mlp.gate");
    ACTIVATIONS.into_iter().filter(move |&(_, activation)| (activation == Activation::Swiglu) == has_gate)
}

fn activation_named(family: &ModelFamily, key: &str, name: &Value) -> Result<Activation> {
    let Some((_, activation)) = activations_of(family).find(|(known, _)| name == known) else {
        let names = Vec::from_iter(activations_of(family).map(|(name, _)| name));
        bail!(
            "its {key} is {}, and only these are implemented: {}",
            excerpt(&name.to_string()),
            names.join(", ")
        );
    };
    Ok(activation)
}

/// The keys of a `config.json` that follow from the model. If the family cannot express the model, the refusal lists
/// the settings that stand in the way.
pub fn json_of(family: &ModelFamily, model: &Model) -> Result<Value> {
    let table = json!(model.spelt_out());
    let mut settings = Value::from(family.exported.clone());
    settings["model_type"] = json!(family.name);
    for (key, meaning) in &family.keys {
        settings[key] = match &*meaning.sets {
            "activation" => json!(
                activations_of(family).find(|(_, each)| *each == model.activation).map(|(name, _)| name)
            ),
            other => table[other].clone(),
        };
    }
    if model.positions == Positions::Rotary {
        rope::write(model, &mut settings);
    }

    let mut read_back = model_of(family, ConfigJson(&settings))?.with_head_of(model);
    read_back.family = model.family;
    if model.task.is_some() {
        // The key makes no difference to a model that predicts no tokens.
        read_back.tie_embeddings = model.tie_embeddings;
    }
    let changes = model.simplified().changes_to(&read_back);
    if !changes.is_empty() {
        refuse!(
            "only a model with the shape of a family of transformers can be exported, and the nearest is {}. Train one \
             from the preset gpt2-mini or llama-mini, or with:\n  {}",
            family.name,
            changes.join("\n  ")
        );
    }
    Ok(settings)
}
