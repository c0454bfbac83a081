//! A table's columns: their names, whether they hold numbers or text, and how messages name them.

use anyhow::Result;

use super::{
    conversation::is_conversation,
    table::{Cell, Row},
};
use crate::{
    config::Column,
    error::refuse,
    text::{self, excerpt, shell_word},
};

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Contents {
    Nothing,
    Numbers,
    Text,
    Conversations,
}

impl Contents {
    /// Most of the values decide between numbers and text, since a column of numbers often has a few remarks in it.
    pub fn of(rows: &[Row], column: usize) -> Self {
        let cells = || rows.iter().map(|row| row.cell(column)).filter(|cell| !cell.is_empty());
        // A CSV file holds a conversation as JSON in a field.
        let has_turns = |(Cell::Nested(json) | Cell::Text(json)): &Cell| is_conversation(json);
        let numbers = cells().filter_map(Cell::trimmed).filter(|text| is_number(text)).count();
        let missing = cells().filter_map(Cell::trimmed).filter(|text| is_missing_number(text)).count();
        match cells().count() {
            0 => Self::Nothing,
            count if 2 * numbers > count - missing => Self::Numbers,
            count if 2 * cells().filter(|cell| has_turns(cell)).count() >= count => Self::Conversations,
            _ => Self::Text,
        }
    }
}

/// Whether `text` is a number as a spreadsheet of any country writes one: `-1.5e3`, `0,5`, `1 234`, `12%`, `$3`.
pub(super) fn is_number(text: &str) -> bool {
    let is_decimal = |text: &str| {
        let is_mark = |symbol: char| symbol.is_whitespace() || ".,'’".contains(symbol);
        let digits =
            text.trim_matches(|symbol: char| symbol.is_whitespace() || "+-−%$€£¥()".contains(symbol));
        digits.chars().any(char::is_numeric)
            && digits.chars().all(|symbol| symbol.is_numeric() || is_mark(symbol))
    };
    text.splitn(2, ['e', 'E']).all(is_decimal)
}

/// Whether `text` is what programs write in place of a number, such as `NaN` or `#DIV/0!`.
pub(super) fn is_missing_number(text: &str) -> bool {
    const MARKS: [&str; 9] = ["", "?", "na", "n/a", "nan", "null", "none", "inf", "infinity"];
    let is_spreadsheet_error = text.starts_with('#') && !text.contains(char::is_lowercase);
    is_spreadsheet_error || MARKS.iter().any(|mark| mark.eq_ignore_ascii_case(text.trim_start_matches('-')))
}

/// A name in the form in which names are compared: lower case, with composed accents.
pub(super) fn folded_name(name: &str) -> String {
    text::normal(name.to_lowercase())
}

pub(super) fn is_same_name(name: &str, other: &str) -> bool {
    folded_name(name) == folded_name(other)
}

/// The commonest of the rows' `widths`. Of two that are equally common, the larger.
pub(super) fn usual_width(widths: impl Iterator<Item = usize>) -> usize {
    let mut widths: Vec<usize> = widths.collect();
    widths.sort_unstable();
    widths.chunk_by(|left, right| left == right).max_by_key(|run| run.len()).map_or(0, |run| run[0])
}

/// The columns of one file. A column is an index from 0 here, and a number from 1 in messages and in the config.
pub(super) struct Columns<'a> {
    pub file: &'a str,
    /// A column with no name has an empty one.
    pub names: Vec<String>,
    pub contents: Vec<Contents>,
}

impl<'a> Columns<'a> {
    /// `sample` is the first rows of data.
    pub fn new(file: &'a str, names: Option<Vec<String>>, sample: &[Row]) -> Self {
        let unnamed = || vec![String::new(); usual_width(sample.iter().map(|row| row.cells.len()))];
        let names = names.unwrap_or_else(unnamed);
        let contents = (0..names.len()).map(|column| Contents::of(sample, column)).collect();
        Self { file, names, contents }
    }

    /// How a message names a column.
    pub fn label(&self, column: usize) -> String {
        match &*self.names[column] {
            "" => (column + 1).to_string(),
            name => format!("{} {:?}", column + 1, excerpt(name)),
        }
    }

    /// How a config names a column: by its name if that is unambiguous, or else by its number.
    pub fn setting(&self, column: usize) -> String {
        let name = &self.names[column];
        let is_unique = self.names.iter().filter(|other| is_same_name(name, other)).count() == 1;
        let is_plain = name.starts_with(char::is_alphabetic) && name != "auto" && excerpt(name) == *name;
        if is_unique && is_plain { name.clone() } else { (column + 1).to_string() }
    }

    /// The command-line flag that chooses a column as the one to learn.
    pub fn flag(&self, column: usize) -> String {
        format!("--set {}", shell_word(&format!("data.column={}", self.setting(column))))
    }

    /// The columns, as a message lists them.
    pub fn list(&self) -> String {
        const MOST_SHOWN: usize = 30;
        let labels = self.in_use().take(MOST_SHOWN).map(|column| self.label(column));
        Vec::from_iter(labels.chain(self.in_use().nth(MOST_SHOWN).map(|_| "…".into()))).join(", ")
    }

    /// The columns that have a name or a value. A separator at the end of each row makes a column with neither.
    pub fn in_use(&self) -> impl Iterator<Item = usize> {
        (0..self.names.len())
            .filter(|&column| !self.names[column].is_empty() || self.contents[column] != Contents::Nothing)
    }

    /// The columns that `wanted` may mean. An exact name goes before names in another case.
    ///
    /// A number that no column has may still be a name, as 0 and 2024 can be.
    pub fn matching(&self, wanted: &Column) -> Vec<usize> {
        let name = match wanted {
            Column::Number(number) if (1..=self.names.len()).contains(&(*number as usize)) => {
                return vec![*number as usize - 1];
            }
            Column::Number(number) => number.to_string(),
            Column::Name(name) => name.clone(),
        };
        let mut found =
            Vec::from_iter(self.in_use().filter(|&column| is_same_name(&self.names[column], &name)));
        if found.iter().any(|&column| self.names[column] == name) {
            found.retain(|&column| self.names[column] == name);
        }
        found
    }

    /// The first column that has this name, in any case.
    pub fn named(&self, name: &str) -> Option<usize> {
        self.matching(&Column::Name(name.into())).first().copied()
    }

    /// The one column that `wanted` means. `key` is the config's key that a refusal tells the user to change.
    pub fn find(&self, key: &str, wanted: &Column) -> Result<usize> {
        let problem = match self.matching(wanted)[..] {
            [column] => return Ok(column),
            [] => "no column",
            _ => "more than one column",
        };
        refuse!(
            "{} has {problem} {}. Set {key} to the name or the number of one of its columns: {}",
            self.file,
            excerpt(&wanted.to_string()),
            self.list()
        )
    }
}
