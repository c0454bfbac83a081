//! What a pass over the data finds: its symbols, those that a model lacks, and those that seem a mistake.

use anyhow::Result;

use super::{
    Vocabulary,
    selection::{Selection, symbol_of},
};
use crate::{
    config::{Config, DataFormat, MAX_DIMENSION, ModelKind},
    error::refuse,
    text::excerpt,
};

/// A message names at most this many symbols.
const MOST_SHOWN: usize = 10;

#[derive(Clone, Copy, Default)]
struct Tally {
    count: u32,
    /// How many lines have the symbol.
    lines: u32,
    first_line: u32,
    last_line: u32,
}

pub(super) struct Survey<'a> {
    selection: &'a Selection,
    /// In code-point order.
    symbols: Vec<(char, Tally)>,
    lines: u32,
}

impl<'a> Survey<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        let (mut tallies, mut lines) = (Vec::<Tally>::new(), 0);
        for (line, text) in selection.numbered_lines() {
            lines += 1;
            for code in text.chars().filter_map(symbol_of).map(|symbol| symbol as usize) {
                if code >= tallies.len() {
                    tallies.resize(code + 1, Tally::default());
                }
                let tally = &mut tallies[code];
                if tally.count == 0 {
                    tally.first_line = line;
                }
                tally.count += 1;
                // Records may share a line of the file, so this goes by their own count.
                tally.lines += u32::from(std::mem::replace(&mut tally.last_line, lines) != lines);
            }
        }
        let seen = (0..).zip(tallies).filter(|(_, tally)| tally.count > 0);
        let symbols = seen.filter_map(|(code, tally)| Some((char::from_u32(code)?, tally))).collect();
        Self { selection, symbols, lines }
    }

    /// The symbols of this text and of the `validation` file.
    pub fn vocabulary(&self, validation: Option<&Survey<'_>>, config: &Config) -> Result<Vocabulary> {
        let tallies = || self.symbols.iter().chain(validation.iter().flat_map(|other| &other.symbols));
        let vocabulary =
            Vocabulary::new(tallies().map(|(symbol, _)| *symbol), config.model.kind == ModelKind::Encoder);
        let (needed, allowed) = (vocabulary.size(), config.model.vocab.unwrap_or(MAX_DIMENSION));
        if needed <= allowed {
            return Ok(vocabulary);
        }
        let mut counts = std::collections::BTreeMap::new();
        tallies().for_each(|(symbol, tally)| *counts.entry(*symbol).or_insert(0) += tally.count);
        let mut rarest = Vec::from_iter(counts);
        rarest.sort_by_key(|&(_, count)| count);
        let shown = rarest.iter().take((needed - allowed).min(MOST_SHOWN));
        let shown = Vec::from_iter(shown.map(|(symbol, count)| format!("{symbol:?} ({count})")));
        let fix = if needed > MAX_DIMENSION {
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

    pub fn require_known(&self, vocabulary: &Vocabulary) -> Result<()> {
        let unknown = self.symbols.iter().filter(|(symbol, _)| vocabulary.token(*symbol).is_none());
        let Some((symbol, tally)) = unknown.min_by_key(|(_, tally)| tally.first_line) else { return Ok(()) };
        refuse!(
            "{}:{}: {symbol:?} is not in the model's vocabulary, which is {:?}. \
             Remove it from the data, or fine-tune all of the model on data that has it{}",
            self.selection.name,
            tally.first_line,
            excerpt(&String::from_iter(vocabulary.symbols())),
            self.selection.hint()
        )
    }

    /// Names the symbols that cannot be seen, and those that only a title or a stray line has.
    pub fn odd_symbols_notice(&self) -> Option<String> {
        /// A symbol or a kind is rare on at most `RARE_LINES`, in data with `FEWEST_LINES` or more.
        const RARE_LINES: u32 = 2;
        const FEWEST_LINES: u32 = 20;
        let mut common_kinds = Vec::new();
        for (symbol, tally) in &self.symbols {
            if tally.lines > RARE_LINES && !common_kinds.contains(&kind_of(*symbol)) {
                common_kinds.push(kind_of(*symbol));
            }
        }
        // An alphabet has rare letters, and prose has rare marks. A list seldom has a mark on one line alone.
        let is_rare = |symbol: char, tally: &Tally| {
            let is_stray_mark =
                self.selection.format == DataFormat::Lines && tally.lines == 1 && !symbol.is_alphanumeric();
            self.lines >= FEWEST_LINES && (is_stray_mark || !common_kinds.contains(&kind_of(symbol)))
        };
        let mut odd = Vec::from_iter(
            self.symbols.iter().filter(|(symbol, tally)| is_invisible(*symbol) || is_rare(*symbol, tally)),
        );
        odd.sort_by_key(|(symbol, tally)| (!is_invisible(*symbol), tally.first_line));
        let shown = odd.iter().take(MOST_SHOWN).map(|(symbol, Tally { first_line, lines, .. })| {
            let name = match is_invisible(*symbol) {
                true => format!("the invisible U+{:04X}", u32::from(*symbol)),
                false => format!("{symbol:?}"),
            };
            let more = if *lines > 1 { format!(" and {} more", lines - 1) } else { String::new() };
            format!("{name} (line {first_line}{more})")
        });
        let rest = (odd.len() > MOST_SHOWN).then(|| format!("and {} others", odd.len() - MOST_SHOWN));
        let shown = Vec::from_iter(shown.chain(rest)).join(", ");
        (!odd.is_empty()).then(|| {
            format!(
                "{} has rare or invisible symbols, which become tokens: {shown}. \
                 Remove them if they are from a title or a slip",
                self.selection.name
            )
        })
    }
}

/// Whether a symbol is ASCII, a letter, a capital, a digit and a blank.
fn kind_of(symbol: char) -> [bool; 5] {
    [
        symbol.is_ascii(),
        symbol.is_alphabetic(),
        symbol.is_uppercase(),
        symbol.is_numeric(),
        symbol.is_whitespace(),
    ]
}

/// Control codes, blanks that pass for a space, and marks of no width.
fn is_invisible(symbol: char) -> bool {
    let has_no_width = matches!(
        symbol,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0000}'..='\u{e01ef}'
    );
    has_no_width || ((symbol.is_control() || symbol.is_whitespace()) && !" \t\n".contains(symbol))
}
