//! The `[data]` table.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};
use toml::Value;

use super::{
    Config, ModelKind,
    check::Fault,
    declare::{choices, table},
    value::Setting,
};

choices! {
    DataFormat { Lines, Stream }
    Records { Csv, Tsv, Json, Jsonl, None }
}

table!(Data {
    path: Option<PathBuf> = None,
    /// With a `prompt_column`, reading the config sets this to `Lines`.
    format: DataFormat = DataFormat::Lines,
    /// Left out, the file's extension decides for lines, and a stream is plain text.
    records: Option<Records> = None,
    /// Left out, the only column that is not numbers.
    column: Option<Column> = None,
    header: bool = true,
    /// Read before `column` in each example, and not scored.
    prompt_column: Option<Column> = None,
    /// A file to hold out, in place of a tenth of the data.
    validation: Option<PathBuf> = None,
    /// About how many held-out targets to score.
    heldout_tokens: Option<usize> = None,
    /// A `tokenizer.json`. Left out, the model's own, or else one token for each character.
    tokenizer: Option<PathBuf> = None,
});

impl Data {
    /// The keys that name a file, with their values.
    pub fn files(&mut self) -> impl Iterator<Item = (&'static str, &mut PathBuf)> {
        let files = [
            ("data.path", &mut self.path),
            ("data.validation", &mut self.validation),
            ("data.tokenizer", &mut self.tokenizer),
        ];
        files.into_iter().filter_map(|(key, path)| Some((key, path.as_mut()?)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Column {
    /// From 1.
    Number(u32),
    Name(String),
}

impl Setting for Column {
    fn read(value: &Value) -> Result<Self, String> {
        let text = match value {
            Value::Integer(number) => number.to_string(),
            Value::String(text) if !text.trim().is_empty() => text.trim().into(),
            _ => return Err("it must be a column's name in quotes, or its number from 1".into()),
        };
        Ok(text.parse().map_or(Self::Name(text), Self::Number))
    }
}

impl fmt::Display for Column {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(formatter, "{number}"),
            Self::Name(name) => write!(formatter, "{name:?}"),
        }
    }
}

pub(super) fn check_data(config: &Config) -> Result<(), Fault> {
    let Data { records, prompt_column, heldout_tokens, tokenizer, .. } = &config.data;
    let rules: [(bool, &[&str], &str); 4] = [
        (
            tokenizer.is_some() && config.model.kind == ModelKind::Encoder,
            &["data.tokenizer", "model.kind"],
            "data.tokenizer needs model.kind = \"decoder\": an encoder reads characters",
        ),
        (*heldout_tokens == Some(0), &["data.heldout_tokens"], "data.heldout_tokens must be at least 1"),
        (
            prompt_column.is_some() && config.model.kind == ModelKind::Encoder,
            &["data.prompt_column", "model.kind"],
            "data.prompt_column needs model.kind = \"decoder\": an encoder fills in blanks, and completes no prompt",
        ),
        (
            prompt_column.is_some() && *records == Some(Records::None),
            &["data.prompt_column", "data.records"],
            "data.prompt_column needs records, but data.records is \"none\": set it to \"auto\"",
        ),
    ];
    match rules.into_iter().find(|(is_broken, ..)| *is_broken) {
        Some((_, keys, message)) => {
            Err(Fault { keys: keys.iter().map(|&key| key.into()).collect(), message: message.into() })
        }
        None => Ok(()),
    }
}
