//! A checkpoint as the files that Hugging Face `transformers` loads.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{adapter, settings};
use crate::{
    checkpoint::{Checkpoint, tensor_file},
    config::{DataFormat, Model},
    numerics::Values,
};

/// A tokenizer has no empty token, so the boundary takes GPT-2's name for it.
const BOUNDARY: &str = "<|endoftext|>";

/// Each file's name and contents.
pub type Files = Vec<(&'static str, Vec<u8>)>;

/// A PEFT adapter if the checkpoint has LoRA, and otherwise the whole model.
pub fn export(checkpoint: &Checkpoint) -> Result<Files> {
    let family = settings::family_of(&checkpoint.config.model)?;
    if checkpoint.config.train.lora_rank > 0 {
        return adapter::files(checkpoint, family);
    }
    let (mut model, vocabulary) = (checkpoint.config.model.clone(), &checkpoint.vocabulary);
    let subwords = vocabulary.subwords();
    if subwords.is_none() {
        // The tokenizer could not spell the spare tokens of a larger `model.vocab`.
        model = Model { vocab: Some(vocabulary.size()), ..model };
    }
    let joined = family.links(&model).into_iter().map(|link| {
        let (shape, values) = (link.their_shape(), link.join(|name| &checkpoint.tensors[name]));
        (link.theirs, shape, values)
    });
    let tensors = Vec::from_iter(joined);
    let (begin, end, mut config) = (vocabulary.begin(), vocabulary.end(), settings::json_of(&model));
    (config["bos_token_id"], config["eos_token_id"]) = (begin.into(), end.into());
    let is_single = tensors.iter().all(|(_, _, values)| values.fits_single());
    config["dtype"] = if is_single { "float32" } else { "float64" }.into();

    // The model has no position past its context, and `generate` does not know that by itself.
    let generation_config = json!({ "bos_token_id": begin, "eos_token_id": end, "pad_token_id": end, "max_length": model.context });
    let name_of =
        |token: Option<u32>| subwords.map_or(Some(BOUNDARY.into()), |subwords| subwords.name_of(token?));
    let tokenizer_config = json!({
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": name_of(begin),
        "eos_token": name_of(end),
        "pad_token": name_of(end),
        // Generation goes on from the right end of each text.
        "padding_side": "left",
        "model_max_length": model.context,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": false,
    });
    let tokenizer =
        subwords.map_or_else(|| pretty(character_tokenizer(checkpoint)), |own| own.json.clone().into());
    Ok(vec![
        ("config.json", pretty(config)),
        ("model.safetensors", for_pytorch(&tensors)),
        ("tokenizer.json", tokenizer),
        ("tokenizer_config.json", pretty(tokenizer_config)),
        ("generation_config.json", pretty(generation_config)),
    ])
}

pub(super) fn pretty(value: Value) -> Vec<u8> {
    format!("{value:#}\n").into_bytes()
}

/// Each tensor is a name, a shape and values.
pub(super) fn for_pytorch(tensors: &[(String, Vec<usize>, Values)]) -> Vec<u8> {
    let views = tensors.iter().map(|(name, shape, values)| (&**name, &**shape, values));
    tensor_file::encode(&[("format", "pt".into())], views)
}

fn character_tokenizer(checkpoint: &Checkpoint) -> Value {
    let mut texts = checkpoint.vocabulary.to_strings();
    texts[0] = BOUNDARY.into();
    let vocab: Map<String, Value> = texts.into_iter().zip((0..).map(Value::from)).collect();
    // A model of lines has only ever seen text that follows a boundary, and a prompt ends in another.
    let start = json!({ "SpecialToken": { "id": BOUNDARY, "type_id": 0 } });
    let sequence = |id| json!({ "Sequence": { "id": id, "type_id": 0 } });
    let mut single = vec![start.clone(), sequence("A")];
    single.extend(checkpoint.config.data.has_prompts().then(|| start.clone()));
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
    use crate::checkpoint::example as checkpoint;

    #[test]
    fn query_key_and_value_are_joined_and_transposed() {
        let checkpoint = checkpoint("gpt2-mini");
        let file = tensor_file::decode(&export(&checkpoint).unwrap()[1].1, |_| true).unwrap();
        let joined = "transformer.h.1.attn.c_attn.weight";
        assert_eq!(file.shapes[joined], [8, 24]);
        let (input, output) = (3, 2);
        let key = checkpoint.tensors["layers.1.attention.key.weight"].get(output * 8 + input);
        assert_eq!(file.values[joined].get(input * 24 + 8 + output), key);
    }

    #[test]
    fn every_weight_is_exported_but_those_of_spare_tokens() {
        let checkpoint = checkpoint("gpt2-mini");
        let files = export(&checkpoint).unwrap();
        let config: Value = serde_json::from_slice(&files[0].1).unwrap();
        assert_eq!((checkpoint.config.model.vocab, config["vocab_size"].as_u64()), (Some(5), Some(4)));
        let values = tensor_file::decode(&files[1].1, |_| true).unwrap().values;
        assert_eq!(
            values["transformer.wte.weight"],
            checkpoint.tensors["token_embedding.weight"].picked(0..32)
        );
        assert_eq!(
            values.values().map(Values::len).sum::<usize>() as u64,
            checkpoint.config.model.parameter_count() - 8
        );
    }
}
