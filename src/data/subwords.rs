//! A Hugging Face tokenizer, with the tokens that begin and end a text.

use std::{fmt, path::Path};

use anyhow::Result;
use serde_json::Value;
use tokenizers::{Encoding, Tokenizer};

use crate::{error::refuse, files, text};

const MAX_BYTES: u64 = 64 << 20;
const USUAL_BEGINNINGS: [&str; 5] = ["<s>", "<|begin_of_text|>", "<bos>", "[BOS]", "<|endoftext|>"];
const USUAL_ENDS: [&str; 5] = ["</s>", "<|end_of_text|>", "<eos>", "[EOS]", "<|endoftext|>"];

pub struct Subwords {
    /// The text of its `tokenizer.json`.
    pub json: String,
    pub begin: Option<u32>,
    pub end: Option<u32>,
    /// One more than its largest token.
    pub size: usize,
    tokenizer: Tokenizer,
}

impl Subwords {
    /// `name` is what an error calls the tokenizer.
    pub fn new(json: String, begin: Option<u32>, end: Option<u32>, name: &str) -> Result<Self> {
        let mut tokenizer = match Tokenizer::from_bytes(&json) {
            Ok(tokenizer) => tokenizer,
            Err(error) => refuse!("{name} is cut short, damaged, or not a tokenizer.json: {error}"),
        };
        // A file may ask for both, and would then cut a stream to its first few hundred tokens.
        tokenizer.with_truncation(None).map_err(anyhow::Error::msg)?.with_padding(None);
        let size = tokenizer.get_vocab(true).into_values().max().map_or(0, |last| last as usize + 1);
        let [begin, end] = [begin, end].map(|token| token.filter(|&token| (token as usize) < size));
        Ok(Self { json, begin, end, size, tokenizer })
    }

    /// Reads a `tokenizer.json`. The files beside it name the special tokens, or else their usual names do.
    pub fn read(path: &Path) -> Result<Self> {
        // Normalising it as text would merge tokens that differ.
        let Ok(json) = String::from_utf8(files::read(path, MAX_BYTES, "tokenizer")?) else {
            refuse!("{} is not a tokenizer.json, which is text in UTF-8", path.display());
        };
        let json = json.trim_start_matches('\u{feff}').into();
        let subwords = Self::new(json, None, None, &path.display().to_string())?;
        let [settings, model] = ["tokenizer_config.json", "config.json"].map(|name| -> Result<Value> {
            let path = path.with_file_name(name);
            if path.exists() { text::read_json(&path) } else { Ok(Value::Null) }
        });
        let (settings, model, id) = (settings?, model?, |text: &str| subwords.tokenizer.token_to_id(text));
        let special = |key: &str, usual: [&str; 5]| {
            let named = settings[key].as_str().or(settings[key]["content"].as_str()).and_then(id);
            let ids = &model[format!("{key}_id")];
            let numbered = ids.as_u64().or(ids[0].as_u64()).filter(|&token| token < subwords.size as u64);
            named.or(numbered.map(|token| token as u32)).or_else(|| usual.into_iter().find_map(id))
        };
        let (begin, end) = (special("bos_token", USUAL_BEGINNINGS), special("eos_token", USUAL_ENDS));
        Ok(Self { begin, end, ..subwords })
    }

    /// With no special token added.
    pub fn encode(&self, text: &str) -> Result<Encoding> {
        match self.tokenizer.encode(text, false) {
            Ok(encoding) => Ok(encoding),
            Err(error) => {
                let fails = |symbol: &char| self.tokenizer.encode(symbol.to_string(), false).is_err();
                let what = text.chars().find(fails).map_or(text::excerpt(text), String::from);
                refuse!("the tokenizer cannot spell {what:?}, so remove that from the text: {error}")
            }
        }
    }

    /// A prompt and the line break that ends it. After its end-of-text token, a pretrained model would start a new
    /// text and ignore the prompt, so only a tokenizer that has no line break uses that.
    pub fn encode_prompt(&self, prompt: &str) -> Result<Vec<u32>> {
        if self.tokenizer.encode("\n", false).is_ok_and(|encoding| !encoding.is_empty()) {
            return Ok(self.encode(&format!("{prompt}\n"))?.get_ids().into());
        }
        Ok(self.encode(prompt)?.get_ids().iter().copied().chain(self.end).collect())
    }

    /// Special tokens are left out.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.tokenizer.decode(tokens, true).map_err(anyhow::Error::msg)
    }

    pub fn name_of(&self, token: u32) -> Option<String> {
        self.tokenizer.id_to_token(token)
    }
}

impl PartialEq for Subwords {
    fn eq(&self, other: &Self) -> bool {
        (&self.json, self.begin, self.end) == (&other.json, other.begin, other.end)
    }
}

impl fmt::Debug for Subwords {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a tokenizer of {} tokens", self.size)
    }
}
