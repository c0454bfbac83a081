//! The rows of JSON and JSON Lines. Either may hold the other, since programs mix up their extensions.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Deserializer, Value, value::RawValue};

use super::{Cell, LineCounter, Row, SAMPLE_ROWS, Table};
use crate::{
    config::Records,
    data::Corpus,
    error::{Failure, refuse},
    text::{self, excerpt},
};

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Object,
    List,
    Single,
}

impl Shape {
    fn of(record: &RawValue) -> Self {
        match record.get().as_bytes()[0] {
            b'{' => Self::Object,
            b'[' => Self::List,
            _ => Self::Single,
        }
    }
}

pub(super) fn table(corpus: &Corpus, kind: Records) -> Result<Table<'_>> {
    let mut records = records(corpus, kind)?;
    records.retain(|record| record.get() != "null");
    let shape = records.first().map_or(Shape::Single, |first| Shape::of(first));
    let keys = match shape {
        Shape::Object => Some(keys_of(&records[..records.len().min(SAMPLE_ROWS)])),
        Shape::List => None,
        Shape::Single => Some(vec![String::new()]),
    };
    let (columns, mut lines) = (keys.clone().unwrap_or_default(), LineCounter::new(&corpus.text));
    let rows = records.into_iter().map(move |record| {
        let line = lines.line_of(record.get());
        let place = || format!("{}:{line}: `{}`", corpus.name, excerpt(record.get()));
        if Shape::of(record) != shape {
            refuse!("{} is unlike the first record. Make them all strings, or all objects", place());
        }
        let invalid = |error| Failure::Input(format!("{} is not valid JSON: {}", place(), cause(&error)));
        let cells = match serde_json::from_str(record.get()).map_err(invalid)? {
            Value::Object(mut object) => {
                columns.iter().map(|key| cell(object.swap_remove(key).unwrap_or_default())).collect()
            }
            Value::Array(values) => values.into_iter().map(cell).collect(),
            single => vec![cell(single)],
        };
        Ok(Row { line, cells })
    });
    let trimmed = |keys: Vec<String>| keys.iter().map(|key| key.trim().into()).collect();
    Ok(Table { keys: keys.map(trimmed), rows: Box::new(rows) })
}

/// The file's values, or the items of its only list. They stay unparsed, which keeps a large file small.
fn records(corpus: &Corpus, kind: Records) -> Result<Vec<&RawValue>> {
    let invalid = |error: serde_json::Error| {
        let line = corpus.text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        // A whole file may be one line, so the excerpt starts shortly before the fault.
        let start =
            line.char_indices().map(|(offset, _)| offset).find(|offset| offset + 40 >= error.column());
        Failure::Input(format!(
            "{}:{}: `{}` is not valid JSON: {}. Correct it, or read the file as plain text with \
             --set data.records=none",
            corpus.name,
            error.line(),
            excerpt(&line[start.unwrap_or(0)..]),
            cause(&error)
        ))
    };
    let values: Result<Vec<&RawValue>, _> = Deserializer::from_str(&corpus.text).into_iter().collect();
    let values = values.map_err(invalid)?;
    let list = match values[..] {
        [only] if Shape::of(only) == Shape::List => only,
        [only] if Shape::of(only) == Shape::Object && kind == Records::Json => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(only.get()).map_err(invalid)?;
            let mut lists = members.values().filter(|member| Shape::of(member) == Shape::List);
            let (Some(list), None) = (lists.next(), lists.next()) else {
                refuse!(
                    "{} is one object, with the keys {}. Save it as one list, such as [\"emma\", \"ann\"] or \
                     [{{\"text\": \"emma\"}}, {{\"text\": \"ann\"}}]; in pandas, that is orient=\"records\"",
                    corpus.name,
                    excerpt(&Vec::from_iter(members.into_keys()).join(", "))
                );
            };
            *list
        }
        _ => return Ok(values),
    };
    Ok(serde_json::from_str(list.get()).map_err(invalid)?)
}

/// In the order in which they first come.
fn keys_of(records: &[&RawValue]) -> Vec<String> {
    let objects = records.iter().filter_map(|record| serde_json::from_str(record.get()).ok());
    let all: serde_json::Map<String, Value> =
        objects.flat_map(|object: serde_json::Map<_, _>| object).collect();
    all.into_iter().map(|(key, _)| key).collect()
}

fn cell(value: Value) -> Cell {
    match value {
        Value::Null => Cell::Text(String::new()),
        // An escape can spell what the decoding of the file would have changed.
        Value::String(text) => Cell::Text(text::normal(text).trim().into()),
        Value::Bool(_) | Value::Number(_) => Cell::Text(value.to_string()),
        Value::Array(_) | Value::Object(_) => Cell::Nested,
    }
}

/// Without the place, which the caller knows better.
fn cause(error: &serde_json::Error) -> String {
    error.to_string().split(" at line ").next().unwrap_or_default().into()
}
