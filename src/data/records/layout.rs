//! The rows of a table that are not data: a title, the header, a second header, a footer, a total.

use anyhow::Result;

use super::{
    Cell, Row,
    columns::{Columns, Contents, is_missing_number, is_number, is_same_name},
};
use crate::{
    config::{Column, Data},
    error::refuse,
};

/// Titles and headers are looked for in this many rows.
const TOP_ROWS: usize = 20;

/// Removes the header from `rows`, and gives it after the titles that are above it.
///
/// It is the first row with the names that the config gives, or else the first that is as wide as the data.
pub(super) fn take_header(rows: &mut Vec<Row>, data: &Data) -> Vec<Row> {
    let name = column_name(data);
    let mut widths = Vec::from_iter(rows.iter().map(Row::filled_width));
    widths.sort_unstable();
    let Some(&median_width) = widths.get(widths.len() / 2) else { return Vec::new() };

    let is_wide = |row: &Row| row.filled_width() >= median_width;
    let has_name = |row: &Row| {
        name.is_some_and(|name| row.cells.iter().filter_map(Cell::text).any(|text| is_same_name(text, name)))
    };
    let top = || rows.iter().take(TOP_ROWS);
    let header = top()
        .position(|row| has_name(row) && is_wide(row))
        .or_else(|| top().position(has_name))
        .or_else(|| top().position(is_wide));
    rows.drain(..=header.unwrap_or(0)).collect()
}

fn column_name(data: &Data) -> Option<&str> {
    [&data.column, &data.prompt_column].into_iter().find_map(|column| match column {
        Some(Column::Name(name)) => Some(&**name),
        _ => None,
    })
}

/// Finds rows that may be data and may not. One is refused, unless the config names its column: the user has
/// then looked at the table, and gets a notice.
pub(super) struct Doubts<'a> {
    file: &'a str,
    columns: &'a Columns<'a>,
    header: Option<&'a Row>,
    text_column: usize,
    data: &'a Data,
    has_told_of_width: bool,
}

impl<'a> Doubts<'a> {
    pub fn new(
        file: &'a str,
        columns: &'a Columns<'a>,
        header: Option<&'a Row>,
        text_column: usize,
        data: &'a Data,
    ) -> Self {
        Self { file, columns, header, text_column, data, has_told_of_width: false }
    }

    /// `rows` are the first below the header.
    pub fn about_the_top(&self, rows: &[Row]) -> Result<Option<String>> {
        let is_word = |text: &str| !is_missing_number(text) && !text.contains(char::is_numeric);
        let mut fitting =
            rows.iter().take(TOP_ROWS).filter(|row| row.filled_width() <= self.columns.names.len());
        if let Some(heading) = fitting.find(|row| self.has_for_numbers(row, is_word)) {
            let fix = if self.header.is_some() { "delete it" } else { "set data.header = true" };
            return self
                .raise(heading, &format!("has no numbers where other rows do. If it is a heading, {fix}"));
        }
        let Some(header) = self.header.filter(|_| column_name(self.data).is_none()) else { return Ok(None) };
        let problem = "is taken as the header. If it is data, add --set data.header=false";
        if self.has_for_numbers(header, is_number) {
            return self.raise(header, &format!("has numbers, but {problem}"));
        }
        // Without numbers, nothing tells a header from data or a title.
        let (file, line, text) = (self.file, header.line, header.quoted());
        let notice =
            format!("{file}:{line}: {text} {problem}; if it is a title, give data.column the real name");
        Ok(self.numeric_columns().next().is_none().then_some(notice))
    }

    pub fn about_the_width(&mut self, row: &Row) -> Result<Option<String>> {
        let width = self.columns.names.len();
        if row.filled_width() > width {
            let standard = match self.header {
                Some(header) => format!("the header on line {}, {}, has", header.line, header.quoted()),
                None => "most rows have".into(),
            };
            refuse!(
                "{}:{}: {} has {} fields, but {standard} {width}. Put text that holds the separator in double \
                 quotes, or read the file as plain text with --set data.records=none",
                self.file,
                row.line,
                row.quoted(),
                row.filled_width()
            );
        }
        let is_short =
            self.columns.contents.iter().skip(row.cells.len()).any(|&rest| rest != Contents::Nothing);
        if !is_short || std::mem::replace(&mut self.has_told_of_width, true) {
            return Ok(None);
        }
        self.raise(row, "has fewer fields than the table. If it is a title or a remark, delete it")
    }

    pub fn about_the_end(&self, last: &Row) -> Result<Option<String>> {
        const TOTALS: [&str; 5] = ["total", "totals", "grand total", "sum", "summe"];
        let is_total =
            |text: &str| TOTALS.iter().any(|total| total.eq_ignore_ascii_case(text.trim_end_matches(':')));
        if self.numeric_columns().next().is_none()
            || !last.cell(self.text_column).text().is_some_and(is_total)
        {
            return Ok(None);
        }
        self.raise(last, "looks like a row of totals. If it is one, delete it")
    }

    fn numeric_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.names.len()).filter(|&column| self.columns.contents[column] == Contents::Numbers)
    }

    /// Whether the table has columns of numbers, and the row has such text in them all.
    fn has_for_numbers(&self, row: &Row, is_such: impl Fn(&str) -> bool) -> bool {
        let mut cells = self.numeric_columns().map(|column| row.cell(column)).peekable();
        cells.peek().is_some() && cells.all(|cell| cell.text().is_some_and(&is_such))
    }

    fn raise(&self, row: &Row, problem: &str) -> Result<Option<String>> {
        let doubt = format!("{}:{}: {} {problem}", self.file, row.line, row.quoted());
        if self.data.column.is_none() {
            refuse!("{doubt}. If the table is right as it is, add {}", self.columns.flag(self.text_column));
        }
        Ok(Some(doubt))
    }
}
