//! Reads a number as people of any country write it: `1234.5`, `1234,5`, `1,234.5`, `1.234,5` or `1 234,5`.

use super::columns::is_missing_number;

/// What stands between groups of three digits, besides the point or the comma that is not the decimal mark.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
const GROUP_DIGITS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::data) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    /// The mark that some of these numbers show, unless others show the other.
    pub(super) fn of_all<'a>(numbers: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut shown = numbers.filter_map(Self::shown_by);
        let first = shown.next()?;
        shown.all(|mark| mark == first).then_some(first)
    }

    /// `None` for a number with no point or comma, and for one such as `1,234`, which either mark would suit.
    fn shown_by(number: &str) -> Option<Self> {
        let at = number.rfind(['.', ','])?;
        let before = number[..at].trim_start_matches(['+', '-', '−']);
        let after = &number[at + 1..];
        let (last, other) = if number[at..].starts_with('.') {
            (Self::Point, Self::Comma)
        } else {
            (Self::Comma, Self::Point)
        };
        if before.contains(last.symbol()) {
            return Some(other);
        }
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let is_first_group =
            (1..=GROUP_DIGITS).contains(&before.len()) && is_digits(before) && !before.starts_with('0');
        let may_be_thousands = is_first_group && after.len() == GROUP_DIGITS && is_digits(after);
        (!may_be_thousands).then_some(last)
    }

    fn symbol(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }
}

/// The number in `text`, or `None` for a missing value. `file_mark` decides what `1,234` and `1.234` mean.
///
/// An error is the rest of a sentence that starts with the value.
pub(in crate::data) fn parse_reading(
    text: &str,
    file_mark: Option<DecimalMark>,
) -> Result<Option<f64>, &'static str> {
    const NO_NUMBER: &str = "is not a finite number. Correct it, or remove its row";
    let text = text.trim();
    if is_missing_number(text) && text.parse().ok().is_none_or(f64::is_nan) {
        return Ok(None);
    }
    let mark = match DecimalMark::shown_by(text).or(file_mark) {
        Some(mark) => mark,
        None if text.contains(',') => {
            return Err(
                "may have a decimal comma or a comma for thousands. Save the file with decimal points",
            );
        }
        None => DecimalMark::Point,
    };
    let (whole, fraction) = text.split_once(mark.symbol()).unwrap_or((text, ""));
    let groups = Vec::from_iter(whole.split(|symbol| GROUP_MARKS.contains(&symbol) || ".,".contains(symbol)));
    if groups[1..].iter().any(|group| group.len() != GROUP_DIGITS) {
        return Err(NO_NUMBER);
    }
    let point = if fraction.is_empty() { "" } else { "." };
    let plain = format!("{}{point}{fraction}", groups.concat()).replace('−', "-");
    plain.parse().ok().filter(|number: &f64| number.is_finite()).map(Some).ok_or(NO_NUMBER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_country_gives_the_same_number() {
        for text in
            ["-1234.5", "−1234,5", "-1,234.5", "-1.234,5", "-1 234,5", "-1'234.5", "-1,2345E3", "-12345e-1"]
        {
            assert_eq!(parse_reading(text, None), Ok(Some(-1234.5)), "{text}");
        }
        for text in ["1.2.2024", "12%", "inf", "1e999", "1 2", "abc"] {
            assert!(parse_reading(text, None).is_err(), "{text}");
        }
        assert_eq!(["", "NaN", "#N/A"].map(|text| parse_reading(text, None)), [Ok(None); 3]);
    }

    #[test]
    fn the_other_numbers_of_a_file_settle_a_doubtful_one() {
        let beside = |text, other| parse_reading(text, DecimalMark::of_all([text, other].into_iter()));
        assert_eq!(beside("1,234", "0,123"), Ok(Some(1.234)));
        assert_eq!(beside("1,234", "2.5"), Ok(Some(1234.0)));
        assert_eq!(beside("1.234", "2,5"), Ok(Some(1234.0)));
        assert_eq!(beside("1.234", "7"), Ok(Some(1.234)));
        assert!(beside("1,234", "7").is_err());
    }
}
