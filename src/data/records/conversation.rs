//! Reads the turns of a conversation, as OpenAI's `messages` or ShareGPT's `conversations` list them.

use serde_json::{Deserializer, Value};

use crate::{
    data::{Speaker, Turn},
    text::{self, excerpt},
};

/// The keys of a turn's speaker and of its text: OpenAI's first, then ShareGPT's.
const ROLE_KEYS: [&str; 2] = ["role", "from"];
const CONTENT_KEYS: [&str; 2] = ["content", "value"];

/// What chat files call each role.
const ROLE_NAMES: [(Speaker, &[&str]); 4] = [
    (Speaker::System, &["system", "developer"]),
    (Speaker::User, &["user", "human"]),
    (Speaker::Assistant, &["assistant", "gpt", "chatgpt", "bot", "model", "bing", "bard", "function_call"]),
    (Speaker::Tool, &["tool", "function", "function_response", "observation", "ipython"]),
];

/// Whether `json` is a list whose first item names a speaker and has a text.
pub(super) fn is_conversation(json: &str) -> bool {
    // The list may be a whole file of records, so only its first item is parsed.
    let items = json.trim_start().strip_prefix('[').unwrap_or_default();
    let Some(Ok(first)) = Deserializer::from_str(items).into_iter::<Value>().next() else { return false };
    member(&first, ROLE_KEYS).is_some() && member(&first, CONTENT_KEYS).is_some()
}

/// The turns that `json` lists. An error says what is wrong and how to mend it, and the caller adds the file's line
/// number.
pub(super) fn turns(json: &str) -> Result<Vec<Turn>, String> {
    let Ok(Value::Array(items)) = serde_json::from_str(json) else {
        return Err(format!(
            "`{}` is not a conversation. Make it a list of turns, each with a \"role\" and a \"content\"",
            excerpt(json)
        ));
    };
    let numbered = items.iter().zip(1..);
    numbered.map(|(item, number)| turn(item).map_err(|problem| format!("turn {number} {problem}"))).collect()
}

fn turn(item: &Value) -> Result<Turn, String> {
    let Some(name) = member(item, ROLE_KEYS).and_then(Value::as_str) else {
        return Err("names no speaker. Give it a \"role\" and a \"content\"".into());
    };
    let lower_case = name.trim().to_lowercase();
    let Some(&(role, _)) = ROLE_NAMES.iter().find(|(_, names)| names.contains(&lower_case.as_str())) else {
        return Err(format!(
            "has the role {:?}. Change it to system, user, assistant or tool",
            excerpt(name)
        ));
    };
    if item["tool_calls"].as_array().is_some_and(|calls| !calls.is_empty()) {
        return Err("has tool_calls, which are not read. Write the calls as text in its \"content\"".into());
    }
    let Some(content) = member(item, CONTENT_KEYS).and_then(text_of) else {
        return Err("has no text, or has more than text. Give it a \"content\" that is a string".into());
    };
    if content.bytes().any(text::is_binary) {
        return Err("holds a control code that no text has. Remove it".into());
    }
    Ok(Turn { role, content: text::normal(content) })
}

/// A turn's content is a string, a label that is a number or a boolean, or a list of parts that each have a `text`.
fn text_of(content: &Value) -> Option<String> {
    match content {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(content.to_string()),
        Value::Array(parts) => parts.iter().map(|part| part["text"].as_str()).collect(),
        Value::Null | Value::Object(_) => None,
    }
}

/// The value of the object's first key that is one of `keys`, in any case.
fn member<'a>(object: &'a Value, keys: [&str; 2]) -> Option<&'a Value> {
    let is_wanted = |key: &str| keys.iter().any(|wanted| wanted.eq_ignore_ascii_case(key));
    object.as_object()?.iter().find(|(key, _)| is_wanted(key)).map(|(_, value)| value)
}
