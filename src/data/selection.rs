//! The part of a corpus that becomes tokens: all of plain text, or the chosen columns of records.

use std::{path::Path, sync::Arc};

use anyhow::Result;

use super::{
    Corpus, Subwords,
    advice::context_advice,
    records::{self, Record, table_advice},
};
use crate::{
    config::{Config, Data, DataFormat, Records},
    error::refuse,
};

/// Stands between a prompt and its completion. No data can hold this code, nor the next.
pub(super) const PROMPT_END: char = '\u{1}';
/// Stands for a line break inside a record, so that each record is one line.
const INNER_BREAK: char = '\u{2}';

/// The symbol that a character of a selection stands for. The end of a prompt is none.
pub(super) fn symbol_of(character: char) -> Option<char> {
    match character {
        PROMPT_END => None,
        INNER_BREAK => Some('\n'),
        symbol => Some(symbol),
    }
}

pub(super) struct Selection {
    /// The corpus's.
    pub name: String,
    pub text: Arc<String>,
    pub format: DataFormat,
    pub notices: Vec<String>,
    /// For plain text that looks like records.
    pub table_advice: Option<String>,
    /// For records, the line of the file that each line of `text` is from.
    file_lines: Vec<u32>,
}

impl Selection {
    pub fn new(corpus: &Corpus, config: &Config, subwords: Option<&Subwords>) -> Result<Self> {
        let data = &config.data;
        if corpus.text.trim().is_empty() {
            refuse!("{} is empty: it needs text to learn from, such as one word a line", corpus.name);
        }
        let mut selection = Self {
            name: corpus.name.clone(),
            text: corpus.text.clone(),
            format: data.format,
            notices: Vec::new(),
            table_advice: None,
            file_lines: Vec::new(),
        };
        match kind_of(corpus, data, subwords.is_some()) {
            Records::None => selection.check_plain_text(corpus, data)?,
            kind => selection.read_records(corpus, kind, config, subwords)?,
        }
        Ok(selection)
    }

    /// The text that becomes tokens, with the numbers of its lines in the file.
    pub fn numbered_lines(&self) -> impl Iterator<Item = (u32, &str)> {
        let lines = self.text.split_inclusive('\n');
        let lines = lines.map(|line| if self.format == DataFormat::Lines { line.trim() } else { line });
        let in_file = |index: usize| self.file_lines.get(index).copied().unwrap_or(index as u32 + 1);
        lines
            .enumerate()
            .filter(|(_, line)| !line.is_empty())
            .map(move |(index, line)| (in_file(index), line))
    }

    pub fn has_records(&self) -> bool {
        !self.file_lines.is_empty()
    }

    /// To follow a refusal that reading the file as records might mend.
    pub fn hint(&self) -> String {
        self.table_advice.as_ref().map_or(String::new(), |advice| format!("\n{advice}"))
    }

    fn check_plain_text(&mut self, corpus: &Corpus, data: &Data) -> Result<()> {
        if data.prompt_column.is_some() {
            refuse!(
                "data.prompt_column needs records, but {} is read as plain text. Give a file of prompts and \
                 completions, or set data.records to its kind: \"csv\", \"tsv\", \"json\" or \"jsonl\"",
                self.name
            );
        }
        self.table_advice = table_advice(corpus);
        if data.records.is_none() {
            self.notices.extend(self.table_advice.clone());
        }
        if data.column.is_some() && self.notices.is_empty() {
            self.notices
                .push(format!("data.column has no effect on {}, which is read as plain text", self.name));
        }
        Ok(())
    }

    fn read_records(
        &mut self,
        corpus: &Corpus,
        kind: Records,
        config: &Config,
        subwords: Option<&Subwords>,
    ) -> Result<()> {
        // A text that the tokenizer cannot spell is refused later.
        let length = |text: &str| match subwords {
            Some(subwords) => subwords.encode(text).map_or(0, |encoding| encoding.len()),
            None => text.chars().count(),
        };
        let ended_length = |prompt: &str| match subwords {
            Some(subwords) => subwords.encode_prompt(prompt).map_or(0, |tokens| tokens.len()),
            None => prompt.chars().count() + 1,
        };
        let (context, has_prompts) = (config.model.context, config.data.prompt_column.is_some());
        let (mut selected, mut crowded, mut longest) = (String::new(), 0, 0);
        let one_line = |text: &'_ str, selected: &mut String| {
            selected.extend(text.chars().map(|symbol| if symbol == '\n' { INNER_BREAK } else { symbol }));
        };
        self.notices = records::read(corpus, kind, &config.data, |Record { line, prompt, text }| {
            if has_prompts {
                // A boundary comes before the prompt, and another after its completion.
                let (before, targets) = (ended_length(prompt) + 1, length(text) + 1);
                longest = longest.max(before + targets - 1);
                // To cut a prompt until its completion fits would give away the completion's length.
                if before > context {
                    crowded += 1;
                    return;
                }
                one_line(prompt, &mut selected);
                selected.push(PROMPT_END);
            }
            one_line(text, &mut selected);
            selected.push('\n');
            self.file_lines.push(line as u32);
        })?;
        self.text = Arc::new(selected);

        if crowded > 0 {
            let message = format!(
                "{crowded} of the {} prompts in {} fill model.context = {context}, which leaves no room for \
                 a completion",
                crowded + self.file_lines.len(),
                self.name
            );
            let advice = context_advice(config, longest, 1.0);
            if self.file_lines.len() < crowded {
                refuse!("{message}. {advice}");
            }
            self.notices.push(format!("{message}, so their records are left out. {advice}"));
        }
        if self.text.is_empty() {
            refuse!("{} has no text in the column that is read: choose another with data.column", self.name);
        }
        Ok(())
    }
}

fn kind_of(corpus: &Corpus, data: &Data, has_tokenizer: bool) -> Records {
    let extension = Path::new(&corpus.name).extension().unwrap_or_default().to_string_lossy().to_lowercase();
    data.records.unwrap_or(match &*extension {
        _ if data.format == DataFormat::Stream && !has_tokenizer => Records::None,
        "csv" => Records::Csv,
        "tsv" => Records::Tsv,
        "json" => Records::Json,
        "jsonl" | "ndjson" => Records::Jsonl,
        _ => Records::None,
    })
}
