//! Reads each row of a table, or each record of JSON, as an observation with its label.
//!
//! An observation is a text or a series of readings. A list is a cell that holds a JSON list of numbers. A log is a
//! table with a row for each moment.

use anyhow::Result;

use super::{
    OpenedTable,
    columns::{Columns, Contents, is_number},
    inputs::{CellKind, ColumnChooser, InputColumns},
    json_source,
    numbers::{DecimalMark, parse_reading},
    table::{Cell, Row},
};
use crate::{
    config::{DataFormat, Records, Task},
    data::{
        Corpus, Label, Observation,
        classes::class_named,
        observation::{LabelledFile, LabelledRecord, ReadingPlan, interleaved, without_padding},
    },
    error::refuse,
    text::excerpt,
};

/// Reads a corpus of this `kind`. Each row of a log becomes a record of one position.
pub(in crate::data) fn read_labelled(
    corpus: &Corpus,
    kind: Records,
    plan: &ReadingPlan<'_>,
) -> Result<LabelledFile> {
    let OpenedTable { columns, is_grid, header, sample, rest, mut notices } =
        OpenedTable::new(corpus, kind, plan.data)?;
    let chooser = ColumnChooser { columns: &columns, sample: &sample, plan };
    let label = chooser.label()?;
    if let Some(header) = header.filter(|header| is_data(header, &columns, &sample, label)) {
        refuse!(
            "{}:{}: {} looks like data, but is taken as the header. Add --set data.header=false, or name the columns",
            columns.file,
            header.line,
            header.quoted()
        );
    }
    let InputColumns { kind, chosen, notices: column_notices } = chooser.inputs(label)?;
    notices.extend(column_notices);

    let numeric = Vec::from_iter(
        chosen.iter().copied().chain(label).filter(|&column| columns.contents[column] == Contents::Numbers),
    );
    let numbers =
        sample.iter().flat_map(|row| numeric.iter().filter_map(|&column| row.cell(column).trimmed()));
    let mut reader = RowReader {
        columns: &columns,
        chosen,
        kind,
        label,
        task: plan.task,
        mark: DecimalMark::of_all(numbers),
        channels: 0,
    };
    let is_log = kind == CellKind::Number && plan.data.format == DataFormat::Stream;
    reader.channels = match kind {
        CellKind::Text => 0,
        CellKind::List => reader.list_channels(&sample, plan.channels())?,
        CellKind::Number => table_channels(&chooser, &reader.chosen, is_log)?,
    };

    let mut records = Vec::new();
    for row in sample.into_iter().map(Ok).chain(rest) {
        let row = row?;
        if is_grid {
            reader.check_width(&row)?;
        }
        records.push(LabelledRecord {
            line: row.line,
            observation: reader.observation(&row)?,
            label: reader.label(&row)?,
        });
    }
    let name_of = |column: usize| {
        Some(columns.names[column].clone())
            .filter(|name| columns.named(name) == Some(column) && !name.is_empty())
    };
    Ok(LabelledFile {
        name: corpus.name.clone(),
        records,
        channels: reader.channels,
        is_log,
        columns: reader
            .chosen
            .iter()
            .map(|&column| name_of(column))
            .collect::<Option<_>>()
            .unwrap_or_default(),
        label_column: label.and_then(name_of),
        notices,
        ..LabelledFile::default()
    })
}

/// Whether the row that was taken as the header is really the first example.
fn is_data(header: &Row, columns: &Columns<'_>, sample: &[Row], label: Option<usize>) -> bool {
    let name = |column: usize| header.cell(column).trimmed().unwrap_or_default();
    let is_a_label = |label: usize| {
        is_number(name(label)) || sample.iter().any(|row| row.cell(label).trimmed() == Some(name(label)))
    };
    let has_label = label.is_some_and(is_a_label);
    let numeric = columns
        .in_use()
        .filter(|&column| columns.contents[column] == Contents::Numbers && Some(column) != label);
    let numbers: Option<Vec<f64>> =
        numeric.map(|column| parse_reading(name(column), Some(DecimalMark::Point)).ok()?).collect();
    let Some(numbers) = numbers else { return false };
    // pandas numbers the columns that have no names, and a spectrum's columns are named by their wavelengths.
    let counts_up =
        numbers.len() > 1 && numbers.iter().zip(0..).all(|(&number, place)| number == f64::from(place));
    let are_names =
        counts_up || (numbers.is_sorted_by(|one, next| one < next) && !has_label && label.is_some());
    if numbers.is_empty() { has_label } else { !are_names }
}

/// The numbers at each position of a table whose `chosen` columns are read in order.
fn table_channels(chooser: &ColumnChooser<'_>, chosen: &[usize], is_log: bool) -> Result<usize> {
    let count = chosen.len();
    let channels = chooser.plan.channels().unwrap_or(count);
    if !count.is_multiple_of(channels) || (is_log && count != channels) {
        refuse!(
            "{} has {count} columns of numbers, which do not make {} of {channels} channels: {}. Change \
             data.channels, or choose the columns with data.column",
            chooser.columns.file,
            if is_log { "one position" } else { "whole positions" },
            chooser.list(chosen)
        );
    }
    Ok(channels)
}

struct RowReader<'a> {
    columns: &'a Columns<'a>,
    chosen: Vec<usize>,
    kind: CellKind,
    label: Option<usize>,
    task: Task,
    mark: Option<DecimalMark>,
    channels: usize,
}

/// The numbers of a list. A missing one is `None`.
struct NumberList {
    values: Vec<Option<f64>>,
    /// For a list of lists, the length of each.
    width: Option<usize>,
}

impl RowReader<'_> {
    /// Refuses a row in which the values may have slipped into other columns.
    fn check_width(&self, row: &Row) -> Result<()> {
        let width = self.columns.names.len();
        let last_read = self.chosen.iter().copied().chain(self.label).max().unwrap_or(0);
        let (count, fix) = if row.filled_width() > width {
            (row.filled_width(), "Put a decimal comma, or text that holds the separator, in double quotes")
        } else if row.cells.len() <= last_read {
            (
                row.cells.len(),
                "If it is a shorter series, fill it up with empty fields; if it is a remark, delete it",
            )
        } else {
            return Ok(());
        };
        refuse!(
            "{}:{}: {} has {count} fields, but the table has {width}. {fix}",
            self.columns.file,
            row.line,
            row.quoted()
        )
    }

    fn observation(&self, row: &Row) -> Result<Observation> {
        let values = match self.kind {
            CellKind::Text => {
                let parts: Result<Vec<&str>> =
                    self.chosen.iter().map(|&column| self.text(row, column)).collect();
                let filled = Vec::from_iter(parts?.into_iter().filter(|part| !part.is_empty()));
                return Ok(Observation::Text(filled.join("\n")));
            }
            CellKind::Number => {
                self.chosen.iter().map(|&column| self.number(row, column)).collect::<Result<_>>()?
            }
            CellKind::List => self.list_values(row)?,
        };
        match without_padding(values, self.channels) {
            Ok(readings) => Ok(Observation::Readings(readings)),
            Err(index) if self.kind == CellKind::Number => refuse!(
                "{} has no value. Fill it in, or remove the row. Only the last positions of a series may be empty, \
                 and data.channels gives the numbers at a position, now {}",
                self.place(row, self.chosen[index]),
                self.channels
            ),
            Err(index) => refuse!(
                "{} lacks the reading of channel {} at position {}. Fill it in, or remove the record",
                self.place(row, self.chosen[index % self.chosen.len()]),
                index % self.channels + 1,
                index / self.channels + 1
            ),
        }
    }

    fn label(&self, row: &Row) -> Result<Option<Label>> {
        let Some(column) = self.label else { return Ok(None) };
        Ok(match self.task {
            Task::Classify => Some(self.text(row, column)?)
                .filter(|text| !text.is_empty())
                .map(|text| Label::Class(class_named(text))),
            Task::Regress => self.number(row, column)?.map(Label::Number),
        })
    }

    /// Several lists are a channel each. The numbers of a plain list are `stated` many at a position. Without that they
    /// are all at one position, as in a table, unless the lists differ in length.
    fn list_channels(&self, sample: &[Row], stated: Option<usize>) -> Result<usize> {
        let [column] = self.chosen[..] else { return Ok(self.chosen.len()) };
        let lists: Vec<NumberList> =
            sample.iter().map(|row| self.list(row, column)).collect::<Result<_>>()?;
        let length = lists[0].values.len();
        let plain = if lists.iter().all(|list| list.values.len() == length) { length } else { 1 };
        Ok(lists[0].width.or(stated).unwrap_or(plain).max(1))
    }

    /// The numbers of the row's lists, position after position.
    fn list_values(&self, row: &Row) -> Result<Vec<Option<f64>>> {
        let expected = self.channels / self.chosen.len();
        let mut lists = Vec::new();
        for &column in &self.chosen {
            let NumberList { values, width } = self.list(row, column)?;
            if let Some(width) = width.filter(|&width| width != expected) {
                refuse!(
                    "{} has {width} numbers at a position, where {expected} are expected",
                    self.place(row, column)
                );
            }
            lists.push(values);
        }
        Ok(interleaved(&lists))
    }

    fn list(&self, row: &Row, column: usize) -> Result<NumberList> {
        let (Cell::Nested(json) | Cell::Text(json)) = row.cell(column);
        let Ok(items) = json_source::items(json) else {
            refuse!("{} is no list of numbers", self.place(row, column))
        };
        let inner: Option<Vec<Vec<&str>>> = items.iter().map(|item| json_source::items(item).ok()).collect();
        let inner = inner.unwrap_or_default();
        let width = inner.first().map(Vec::len);
        if let Some(position) = inner.iter().position(|numbers| Some(numbers.len()) != width) {
            refuse!(
                "{} has another count of numbers at position {} than at the first",
                self.place(row, column),
                position + 1
            );
        }
        let numbers = if width.is_some() { inner.concat() } else { items };
        let values = numbers.into_iter().map(|text| self.parse(row, column, text, Some(DecimalMark::Point)));
        Ok(NumberList { values: values.collect::<Result<_>>()?, width })
    }

    fn number(&self, row: &Row, column: usize) -> Result<Option<f64>> {
        self.parse(row, column, self.text(row, column)?, self.mark)
    }

    fn parse(&self, row: &Row, column: usize, text: &str, mark: Option<DecimalMark>) -> Result<Option<f64>> {
        match parse_reading(text, mark) {
            Ok(number) => Ok(number),
            Err(problem) => refuse!("{} has {:?}, which {problem}", self.place(row, column), excerpt(text)),
        }
    }

    fn text<'r>(&self, row: &'r Row, column: usize) -> Result<&'r str> {
        let Some(text) = row.cell(column).trimmed() else {
            refuse!(
                "{} holds a list or an object, where one value is needed. data.label_column and data.column choose \
                 the columns",
                self.place(row, column)
            );
        };
        Ok(text)
    }

    /// The file, the line and the column, with which a message begins.
    fn place(&self, row: &Row, column: usize) -> String {
        format!("{}:{}: column {}", self.columns.file, row.line, self.columns.label(column))
    }
}
