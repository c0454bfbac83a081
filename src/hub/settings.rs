//! Converts between Hugging Face's `config.json` and the `[model]` table.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::names::Architecture;
use crate::{
    config::{Activation, Model, ModelKind, Norm, Positions},
    error::refuse,
    text::excerpt,
};

/// Keys that change what a model computes, each with the one value that is implemented.
const ONLY_VALUES: [(&str, &str); 10] = [
    ("quantization_config", "null"),
    ("add_cross_attention", "false"),
    ("pruned_heads", "{}"),
    ("scale_attn_weights", "true"),
    ("scale_attn_by_inverse_layer_idx", "false"),
    ("rope_interleaved", "false"),
    ("partial_rotary_factor", "1"),
    ("sliding_window", "null"),
    ("is_encoder_decoder", "false"),
    ("auto_map", "null"),
];

/// The keys of a `config.json`, or of an object inside one.
struct ConfigJson<'a>(&'a Value);

impl ConfigJson<'_> {
    fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = &self.0[key];
        Option::deserialize(value)
            .with_context(|| format!("its {key} cannot be {}", excerpt(&value.to_string())))
    }

    /// Callers give the `default` that `transformers` has for the key.
    fn get<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.optional(key)?.unwrap_or(default))
    }

    fn require_implemented(&self) -> Result<()> {
        for (key, only) in ONLY_VALUES {
            let value = &self.0[key];
            let is_usual = value.is_null() || value.to_string().trim_end_matches(".0") == only;
            ensure!(is_usual, "its {key} is {}, and only {only} is implemented", excerpt(&value.to_string()));
        }
        Ok(())
    }
}

/// The model of a `config.json`, at its longest context.
pub fn model_of(json: &Value) -> Result<Model> {
    let settings = ConfigJson(json);
    let model = match settings.get("model_type", String::from("unstated"))?.as_str() {
        "gpt2" => gpt2(&settings)?,
        "llama" => llama(&settings)?,
        other => bail!("its model_type is {}, and only gpt2 and llama are implemented", excerpt(other)),
    };
    settings.require_implemented()?;
    Ok(model)
}

fn gpt2(settings: &ConfigJson) -> Result<Model> {
    let activation = match settings.get("activation_function", String::from("gelu_new"))?.as_str() {
        "gelu_new" | "gelu_pytorch_tanh" | "gelu_fast" => Activation::Gelu,
        "relu" => Activation::Relu,
        other => {
            bail!("its activation_function is {}, and only gelu_new and relu are implemented", excerpt(other))
        }
    };
    let width: usize = settings.get("n_embd", 768)?;
    Ok(Model {
        vocab: Some(settings.get("vocab_size", 50_257)?),
        context: settings.get("n_positions", 1024)?,
        width,
        heads: settings.get("n_head", 12)?,
        layers: settings.get("n_layer", 12)?,
        mlp_width: settings.get("n_inner", width.saturating_mul(4))?,
        activation,
        norm: Norm::LayerNorm,
        norm_epsilon: settings.get("layer_norm_epsilon", 1e-5)?,
        bias: true,
        tie_embeddings: settings.get("tie_word_embeddings", true)?,
        ..common_to_both_families()
    })
}

fn llama(settings: &ConfigJson) -> Result<Model> {
    let activation = settings.get("hidden_act", String::from("silu"))?;
    ensure!(
        ["silu", "swish"].contains(&&*activation),
        "its hidden_act is {:?}, and only silu is implemented",
        excerpt(&activation)
    );
    let width: usize = settings.get("hidden_size", 4096)?;
    let heads: usize = settings.get("num_attention_heads", 32)?;
    let head_width: Option<usize> = settings.optional("head_dim")?;
    ensure!(
        head_width.is_none_or(|head_width| head_width.checked_mul(heads) == Some(width)),
        "its head_dim is not hidden_size over num_attention_heads, which is not implemented"
    );
    let bias = settings.get("attention_bias", false)?;
    ensure!(
        bias == settings.get("mlp_bias", false)?,
        "only one of its attention_bias and mlp_bias is set, which is not implemented"
    );

    let mut rope_theta = settings.get("rope_theta", 10_000.0)?;
    // Version 4 of `transformers` has the first of these objects, and version 5 the second.
    for key in ["rope_scaling", "rope_parameters"].into_iter().filter(|&key| !settings.0[key].is_null()) {
        let rope = ConfigJson(&settings.0[key]);
        let kind = rope.get("rope_type", rope.get("type", String::from("default"))?)?;
        ensure!(
            kind == "default",
            "its {key} asks for {} scaling, and scaled RoPE is not implemented",
            excerpt(&kind)
        );
        rope.require_implemented()?;
        rope_theta = rope.get("rope_theta", rope_theta)?;
    }
    Ok(Model {
        vocab: Some(settings.get("vocab_size", 32_000)?),
        context: settings.get("max_position_embeddings", 2048)?,
        width,
        heads,
        kv_heads: settings.optional("num_key_value_heads")?.filter(|&shared| shared != heads),
        layers: settings.get("num_hidden_layers", 32)?,
        mlp_width: settings.get("intermediate_size", 11_008)?,
        activation: Activation::Swiglu,
        positions: Positions::Rotary,
        rope_theta,
        norm: Norm::RmsNorm,
        norm_epsilon: settings.get("rms_norm_eps", 1e-6)?,
        bias,
        tie_embeddings: settings.get("tie_word_embeddings", false)?,
        ..common_to_both_families()
    })
}

/// GPT-2 and Llama both have norms with gains, one of them before the head, and none after the embedding.
fn common_to_both_families() -> Model {
    Model { norm_affine: true, embedding_norm: false, final_norm: true, ..Model::default() }
}

/// The family, GPT-2 or Llama, that can express `model`. If neither can, the refusal lists the settings that stand in
/// the way.
pub fn family_of(model: &Model) -> Result<Architecture> {
    let family = Architecture::of(model);
    let is_llama = family == Architecture::Llama;
    let needs = [
        (model.kind == ModelKind::Decoder, "model.kind = \"decoder\""),
        (is_llama || model.activation != Activation::Swiglu, "model.activation = \"gelu\""),
        (!is_llama || model.activation == Activation::Swiglu, "model.activation = \"swiglu\""),
        (is_llama || model.norm == Norm::LayerNorm, "model.norm = \"layernorm\""),
        (!is_llama || model.norm == Norm::RmsNorm, "model.norm = \"rmsnorm\""),
        (model.norm_affine, "model.norm_affine = true"),
        (!model.embedding_norm, "model.embedding_norm = false"),
        (model.final_norm, "model.final_norm = true"),
        (is_llama || model.bias, "model.bias = true"),
        (is_llama || model.kv_width() == model.width, "model.kv_heads = \"auto\""),
    ];
    let unmet: Vec<&str> = needs.iter().filter(|(is_met, _)| !is_met).map(|(_, need)| *need).collect();
    if !unmet.is_empty() {
        refuse!(
            "only a GPT-2-shaped or Llama-shaped model can be exported. Train one from the preset gpt2-mini or \
             llama-mini, or with:\n  {}",
            unmet.join("\n  ")
        );
    }
    Ok(family)
}

/// The keys of a `config.json` that follow from the model.
pub fn json_of(model: &Model) -> Value {
    match Architecture::of(model) {
        Architecture::Gpt2 => json!({
            "model_type": "gpt2",
            "architectures": ["GPT2LMHeadModel"],
            "vocab_size": model.vocab,
            "n_positions": model.context,
            "n_embd": model.width,
            "n_head": model.heads,
            "n_layer": model.layers,
            "n_inner": model.mlp_width,
            "activation_function": if model.activation == Activation::Relu { "relu" } else { "gelu_new" },
            "layer_norm_epsilon": model.norm_epsilon,
            "attn_pdrop": 0.0,
            "embd_pdrop": 0.0,
            "resid_pdrop": 0.0,
            "tie_word_embeddings": model.tie_embeddings,
        }),
        Architecture::Llama => json!({
            "model_type": "llama",
            "architectures": ["LlamaForCausalLM"],
            "vocab_size": model.vocab,
            "max_position_embeddings": model.context,
            "hidden_size": model.width,
            "num_attention_heads": model.heads,
            "num_key_value_heads": model.kv_heads.unwrap_or(model.heads),
            "num_hidden_layers": model.layers,
            "intermediate_size": model.mlp_width,
            "hidden_act": "silu",
            "rope_theta": model.rope_theta,
            "rms_norm_eps": model.norm_epsilon,
            "attention_bias": model.bias,
            "mlp_bias": model.bias,
            "tie_word_embeddings": model.tie_embeddings,
        }),
    }
}
