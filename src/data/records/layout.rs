//! Finds the rows of a table that are not data: a title, the header, a second header, a footer or a total.
//!
//! A row's width is its count of cells, and a notice is a message for the user that stops nothing.

use anyhow::Result;

use super::{
    chosen::ChosenColumns,
    columns::{Columns, Contents, is_missing_number, is_number, is_same_name},
    table::{Cell, Row},
};
use crate::{
    config::{Column, Data},
    error::refuse,
};

/// Titles and headers are looked for in this many rows.
const TOP_ROWS: usize = 20;

/// Removes the header and the titles above it from `rows`, and returns them. The header is the last.
///
/// The header is the first row with a column name that the config gives, or else the first row as wide as the data.
pub(super) fn take_header(rows: &mut Vec<Row>, data: &Data) -> Vec<Row> {
    let names = stated_names(data);
    let mut widths = Vec::from_iter(rows.iter().map(Row::filled_width));
    widths.sort_unstable();
    let Some(&median_width) = widths.get(widths.len() / 2) else { return Vec::new() };

    let is_wide = |row: &Row| row.filled_width() >= median_width;
    let is_stated = |text: &str| names.iter().any(|name| is_same_name(text, name));
    let has_name = |row: &Row| row.cells.iter().filter_map(Cell::trimmed).any(is_stated);
    let top = || rows.iter().take(TOP_ROWS);
    let header = top()
        .position(|row| has_name(row) && is_wide(row))
        .or_else(|| top().position(has_name))
        .or_else(|| top().position(is_wide));
    rows.drain(..=header.unwrap_or(0)).collect()
}

/// Whether `row` is the header again, as in files that were joined. In a table of one column it could be data.
pub(super) fn repeats_header(row: &Row, header: Option<&Row>) -> bool {
    header.is_some_and(|header| {
        header.filled_width() > 1
            && header.cells.iter().map(Cell::trimmed).eq(row.cells.iter().map(Cell::trimmed))
    })
}

/// Says that the rows above the header are left out. `titles_and_header` is what [`take_header`] returned.
pub(super) fn title_notice(file: &str, titles_and_header: &[Row]) -> Option<String> {
    let [title, .., header] = titles_and_header else { return None };
    Some(format!(
        "{file}:{}: {} is left out as a title, with all that is above the header on line {}",
        title.line,
        title.quoted(),
        header.line
    ))
}

/// The names by which the config shows which row is the header: that of `data.column`, or else those of the prompt.
fn stated_names(data: &Data) -> Vec<&str> {
    match (&data.column, &data.prompt_column) {
        (Some(Column::Name(name)), _) => vec![name],
        (_, Some(Column::Name(list))) => {
            let words = list.split(',').map(str::trim).chain([list.as_str()]);
            words.filter(|word| !is_number(word) && !word.is_empty()).collect()
        }
        _ => Vec::new(),
    }
}

/// Finds the rows that may or may not be data.
///
/// Such a row is refused, unless the config has `data.column`. The user has then looked at the table, so the row is
/// read, and each check returns a notice about it.
pub(super) struct RowChecks<'a> {
    columns: &'a Columns<'a>,
    header: Option<&'a Row>,
    chosen: &'a ChosenColumns,
    data: &'a Data,
    /// Only the first row of each kind gets a notice.
    has_noted_short_row: bool,
    has_noted_quotes: bool,
}

impl<'a> RowChecks<'a> {
    pub fn new(
        columns: &'a Columns<'a>,
        header: Option<&'a Row>,
        chosen: &'a ChosenColumns,
        data: &'a Data,
    ) -> Self {
        Self { columns, header, chosen, data, has_noted_short_row: false, has_noted_quotes: false }
    }

    /// Looks for a second header among the first `rows` of data, and for a header that is really data.
    pub fn check_top(&self, rows: &[Row]) -> Result<Option<String>> {
        let is_word = |text: &str| !is_missing_number(text) && !text.contains(char::is_numeric);
        let mut fitting =
            rows.iter().take(TOP_ROWS).filter(|row| row.filled_width() <= self.columns.names.len());
        if let Some(heading) = fitting.find(|row| self.all_numeric_cells_are(row, is_word)) {
            let fix = if self.header.is_some() { "delete it" } else { "set data.header = true" };
            let problem = format!("has no numbers where other rows do. If it is a heading, {fix}");
            return self.refuse_or_note(heading, &problem);
        }
        let has_known_names = self.data.prompt_column.is_none() && !self.chosen.prompt.is_empty();
        let is_certain = has_known_names || self.chosen.is_chat || !stated_names(self.data).is_empty();
        let Some(header) = self.header.filter(|_| !is_certain) else { return Ok(None) };
        let problem = "is taken as the header. If it is data, add --set data.header=false";
        if self.all_numeric_cells_are(header, is_number) {
            return self.refuse_or_note(header, &format!("has numbers, but {problem}"));
        }
        // In a table with no numbers, nothing tells a header from data or from a title.
        let notice =
            format!("{} {problem}; if it is a title, give data.column the real name", self.place(header));
        Ok(self.numeric_columns().next().is_none().then_some(notice))
    }

    /// Checks that a row has as many fields as the table. One with more is always refused.
    pub fn check_width(&mut self, row: &Row) -> Result<Option<String>> {
        let width = self.columns.names.len();
        if row.filled_width() > width {
            let standard = match self.header {
                Some(header) => format!("the header on line {}, {}, has", header.line, header.quoted()),
                None => "most rows have".into(),
            };
            refuse!(
                "{} has {} fields, but {standard} {width}. Put text that holds the separator in double \
                 quotes, or read the file as plain text with --set data.records=none",
                self.place(row),
                row.filled_width()
            );
        }
        let is_short =
            self.columns.contents.iter().skip(row.cells.len()).any(|&rest| rest != Contents::Nothing);
        if !is_short || std::mem::replace(&mut self.has_noted_short_row, true) {
            return Ok(None);
        }
        self.refuse_or_note(row, "has fewer fields than the table. If it is a title or a remark, delete it")
    }

    /// Notes a quoted field that encloses what look like rows. That is valid CSV, so it is never refused.
    pub fn check_quotes(&mut self, row: &Row) -> Option<String> {
        let last_line = row.last_enclosed_line.filter(|_| !self.has_noted_quotes)?;
        self.has_noted_quotes = true;
        Some(format!(
            "{}:{}: a quote opens here and closes on line {last_line}, so those lines are one record. If they are \
             rows, put each field that has a quote in double quotes, and double those inside it",
            self.columns.file, row.line
        ))
    }

    /// Checks whether the table's last row holds totals.
    pub fn check_end(&self, last: &Row) -> Result<Option<String>> {
        const TOTALS: [&str; 5] = ["total", "totals", "grand total", "sum", "summe"];
        let is_total =
            |text: &str| TOTALS.iter().any(|total| total.eq_ignore_ascii_case(text.trim_end_matches(':')));
        let has_numbers = self.numeric_columns().next().is_some();
        if !has_numbers || !last.cell(self.chosen.learnt).trimmed().is_some_and(is_total) {
            return Ok(None);
        }
        self.refuse_or_note(last, "looks like a row of totals. If it is one, delete it")
    }

    fn numeric_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.names.len()).filter(|&column| self.columns.contents[column] == Contents::Numbers)
    }

    /// Whether the table has columns of numbers, and the row's text passes `test` in all of them.
    fn all_numeric_cells_are(&self, row: &Row, test: impl Fn(&str) -> bool) -> bool {
        let mut cells = self.numeric_columns().map(|column| row.cell(column)).peekable();
        cells.peek().is_some() && cells.all(|cell| cell.trimmed().is_some_and(&test))
    }

    /// The file, the line and the start of a row, with which a message begins.
    fn place(&self, row: &Row) -> String {
        format!("{}:{}: {}", self.columns.file, row.line, row.quoted())
    }

    fn refuse_or_note(&self, row: &Row, problem: &str) -> Result<Option<String>> {
        let message = format!("{} {problem}", self.place(row));
        if self.data.column.is_none() {
            refuse!(
                "{message}. If the table is right as it is, add {}",
                self.columns.flag(self.chosen.learnt)
            );
        }
        Ok(Some(message))
    }
}
