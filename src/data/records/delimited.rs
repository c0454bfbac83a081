//! The rows of CSV and TSV, whichever separator they were saved with.

use csv::{Reader, ReaderBuilder, StringRecord};

use super::{Cell, LineCounter, Row, SAMPLE_ROWS, Table, columns::usual_width};
use crate::{config::Records, data::Corpus, error::Failure, text::excerpt};

/// Of those that fit equally, the last is taken: a table with semicolons may have a decimal comma in each row.
const SEPARATORS: [u8; 4] = *b"|,;\t";

pub(super) fn table(corpus: &Corpus, kind: Records) -> Table<'_> {
    let (separator, text) = stated_separator(&corpus.text).unwrap_or_else(|| {
        let usual = if kind == Records::Tsv { b'\t' } else { b',' };
        // TSV leaves commas unquoted, so one column of sentences has them in every row but the header.
        let first_line = corpus.text.trim_start().lines().next().unwrap_or_default();
        let found =
            separator(&corpus.text).filter(|&found| usual == b',' || first_line.contains(found as char));
        (found.unwrap_or(usual), &corpus.text)
    });
    // Spreadsheets quote TSV as they do CSV. Other programs write quotation marks as they stand.
    let has_quoting = separator != b'\t'
        || records(text, separator, true).all(|(source, record)| is_well_quoted(source, &record));
    let mut lines = LineCounter::new(&corpus.text);
    let rows = records(text, separator, has_quoting).map(move |(source, record)| {
        let line = lines.line_of(source);
        if has_quoting && !is_well_quoted(source, &record) {
            let message = format!(
                "{}:{line}: `{}` has a quote that is not closed at the end of its field. \
                 Put the whole field in double quotes, and double those inside it",
                corpus.name,
                excerpt(source.lines().next().unwrap_or_default())
            );
            return Err(Failure::Input(message).into());
        }
        Ok(Row { line, cells: record.iter().map(|field| cell(field, source, has_quoting)).collect() })
    });
    Table { keys: None, rows: Box::new(rows) }
}

/// The separator that parts most of the first rows into the same number of fields, if one does.
pub(super) fn separator(text: &str) -> Option<u8> {
    const SAMPLE_BYTES: usize = 1 << 20;
    let sample = &text.as_bytes()[..text.len().min(SAMPLE_BYTES)];
    let fitting_rows = |separator: u8| {
        let rows = reader(sample, separator, separator != b'\t').into_byte_records().flatten();
        let rows = rows.filter(|row| !row.as_slice().trim_ascii().is_empty()).take(SAMPLE_ROWS);
        let widths = Vec::from_iter(rows.map(|row| row.len()));
        let usual = usual_width(widths.iter().copied());
        let fitting = widths.iter().filter(|&&width| width == usual).count();
        (usual > 1 && 2 * fitting > widths.len()).then_some((separator, fitting))
    };
    let best = SEPARATORS.into_iter().filter_map(fitting_rows).max_by_key(|&(_, fitting)| fitting);
    best.map(|(separator, _)| separator)
}

/// Excel's first line `sep=;`, and the text after it.
fn stated_separator(text: &str) -> Option<(u8, &str)> {
    let (first, rest) = text.split_once('\n')?;
    match first.trim_matches('"').as_bytes() {
        [b's', b'e', b'p', b'=', separator] => Some((*separator, rest)),
        _ => None,
    }
}

fn reader(bytes: &[u8], separator: u8, has_quoting: bool) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator).quoting(has_quoting).from_reader(bytes)
}

/// Each record, after the text that it was read from.
fn records(text: &str, separator: u8, has_quoting: bool) -> impl Iterator<Item = (&str, StringRecord)> {
    let (mut reader, mut record) = (reader(text.as_bytes(), separator, has_quoting), StringRecord::new());
    std::iter::from_fn(move || {
        let start = reader.position().byte() as usize;
        let is_read = reader.read_record(&mut record).expect("text in memory is UTF-8, of any row length");
        is_read.then(|| (text[start..reader.position().byte() as usize].trim_matches('\n'), record.clone()))
    })
}

/// The `csv` crate accepts any quoting, so a stray quote would vanish or swallow the rows below it.
fn is_well_quoted(mut source: &str, record: &StringRecord) -> bool {
    if !source.contains('"') {
        return true;
    }
    record.iter().all(|field| {
        let mut length = field.len();
        if source.starts_with('"') {
            length += 2 + field.matches('"').count();
            // Blanks after the closing quote are read as part of the field.
            let Some(written) = source.get(1..length).and_then(|rest| rest.trim_end().strip_suffix('"'))
            else {
                return false;
            };
            if written.trim_end() != field.trim_end().replace('"', "\"\"") {
                return false;
            }
        }
        source = source.get(length + 1..).unwrap_or_default();
        true
    })
}

/// In `1, "emma"`, the blank hides the quotes from the `csv` crate.
fn cell(field: &str, source: &str, has_quoting: bool) -> Cell {
    let inside = field.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    match inside.filter(|_| has_quoting && field.starts_with(' ') && source.contains(field)) {
        Some(inside) => Cell::Text(inside.trim().replace("\"\"", "\"")),
        None => Cell::Text(field.trim().into()),
    }
}
