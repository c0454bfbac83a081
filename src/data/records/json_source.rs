//! Splits JSON into the source text of its values, without building them. A large file then takes little memory.
//!
//! `NaN` and `Infinity` count as numbers, because Python writes them.

use jiter::{Jiter, JiterResult};

/// The values that follow each other in `text`, as in JSON Lines.
pub(super) fn values(text: &str) -> impl Iterator<Item = JiterResult<&str>> {
    let mut parser = parser(text);
    std::iter::from_fn(move || {
        let is_at_end = parser.peek().is_err();
        (!is_at_end).then(|| next_source(&mut parser, text))
    })
}

/// The items of a list.
pub(super) fn items(list: &str) -> JiterResult<Vec<&str>> {
    let mut parser = parser(list);
    let mut items = Vec::new();
    let mut has_item = parser.next_array()?.is_some();
    while has_item {
        items.push(next_source(&mut parser, list)?);
        has_item = parser.array_step()?.is_some();
    }
    Ok(items)
}

/// The keys of an object, each with its value.
pub(super) fn members(object: &str) -> JiterResult<Vec<(String, &str)>> {
    let mut parser = parser(object);
    let mut members = Vec::new();
    let mut next_key = parser.next_object()?.map(String::from);
    while let Some(key) = next_key {
        members.push((key, next_source(&mut parser, object)?));
        next_key = parser.next_key()?.map(String::from);
    }
    Ok(members)
}

fn parser(text: &str) -> Jiter<'_> {
    Jiter::new(text.as_bytes()).with_allow_inf_nan()
}

/// Moves `parser` past its next value, and gives that slice of the `text` that it reads.
fn next_source<'a>(parser: &mut Jiter<'_>, text: &'a str) -> JiterResult<&'a str> {
    let first_byte = parser.peek()?;
    let start = parser.current_index();
    parser.known_skip(first_byte)?;
    Ok(&text[start..parser.current_index()])
}
