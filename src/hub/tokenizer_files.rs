//! The files of an export that let `transformers` prompt a model as it was trained, and stop as it does.
//!
//! A model of characters has one token for each character. Its boundary is the token that starts and ends a line of
//! text, and ends a prompt.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::export::{Files, pretty};
use crate::{
    checkpoint::{Checkpoint, tensor_file::EncodedFile},
    config::{Data, DataFormat},
    data::{Subwords, Vocabulary},
};

/// A tokenizer has no empty token, so the boundary of a model of characters takes GPT-2's name for it.
const BOUNDARY: &str = "<|endoftext|>";

/// How a model of characters reads a conversation: a boundary on each side of every turn of the assistant, and a line
/// break between any other two turns.
const CHARACTER_CHAT_TEMPLATE: &str = "{% for message in messages %}\
    {{ eos_token if loop.first or 'assistant' in [message.role, loop.previtem.role] else '\\n' }}\
    {{ message.content }}{% endfor %}{{ eos_token }}";

pub fn files(checkpoint: &Checkpoint) -> Result<Files> {
    let Checkpoint { config, vocabulary, .. } = checkpoint;
    let tokenizer = match vocabulary.subwords() {
        Some(subwords) => subword_tokenizer(subwords, config.data.format)?,
        None => pretty(character_tokenizer(vocabulary, &config.data)),
    };
    let mut files =
        vec![("tokenizer.json", tokenizer), ("tokenizer_config.json", pretty(tokenizer_config(checkpoint)))];
    if config.model.task.is_none() {
        files.push(("generation_config.json", pretty(generation_config(checkpoint))));
    }
    Ok(files)
}

/// The token that pads a batch: the one that the tokenizer's files name, or the family's, or else the end token.
pub fn pad_token(Checkpoint { config, vocabulary, .. }: &Checkpoint) -> Option<u32> {
    let by_name = vocabulary.subwords().and_then(|subwords| {
        let own = subwords.settings.named.get("pad_token").and_then(Value::as_str);
        subwords.token_of(own.or(config.model.nearest_family().pad_token.as_deref())?)
    });
    by_name.or(vocabulary.end())
}

/// The value of `eos_token_id`: one number, or a list if the model has several stop tokens.
pub fn stop_ids(vocabulary: &Vocabulary) -> Value {
    let stops = vocabulary.stops();
    if stops.len() > 1 { stops.into() } else { stops.first().copied().into() }
}

fn generation_config(checkpoint: &Checkpoint) -> Value {
    let Checkpoint { config, vocabulary, .. } = checkpoint;
    let mut settings = json!({
        "bos_token_id": vocabulary.begin(),
        "eos_token_id": stop_ids(vocabulary),
        "pad_token_id": pad_token(checkpoint),
        // The model has no position past its context, and `generate` does not know that by itself.
        "max_length": config.model.context,
    });
    if vocabulary.subwords().is_none() && config.data.has_prompts() {
        // The prompt ends in a boundary, and `sample` never writes a second one straight after it.
        settings["min_new_tokens"] = 1.into();
    }
    settings
}

fn tokenizer_config(checkpoint: &Checkpoint) -> Value {
    let Checkpoint { config, vocabulary, .. } = checkpoint;
    let mut settings = json!({
        // This class takes `tokenizer.json` as it stands. GPT-2's or Llama's own class may rebuild it with other rules.
        "tokenizer_class": "PreTrainedTokenizerFast",
        // Generation goes on from the right end of each text. A head needs each text to start at the first position.
        "padding_side": if config.model.task.is_some() { "right" } else { "left" },
        "model_max_length": config.model.context,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": false,
    });
    match vocabulary.subwords() {
        Some(subwords) => {
            for (key, token) in &subwords.settings.named {
                settings[key] = token.clone();
            }
            if config.model.task.is_some() {
                settings["pad_token"] =
                    pad_token(checkpoint).and_then(|token| subwords.name_of(token)).into();
            }
            if config.data.chat == Some(true) && subwords.own_chat_template().is_none() {
                settings["chat_template"] = subwords.chat_template().into();
            } else if !subwords.settings.chat_template.is_null() {
                settings["chat_template"] = subwords.settings.chat_template.clone();
            }
        }
        None => {
            settings["bos_token"] = BOUNDARY.into();
            settings["eos_token"] = BOUNDARY.into();
            if config.data.chat == Some(true) {
                settings["chat_template"] = CHARACTER_CHAT_TEMPLATE.into();
            }
        }
    }
    if settings.get("pad_token").is_none() {
        settings["pad_token"] = settings["eos_token"].clone();
    }
    settings
}

/// The model's own `tokenizer.json`. If training put other special tokens around a text than that file does, the
/// file is changed to put those.
fn subword_tokenizer(subwords: &Subwords, format: DataFormat) -> Result<EncodedFile> {
    if subwords.adds_own_marks(format) {
        return Ok(subwords.json.clone().into_bytes().into());
    }
    let first =
        subwords.first_tokens(format).iter().filter_map(|&token| Some((token, subwords.name_of(token)?)));
    let mut tokenizer: Value = serde_json::from_str(&subwords.json)?;
    tokenizer["post_processor"] = post_processor(&Vec::from_iter(first), &[]);
    Ok(pretty(tokenizer))
}

fn character_tokenizer(vocabulary: &Vocabulary, data: &Data) -> Value {
    let mut texts = vocabulary.to_strings();
    texts[0] = BOUNDARY.into();
    let vocab: Map<String, Value> = texts.into_iter().zip((0..).map(Value::from)).collect();
    // A model that learnt separate lines has only ever seen text that follows a boundary, and a prompt ends in another.
    let boundary = [(Vocabulary::BOUNDARY, BOUNDARY.into())];
    let after: &[_] = if data.has_prompts() { &boundary } else { &[] };
    json!({
        "version": "1.0",
        "added_tokens": [{
            "id": Vocabulary::BOUNDARY, "content": BOUNDARY, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        }],
        "normalizer": { "type": "NFC" },
        "pre_tokenizer": { "type": "Split", "pattern": { "Regex": "[\\s\\S]" }, "behavior": "Isolated", "invert": false },
        "post_processor": (data.format == DataFormat::Lines).then(|| post_processor(&boundary, after)),
        "decoder": { "type": "Fuse" },
        // The unknown token is left out of the vocabulary, so a symbol that the model lacks is an error.
        "model": { "type": "WordLevel", "vocab": vocab, "unk_token": "[UNK]" },
    })
}

/// The part of a `tokenizer.json` that puts these tokens, each an id with its text, `before` and `after` a text.
fn post_processor(before: &[(u32, String)], after: &[(u32, String)]) -> Value {
    let marks = |tokens: &[(u32, String)]| {
        Vec::from_iter(tokens.iter().map(|(_, name)| json!({ "SpecialToken": { "id": name, "type_id": 0 } })))
    };
    let text = |id: &str| vec![json!({ "Sequence": { "id": id, "type_id": 0 } })];
    let definition = |(token, name): &(u32, String)| {
        (name.clone(), json!({ "id": name, "ids": [token], "tokens": [name] }))
    };
    let single = [marks(before), text("A"), marks(after)].concat();
    let pair = [marks(before), text("A"), marks(before), text("B")].concat();
    json!({
        "type": "TemplateProcessing",
        "single": single,
        "pair": pair,
        "special_tokens": Map::from_iter(before.iter().chain(after).map(definition)),
    })
}
