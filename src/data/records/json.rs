//! The rows of JSON and JSON Lines. A file of either extension may hold the other, since programs mix them up.
//!
//! A record is one item of the file's list, or one value of JSON Lines, and becomes one row. A value's source is its
//! text in the file.

use std::collections::HashMap;

use anyhow::Result;
use jiter::JiterError;
use serde_json::Value;

use super::{
    columns::folded_name,
    conversation::is_conversation,
    json_source,
    table::{Cell, LineCounter, Row, Table},
};
use crate::{
    config::Records,
    data::Corpus,
    error::{Failure, refuse},
    text::{self, excerpt, shell_word},
};

/// What kind of JSON value a record is.
#[derive(Clone, Copy, PartialEq)]
enum RecordShape {
    Object,
    List,
    /// A string, a number, a boolean or null.
    Scalar,
}

impl RecordShape {
    fn of(source: &str) -> Self {
        match source.as_bytes()[0] {
            b'{' => Self::Object,
            b'[' => Self::List,
            _ => Self::Scalar,
        }
    }
}

/// `field` is `data.field`, which names the list of records in a file that is one object.
pub(super) fn table<'a>(corpus: &'a Corpus, kind: Records, field: Option<&str>) -> Result<Table<'a>> {
    let mut records = records(corpus, kind, field)?;
    records.retain(|&record| record != "null");
    let shape = records.first().map_or(RecordShape::Scalar, |first| RecordShape::of(first));
    // A list is a row of a table, unless it is a conversation, which is one value.
    let is_list_of_turns = shape == RecordShape::List && is_conversation(records[0]);
    let keys = Keys::of(&records);
    let names = match shape {
        RecordShape::Object => Some(keys.names.clone()),
        RecordShape::List if !is_list_of_turns => None,
        RecordShape::List | RecordShape::Scalar => Some(vec![String::new()]),
    };
    let mut lines = LineCounter::new(&corpus.text);
    let rows = records.into_iter().map(move |record| {
        let line = lines.line_of(record);
        let place = || format!("{}:{line}: `{}`", corpus.name, excerpt(record));
        if RecordShape::of(record) != shape {
            refuse!("{} is unlike the first record. Make them all strings, or all objects", place());
        }
        let cells =
            if is_list_of_turns { Ok(vec![Cell::Nested(record.into())]) } else { cells(record, &keys) };
        match cells {
            Ok(cells) => Ok(Row { line, cells, last_enclosed_line: None }),
            Err(cause) => refuse!("{} is not valid JSON: {cause}", place()),
        }
    });
    Ok(Table { keys: names, rows: Box::new(rows) })
}

/// The source of each record: the file's values, or the items of its one list.
fn records<'a>(corpus: &'a Corpus, kind: Records, field: Option<&str>) -> Result<Vec<&'a str>> {
    let values: Result<Vec<&str>, _> = json_source::values(&corpus.text).collect();
    let values = values.map_err(|error| syntax_error(corpus, &error))?;
    let [only] = values[..] else { return Ok(values) };
    let list = match RecordShape::of(only) {
        RecordShape::List => only,
        RecordShape::Object if kind == Records::Json => list_of_records(&corpus.name, only, field)?,
        _ => return Ok(values),
    };
    Ok(json_source::items(list)?)
}

fn syntax_error(corpus: &Corpus, error: &JiterError) -> Failure {
    /// A whole file may be one line, so the excerpt starts this many bytes before the error.
    const BYTES_SHOWN_BEFORE: usize = 40;
    let before = &corpus.text.as_bytes()[..error.index.min(corpus.text.trim_end().len())];
    let line_number = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
    let column = before.iter().rev().take_while(|&&byte| byte != b'\n').count();
    let line = corpus.text.lines().nth(line_number - 1).unwrap_or_default();
    let start =
        line.char_indices().map(|(offset, _)| offset).find(|offset| offset + BYTES_SHOWN_BEFORE > column);
    Failure::Input(format!(
        "{}:{line_number}: `{}` is not valid JSON: {}. Correct it, or read the file as plain text with \
         --set data.records=none",
        corpus.name,
        excerpt(&line[start.unwrap_or(0)..]),
        error.error_type
    ))
}

/// The list in `object` that `field` names, or else its only list.
fn list_of_records<'a>(file: &str, object: &'a str, field: Option<&str>) -> Result<&'a str> {
    /// A message names at most this many lists.
    const MOST_SHOWN: usize = 10;
    let lists = lists_in(object)?;
    let Some((longest, _)) = lists.iter().max_by_key(|(_, list)| list.len()) else {
        let keys = Vec::from_iter(json_source::members(object)?.into_iter().map(|(key, _)| key));
        refuse!(
            "{file} is one object, with the keys {}. Save it as one list, such as [\"emma\", \"ann\"] or \
             [{{\"text\": \"emma\"}}, {{\"text\": \"ann\"}}]; in pandas, that is orient=\"records\"",
            excerpt(&keys.join(", "))
        );
    };
    let named = lists.iter().find(|(path, _)| Some(path.as_str()) == field);
    let problem = match (named, &lists[..], field) {
        (Some((_, list)), ..) | (None, [(_, list)], None) => return Ok(list),
        (None, _, Some(field)) => format!("has no list {:?}", excerpt(field)),
        (None, _, None) => "has several lists".into(),
    };
    let choices = lists.iter().take(MOST_SHOWN).map(|(path, list)| {
        let count = json_source::items(list).map_or(0, |items| items.len());
        format!("{:?} ({count} items)", excerpt(path))
    });
    let more = (lists.len() > MOST_SHOWN).then(|| "…".into());
    refuse!(
        "{file} {problem}. Its lists are {}. Choose the records with data.field, as in --set {}",
        Vec::from_iter(choices.chain(more)).join(", "),
        shell_word(&format!("data.field={longest}"))
    )
}

/// The lists in `object` and in the objects inside it, each with its path, which is its keys joined by dots. Empty
/// lists are left out.
fn lists_in(object: &str) -> Result<Vec<(String, &str)>> {
    let mut lists = Vec::new();
    for (key, value) in json_source::members(object)? {
        match RecordShape::of(value) {
            RecordShape::List if value[1..].trim_start() != "]" => lists.push((key, value)),
            RecordShape::Object => {
                let inner = lists_in(value)?.into_iter();
                lists.extend(inner.map(|(path, list)| (format!("{key}.{path}"), list)));
            }
            _ => {}
        }
    }
    Ok(lists)
}

/// The columns of records that are objects.
///
/// Keys that differ only in case or in the blanks around them are one column, unless one record has both.
struct Keys {
    /// Each column's name, in the order in which the file first has them.
    names: Vec<String>,
    /// The column of each key, as the file spells it.
    columns: HashMap<String, usize>,
}

impl Keys {
    fn of(records: &[&str]) -> Self {
        let mut spellings: Vec<String> = Vec::new();
        let mut folded_by_spelling: HashMap<String, String> = HashMap::new();
        let mut clashing: Vec<String> = Vec::new();
        // A record that is no valid object is refused later, with its line.
        for members in records.iter().filter_map(|record| json_source::members(record).ok()) {
            for (key, _) in &members {
                if !folded_by_spelling.contains_key(key) {
                    folded_by_spelling.insert(key.clone(), folded_name(key.trim()));
                    spellings.push(key.clone());
                }
            }
            let mut in_record = HashMap::new();
            for (key, _) in &members {
                let folded = &folded_by_spelling[key];
                if in_record.insert(folded, key).is_some_and(|other| other != key)
                    && !clashing.contains(folded)
                {
                    clashing.push(folded.clone());
                }
            }
        }

        let mut keys = Self { names: Vec::new(), columns: HashMap::new() };
        let mut columns_by_identity = HashMap::new();
        for spelling in &spellings {
            let folded = &folded_by_spelling[spelling];
            let identity = if clashing.contains(folded) { spelling } else { folded };
            let column = *columns_by_identity.entry(identity).or_insert_with(|| {
                keys.names.push(spelling.trim().into());
                keys.names.len() - 1
            });
            keys.columns.insert(spelling.clone(), column);
        }
        keys
    }
}

/// A record's cells. An error is the parser's cause.
fn cells(record: &str, keys: &Keys) -> Result<Vec<Cell>, String> {
    let cause = |error: JiterError| error.error_type.to_string();
    match RecordShape::of(record) {
        RecordShape::Object => {
            let mut cells = Vec::new();
            for (key, value) in json_source::members(record).map_err(cause)? {
                let column = keys.columns[&key];
                cells.resize(cells.len().max(column + 1), Cell::EMPTY);
                cells[column] = cell(value)?;
            }
            Ok(cells)
        }
        RecordShape::List => json_source::items(record).map_err(cause)?.into_iter().map(cell).collect(),
        RecordShape::Scalar => Ok(vec![cell(record)?]),
    }
}

fn cell(source: &str) -> Result<Cell, String> {
    if RecordShape::of(source) != RecordShape::Scalar {
        return Ok(Cell::Nested(source.into()));
    }
    match source {
        // pandas holds a missing value as NaN, in a column of text too.
        "null" | "NaN" => Ok(Cell::EMPTY),
        "Infinity" | "-Infinity" => Ok(Cell::Text(source.into())),
        _ => match serde_json::from_str(source) {
            // The file's line ends and accents were normalised when it was read, but not those that are written
            // as escapes, such as \r.
            Ok(Value::String(text)) => Ok(Cell::Text(text::normal(text))),
            Ok(number_or_boolean) => Ok(Cell::Text(number_or_boolean.to_string())),
            // The parser's line and column are within the value, so they would mislead.
            Err(error) => Err(error.to_string().split(" at line ").next().unwrap_or_default().into()),
        },
    }
}
