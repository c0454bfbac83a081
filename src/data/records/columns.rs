//! Tells columns of numbers from columns of text, and finds those that the config asks for.

use anyhow::Result;

use super::{Cell, Row};
use crate::{
    config::{Column, Data},
    error::refuse,
    text::{self, excerpt, shell_word},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Contents {
    Nothing,
    Numbers,
    Text,
}

impl Contents {
    /// Most of the values decide, since a column of numbers often has a few remarks in it.
    pub fn of(rows: &[Row], column: usize) -> Self {
        let cells = || rows.iter().map(|row| row.cell(column)).filter(|cell| !cell.is_empty());
        let numbers = cells().filter_map(Cell::text).filter(|text| is_number(text)).count();
        let missing = cells().filter_map(Cell::text).filter(|text| is_missing_number(text)).count();
        match cells().count() {
            0 => Self::Nothing,
            count if 2 * numbers > count - missing => Self::Numbers,
            _ => Self::Text,
        }
    }
}

/// As a spreadsheet of any country writes one: `-1.5e3`, `0,5`, `1 234`, `12%`, `$3`.
pub(super) fn is_number(text: &str) -> bool {
    let is_plain = |text: &str| {
        let is_mark = |symbol: char| symbol.is_whitespace() || ".,'’".contains(symbol);
        let digits =
            text.trim_matches(|symbol: char| symbol.is_whitespace() || "+-−%$€£¥()".contains(symbol));
        digits.chars().any(char::is_numeric)
            && digits.chars().all(|symbol| symbol.is_numeric() || is_mark(symbol))
    };
    text.splitn(2, ['e', 'E']).all(is_plain)
}

/// What programs write in place of a number.
pub(super) fn is_missing_number(text: &str) -> bool {
    const MARKS: [&str; 9] = ["", "?", "na", "n/a", "nan", "null", "none", "inf", "infinity"];
    let is_spreadsheet_error = text.starts_with('#') && !text.contains(char::is_lowercase);
    is_spreadsheet_error || MARKS.iter().any(|mark| mark.eq_ignore_ascii_case(text.trim_start_matches('-')))
}

pub(super) fn is_same_name(name: &str, other: &str) -> bool {
    text::normal(name.to_lowercase()) == text::normal(other.to_lowercase())
}

/// The count of cells that most of the rows have. Of two that are as common, the larger.
pub(super) fn usual_width(widths: impl Iterator<Item = usize>) -> usize {
    let mut widths: Vec<usize> = widths.collect();
    widths.sort_unstable();
    widths.chunk_by(|left, right| left == right).max_by_key(|run| run.len()).map_or(0, |run| run[0])
}

pub(super) struct Columns<'a> {
    file: &'a str,
    /// Empty where a column has none.
    pub names: Vec<String>,
    pub contents: Vec<Contents>,
}

impl<'a> Columns<'a> {
    pub fn new(file: &'a str, names: Option<Vec<String>>, sample: &[Row]) -> Self {
        let unnamed = || vec![String::new(); usual_width(sample.iter().map(|row| row.cells.len()))];
        let names = names.unwrap_or_else(unnamed);
        let contents = (0..names.len()).map(|column| Contents::of(sample, column)).collect();
        Self { file, names, contents }
    }

    /// The column of prompts, if any, and that of the text to learn.
    pub fn choose(&self, data: &Data) -> Result<(Option<usize>, usize)> {
        let prompt = data.prompt_column.as_ref().map(|column| self.find("data.prompt_column", column));
        let prompt = prompt.transpose()?;
        let text = match &data.column {
            Some(column) => self.find("data.column", column)?,
            None => self.only_text(prompt)?,
        };
        if prompt == Some(text) {
            refuse!(
                "data.prompt_column and data.column are both column {} of {}: choose two of {}",
                self.label(text),
                self.file,
                self.list()
            );
        }
        Ok((prompt, text))
    }

    /// How a message names a column.
    pub fn label(&self, column: usize) -> String {
        match &*self.names[column] {
            "" => (column + 1).to_string(),
            name => format!("{} {:?}", column + 1, excerpt(name)),
        }
    }

    /// The flag that chooses a column.
    pub fn flag(&self, column: usize) -> String {
        let name = &self.names[column];
        let is_unique = self.names.iter().filter(|other| is_same_name(name, other)).count() == 1;
        let is_plain = name.starts_with(char::is_alphabetic) && name != "auto" && excerpt(name) == *name;
        let value = if is_unique && is_plain { name.clone() } else { (column + 1).to_string() };
        format!("--set {}", shell_word(&format!("data.column={value}")))
    }

    fn list(&self) -> String {
        const MOST: usize = 30;
        let labels = self.in_use().take(MOST).map(|column| self.label(column));
        Vec::from_iter(labels.chain(self.in_use().nth(MOST).map(|_| "…".into()))).join(", ")
    }

    /// A separator at the end of each row makes a column that is not.
    fn in_use(&self) -> impl Iterator<Item = usize> {
        (0..self.names.len())
            .filter(|&column| !self.names[column].is_empty() || self.contents[column] != Contents::Nothing)
    }

    /// A number that no column has may still be a name, as 0 and 2024 are.
    fn find(&self, key: &str, wanted: &Column) -> Result<usize> {
        let name = match wanted {
            Column::Number(number) if (1..=self.names.len()).contains(&(*number as usize)) => {
                return Ok(*number as usize - 1);
            }
            Column::Number(number) => number.to_string(),
            Column::Name(name) => name.clone(),
        };
        let mut found =
            Vec::from_iter(self.in_use().filter(|&column| is_same_name(&self.names[column], &name)));
        if found.iter().any(|&column| self.names[column] == name) {
            found.retain(|&column| self.names[column] == name);
        }
        let problem = match found[..] {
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

    fn only_text(&self, prompt: Option<usize>) -> Result<usize> {
        let others = Vec::from_iter(self.in_use().filter(|&column| Some(column) != prompt));
        let texts =
            Vec::from_iter(others.iter().copied().filter(|&column| self.contents[column] == Contents::Text));
        let (problem, example) = match (&texts[..], &others[..]) {
            ([column], _) | ([], [column]) => return Ok(*column),
            ([], []) => refuse!(
                "{} has no column besides its prompts. Add one of completions, or leave out data.prompt_column",
                self.file
            ),
            ([], [.., last]) => ("no column", last),
            ([first, ..], _) => ("several columns", first),
        };
        refuse!(
            "{} has {problem} of text to learn. Its columns are {}. Choose one with data.column, as in {}",
            self.file,
            self.list(),
            self.flag(*example)
        )
    }
}
