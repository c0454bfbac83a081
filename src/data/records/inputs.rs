//! Chooses the columns that a model with a head reads, and the column of its labels.
//!
//! The sample is the first rows of a file. A list is a cell that holds a JSON list of numbers.

use anyhow::Result;

use super::{
    chosen::find_several,
    columns::{Columns, Contents, folded_name},
    numbers::parse_reading,
    table::{Cell, Row},
};
use crate::{
    config::DataFormat,
    data::observation::{InputKind, ReadingPlan},
    error::refuse,
    text::{excerpt, shell_word},
};

/// A column of one of these names holds the labels, even if it is not the last.
const LABEL_NAMES: [&str; 3] = ["label", "class", "target"];
/// The names of columns that number the rows or tell their time. Such a name may be followed by `NAME_ENDINGS`.
const IDENTIFIER_NAMES: [&str; 12] = [
    "index",
    "idx",
    "row",
    "unnamed",
    "uuid",
    "time",
    "timestamp",
    "date",
    "datetime",
    "millis",
    "micros",
    "seconds",
];
const NAME_ENDINGS: [&str; 10] = ["s", "ms", "us", "µs", "ns", "sec", "utc", "stamp", "number", "0"];
/// Fewer readings than this may rise throughout by chance.
const FEWEST_RISING_ROWS: usize = 20;

/// What the chosen columns hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CellKind {
    Text,
    Number,
    List,
}

pub(super) struct InputColumns {
    pub kind: CellKind,
    pub chosen: Vec<usize>,
    pub notices: Vec<String>,
}

/// Looks at a file's columns for a plan of how to read it.
pub(super) struct ColumnChooser<'a> {
    pub columns: &'a Columns<'a>,
    pub sample: &'a [Row],
    pub plan: &'a ReadingPlan<'a>,
}

impl ColumnChooser<'_> {
    /// `None` if the plan needs no labels, and the file has none.
    pub fn label(&self) -> Result<Option<usize>> {
        let Self { columns, plan, .. } = self;
        let trained =
            plan.schema.label_column.as_deref().filter(|_| self.has_names()).map(|name| columns.named(name));
        if !plan.needs_labels {
            if let Some(found) = trained {
                return Ok(found);
            }
            if !self.has_spare_column() {
                return Ok(None);
            }
        }
        if let Some(stated) = &plan.data.label_column {
            return columns.find("data.label_column", stated).map(Some);
        }
        let named = || {
            columns
                .in_use()
                .filter(|&column| LABEL_NAMES.contains(&&*folded_name(&columns.names[column])))
                .last()
        };
        Ok(trained.flatten().or_else(named).or(columns.in_use().last()))
    }

    pub fn inputs(&self, label: Option<usize>) -> Result<InputColumns> {
        let Self { columns, plan, .. } = self;
        let others = Vec::from_iter(columns.in_use().filter(|&column| Some(column) != label));
        let chosen = match &plan.data.column {
            Some(stated) => find_several(columns, "data.column", stated)?,
            None => self.trained_columns()?.map_or_else(|| self.guess(&others, label), Ok)?,
        };
        if let Some(label) = label.filter(|label| chosen.contains(label)) {
            refuse!(
                "column {} of {} would be both read and predicted: give the labels' column in data.label_column, and \
                 leave it out of data.column",
                columns.label(label),
                columns.file
            );
        }
        let kind = match plan.input_kind() {
            Some(InputKind::Text) => CellKind::Text,
            _ if chosen.iter().all(|&column| self.holds_lists(column)) => CellKind::List,
            None if chosen.iter().any(|&column| columns.contents[column] == Contents::Text) => CellKind::Text,
            _ => CellKind::Number,
        };

        let mut notices = Vec::new();
        if plan.data.column.is_none() {
            let file = columns.file;
            let unread = Vec::from_iter(others.into_iter().filter(|column| !chosen.contains(column)));
            if !unread.is_empty() {
                notices.push(format!(
                    "{file} has columns that are not read: {}. data.column chooses the columns",
                    self.list(&unread)
                ));
            }
            if let Some(&rising) = chosen.iter().find(|&&column| rises(self.sample, column)) {
                notices.push(format!(
                    "column {} of {file} rises in every row, but is read. If it is a time, leave it out of data.column",
                    columns.label(rising)
                ));
            }
        }
        Ok(InputColumns { kind, chosen, notices })
    }

    /// The columns that have the names which the model was trained on, if the file is one to which those apply.
    fn trained_columns(&self) -> Result<Option<Vec<usize>>> {
        let Self { columns, plan, .. } = self;
        let names = &plan.schema.columns;
        let found = Vec::from_iter(names.iter().map_while(|name| columns.named(name)));
        let channels = plan.schema.channels.len();
        // A table of shorter series than the model's has fewer columns.
        let has_whole_positions = found.len().checked_rem(channels) == Some(0);
        if !found.is_empty() && (found.len() == names.len() || has_whole_positions) {
            return Ok(Some(found));
        }
        let is_table = self.has_names() && !columns.in_use().any(|column| self.holds_lists(column));
        if channels > 0 && names.len() > 1 && is_table {
            refuse!(
                "{} has no column {:?}, which the model reads. Its columns are {}. If they have other names, list them \
                 in data.column, in the order of the model's",
                columns.file,
                excerpt(&names[found.len()]),
                columns.list()
            );
        }
        Ok(None)
    }

    /// The lists among the `others`, or else their numbers, or else their one column of text.
    fn guess(&self, others: &[usize], label: Option<usize>) -> Result<Vec<usize>> {
        let Self { columns, sample, plan } = self;
        let mut candidates =
            Vec::from_iter(others.iter().copied().filter(|&column| !is_identifier(columns, sample, column)));
        if candidates.is_empty() {
            candidates = others.into();
        }
        let those = |test: &dyn Fn(usize) -> bool| {
            Vec::from_iter(candidates.iter().copied().filter(|&column| test(column)))
        };
        let lists = those(&|column| self.holds_lists(column));
        let texts = those(&|column| columns.contents[column] == Contents::Text && !lists.contains(&column));
        // Where a row is a series, a column that the sample leaves empty is the end of a longer series.
        let is_series = plan.channels().is_some() && plan.data.format == DataFormat::Lines;
        let numbers = those(&|column| match columns.contents[column] {
            Contents::Nothing => is_series,
            contents => contents == Contents::Numbers,
        });

        let file = columns.file;
        let besides = label.map_or(String::new(), |label| {
            format!(" besides its labels, in column {}", columns.label(label))
        });
        match (plan.input_kind(), &texts[..]) {
            (Some(InputKind::Text), [_]) => Ok(texts),
            (Some(InputKind::Text), []) => {
                refuse!("the model reads text, but {file} has no column of text{besides}")
            }
            (Some(InputKind::Readings) | None, _) if !lists.is_empty() => Ok(lists),
            (Some(InputKind::Readings), _) | (None, []) if !numbers.is_empty() => Ok(numbers),
            (Some(InputKind::Readings), _) | (None, []) => {
                refuse!("{file} has no column of numbers{besides}")
            }
            (None, [_]) if numbers.is_empty() => Ok(texts),
            (kind, _) => {
                let or_numbers = (kind.is_none() && !numbers.is_empty())
                    .then(|| format!(", or for its numbers {}", self.flag(&numbers)));
                refuse!(
                    "{file} has several columns that could be read{besides}: {}. For its text add {}{}",
                    self.list(&candidates),
                    self.flag(&texts),
                    or_numbers.unwrap_or_default()
                )
            }
        }
    }

    /// Whether the file has a column beyond those that the model reads, for a file whose names do not tell.
    fn has_spare_column(&self) -> bool {
        let Self { columns, plan, .. } = self;
        let count = columns.in_use().count();
        let Some((channels, last)) = plan.channels().zip(columns.in_use().last()) else { return count > 1 };
        let positions = if plan.data.format == DataFormat::Stream { 1 } else { plan.context };
        let is_spare = columns.contents[last] == Contents::Text
            || !count.is_multiple_of(channels)
            || count > channels * positions;
        is_spare && !self.holds_lists(last)
    }

    fn has_names(&self) -> bool {
        self.columns.names.iter().any(|name| !name.is_empty())
    }

    fn holds_lists(&self, column: usize) -> bool {
        let mut cells = self.sample.iter().map(|row| row.cell(column)).filter(|cell| !cell.is_empty());
        // A CSV file holds a list as JSON in a field.
        cells.next().is_some_and(|(Cell::Nested(json) | Cell::Text(json))| {
            let items = json.trim_start_matches(|symbol: char| symbol == '[' || symbol.is_whitespace());
            json.starts_with('[')
                && json.ends_with(']')
                && items.starts_with(|first: char| first.is_ascii_digit() || "-Nn".contains(first))
        })
    }

    /// How a message names these columns.
    pub fn list(&self, chosen: &[usize]) -> String {
        const MOST_SHOWN: usize = 10;
        let labels = chosen.iter().take(MOST_SHOWN).map(|&column| self.columns.label(column));
        Vec::from_iter(labels.chain((chosen.len() > MOST_SHOWN).then(|| "…".into()))).join(", ")
    }

    /// The command-line flag that chooses these columns.
    fn flag(&self, chosen: &[usize]) -> String {
        let ranges = chosen.chunk_by(|column, next| column + 1 == *next).map(|range| match *range {
            [first, .., last] => format!("{}:{}", self.columns.setting(first), self.columns.setting(last)),
            _ => self.columns.setting(range[0]),
        });
        format!("--set {}", shell_word(&format!("data.column={}", Vec::from_iter(ranges).join(","))))
    }
}

/// Whether a column tells which row this is, or its time, and so nothing that a model should learn from.
pub(super) fn is_identifier(columns: &Columns<'_>, sample: &[Row], column: usize) -> bool {
    let name = &columns.names[column];
    let folded = folded_name(name);
    let words = Vec::from_iter(
        folded.split(|symbol: char| !symbol.is_alphanumeric()).filter(|word| !word.is_empty()),
    );
    let is_named_so = match &words[..] {
        [.., "id"] => true,
        [first, rest @ ..] => {
            IDENTIFIER_NAMES.contains(first) && rest.iter().all(|word| NAME_ENDINGS.contains(word))
        }
        // pandas gives its index no name.
        [] => column == 0 && columns.names.iter().any(|name| !name.is_empty()),
    };
    // A date or a serial number is text that is mostly digits.
    let is_code = |text: &str| {
        2 * text.chars().filter(char::is_ascii_digit).count() >= text.len() && !text.starts_with('[')
    };
    let holds_codes = columns.contents[column] == Contents::Text
        && sample.iter().all(|row| row.cell(column).trimmed().is_some_and(is_code));
    is_named_so || holds_codes || (column == 0 && rises(sample, column))
}

/// Whether each number of the column is above the one before it, as times and row numbers are.
fn rises(sample: &[Row], column: usize) -> bool {
    let number = |row: &Row| parse_reading(row.cell(column).trimmed()?, None).ok()?;
    let is_above =
        |rows: &[Row]| number(&rows[0]).zip(number(&rows[1])).is_some_and(|(earlier, later)| earlier < later);
    sample.len() >= FEWEST_RISING_ROWS && sample.windows(2).all(is_above)
}
