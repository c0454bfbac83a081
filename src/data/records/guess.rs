//! Recognises a table or JSON in a file that is read as plain text, and finds the command-line flags that read its
//! records.

use std::collections::BTreeSet;

use super::{
    SAMPLE_ROWS,
    columns::{Contents, is_number, usual_width},
    delimited, json_source,
    table::{Row, Table},
};
use crate::{config::Records, data::Corpus};

/// If the text looks like a table or JSON, a message that says so and gives the flags.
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
    text.trim_start().starts_with(['[', '{'])
        && json_source::values(text).take(SAMPLE_ROWS).all(|value| value.is_ok())
}

/// The flags that read the text as a table and learn its most varied column of text, if it looks like a table.
fn table_flags(corpus: &Corpus) -> Option<String> {
    /// Fewer lines can have the same number of commas by chance.
    const FEWEST_ROWS: usize = 3;
    /// At least this share of a table's rows have its usual width. The rest may be titles and remarks.
    const REGULAR_SHARE: f64 = 0.9;
    let separator = char::from(delimited::separator(&corpus.text)?);
    let Table { rows, .. } = delimited::table(corpus, Records::Csv);
    let mut rows = Vec::from_iter(rows.map_while(Result::ok).filter(|row| !row.is_empty()).take(SAMPLE_ROWS));
    let count = rows.len();
    let width = usual_width(rows.iter().map(|row| row.cells.len()));
    rows.retain(|row| row.cells.len() == width);
    let is_regular = rows.len() >= FEWEST_ROWS && rows.len() as f64 >= REGULAR_SHARE * count as f64;

    let holding = |wanted| Vec::from_iter((0..width).filter(|&column| Contents::of(&rows, column) == wanted));
    let numbers = holding(Contents::Numbers);
    let texts = holding(Contents::Text);
    // Prose has a blank after its commas.
    let spaced = format!("{separator} ");
    let spaced_lines = corpus.text.lines().take(count).filter(|line| line.contains(&spaced)).count();
    let is_prose = numbers.is_empty() && 2 * spaced_lines > count;
    if !is_regular || numbers.len() + texts.len() < 2 || is_prose {
        return None;
    }

    let is_data = |row: &Row| numbers.iter().all(|&column| row.cell(column).trimmed().is_some_and(is_number));
    let distinct_values =
        |&column: &usize| BTreeSet::from_iter(rows.iter().map(|row| row.cell(column).trimmed())).len();
    let column = texts.iter().copied().rev().max_by_key(distinct_values).unwrap_or(0) + 1;
    let kind = if separator == '\t' { "tsv" } else { "csv" };
    let has_header = !is_data(&rows[0]);
    Some(format!("--set data.records={kind} --set data.header={has_header} --set data.column={column}"))
}
