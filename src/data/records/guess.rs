//! Notices records in a file that is read as plain text.

use std::collections::BTreeSet;

use serde::de::IgnoredAny;

use super::{
    Cell, Row, SAMPLE_ROWS, Table,
    columns::{Contents, is_number, usual_width},
    delimited,
};
use crate::{config::Records, data::Corpus};

/// If the text looks like a table or JSON, says so with the flags that read it as that.
pub(in crate::data) fn table_advice(corpus: &Corpus) -> Option<String> {
    let (what, flags) = if is_json(&corpus.text) {
        ("JSON", "--set data.records=json".into())
    } else {
        ("a table", table_flags(corpus)?)
    };
    Some(format!(
        "{} looks like {what}, but is read as plain text. To read its records, add {flags}",
        corpus.name
    ))
}

fn is_json(text: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().take(SAMPLE_ROWS);
    text.trim_start().starts_with(['[', '{']) && values.all(|value| value.is_ok())
}

fn table_flags(corpus: &Corpus) -> Option<String> {
    const FEWEST_ROWS: usize = 3;
    let separator = char::from(delimited::separator(&corpus.text)?);
    let Table { rows, .. } = delimited::table(corpus, Records::Csv);
    let rows = Vec::from_iter(rows.map_while(Result::ok).filter(|row| !row.is_empty()).take(SAMPLE_ROWS));
    let (count, width) = (rows.len(), usual_width(rows.iter().map(|row| row.cells.len())));
    let rows = Vec::from_iter(rows.into_iter().filter(|row| row.cells.len() == width));
    let holding = |wanted| Vec::from_iter((0..width).filter(|&column| Contents::of(&rows, column) == wanted));
    let (numbers, texts) = (holding(Contents::Numbers), holding(Contents::Text));
    // Prose has a blank after its commas.
    let spaced = format!("{separator} ");
    let spaced_lines = corpus.text.lines().take(count).filter(|line| line.contains(&spaced)).count();
    let is_prose = numbers.is_empty() && 2 * spaced_lines > count;
    if rows.len() < FEWEST_ROWS || 10 * rows.len() < 9 * count || numbers.len() + texts.len() < 2 || is_prose
    {
        return None;
    }

    let is_data = |row: &Row| numbers.iter().all(|&column| row.cell(column).text().is_some_and(is_number));
    let variety =
        |&column: &usize| BTreeSet::from_iter(rows.iter().map(|row| row.cell(column)).map(Cell::text)).len();
    let column = texts.iter().copied().rev().max_by_key(variety).unwrap_or(0) + 1;
    let (kind, header) = (if separator == '\t' { "tsv" } else { "csv" }, !is_data(&rows[0]));
    Some(format!("--set data.records={kind} --set data.header={header} --set data.column={column}"))
}
