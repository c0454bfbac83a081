//! A Hugging Face tokenizer, with its special tokens.

use std::{fmt, path::Path};

use anyhow::Result;
use tokenizers::{AddedToken, Encoding, Token, Tokenizer};

use super::{Framing, TokenizerSettings};
use crate::{error::refuse, files, text};

const MAX_BYTES: u64 = 64 << 20;

pub struct Subwords {
    /// The text of the `tokenizer.json`.
    pub json: String,
    pub settings: TokenizerSettings,
    pub framing: Framing,
    /// One more than the largest token.
    pub size: usize,
    /// The special tokens that the tokenizer itself puts before every text.
    pub(super) added_before: Vec<u32>,
    /// The special tokens that the tokenizer itself puts after every text.
    pub(super) added_after: Vec<u32>,
    tokenizer: Tokenizer,
}

impl Subwords {
    /// The tokenizer that a checkpoint stores.
    pub fn new(json: String, mut settings: TokenizerSettings, framing: Framing) -> Result<Self> {
        let tokenizer = parse(&json, "its tokenizer")?;
        let tokens = settings.begin.into_iter().chain(settings.stops());
        if let Some(token) = tokens.into_iter().find(|&token| token as usize >= size_of(&tokenizer)) {
            refuse!("its tokenizer lacks its special token {token}");
        }
        settings.name_added_tokens(&tokenizer);
        Self::assemble(json, tokenizer, settings, framing)
    }

    /// Reads a `tokenizer.json`, and the [`TokenizerSettings::FILES`] beside it.
    pub fn read(path: &Path) -> Result<Self> {
        // `text::read` would normalise the file, and so merge tokens that differ only in their accents' form.
        let Ok(json) = String::from_utf8(files::read(path, MAX_BYTES, "tokenizer")?) else {
            refuse!("{} is not a tokenizer.json, which is text in UTF-8", path.display());
        };
        Self::from_json(json.trim_start_matches('\u{feff}'), path)
    }

    /// The tokenizer whose `tokenizer.json` would be `json`, with the [`TokenizerSettings::FILES`] beside `path`.
    pub fn from_json(json: &str, path: &Path) -> Result<Self> {
        let tokenizer = parse(json, &path.display().to_string())?;
        let settings = TokenizerSettings::read(path, &tokenizer)?;
        Self::assemble(json.into(), tokenizer, settings, Framing::AsTokenizer)
    }

    fn assemble(
        json: String,
        mut tokenizer: Tokenizer,
        settings: TokenizerSettings,
        framing: Framing,
    ) -> Result<Self> {
        // As in `transformers`, the name of a special token in a text becomes that token, even if the
        // `tokenizer.json` lists it as an ordinary one.
        let added = tokenizer.get_added_vocabulary().get_vocab();
        let names = settings.named.values().filter_map(|name| name.as_str());
        let ordinary =
            names.filter(|&name| tokenizer.token_to_id(name).is_some() && !added.contains_key(name));
        let special = Vec::from_iter(ordinary.map(|name| AddedToken::from(name, true)));
        tokenizer.add_special_tokens(special).map_err(anyhow::Error::msg)?;

        // To find what the tokenizer adds, have it add to a text of one token that no vocabulary has.
        const PLACEHOLDER: u32 = u32::MAX;
        let text = Encoding::from_tokens(vec![Token::new(PLACEHOLDER, String::new(), (0, 0))], 0);
        let marked = tokenizer.post_process(text, None, true).map_err(anyhow::Error::msg)?;
        let mut sides = marked.get_ids().split(|&token| token == PLACEHOLDER);
        let added_before = sides.next().unwrap_or_default().to_vec();
        let added_after = sides.next().unwrap_or_default().to_vec();
        let size = size_of(&tokenizer);
        if let Some(token) = added_before.iter().chain(&added_after).find(|&&token| token as usize >= size) {
            refuse!("the tokenizer's post_processor adds the token {token}, which its vocabulary lacks");
        }
        Ok(Self { json, settings, framing, size, added_before, added_after, tokenizer })
    }

    /// Tokenizes `text`, and adds no special token.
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

    /// The ids alone of [`Self::encode`].
    pub(super) fn tokens(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.encode(text)?.get_ids().into())
    }

    /// The text of `tokens`, without the special ones.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.tokenizer.decode(tokens, true).map_err(anyhow::Error::msg)
    }

    pub fn name_of(&self, token: u32) -> Option<String> {
        self.tokenizer.id_to_token(token)
    }

    pub fn token_of(&self, name: &str) -> Option<u32> {
        self.tokenizer.token_to_id(name)
    }

    /// Whether generation stops at `token`.
    pub fn is_stop(&self, token: u32) -> bool {
        self.settings.end == Some(token) || self.settings.other_stops.contains(&token)
    }
}

/// An error calls the tokenizer `name`.
fn parse(json: &str, name: &str) -> Result<Tokenizer> {
    let mut tokenizer = match Tokenizer::from_bytes(json) {
        Ok(tokenizer) => tokenizer,
        Err(error) => refuse!("{name} is cut short, damaged, or not a tokenizer.json: {error}"),
    };
    // A file may ask for truncation, which would cut a long text to its first few hundred tokens, or for padding.
    tokenizer.with_truncation(None).map_err(anyhow::Error::msg)?.with_padding(None);
    Ok(tokenizer)
}

fn size_of(tokenizer: &Tokenizer) -> usize {
    tokenizer.get_vocab(true).into_values().max().map_or(0, |last| last as usize + 1)
}

impl PartialEq for Subwords {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json && self.settings == other.settings && self.framing == other.framing
    }
}

impl fmt::Debug for Subwords {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a tokenizer of {} tokens", self.size)
    }
}
