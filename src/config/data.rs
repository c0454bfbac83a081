//! The `[data]` table: which file to learn from, and how to read it.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};
use toml::Value;

use super::{
    Config, MAX_DIMENSION, ModelKind, Task,
    check::Fault,
    declare::{choices, table},
    value::Setting,
};

choices! {
    DataFormat { Lines, Stream }
    Records { Csv, Tsv, Json, Jsonl, None }
}

table!(Data {
    /// The file to learn from. Without one, the data is the built-in list of names.
    path: Option<PathBuf> = None,
    /// Whether each line or record is an example, or examples are windows of running text. Records with prompts are
    /// always an example each, so reading the config or the data may change this to `Lines`.
    format: DataFormat = DataFormat::Lines,
    /// The kind of records in the file. If this is left out, the file's extension decides.
    records: Option<Records> = None,
    /// In a JSON file that is one object, the keys that lead to the list of records, joined by dots.
    field: Option<String> = None,
    /// The column to learn. If this is left out, it is the only column that does not hold numbers. For a head, it is
    /// the columns to read.
    column: Option<Column> = None,
    /// Whether a CSV or TSV file has a row of column names.
    header: bool = true,
    /// The columns that are read before `column` in each example, and are not scored. A name may list several with
    /// commas; only the file's header tells those from a name that has a comma.
    prompt_column: Option<Column> = None,
    /// The column with each example's class or number. For a head it is the last column if this is left out.
    label_column: Option<Column> = None,
    /// All the classes, where the data does not have them all yet.
    classes: Option<Vec<String>> = None,
    /// The numbers at each position of numeric data.
    channels: Option<usize> = None,
    /// Whether the records are conversations. Reading a chat file sets it, so that a checkpoint records it.
    chat: Option<bool> = None,
    /// Whether to remove the blanks at the ends of prompts, completions and a conversation's turns.
    trim: bool = false,
    /// Whether each pass over the data has a new order. If not, every pass has the file's order.
    shuffle: bool = true,
    /// A file to hold out, in place of a tenth of the data.
    validation: Option<PathBuf> = None,
    /// About how many held-out targets to score. If this is left out, all are scored.
    heldout_tokens: Option<usize> = None,
    /// A `tokenizer.json`. If this is left out, the tokens are the model's own, or else characters.
    tokenizer: Option<PathBuf> = None,
});

impl Data {
    /// A prompt in a column of this name is read together with the column of its input, as Alpaca's files need.
    pub(crate) const INSTRUCTION_COLUMN: &str = "instruction";

    /// The keys that name a file, with their values.
    pub fn files(&mut self) -> impl Iterator<Item = (&'static str, &mut PathBuf)> {
        let files = [
            ("data.path", &mut self.path),
            ("data.validation", &mut self.validation),
            ("data.tokenizer", &mut self.tokenizer),
        ];
        files.into_iter().filter_map(|(key, path)| Some((key, path.as_mut()?)))
    }

    /// Whether the model learns to answer: the records are prompts with completions, or conversations.
    pub fn has_prompts(&self) -> bool {
        self.prompt_column.is_some() || self.chat == Some(true)
    }

    /// Whether `prompt_column` is a list, even of one column, so that no other column may join the prompt.
    pub(crate) fn lists_prompt_columns(&self) -> bool {
        matches!(&self.prompt_column, Some(Column::Name(name)) if name.contains(','))
    }

    /// Sets the keys that read data the way that release 0.2 did, for a checkpoint that it trained.
    ///
    /// That release trimmed every value, read an instruction without its input, and read a stream of characters as
    /// plain text whatever the file's extension.
    pub(crate) fn read_as_release_0_2(&mut self, has_tokenizer: bool) {
        self.trim = self.prompt_column.is_some();
        if let Some(Column::Name(name)) = &mut self.prompt_column
            && name.eq_ignore_ascii_case(Self::INSTRUCTION_COLUMN)
        {
            name.push(',');
        }
        if self.format == DataFormat::Stream && !has_tokenizer {
            self.records.get_or_insert(Records::None);
        }
    }
}

/// A column of a CSV or TSV file, or a key of JSON, as a config names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Column {
    /// The first column is number 1.
    Number(u32),
    Name(String),
}

impl Column {
    /// A whole number is a column's number, and any other text is a name.
    pub(crate) fn parse(text: &str) -> Self {
        let text = text.trim();
        text.parse().map_or_else(|_| Self::Name(text.into()), Self::Number)
    }
}

impl Setting for Column {
    fn read(value: &Value) -> Result<Self, String> {
        let has_name = |text: &str| text.contains(|symbol: char| symbol != ',' && !symbol.is_whitespace());
        match value {
            Value::Integer(number) => Ok(Self::parse(&number.to_string())),
            Value::String(text) if has_name(text) => Ok(Self::parse(text)),
            Value::Array(_) => {
                Err("write a prompt's columns as one text with commas, such as \"a,b\"".into())
            }
            _ => Err("it must be a column's name in quotes, or its number from 1".into()),
        }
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

/// Checks the keys of `[data]` against each other and against the kind of model.
pub(super) fn check_data(config: &Config) -> Result<(), Fault> {
    let Data { records, prompt_column, classes, channels, chat, heldout_tokens, tokenizer, .. } =
        &config.data;
    let task = config.model.task;
    let is_encoder = config.model.kind == ModelKind::Encoder;
    // Each rule has whether it is broken, the keys that take part in it, and the message.
    let rules: [(bool, &[&str], &str); 9] = [
        (
            task.is_some() && (prompt_column.is_some() || *chat == Some(true)),
            &["data.prompt_column", "data.chat", "data.label_column", "model.task"],
            "a model with a head answers no prompt: name what it reads with data.column",
        ),
        (
            classes.is_some() && task != Some(Task::Classify),
            &["data.classes", "model.task"],
            "data.classes needs model.task = \"classify\"",
        ),
        (
            (channels.is_some() || config.model.inputs.is_some()) && task.is_none(),
            &["data.channels", "model.inputs", "model.task"],
            "a model that reads numbers needs a head: set model.task to \"classify\" or \"regress\"",
        ),
        (
            channels.is_some_and(|channels| !(1..=MAX_DIMENSION).contains(&channels)),
            &["data.channels"],
            "data.channels must be from 1 to 65535",
        ),
        (
            tokenizer.is_some() && is_encoder && task.is_none(),
            &["data.tokenizer", "model.kind"],
            "data.tokenizer needs model.kind = \"decoder\": an encoder reads characters",
        ),
        (*heldout_tokens == Some(0), &["data.heldout_tokens"], "data.heldout_tokens must be at least 1"),
        (
            prompt_column.is_some() && is_encoder,
            &["data.prompt_column", "model.kind"],
            "data.prompt_column needs model.kind = \"decoder\": an encoder fills in blanks, and completes no prompt",
        ),
        (
            *chat == Some(true) && is_encoder,
            &["data.chat", "model.kind"],
            "data.chat needs model.kind = \"decoder\": an encoder fills in blanks, and answers no one",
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Corpus, Dataset, Vocabulary};

    #[test]
    fn a_checkpoint_of_release_0_2_reads_data_as_it_was_trained() {
        let corpus = Corpus::new("a.json", r#"[{"instruction": "a", "input": "b", "output": " c"}]"#);
        let tokens_read = |setting: &str, is_old: bool| -> usize {
            let mut config = Config::default().with(&[setting, "data.column=output"]).unwrap();
            if is_old {
                config.data.read_as_release_0_2(false);
            }
            // The settings must outlast being saved again.
            let config = Config::parse(&config.to_full_toml(), "stored", &[]).unwrap();
            let vocabulary = Vocabulary::new(corpus.text.chars().chain(['\n']), false);
            Dataset::new(&corpus, &config, vocabulary)
                .unwrap()
                .all()
                .map(|example| example.tokens.len())
                .sum()
        };
        assert_eq!(tokens_read("data.prompt_column=instruction", true), ".a.c".len());
        assert_eq!(tokens_read("data.prompt_column=instruction", false), ".a\nb. c".len());
        assert_eq!(tokens_read("data.format=stream", true), corpus.text.len() - 1);
        assert_eq!(tokens_read("data.format=stream", false), "c".len());
    }
}
