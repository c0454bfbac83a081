//! The rows of CSV and TSV, whichever separator they were saved with.
//!
//! A record is one row as the `csv` crate reads it, and may span several lines of the file. Its source is its text in
//! the file.

use csv::{Reader, ReaderBuilder, StringRecord};

use super::{
    SAMPLE_ROWS,
    columns::usual_width,
    table::{Cell, LineCounter, Row, Table},
};
use crate::{config::Records, data::Corpus, error::refuse, text::excerpt};

/// If several separators fit equally well, the last one here is taken: a table with semicolons may also have a
/// decimal comma in each row.
const SEPARATORS: [u8; 4] = *b"|,;\t";

pub(super) fn table(corpus: &Corpus, kind: Records) -> Table<'_> {
    let (separator, text) = stated_separator(&corpus.text)
        .unwrap_or_else(|| (likely_separator(&corpus.text, kind), &corpus.text));
    let has_quoting = separator != b'\t' || is_quoted_tsv(text);
    let mut lines = LineCounter::new(&corpus.text);
    let mut first_row_is_padded = None;
    let rows = records(text, separator, has_quoting).map(move |(source, record)| {
        let line = lines.line_of(source);
        let last_line = line + source.matches('\n').count();
        let place = || format!("{}:{line}: `{}`", corpus.name, excerpt(source.lines().next().unwrap_or_default()));
        let Some(quoted_lengths) = quoted_fields(source, &record, has_quoting) else {
            refuse!(
                "{} has a quote that is not closed at the end of its field. \
                 Put the whole field in double quotes, and double those inside it",
                place()
            );
        };
        // With no tab in any line, nothing tells two stray quotes from one value of several lines.
        if separator == b'\t' && last_line > line && record.len() == 1 && !source.contains('\t') {
            refuse!(
                "{} opens a quote that line {last_line} closes. If those lines are one value, add \
                 --set data.records=csv; if each is a record, delete the header and add --set data.records=none",
                place()
            );
        }
        let is_padded =
            *first_row_is_padded.get_or_insert_with(|| record.iter().any(|field| field.starts_with(' ')));
        let cells = record.iter().zip(quoted_lengths).map(|(field, quoted_length)| match quoted_length {
            Some(length) => Cell::Text(field[..length].into()),
            None => unquoted_cell(field, has_quoting, is_padded),
        });
        let last_enclosed_line = encloses_rows(source, &record, separator).then_some(last_line);
        Ok(Row { line, cells: cells.collect(), last_enclosed_line })
    });
    Table { keys: None, rows: Box::new(rows) }
}

/// The separator that splits most of the first rows into the same number of fields, if one does.
pub(super) fn separator(text: &str) -> Option<u8> {
    /// Enough for the `SAMPLE_ROWS` rows that are looked at, unless they are very long.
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

/// The separator that the rows show, or else the usual one for this kind of file.
fn likely_separator(text: &str, kind: Records) -> u8 {
    if kind != Records::Tsv {
        return separator(text).unwrap_or(b',');
    }
    // TSV leaves commas unquoted, so one column of sentences has commas in every row but the header.
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    separator(text).filter(|&found| first_line.contains(found as char)).unwrap_or(b'\t')
}

/// The separator in Excel's first line, such as `sep=;`, and the text after that line.
fn stated_separator(text: &str) -> Option<(u8, &str)> {
    let (first, rest) = text.split_once('\n')?;
    match first.trim_matches('"').as_bytes() {
        [b's', b'e', b'p', b'=', separator] => Some((*separator, rest)),
        _ => None,
    }
}

/// Whether quotation marks enclose fields in this TSV, as spreadsheets write it. Other programs write them as text.
///
/// They are text if one is out of place, or if they join lines only where those lines are rows of their own.
fn is_quoted_tsv(text: &str) -> bool {
    let mut joins_rows = false;
    let mut joins_other_lines = false;
    for (source, record) in records(text, b'\t', true) {
        if quoted_fields(source, &record, true).is_none() {
            return false;
        }
        if encloses_rows(source, &record, b'\t') {
            joins_rows = true;
        } else if source.contains('\n') {
            joins_other_lines = true;
        }
    }
    joins_other_lines || !joins_rows
}

/// Whether a record spans several lines, most of which look like whole rows. Two stray quotes give such a record.
fn encloses_rows(source: &str, record: &StringRecord, separator: u8) -> bool {
    if record.len() < 2 || !source.contains('\n') {
        return false;
    }
    let is_row = |line: &&str| {
        let fields = Vec::from_iter(line.split(separator as char));
        // Code starts a line with a tab, and prose has a blank after each comma.
        let is_code_or_prose = fields[0].is_empty() || fields[1..].iter().any(|field| field.starts_with(' '));
        fields.len() == record.len() && !is_code_or_prose
    };
    let lines = || source.lines().filter(|line| !line.is_empty());
    2 * lines().filter(is_row).count() > lines().count()
}

fn reader(bytes: &[u8], separator: u8, has_quoting: bool) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator).quoting(has_quoting).from_reader(bytes)
}

/// Each record's source text, and its fields.
fn records(text: &str, separator: u8, has_quoting: bool) -> impl Iterator<Item = (&str, StringRecord)> {
    let mut reader = reader(text.as_bytes(), separator, has_quoting);
    let mut record = StringRecord::new();
    std::iter::from_fn(move || {
        let start = reader.position().byte() as usize;
        let is_read = reader.read_record(&mut record).expect("text in memory is UTF-8, of any row length");
        is_read.then(|| (text[start..reader.position().byte() as usize].trim_matches('\n'), record.clone()))
    })
}

/// For each field that is quoted in `source`, how many of its bytes are between the quotes. The `csv` crate adds any
/// blanks after the closing quote to the field.
///
/// Gives `None` if a quote is not closed at the end of its field. The crate accepts that, so a stray quote would
/// vanish or swallow the rows below it.
fn quoted_fields(mut source: &str, record: &StringRecord, has_quoting: bool) -> Option<Vec<Option<usize>>> {
    let mut quoted_lengths = Vec::new();
    for field in record {
        let mut source_length = field.len();
        let mut quoted_length = None;
        if has_quoting && source.starts_with('"') {
            // The source also has the two enclosing quotes, and each inner quote twice.
            let inner_quotes = field.matches('"').count();
            source_length += 2 + inner_quotes;
            let between_quotes = source.get(1..source_length)?.trim_end().strip_suffix('"')?;
            if between_quotes.trim_end() != field.trim_end().replace('"', "\"\"") {
                return None;
            }
            quoted_length = Some(between_quotes.len() - inner_quotes);
        }
        quoted_lengths.push(quoted_length);
        source = source.get(source_length + 1..).unwrap_or_default();
    }
    Some(quoted_lengths)
}

/// A field that does not start with a quote. The blanks around it are padding, unless they indent it.
///
/// Programs do not quote a field for its indent. A table whose first row `is_padded` was aligned by hand, and has no
/// indents.
fn unquoted_cell(field: &str, has_quoting: bool, is_padded: bool) -> Cell {
    // In `1, "emma"`, the blank hides the quotes from the `csv` crate.
    let inside = field.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    if let Some(inside) = inside.filter(|_| has_quoting && field.starts_with(' ')) {
        return Cell::Text(inside.replace("\"\"", "\""));
    }
    let is_indented = !is_padded && (field.starts_with("  ") || field.starts_with('\t'));
    Cell::Text(if is_indented { field.trim_end() } else { field.trim() }.into())
}
