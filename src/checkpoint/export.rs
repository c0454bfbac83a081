//! A GPT-2-shaped checkpoint as the files that Hugging Face `transformers` loads.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{Checkpoint, format::weight_shapes, tensor_file};
use crate::{
    config::{Activation, DataFormat, Model, ModelKind, Norm},
    error::refuse,
};

/// A tokenizer has no empty token, so the boundary takes GPT-2's name for it.
const BOUNDARY: &str = "<|endoftext|>";
const NORM_EPSILON: f64 = 1e-5;

/// Each file's name and contents.
pub fn export(checkpoint: &Checkpoint) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let model = &checkpoint.config.model;
    require_gpt2(model)?;
    let tensors = gpt2_tensors(checkpoint);
    let is_f32 = tensors.iter().all(|(_, _, values)| tensor_file::fits_f32(values));
    let config = json!({
        "model_type": "gpt2",
        "architectures": ["GPT2LMHeadModel"],
        "vocab_size": checkpoint.vocabulary.size(),
        "n_positions": model.context,
        "n_embd": model.width,
        "n_head": model.heads,
        "n_layer": model.layers,
        "n_inner": model.mlp_width,
        "activation_function": "gelu_new",
        "layer_norm_epsilon": NORM_EPSILON,
        "attn_pdrop": 0.0,
        "embd_pdrop": 0.0,
        "resid_pdrop": 0.0,
        "bos_token_id": 0,
        "eos_token_id": 0,
        "tie_word_embeddings": true,
        "dtype": if is_f32 { "float32" } else { "float64" },
    });
    // The model has no position past its context, and `generate` does not know that by itself.
    let generation_config =
        json!({ "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0, "max_length": model.context });
    let tokenizer_config = json!({
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": BOUNDARY,
        "eos_token": BOUNDARY,
        "pad_token": BOUNDARY,
        // Generation goes on from the right end of each text.
        "padding_side": "left",
        "model_max_length": model.context,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": false,
    });
    let views = tensors.iter().map(|(name, shape, values)| (&**name, &**shape, &**values));
    let pretty = |value: Value| format!("{value:#}\n").into_bytes();
    Ok(vec![
        ("config.json", pretty(config)),
        ("model.safetensors", tensor_file::encode(&[("format", "pt".into())], views)),
        ("tokenizer.json", pretty(tokenizer(checkpoint))),
        ("tokenizer_config.json", pretty(tokenizer_config)),
        ("generation_config.json", pretty(generation_config)),
    ])
}

fn require_gpt2(model: &Model) -> Result<()> {
    let needs = [
        (model.kind == ModelKind::Decoder, "model.kind = \"decoder\""),
        (model.activation == Activation::Gelu, "model.activation = \"gelu\""),
        (model.norm == Norm::LayerNorm, "model.norm = \"layernorm\""),
        (model.norm_affine, "model.norm_affine = true"),
        (!model.embedding_norm, "model.embedding_norm = false"),
        (model.final_norm, "model.final_norm = true"),
        (model.bias, "model.bias = true"),
        (model.tie_embeddings, "model.tie_embeddings = true"),
    ];
    let unmet: Vec<&str> = needs.iter().filter(|(is_met, _)| !is_met).map(|(_, need)| *need).collect();
    if !unmet.is_empty() {
        refuse!(
            "only a GPT-2-shaped model can be exported. Train one from the preset gpt2-mini, or with:\n  {}",
            unmet.join("\n  ")
        );
    }
    Ok(())
}

fn gpt2_tensors(checkpoint: &Checkpoint) -> Vec<(String, Vec<usize>, Vec<f64>)> {
    let shapes = weight_shapes(&checkpoint.config.model);
    let mut tensors = Vec::new();
    // Stacks the rows of `sources`. GPT-2 keeps a projection's matrix as inputs by outputs.
    let mut add = |name: &str, sources: &[String], is_projection: bool| {
        for part in ["weight", "bias"] {
            let sources: Vec<String> = sources.iter().map(|source| format!("{source}.{part}")).collect();
            let Some(mut shape) = shapes.get(&sources[0]).cloned() else { continue };
            shape[0] *= sources.len();
            let mut values: Vec<f64> =
                sources.iter().flat_map(|source| &checkpoint.tensors[source]).copied().collect();
            if name == "wte" {
                // The tokenizer could not spell the spare tokens of a larger `model.vocab`.
                shape[0] = checkpoint.vocabulary.size();
                values.truncate(shape.iter().product());
            }
            if let (true, &[rows, columns]) = (is_projection, &shape[..]) {
                values =
                    (0..values.len()).map(|index| values[index % rows * columns + index / rows]).collect();
                shape.reverse();
            }
            tensors.push((format!("transformer.{name}.{part}"), shape, values));
        }
    };
    for (name, source) in [("wte", "token_embedding"), ("wpe", "position_embedding"), ("ln_f", "final_norm")]
    {
        add(name, &[source.into()], false);
    }
    let modules: [(&str, &[&str]); 6] = [
        ("ln_1", &["attention_norm"]),
        ("attn.c_attn", &["attention.query", "attention.key", "attention.value"]),
        ("attn.c_proj", &["attention.output"]),
        ("ln_2", &["mlp_norm"]),
        ("mlp.c_fc", &["mlp.up"]),
        ("mlp.c_proj", &["mlp.down"]),
    ];
    for layer in 0..checkpoint.config.model.layers {
        for (name, sources) in modules {
            let sources: Vec<String> =
                sources.iter().map(|source| format!("layers.{layer}.{source}")).collect();
            add(&format!("h.{layer}.{name}"), &sources, true);
        }
    }
    tensors
}

fn tokenizer(checkpoint: &Checkpoint) -> Value {
    let mut texts = checkpoint.vocabulary.to_strings();
    texts[0] = BOUNDARY.into();
    let vocab: Map<String, Value> = texts.into_iter().zip((0..).map(Value::from)).collect();
    // A model of lines has only ever seen text that follows a boundary, and a prompt ends in another.
    let start = json!({ "SpecialToken": { "id": BOUNDARY, "type_id": 0 } });
    let sequence = |id| json!({ "Sequence": { "id": id, "type_id": 0 } });
    let mut single = vec![start.clone(), sequence("A")];
    single.extend(checkpoint.config.data.prompt_column.is_some().then(|| start.clone()));
    let add_boundary = (checkpoint.config.data.format == DataFormat::Lines).then(|| {
        json!({
            "type": "TemplateProcessing",
            "single": single,
            "pair": [start, sequence("A"), start, sequence("B")],
            "special_tokens": { BOUNDARY: { "id": BOUNDARY, "ids": [0], "tokens": [BOUNDARY] } },
        })
    });
    json!({
        "version": "1.0",
        "added_tokens": [{
            "id": 0, "content": BOUNDARY, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        }],
        "normalizer": { "type": "NFC" },
        "pre_tokenizer": { "type": "Split", "pattern": { "Regex": "[\\s\\S]" }, "behavior": "Isolated", "invert": false },
        "post_processor": add_boundary,
        "decoder": { "type": "Fuse" },
        // The unknown token is left out of the vocabulary, so a symbol that the model lacks is an error.
        "model": { "type": "WordLevel", "vocab": vocab, "unk_token": "[UNK]" },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::format::tests::checkpoint;

    #[test]
    fn query_key_and_value_are_joined_and_transposed() {
        let checkpoint = checkpoint("gpt2-mini");
        let file = tensor_file::decode(&export(&checkpoint).unwrap()[1].1).unwrap();
        let joined = "transformer.h.1.attn.c_attn.weight";
        assert_eq!(file.shapes[joined], [4, 12]);
        let (input, output) = (3, 2);
        let key = checkpoint.tensors["layers.1.attention.key.weight"][output * 4 + input];
        assert_eq!(file.values[joined][input * 12 + 4 + output], key);
    }

    #[test]
    fn every_weight_is_exported_but_those_of_spare_tokens() {
        let checkpoint = checkpoint("gpt2-mini");
        let files = export(&checkpoint).unwrap();
        let config: Value = serde_json::from_slice(&files[0].1).unwrap();
        assert_eq!((checkpoint.config.model.vocab, config["vocab_size"].as_u64()), (Some(5), Some(4)));
        let values = tensor_file::decode(&files[1].1).unwrap().values;
        assert_eq!(values["transformer.wte.weight"], checkpoint.tensors["token_embedding.weight"][..16]);
        assert_eq!(values.values().flatten().count() as u64, checkpoint.config.model.parameter_count() - 4);
    }
}
