//! Tables and JSON as records: finds the header and the wanted columns, and gives each record's text.

mod columns;
mod delimited;
mod guess;
mod json;
mod layout;
#[cfg(test)]
mod tests;

use anyhow::Result;

pub(super) use self::guess::table_advice;
use self::{columns::Columns, layout::Doubts};
use super::Corpus;
use crate::{
    config::{Data, Records},
    error::refuse,
    text::{self, excerpt},
};

/// The header and the kind of each column are judged from this many rows.
const SAMPLE_ROWS: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
enum Cell {
    /// Trimmed. A value that is missing or null is empty.
    Text(String),
    /// A JSON array or object.
    Nested,
}

impl Cell {
    fn is_empty(&self) -> bool {
        self.text() == Some("")
    }

    fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Nested => None,
        }
    }
}

#[derive(Clone, Debug)]
struct Row {
    /// Of the file, from 1.
    line: usize,
    cells: Vec<Cell>,
}

impl Row {
    fn cell(&self, column: usize) -> &Cell {
        static EMPTY: Cell = Cell::Text(String::new());
        self.cells.get(column).unwrap_or(&EMPTY)
    }

    fn is_empty(&self) -> bool {
        self.cells.iter().all(Cell::is_empty)
    }

    /// The count of cells up to the last that is not empty.
    fn filled_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn texts(&self) -> Vec<String> {
        self.cells.iter().map(|cell| cell.text().unwrap_or("…").into()).collect()
    }

    /// For a message.
    fn quoted(&self) -> String {
        format!("`{}`", excerpt(&self.texts()[..self.filled_width()].join(", ")))
    }
}

/// A file's rows, as its reader gives them.
struct Table<'a> {
    /// The columns' names, if each record has its own. Otherwise they may be in a header.
    keys: Option<Vec<String>>,
    rows: Box<dyn Iterator<Item = Result<Row>> + 'a>,
}

pub(super) struct Record<'a> {
    /// Of the file, from 1.
    pub line: usize,
    /// Empty without `data.prompt_column`.
    pub prompt: &'a str,
    /// Never empty.
    pub text: &'a str,
}

/// Gives each record that has text to `take`, in order. Returns what the user should know.
pub(super) fn read(
    corpus: &Corpus,
    kind: Records,
    data: &Data,
    mut take: impl FnMut(Record<'_>),
) -> Result<Vec<String>> {
    let file = &corpus.name;
    let Table { keys, rows } = match kind {
        Records::Json | Records::Jsonl => json::table(corpus, kind)?,
        _ => delimited::table(corpus, kind),
    };
    let is_grid = keys.is_none();
    let mut rows = rows.filter(|row| !(is_grid && row.as_ref().is_ok_and(Row::is_empty)));
    let mut sample: Vec<Row> = rows.by_ref().take(SAMPLE_ROWS).collect::<Result<_>>()?;
    let mut notices = Vec::new();
    let above = if is_grid && data.header { layout::take_header(&mut sample, data) } else { Vec::new() };
    let header = above.last();
    // Files that were joined have a header each.
    let is_header =
        |row: &Row| header.is_some_and(|header| header.filled_width() > 1 && header.cells == row.cells);
    sample.retain(|row| !is_header(row));
    if sample.is_empty() {
        let besides =
            header.map_or(String::new(), |header| format!(" below its header, {}", header.quoted()));
        refuse!("{file} has no records{besides}: it needs text to learn from");
    }
    if let [title, .., header] = &above[..] {
        notices.push(format!(
            "{file}:{}: {} is left out as a title, with all that is above the header on line {}",
            title.line,
            title.quoted(),
            header.line
        ));
    }

    let columns = Columns::new(file, keys.or(header.map(Row::texts)), &sample);
    let (prompt_column, text_column) = columns.choose(data)?;
    let mut doubts = Doubts::new(file, &columns, header, text_column, data);
    if is_grid {
        notices.extend(doubts.about_the_top(&sample)?);
    }
    let (mut first_blank, mut blanks, mut last) = (0, 0, None);
    for row in sample.into_iter().map(Ok).chain(rows) {
        let row = row?;
        if is_header(&row) {
            continue;
        }
        if is_grid {
            notices.extend(doubts.about_the_width(&row)?);
        }
        let prompt = prompt_column.map_or(Ok(""), |column| text_of(file, &columns, &row, column))?;
        match text_of(file, &columns, &row, text_column)? {
            "" if blanks == 0 => (first_blank, blanks) = (row.line, 1),
            "" => blanks += 1,
            text => take(Record { line: row.line, prompt, text }),
        }
        last = Some(row);
    }
    if let Some(last) = last.filter(|_| is_grid) {
        notices.extend(doubts.about_the_end(&last)?);
    }
    if blanks > 0 {
        let column = columns.label(text_column);
        notices.push(format!(
            "{file}:{first_blank}: column {column} is empty, so the record is left out. Such records: {blanks}"
        ));
    }
    Ok(notices)
}

fn text_of<'a>(file: &str, columns: &Columns<'_>, row: &'a Row, column: usize) -> Result<&'a str> {
    let problem = match row.cell(column).text() {
        Some(text) if !text.bytes().any(text::is_binary) => return Ok(text),
        Some(_) => "a control code that no text has. Remove it",
        None => "a list or an object. Make it a string, or choose another with data.column",
    };
    refuse!("{file}:{}: column {} holds {problem}", row.line, columns.label(column))
}

/// Finds the lines of ascending offsets in a text, reading it once.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, offset: 0, line: 1 }
    }

    /// `part` is a slice of the text.
    fn line_of(&mut self, part: &str) -> usize {
        let offset = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].bytes().filter(|&byte| byte == b'\n').count();
        self.offset = offset;
        self.line
    }
}
