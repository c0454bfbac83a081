//! Reads CSV, TSV and JSON as records: finds the header and the wanted columns, and gives each record's text.
//!
//! A record is one row of a table, or one item of a JSON file.

mod chosen;
mod columns;
mod content;
mod conversation;
mod delimited;
mod guess;
mod inputs;
mod json;
mod json_source;
mod labelled;
mod layout;
mod numbers;
mod table;
#[cfg(test)]
mod tests;

use anyhow::Result;

use self::{
    chosen::ChosenColumns,
    columns::Columns,
    content::ContentReader,
    layout::RowChecks,
    table::{Row, Table},
};
pub(super) use self::{
    content::RecordContent,
    guess::table_advice,
    labelled::read_labelled,
    numbers::{DecimalMark, parse_reading},
};
use super::Corpus;
use crate::{
    config::{Column, Data, Records},
    error::refuse,
};

/// The header and the kind of each column are judged from this many rows.
const SAMPLE_ROWS: usize = 1000;

/// How a message tells the user to learn readings with their labels.
pub(super) const HEAD_FLAGS: &str = "To predict a label from numbers, add --set model.task=classify or --set model.task=regress, or use the preset sensor";

/// What [`read`] found out about a file.
pub(super) struct Findings {
    /// What the user should know, such as that a title was left out.
    pub notices: Vec<String>,
    /// For a file with well-known column names, such as Alpaca's, that the config did not describe, the column where
    /// its prompts start.
    pub prompt_column: Option<Column>,
    /// For a table of readings whose only text is their labels, how to learn it with a head.
    pub head_advice: Option<String>,
}

/// A file whose header has been found, and whose first rows have been read.
struct OpenedTable<'a> {
    columns: Columns<'a>,
    /// In a grid, a value's place in its row tells its column. Only a grid has titles, a header and footers.
    is_grid: bool,
    header: Option<Row>,
    /// The first rows of data.
    sample: Vec<Row>,
    /// The rows of data after them.
    rest: Box<dyn Iterator<Item = Result<Row>> + 'a>,
    notices: Vec<String>,
}

impl<'a> OpenedTable<'a> {
    fn new(corpus: &'a Corpus, kind: Records, data: &Data) -> Result<Self> {
        let file = &corpus.name;
        let Table { keys, rows } = match kind {
            Records::Json | Records::Jsonl => json::table(corpus, kind, data.field.as_deref())?,
            _ => delimited::table(corpus, kind),
        };
        let is_grid = keys.is_none();
        let mut rows = rows.filter(move |row| !(is_grid && row.as_ref().is_ok_and(Row::is_empty)));
        let mut sample: Vec<Row> = rows.by_ref().take(SAMPLE_ROWS).collect::<Result<_>>()?;
        let titles_and_header =
            if is_grid && data.header { layout::take_header(&mut sample, data) } else { Vec::new() };
        let header = titles_and_header.last().cloned();
        sample.retain(|row| !layout::repeats_header(row, header.as_ref()));
        if sample.is_empty() {
            let besides =
                header.map_or(String::new(), |header| format!(" below its header, {}", header.quoted()));
            refuse!("{file} has no records{besides}: it needs text to learn from");
        }
        let repeated = header.clone();
        let rest = rows
            .filter(move |row| !row.as_ref().is_ok_and(|row| layout::repeats_header(row, repeated.as_ref())));
        Ok(Self {
            columns: Columns::new(file, keys.or(header.as_ref().map(Row::texts)), &sample),
            is_grid,
            header,
            sample,
            rest: Box::new(rest),
            notices: Vec::from_iter(layout::title_notice(file, &titles_and_header)),
        })
    }
}

/// Gives `take` the line of the file and the content of each record that has something to learn, in order.
pub(super) fn read(
    corpus: &Corpus,
    kind: Records,
    data: &Data,
    mut take: impl FnMut(usize, RecordContent<'_>),
) -> Result<Findings> {
    let OpenedTable { columns, is_grid, header, sample, rest, mut notices } =
        OpenedTable::new(corpus, kind, data)?;
    let chosen = ChosenColumns::new(&columns, data)?;
    let head_advice = chosen.head_advice(&columns, &sample, data);
    notices.extend(chosen.unread_notice(&columns, data));
    let mut checks = RowChecks::new(&columns, header.as_ref(), &chosen, data);
    if is_grid {
        notices.extend(checks.check_top(&sample)?);
    }
    let mut reader = ContentReader::new(&columns, &chosen, data);
    let mut last_row = None;
    for row in sample.into_iter().map(Ok).chain(rest) {
        let row = row?;
        if is_grid {
            notices.extend(checks.check_width(&row)?);
            notices.extend(checks.check_quotes(&row));
        }
        if let Some(content) = reader.read(&row)? {
            take(row.line, content);
        }
        last_row = Some(row);
    }
    if let Some(last_row) = last_row.filter(|_| is_grid) {
        notices.extend(checks.check_end(&last_row)?);
    }
    notices.extend(reader.left_out_notice());
    let first_prompt_column = chosen.prompt.first().filter(|_| data.prompt_column.is_none());
    let prompt_column = first_prompt_column.map(|&column| Column::parse(&columns.setting(column)));
    Ok(Findings { notices, prompt_column, head_advice })
}
