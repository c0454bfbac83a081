//! One token a character: the boundary, the symbols in code-point order, then an encoder's mask.

use anyhow::Result;

use crate::error::refuse;

/// Longer than one character, so that no symbol is spelt the same.
const MASK_TEXT: &str = "[MASK]";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vocabulary {
    /// Ascending. Symbol `n` is token `n + 1`.
    symbols: Vec<char>,
    has_mask: bool,
}

impl Vocabulary {
    /// Starts and ends a line.
    pub const BOUNDARY: u32 = 0;

    pub fn new(symbols: impl IntoIterator<Item = char>, has_mask: bool) -> Self {
        let mut symbols: Vec<char> = symbols.into_iter().collect();
        symbols.sort_unstable();
        symbols.dedup();
        Self { symbols, has_mask }
    }

    /// Reads what [`Self::to_strings`] gives.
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
        1 + self.symbols.len() + usize::from(self.has_mask)
    }

    pub fn symbols(&self) -> &[char] {
        &self.symbols
    }

    pub fn mask(&self) -> Option<u32> {
        self.has_mask.then_some(self.symbols.len() as u32 + 1)
    }

    pub fn token(&self, symbol: char) -> Option<u32> {
        self.symbols.binary_search(&symbol).ok().map(|index| index as u32 + 1)
    }

    /// The boundary and the mask have none.
    pub fn symbol(&self, token: u32) -> Option<char> {
        self.symbols.get(token.checked_sub(1)? as usize).copied()
    }
}
