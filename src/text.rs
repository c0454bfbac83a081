//! Decodes text files of any Unicode encoding and line ending, and makes users' text safe to show in messages.

use std::path::Path;

use anyhow::Result;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::{error::Failure, files};

/// Reads and [`decode`]s a file of at most `limit` bytes. `what` is the kind of file, such as "config", for errors.
pub fn read(path: &Path, limit: u64, what: &str) -> Result<String> {
    let text = decode(files::read(path, limit, what)?);
    Ok(text.map_err(|(line, cause)| Failure::Input(format!("{}:{line}: {cause}", path.display())))?)
}

/// Reads a small JSON file of settings, such as a model's `config.json`.
pub fn read_json(path: &Path) -> Result<serde_json::Value> {
    const MAX_BYTES: u64 = 16 << 20;
    let value = serde_json::from_str(&read(path, MAX_BYTES, "file")?);
    Ok(value
        .map_err(|error| Failure::Input(format!("{} is cut short or damaged: {error}", path.display())))?)
}

/// Decodes UTF-8, or UTF-16 or UTF-32 with a byte order mark, and makes the text [`normal`].
///
/// An error is the number of the line that cannot be decoded, and the cause.
pub fn decode(bytes: Vec<u8>) -> Result<String, (usize, &'static str)> {
    let text = match &bytes[..] {
        [0xff, 0xfe, 0, 0, rest @ ..] => decode_utf32(rest, u32::from_le_bytes),
        [0, 0, 0xfe, 0xff, rest @ ..] => decode_utf32(rest, u32::from_be_bytes),
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes),
        _ => decode_utf8(bytes),
    }?;
    match text.bytes().position(is_binary) {
        Some(offset) => Err((last_line(&text[..offset]), BINARY)),
        None => Ok(normal(text)),
    }
}

/// Gives a text LF line ends and composed accents (NFC), and removes its byte order marks and DOS end-of-file mark.
pub fn normal(mut text: String) -> String {
    text.truncate(text.trim_end_matches(DOS_END_OF_FILE).len());
    if text.contains('\r') {
        text = with_line_feeds(text);
    }
    if text.is_ascii() {
        return text;
    }
    text.retain(|symbol| symbol != '\u{feff}');
    if is_nfc(&text) { text } else { text.nfc().collect() }
}

/// Replaces CRLF and CR by LF. It works in place, since the text may be large.
fn with_line_feeds(text: String) -> String {
    let mut bytes = text.into_bytes();
    let mut follows_return = false;
    bytes.retain_mut(|byte| {
        let is_end_of_crlf = follows_return && *byte == b'\n';
        follows_return = *byte == b'\r';
        if follows_return {
            *byte = b'\n';
        }
        !is_end_of_crlf
    });
    String::from_utf8(bytes).expect("only ASCII bytes were changed")
}

/// The start of a user's text for a message, with a space for each control code so that no terminal obeys one.
pub fn excerpt(text: &str) -> String {
    const LONGEST: usize = 80;
    let shown = text.chars().take(LONGEST).map(|symbol| if symbol.is_control() { ' ' } else { symbol });
    shown.chain(text.chars().nth(LONGEST).map(|_| '…')).collect()
}

/// Quotes `word` for a shell if it needs that, so that a command which a message suggests can be pasted.
pub fn shell_word(word: &str) -> String {
    let is_plain = word.chars().all(|symbol| symbol.is_alphanumeric() || "_-./+=:,@%".contains(symbol));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Puts an apostrophe before text that a spreadsheet would otherwise run as a formula.
pub fn inert(cell: String) -> String {
    let is_formula = cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err();
    if is_formula { format!("'{cell}") } else { cell }
}

/// Such as "1 DSP" or "1,200 LUTs". The plural of `noun` must end in a plain "s".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

/// A number in a user's own unit, which may be of any size, to four significant digits.
pub fn significant(number: f64) -> String {
    format!("{:?}", format!("{number:.3e}").parse().unwrap_or(number))
}

const DOS_END_OF_FILE: char = '\u{1a}';
const BINARY: &str = "this is a binary file, or UTF-16 with no byte order mark. Save it as UTF-8 text";
const BROKEN: &str = "this UTF-16 or UTF-32 text is damaged or cut short. Save it again as UTF-8";
const LEGACY: &str = "this line is not UTF-8; it may be Latin-1 or Windows-1252. \
                      Save the file as UTF-8, or convert it with `iconv -f windows-1252 -t utf-8`";

/// Whether a byte is a control code that text never has. Tabs, line ends, backspace, the bell and escape are allowed.
pub fn is_binary(byte: u8) -> bool {
    matches!(byte, 0..=6 | 0x0e..=0x19)
}

/// The number of the line on which `text` ends, whatever its line ends are.
fn last_line(text: &str) -> usize {
    1 + text.matches(['\r', '\n']).count() - text.matches("\r\n").count()
}

fn decode_utf8(bytes: Vec<u8>) -> Result<String, (usize, &'static str)> {
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let cause = if error.as_bytes().iter().copied().any(is_binary) { BINARY } else { LEGACY };
        (last_line(&String::from_utf8_lossy(valid)), cause)
    })
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, (usize, &'static str)> {
    let (units, rest) = bytes.as_chunks();
    collect(char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok), rest)
}

fn decode_utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, (usize, &'static str)> {
    let (units, rest) = bytes.as_chunks();
    collect(units.iter().copied().map(unit).map(char::from_u32), rest)
}

/// Joins decoded symbols into a text. A `None` among them, or a byte that is left over, means that it is damaged.
fn collect(
    symbols: impl Iterator<Item = Option<char>>,
    left_over: &[u8],
) -> Result<String, (usize, &'static str)> {
    let mut text = String::new();
    for symbol in symbols.chain(left_over.iter().map(|_| None)) {
        text.push(symbol.ok_or_else(|| (last_line(&text), BROKEN))?);
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let clean = "zoé\nann\n𝒳\n";
        let marked = "\u{feff}zoe\u{301}\r\nann\r𝒳\n\u{1a}";
        let forms: [Vec<u8>; 5] = [
            marked.into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.chars().flat_map(|symbol| u32::from(symbol).to_le_bytes()).collect(),
            marked.chars().flat_map(|symbol| u32::from(symbol).to_be_bytes()).collect(),
        ];
        for bytes in forms {
            assert_eq!(decode(bytes).unwrap(), clean);
        }
    }

    #[test]
    fn other_bytes_are_refused_with_their_line() {
        assert_eq!(decode(b"ann\r\nbo\rzo\xe9\n".into()), Err((3, LEGACY)));
        assert_eq!(decode(b"a\0n\0n\0".into()), Err((1, BINARY)));
        assert_eq!(decode(b"\x89PNG\r\n\x1a\n\0".into()), Err((1, BINARY)));
        assert_eq!(decode(b"\xff\xfea\0\n\0b".into()), Err((2, BROKEN)));
    }
}
