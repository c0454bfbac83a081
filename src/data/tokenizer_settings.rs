//! What the files beside a `tokenizer.json` say: the special tokens, the stop tokens and the chat template.

use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokenizers::Tokenizer;

use crate::{files, text};

const MAX_TEMPLATE_BYTES: u64 = 1 << 20;

/// The spellings to look for in a tokenizer whose files do not name its begin and end tokens.
const USUAL_BEGIN_TOKENS: [&str; 5] = ["<s>", "<|begin_of_text|>", "<bos>", "[BOS]", "<|endoftext|>"];
const USUAL_END_TOKENS: [&str; 5] = ["</s>", "<|end_of_text|>", "<eos>", "[EOS]", "<|endoftext|>"];

/// The keys of `tokenizer_config.json` that hold several special tokens. Versions of `transformers` differ in
/// which of the two they write.
const TOKEN_LISTS: [&str; 2] = ["additional_special_tokens", "extra_special_tokens"];

/// A checkpoint stores this as JSON. A checkpoint of file format 2 has only `begin` and `end`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TokenizerSettings {
    /// The token that an unprompted sample starts from.
    pub begin: Option<u32>,
    /// The stop token with which tapegrad ends each line of training text, and each answer to a prompt.
    pub end: Option<u32>,
    /// The other tokens at which generation stops.
    pub other_stops: Vec<u32>,
    /// The text of the special tokens, under their keys in `tokenizer_config.json`, such as `unk_token`.
    pub named: Map<String, Value>,
    /// As in `tokenizer_config.json`: a Jinja template, a list of templates with their names, or null.
    pub chat_template: Value,
}

impl TokenizerSettings {
    /// The files that [`Self::read`] looks for. A model may lack any of them.
    pub const FILES: [&str; 5] = [
        "tokenizer_config.json",
        "special_tokens_map.json",
        "chat_template.jinja",
        "generation_config.json",
        "config.json",
    ];

    /// Reads the files beside the `tokenizer.json` at `path`, with the precedence that `transformers` gives them.
    pub(super) fn read(path: &Path, tokenizer: &Tokenizer) -> Result<Self> {
        let [tokenizer_config, special_tokens_map, template_file, generation_config, model_config] =
            Self::FILES.map(|name| path.with_file_name(name));
        let tokenizer_config = read_json_if_present(&tokenizer_config)?;
        let generation_config = read_json_if_present(&generation_config)?;
        let model_config = read_json_if_present(&model_config)?;

        let mut named = named_tokens(&read_json_if_present(&special_tokens_map)?);
        named.extend(named_tokens(&tokenizer_config));

        // The model's own files give its tokens by number, and may give several.
        let numbered = |key: &str| -> Vec<u32> {
            let stated =
                if generation_config[key].is_null() { &model_config[key] } else { &generation_config[key] };
            let numbers = stated.as_array().map_or(std::slice::from_ref(stated), Vec::as_slice);
            let tokens = numbers.iter().filter_map(|number| u32::try_from(number.as_u64()?).ok());
            tokens.filter(|&token| tokenizer.id_to_token(token).is_some()).collect()
        };
        let find = |key: &str, usual: [&str; 5]| {
            let by_name = named.get(key).and_then(|name| tokenizer.token_to_id(name.as_str()?));
            let by_number = numbered(&format!("{key}_id")).first().copied();
            by_name.or(by_number).or_else(|| usual.into_iter().find_map(|name| tokenizer.token_to_id(name)))
        };
        let begin = find("bos_token", USUAL_BEGIN_TOKENS);
        let tokenizer_end = find("eos_token", USUAL_END_TOKENS);

        // `generate` in `transformers` stops only at the model's own stop tokens, so a LoRA adapter must learn to end
        // with one of them.
        let model_stops = numbered("eos_token_id");
        let end = tokenizer_end.filter(|end| model_stops.contains(end));
        let end = end.or(model_stops.first().copied()).or(tokenizer_end);
        let other_stops =
            model_stops.into_iter().chain(tokenizer_end).filter(|&stop| Some(stop) != end).collect();

        let chat_template = if template_file.exists() {
            let bytes = files::read(&template_file, MAX_TEMPLATE_BYTES, "chat template")?;
            let template = String::from_utf8(bytes);
            template.with_context(|| format!("{} is not text in UTF-8", template_file.display()))?.into()
        } else {
            tokenizer_config["chat_template"].clone()
        };

        let mut settings = Self { begin, end, other_stops, named, chat_template };
        settings.name_added_tokens(tokenizer);
        Ok(settings)
    }

    /// Every token at which generation stops, with `end` first.
    pub fn stops(&self) -> Vec<u32> {
        self.end.into_iter().chain(self.other_stops.iter().copied()).collect()
    }

    /// Gives `begin` and `end` a name if the files gave them none, since a chat template and an export refer to
    /// them by name. An ordinary token gets no name: `transformers` would then split text wherever it is spelt.
    pub(super) fn name_added_tokens(&mut self, tokenizer: &Tokenizer) {
        let added = tokenizer.get_added_tokens_decoder();
        for (key, token) in [("bos_token", self.begin), ("eos_token", self.end)] {
            if let Some(added) = token.and_then(|token| added.get(&token)) {
                self.named.entry(key).or_insert(added.content.clone().into());
            }
        }
    }
}

fn read_json_if_present(path: &Path) -> Result<Value> {
    if path.exists() { text::read_json(path) } else { Ok(Value::Null) }
}

/// The entries of a file that name special tokens. Its other entries are dropped, since some are local paths.
fn named_tokens(file: &Value) -> Map<String, Value> {
    // A token is given as its text, or as an object that has the text under `content`.
    let text_of = |token: &Value| token.as_str().or(token["content"].as_str()).map(Value::from);
    let entry = |(key, value): (&String, &Value)| {
        if TOKEN_LISTS.contains(&key.as_str()) {
            // Every version of `transformers` reads the first spelling.
            return Some((TOKEN_LISTS[0].into(), value.as_array()?.iter().filter_map(text_of).collect()));
        }
        Some((key.clone(), text_of(value).filter(|_| key.ends_with("_token"))?))
    };
    file.as_object().into_iter().flatten().filter_map(entry).collect()
}
