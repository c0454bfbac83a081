//! A model's tokens: those of a tokenizer, or one for each character.
//!
//! Characters are numbered as follows: the boundary, which starts and ends a line of text; the symbols, which are the
//! characters themselves, in code-point order; and then an encoder's mask token.

use std::sync::Arc;

use anyhow::Result;

use super::Subwords;
use crate::error::refuse;

/// How a checkpoint spells the mask. It is longer than one character, so that it cannot be taken for a symbol.
const MASK_TEXT: &str = "[MASK]";

/// The default is that of a model that reads numbers, and no tokens.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vocabulary {
    /// In code-point order. The symbol at index `n` is token `n + 1`.
    symbols: Vec<char>,
    has_mask: bool,
    /// The tokenizer, if there is one. `symbols` is then empty.
    subwords: Option<Arc<Subwords>>,
}

impl From<Subwords> for Vocabulary {
    fn from(subwords: Subwords) -> Self {
        Self { symbols: Vec::new(), has_mask: false, subwords: Some(subwords.into()) }
    }
}

impl Vocabulary {
    /// The token that starts and ends a line of characters, and ends a prompt.
    pub const BOUNDARY: u32 = 0;

    pub fn new(symbols: impl IntoIterator<Item = char>, has_mask: bool) -> Self {
        let mut symbols: Vec<char> = symbols.into_iter().collect();
        symbols.sort_unstable();
        symbols.dedup();
        Self { symbols, has_mask, subwords: None }
    }

    /// Reads a vocabulary of characters in the form that [`Self::to_strings`] gives and a checkpoint stores.
    pub fn from_strings(strings: &[String]) -> Result<Self> {
        let has_mask = strings.last().is_some_and(|last| last == MASK_TEXT);
        let vocabulary = Self::new(strings.iter().filter_map(|text| text.parse().ok()), has_mask);
        if vocabulary.symbols.is_empty() || vocabulary.to_strings() != strings {
            refuse!("its vocabulary is not \"\" and then single characters in code-point order");
        }
        Ok(vocabulary)
    }

    /// Each token's text, with `""` for the boundary.
    pub fn to_strings(&self) -> Vec<String> {
        let symbols = self.symbols.iter().map(char::to_string);
        [String::new()].into_iter().chain(symbols).chain(self.has_mask.then(|| MASK_TEXT.into())).collect()
    }

    /// The count of tokens. `model.vocab` may be larger, which leaves tokens unused.
    pub fn size(&self) -> usize {
        self.subwords().map_or(1 + self.symbols.len() + usize::from(self.has_mask), |subwords| subwords.size)
    }

    pub fn subwords(&self) -> Option<&Subwords> {
        self.subwords.as_deref()
    }

    /// The token that a line starts with.
    pub fn begin(&self) -> Option<u32> {
        self.subwords().map_or(Some(Self::BOUNDARY), |subwords| subwords.settings.begin)
    }

    /// The token that ends a line of text or an answer.
    pub fn end(&self) -> Option<u32> {
        self.subwords().map_or(Some(Self::BOUNDARY), |subwords| subwords.settings.end)
    }

    /// Every token at which a sample stops.
    pub fn stops(&self) -> Vec<u32> {
        self.subwords().map_or(vec![Self::BOUNDARY], |subwords| subwords.settings.stops())
    }

    /// The tokens that a model with a head reads of `text`, and the context that would hold them all. A long text
    /// keeps its start, and the special tokens at both ends, as in `transformers`. Unknown symbols are left out.
    pub(super) fn tokens_for_head(&self, text: &str, context: usize) -> Result<(Vec<u32>, usize)> {
        let (before, mut own, after) = match self.subwords() {
            Some(subwords) => (&subwords.added_before[..], subwords.tokens(text)?, &subwords.added_after[..]),
            None => (
                &[Self::BOUNDARY][..],
                text.chars().filter_map(|symbol| self.token(symbol)).collect(),
                &[][..],
            ),
        };
        let marks = before.len() + after.len();
        if marks + own.len() == 0 {
            // An example needs a position.
            own.push(self.end().unwrap_or(0));
        }
        if context <= marks {
            refuse!("model.context = {context} leaves no room for text beside the special tokens: raise it");
        }
        Ok(([before, &own[..own.len().min(context - marks)], after].concat(), marks + own.len()))
    }

    /// For each token, the token of the same symbol in an `older` vocabulary of characters. A new symbol has none.
    pub fn tokens_in(&self, older: &Self) -> Vec<Option<u32>> {
        let symbols = self.symbols.iter().map(|&symbol| older.token(symbol));
        [Some(Self::BOUNDARY)].into_iter().chain(symbols).chain(self.has_mask.then(|| older.mask())).collect()
    }

    pub fn symbols(&self) -> &[char] {
        &self.symbols
    }

    /// The token that hides a symbol from an encoder. A decoder has none.
    pub fn mask(&self) -> Option<u32> {
        self.has_mask.then_some(self.symbols.len() as u32 + 1)
    }

    /// The token of a character, if the vocabulary has it.
    pub fn token(&self, symbol: char) -> Option<u32> {
        self.symbols.binary_search(&symbol).ok().map(|index| index as u32 + 1)
    }

    /// The character of a token. The boundary and the mask have none.
    pub fn symbol(&self, token: u32) -> Option<char> {
        self.symbols.get(token.checked_sub(1)? as usize).copied()
    }
}
