//! Counts the data's symbols, and finds those that a model lacks and those that seem a mistake.
//!
//! A symbol is a character that becomes a token. A selection is the part of a data file that becomes tokens: all of a
//! plain text, or one line for each record of a table or JSON.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    Vocabulary,
    selection::{Selection, symbol_of},
};
use crate::{
    config::{Config, DataFormat, ModelKind, SizeLimits},
    error::refuse,
    text::excerpt,
};

/// A message names at most this many symbols.
const MOST_SHOWN: usize = 10;

/// Where and how often one symbol occurs.
#[derive(Clone, Copy, Default)]
struct Occurrences {
    count: u32,
    /// How many lines of the selection have the symbol.
    lines: u32,
    /// The first line of the file that has it.
    first_line: u32,
    /// The last line of the selection that has it, from 1. Several records may share one line of the file.
    latest_selected_line: u32,
}

/// The symbols of a text that a model lacks.
pub(super) struct UnknownSymbols {
    /// How often they occur, in all.
    pub count: usize,
    pub notice: String,
}

pub(super) struct Survey<'a> {
    selection: &'a Selection,
    /// In code-point order.
    symbols: Vec<(char, Occurrences)>,
    lines: u32,
}

impl<'a> Survey<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        let mut by_code_point = Vec::<Occurrences>::new();
        let mut lines = 0;
        for (file_line, text) in selection.numbered_lines() {
            lines += 1;
            for code_point in text.chars().filter_map(symbol_of).map(|symbol| symbol as usize) {
                if code_point >= by_code_point.len() {
                    by_code_point.resize(code_point + 1, Occurrences::default());
                }
                let found = &mut by_code_point[code_point];
                if found.count == 0 {
                    found.first_line = file_line;
                }
                found.count += 1;
                found.lines += u32::from(found.latest_selected_line != lines);
                found.latest_selected_line = lines;
            }
        }
        let seen = (0..).zip(by_code_point).filter(|(_, found)| found.count > 0);
        let symbols = seen.filter_map(|(code, found)| Some((char::from_u32(code)?, found))).collect();
        Self { selection, symbols, lines }
    }

    /// A new model's vocabulary: the symbols of this text and of the `validation` file.
    pub fn vocabulary(&self, validation: Option<&Survey<'_>>, config: &Config) -> Result<Vocabulary> {
        let mut counts = BTreeMap::new();
        for (symbol, found) in self.symbols.iter().chain(validation.iter().flat_map(|other| &other.symbols)) {
            *counts.entry(*symbol).or_insert(0) += found.count;
        }
        let vocabulary = Vocabulary::new(counts.keys().copied(), config.model.kind == ModelKind::Encoder);
        let needed = vocabulary.size();
        let limit = SizeLimits::of(&config.numerics).tokens;
        let allowed = config.model.vocab.unwrap_or(limit);
        if needed <= allowed {
            return Ok(vocabulary);
        }
        let mut rarest = Vec::from_iter(counts);
        rarest.sort_by_key(|&(_, count)| count);
        let shown = rarest.iter().take((needed - allowed).min(MOST_SHOWN));
        let shown = Vec::from_iter(shown.map(|(symbol, count)| format!("{symbol:?} ({count})")));
        let fix = if needed > limit {
            "That is its limit, so".into()
        } else {
            format!("Set model.vocab = {needed}, leave it out, or")
        };
        refuse!(
            "{}{} has {} different symbols and needs {needed} tokens, but model.vocab allows {allowed}. \
             {fix} remove the rarest symbols: {}{}",
            self.selection.name,
            validation.map_or(String::new(), |other| format!(", with {},", other.selection.name)),
            rarest.len(),
            shown.join(", "),
            self.selection.hint()
        )
    }

    pub fn symbols(&self) -> impl Iterator<Item = char> {
        self.symbols.iter().map(|&(symbol, _)| symbol)
    }

    /// Refuses a text with a symbol that `vocabulary` lacks.
    pub fn require_known(&self, vocabulary: &Vocabulary) -> Result<()> {
        let Some((symbol, found)) = self.lacking_in(vocabulary).first().copied() else { return Ok(()) };
        refuse!(
            "{}:{}: {symbol:?} is not in the model's vocabulary, which is {:?}. \
             Remove it from the data, or fine-tune all of the model on data that has it{}",
            self.selection.name,
            found.first_line,
            excerpt(&String::from_iter(vocabulary.symbols())),
            self.selection.hint()
        )
    }

    /// The symbols that `vocabulary` lacks, if there are any. A text that has no other symbols is refused.
    pub fn unknown_symbols(&self, vocabulary: &Vocabulary) -> Result<Option<UnknownSymbols>> {
        let unknown = self.lacking_in(vocabulary);
        if unknown.is_empty() {
            return Ok(None);
        }
        if unknown.len() == self.symbols.len() {
            refuse!(
                "{} has none of the model's symbols, which are {:?}: give it text like that of its training",
                self.selection.name,
                excerpt(&String::from_iter(vocabulary.symbols()))
            );
        }
        let total =
            |symbols: &[(char, Occurrences)]| symbols.iter().map(|(_, found)| found.count as usize).sum();
        let count: usize = total(&unknown);
        let notice = format!(
            "{count} of the {} symbols in {} are not in the model's vocabulary, so they are neither read nor scored: {}{}",
            total(&self.symbols),
            self.selection.name,
            list_with_lines(&unknown),
            self.selection.hint()
        );
        Ok(Some(UnknownSymbols { count, notice }))
    }

    /// The symbols that `vocabulary` lacks, in the order of their first lines.
    fn lacking_in(&self, vocabulary: &Vocabulary) -> Vec<(char, Occurrences)> {
        let mut unknown = self.symbols.clone();
        unknown.retain(|(symbol, _)| vocabulary.token(*symbol).is_none());
        unknown.sort_by_key(|(_, found)| found.first_line);
        unknown
    }

    /// Names the symbols that cannot be seen, and those that only a title or a stray line has.
    pub fn odd_symbols_notice(&self) -> Option<String> {
        /// A kind of symbol is rare if none of its symbols is on more lines than this.
        const RARE_LINES: u32 = 2;
        /// In fewer lines than this, every symbol is rare.
        const FEWEST_LINES: u32 = 20;
        let common = self.symbols.iter().filter(|(_, found)| found.lines > RARE_LINES);
        let mut common_kinds = Vec::from_iter(common.map(|(symbol, _)| kind_of(*symbol)));
        common_kinds.dedup();
        // Every alphabet has rare letters, and prose has rare punctuation, so a rare symbol alone proves nothing. But a
        // list of words seldom has a punctuation mark on just one line.
        let is_rare = |symbol: char, found: &Occurrences| {
            let is_stray_mark =
                self.selection.format == DataFormat::Lines && found.lines == 1 && !symbol.is_alphanumeric();
            self.lines >= FEWEST_LINES && (is_stray_mark || !common_kinds.contains(&kind_of(symbol)))
        };
        let mut odd = self.symbols.clone();
        odd.retain(|(symbol, found)| is_invisible(*symbol) || is_rare(*symbol, found));
        odd.sort_by_key(|(symbol, found)| (!is_invisible(*symbol), found.first_line));
        (!odd.is_empty()).then(|| {
            format!(
                "{} has rare or invisible symbols, which become tokens: {}. \
                 Remove them if they are from a title or a slip",
                self.selection.name,
                list_with_lines(&odd)
            )
        })
    }
}

/// The first few of `symbols` for a message, each with its first line and the count of its other lines.
fn list_with_lines(symbols: &[(char, Occurrences)]) -> String {
    let shown = symbols.iter().take(MOST_SHOWN).map(|(symbol, Occurrences { first_line, lines, .. })| {
        let name = match is_invisible(*symbol) {
            true => format!("the invisible U+{:04X}", u32::from(*symbol)),
            false => format!("{symbol:?}"),
        };
        let more = if *lines > 1 { format!(" and {} more", lines - 1) } else { String::new() };
        format!("{name} (line {first_line}{more})")
    });
    let rest = (symbols.len() > MOST_SHOWN).then(|| format!("and {} others", symbols.len() - MOST_SHOWN));
    Vec::from_iter(shown.chain(rest)).join(", ")
}

/// A symbol's kind, as five flags: whether it is ASCII, a letter, a capital, a digit or whitespace.
fn kind_of(symbol: char) -> [bool; 5] {
    [
        symbol.is_ascii(),
        symbol.is_alphabetic(),
        symbol.is_uppercase(),
        symbol.is_numeric(),
        symbol.is_whitespace(),
    ]
}

/// Whether a symbol is a control code, a blank that looks like a space but is none, or a mark of no width.
fn is_invisible(symbol: char) -> bool {
    let has_no_width = matches!(
        symbol,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0000}'..='\u{e01ef}'
    );
    has_no_width || ((symbol.is_control() || symbol.is_whitespace()) && !" \t\n".contains(symbol))
}
