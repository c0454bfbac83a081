//! The part of a corpus that becomes tokens: all of a plain text, or the chosen columns of records.
//!
//! That part is the selection. A corpus is the text of a data file. A record is one row of a table, or one item of a
//! JSON file. In the data format `lines` each line is learnt by itself, and a stream is running text.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;

use super::{
    Corpus, Turn, Vocabulary,
    records::{self, HEAD_FLAGS, RecordContent, table_advice},
    ts_file,
    turns::prompts_and_completions,
};
use crate::{
    config::{Config, Data, DataFormat, ModelKind, Records},
    error::refuse,
};

/// Stands between a prompt and its completion, and in a conversation between a completion and the next prompt. Data
/// that holds this control code, or `INNER_BREAK`, is refused as binary.
pub(super) const PROMPT_END: char = '\u{1}';
/// Stands for a line break inside a record, so that each record is one line of a selection.
const INNER_BREAK: char = '\u{2}';

/// The symbol that a character of a selection stands for. [`PROMPT_END`] stands for no symbol.
pub(super) fn symbol_of(character: char) -> Option<char> {
    match character {
        PROMPT_END => None,
        INNER_BREAK => Some('\n'),
        symbol => Some(symbol),
    }
}

pub(super) struct Selection {
    /// What messages call the file.
    pub name: String,
    /// A plain text as it is, or one line for each record.
    pub text: Arc<String>,
    /// Records with prompts are always lines, whatever the config says.
    pub format: DataFormat,
    /// The config's `[data]` table, with what the file turned out to hold filled in.
    pub data: Data,
    /// For a chat file, the turns of each line of `text`. Otherwise empty.
    pub conversations: Vec<Vec<Turn>>,
    /// Whether the blanks at the ends of a line are part of it. If not, they are still to be trimmed.
    pub keeps_blanks: bool,
    pub notices: Vec<String>,
    /// For a file of readings with labels, how to learn it with a head. As text it would lose every number.
    pub head_advice: Option<String>,
    /// For plain text that looks like records, how to read it as records.
    table_advice: Option<String>,
    /// For records, the line of the file that each line of `text` is from.
    file_lines: Vec<u32>,
}

impl Selection {
    pub fn new(corpus: &Corpus, config: &Config) -> Result<Self> {
        if corpus.text.trim().is_empty() {
            refuse!("{} is empty: it needs text to learn from, such as one word a line", corpus.name);
        }
        let mut selection = match corpus.in_memory.as_ref().and_then(|data| data.numbered_texts()) {
            Some(texts) if config.data.format == DataFormat::Lines => {
                Self::of_texts(&corpus.name, &config.data, texts)
            }
            _ => Self::plain(&corpus.name, corpus.text.clone(), &config.data),
        };
        match corpus.kind(config.data.records) {
            Records::None => selection.check_plain_text(corpus)?,
            kind => selection.read_records(corpus, kind)?,
        }
        if !selection.conversations.is_empty() {
            selection.data.chat = Some(true);
        } else if selection.data.chat == Some(true) {
            selection.data.chat = None;
        }
        if selection.data.has_prompts() {
            if config.model.kind == ModelKind::Encoder {
                refuse!(
                    "{} has prompts and completions, which need model.kind = \"decoder\". For an encoder, choose a \
                     column of plain text with data.column",
                    corpus.name
                );
            }
            selection.format = DataFormat::Lines;
            selection.data.format = DataFormat::Lines;
        }
        Ok(selection)
    }

    /// One line for each of `texts`, which come with their lines in the file called `name`.
    pub fn of_texts<'a>(name: &str, data: &Data, texts: impl Iterator<Item = (usize, &'a str)>) -> Self {
        let mut lines = String::new();
        let mut file_lines = Vec::new();
        for (file_line, text) in texts {
            push_line(&mut lines, &[text]);
            file_lines.push(file_line as u32);
        }
        Self {
            format: DataFormat::Lines,
            keeps_blanks: true,
            file_lines,
            ..Self::plain(name, lines.into(), data)
        }
    }

    fn plain(name: &str, text: Arc<String>, data: &Data) -> Self {
        Self {
            name: name.into(),
            text,
            format: data.format,
            data: data.clone(),
            conversations: Vec::new(),
            keeps_blanks: false,
            notices: Vec::new(),
            head_advice: None,
            table_advice: None,
            file_lines: Vec::new(),
        }
    }

    /// The lines that become tokens, each with its line number in the file. A stream's lines keep their line breaks.
    pub fn numbered_lines(&self) -> impl Iterator<Item = (u32, &str)> {
        let lines = self.text.split_inclusive('\n').map(|line| match self.format {
            DataFormat::Stream => line,
            DataFormat::Lines if self.keeps_blanks => line.trim_end_matches('\n'),
            DataFormat::Lines => line.trim(),
        });
        let in_file = |index: usize| self.file_lines.get(index).copied().unwrap_or(index as u32 + 1);
        lines
            .enumerate()
            .filter(|(_, line)| !line.is_empty())
            .map(move |(index, line)| (in_file(index), line))
    }

    pub fn has_records(&self) -> bool {
        !self.file_lines.is_empty()
    }

    /// Advice to append to an error message, for plain text that looks like records. Otherwise empty.
    pub fn hint(&self) -> String {
        self.table_advice.as_ref().map_or(String::new(), |advice| format!("\n{advice}"))
    }

    /// Removes the symbols that a vocabulary of characters lacks. A line that has no others is removed whole.
    ///
    /// Returns the indices of the remaining lines whose completions lost a symbol.
    pub fn remove_unknown_symbols(&mut self, vocabulary: &Vocabulary) -> BTreeSet<usize> {
        let is_known =
            |character: char| symbol_of(character).is_none_or(|symbol| vocabulary.token(symbol).is_some());
        let mut text = String::new();
        let mut file_lines = Vec::new();
        let mut altered_completions = BTreeSet::new();
        for (file_line, line) in self.numbered_lines() {
            if !line.chars().any(is_known) {
                continue;
            }
            let mut completions = line.split(PROMPT_END).skip(1).step_by(2);
            if completions.any(|completion| !completion.chars().all(is_known)) {
                altered_completions.insert(file_lines.len());
            }
            text.extend(line.chars().filter(|&character| is_known(character)));
            if self.format == DataFormat::Lines {
                text.push('\n');
            }
            file_lines.push(file_line);
        }
        self.text = Arc::new(text);
        self.keeps_blanks = true;
        self.file_lines = file_lines;
        altered_completions
    }

    fn check_plain_text(&mut self, corpus: &Corpus) -> Result<()> {
        if self.data.prompt_column.is_some() {
            refuse!(
                "data.prompt_column needs records, but {} is read as plain text. Give a file of prompts and \
                 completions, or set data.records to its kind: \"csv\", \"tsv\", \"json\" or \"jsonl\"",
                self.name
            );
        }
        if ts_file::is_ts_file(corpus, &self.data) {
            self.head_advice = Some(format!("{} holds series of readings. {HEAD_FLAGS}", self.name));
        }
        self.table_advice = table_advice(corpus);
        if self.data.records.is_none() {
            self.notices.extend(self.table_advice.clone());
        }
        if self.data.column.is_some() && self.notices.is_empty() {
            self.notices
                .push(format!("data.column has no effect on {}, which is read as plain text", self.name));
        }
        Ok(())
    }

    fn read_records(&mut self, corpus: &Corpus, kind: Records) -> Result<()> {
        let mut text = String::new();
        let findings = records::read(corpus, kind, &self.data, |file_line, content| {
            match content {
                RecordContent::Text(value) => push_line(&mut text, &[value]),
                RecordContent::Completion { prompt, completion } => {
                    push_line(&mut text, &[&prompt, completion])
                }
                RecordContent::Conversation(turns) => {
                    let parts = prompts_and_completions(&turns);
                    push_line(&mut text, &Vec::from_iter(parts.iter().map(String::as_str)));
                    self.conversations.push(turns);
                }
            }
            self.file_lines.push(file_line as u32);
        })?;
        if text.is_empty() {
            let reason = findings.notices.last().map_or(String::new(), |notice| format!("\n{notice}"));
            refuse!(
                "{} has no text in the column that is read: choose another with data.column{reason}",
                self.name
            );
        }
        self.text = Arc::new(text);
        self.keeps_blanks = true;
        self.notices = findings.notices;
        self.head_advice = findings.head_advice;
        self.data.prompt_column = self.data.prompt_column.take().or(findings.prompt_column);
        Ok(())
    }
}

/// Adds a record to `text` as one line. Its `parts` are one value, or prompts and completions that alternate.
fn push_line(text: &mut String, parts: &[&str]) {
    for (index, part) in parts.iter().enumerate() {
        if index > 0 {
            text.push(PROMPT_END);
        }
        text.extend(part.chars().map(|symbol| if symbol == '\n' { INNER_BREAK } else { symbol }));
    }
    text.push('\n');
}
