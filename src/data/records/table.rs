//! The rows and cells that the readers of CSV, TSV and JSON all give.

use anyhow::Result;

use crate::text::excerpt;

/// A file's rows, as its reader gives them.
pub(super) struct Table<'a> {
    /// The columns' names, for JSON whose records name their own values. Other files may have a header row.
    pub keys: Option<Vec<String>>,
    pub rows: Box<dyn Iterator<Item = Result<Row>> + 'a>,
}

#[derive(Clone, Debug)]
pub(super) enum Cell {
    /// The value with any blanks at its ends. A value that is missing, null or NaN is empty.
    Text(String),
    /// The source of a JSON list or object.
    Nested(String),
}

impl Cell {
    pub const EMPTY: Self = Self::Text(String::new());

    /// Whether the cell has nothing but blanks.
    pub fn is_empty(&self) -> bool {
        self.trimmed() == Some("")
    }

    /// The text without the blanks at its ends. A nested value has none.
    pub fn trimmed(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text.trim()),
            Self::Nested(_) => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    /// The line of the file on which the row starts, from 1.
    pub line: usize,
    pub cells: Vec<Cell>,
    /// The row's last line, if its quotes enclose lines that look like rows of their own.
    pub last_enclosed_line: Option<usize>,
}

impl Row {
    /// A column beyond the row's end is empty.
    pub fn cell(&self, column: usize) -> &Cell {
        static EMPTY: Cell = Cell::EMPTY;
        self.cells.get(column).unwrap_or(&EMPTY)
    }

    pub fn is_empty(&self) -> bool {
        self.cells.iter().all(Cell::is_empty)
    }

    /// The count of cells up to the last that is not empty.
    pub fn filled_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    /// Each cell's trimmed text, with an ellipsis for a nested value.
    pub fn texts(&self) -> Vec<String> {
        self.cells.iter().map(|cell| cell.trimmed().unwrap_or("…").into()).collect()
    }

    /// The start of the row, as a message shows it.
    pub fn quoted(&self) -> String {
        format!("`{}`", excerpt(&self.texts()[..self.filled_width()].join(", ")))
    }
}

/// Finds the line numbers of slices of a text. The slices must come in order, so that the text is read only once.
pub(super) struct LineCounter<'a> {
    text: &'a str,
    /// The byte at which the last slice started, and its line.
    offset: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0, line: 1 }
    }

    /// The line on which `slice` starts, from 1.
    pub fn line_of(&mut self, slice: &str) -> usize {
        let offset = slice.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].bytes().filter(|&byte| byte == b'\n').count();
        self.offset = offset;
        self.line
    }
}
