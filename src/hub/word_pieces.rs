//! Makes a `tokenizer.json` of BERT's `vocab.txt`, which is all that some older models have. The file lists a token on
//! each line, and `tokenizer_config.json` has the few options.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::config_json::ConfigJson;
use crate::{data::Subwords, files};

const MAX_BYTES: u64 = 64 << 20;
/// The keys that name BERT's special tokens, with their defaults in `transformers`.
const SPECIAL_TOKENS: [(&str, &str); 5] = [
    ("unk_token", "[UNK]"),
    ("cls_token", "[CLS]"),
    ("sep_token", "[SEP]"),
    ("pad_token", "[PAD]"),
    ("mask_token", "[MASK]"),
];
/// A word of more characters than this is the unknown token.
const LONGEST_WORD: usize = 100;

/// The tokenizer of the `vocab.txt` at `path`, as `BertTokenizer` builds it with these `options`.
pub fn read(path: &Path, options: ConfigJson) -> Result<Subwords> {
    // `text::read` would normalise the file, and so merge tokens that differ only in their accents' form.
    let text = String::from_utf8(files::read(path, MAX_BYTES, "vocabulary")?)
        .context("its vocab.txt is not UTF-8")?;
    let lines = text.trim_start_matches('\u{feff}').lines();
    let vocab = Map::from_iter(lines.enumerate().map(|(id, token)| (token.into(), id.into())));

    // A token is given as its text, or as an object that has the text under `content`.
    let names = SPECIAL_TOKENS.map(|(key, default)| {
        options.0[key].as_str().or(options.0[key]["content"].as_str()).unwrap_or(default)
    });
    let [unknown, first, separator, ..] = names;
    let with_id = |name: &str| -> Result<Value> {
        Ok(json!([name, vocab.get(name).with_context(|| format!("its vocab.txt lacks the token {name}"))?]))
    };
    let special = |name: &&str| {
        Some(json!({
            "id": vocab.get(*name)?, "content": name, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        }))
    };
    let tokenizer = json!({
        "version": "1.0",
        "added_tokens": Vec::from_iter(names.iter().filter_map(special)),
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": true,
            "handle_chinese_chars": options.get("tokenize_chinese_chars")?.unwrap_or(true),
            "strip_accents": options.get::<bool>("strip_accents")?,
            "lowercase": options.get("do_lower_case")?.unwrap_or(true),
        },
        "pre_tokenizer": { "type": "BertPreTokenizer" },
        "post_processor": { "type": "BertProcessing", "cls": with_id(first)?, "sep": with_id(separator)? },
        "decoder": { "type": "WordPiece", "prefix": "##", "cleanup": true },
        "model": {
            "type": "WordPiece",
            "vocab": vocab,
            "unk_token": unknown,
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": LONGEST_WORD,
        },
    });
    Subwords::from_json(&tokenizer.to_string(), path)
}
