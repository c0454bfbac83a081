//! Chooses which columns of a table or JSON file to read, from the config or else from what the file holds.

use std::collections::HashSet;

use anyhow::Result;

use super::{
    HEAD_FLAGS,
    columns::{Columns, Contents, is_same_name},
    inputs::is_identifier,
    table::Row,
};
use crate::{
    config::{Column, Data},
    error::refuse,
    text::shell_word,
};

/// The names of a prompt and its completion in the well-known layouts: Alpaca's, Dolly's and TRL's.
const KNOWN_LAYOUTS: [(&str, &str); 3] =
    [(Data::INSTRUCTION_COLUMN, "output"), (Data::INSTRUCTION_COLUMN, "response"), ("prompt", "completion")];
/// Alpaca and Dolly keep the text that an instruction is about in a column with one of these names.
const INSTRUCTION_INPUTS: [&str; 2] = ["input", "context"];

pub(super) struct ChosenColumns {
    /// The columns that make up the prompt, in order. Empty if the records have no prompts.
    pub prompt: Vec<usize>,
    /// The column to learn: texts, completions or conversations.
    pub learnt: usize,
    /// Whether the column to learn is read as conversations.
    pub is_chat: bool,
}

impl ChosenColumns {
    pub fn new(columns: &Columns<'_>, data: &Data) -> Result<Self> {
        let stated = data.column.as_ref().map(|column| columns.find("data.column", column)).transpose()?;
        let mut prompt = match &data.prompt_column {
            Some(wanted) => find_several(columns, "data.prompt_column", wanted)?,
            None => Vec::new(),
        };
        let mut learnt = stated;
        if prompt.is_empty() && data.chat != Some(false) {
            let mut candidates =
                columns.in_use().filter(|&column| stated.is_none_or(|stated| stated == column));
            let mut conversations =
                || candidates.find(|&column| columns.contents[column] == Contents::Conversations);
            // Preference data has two columns of conversations, `chosen` and `rejected`, and the user must choose.
            if let (Some(learnt), None) = (conversations(), conversations()) {
                return Ok(Self { prompt, learnt, is_chat: true });
            }
        }
        if stated.is_none() {
            let mut layouts = KNOWN_LAYOUTS.iter().filter_map(|(prompt, completion)| {
                Some((columns.named(prompt)?, columns.named(completion)?))
            });
            let suits_config = |&(first, completion): &(usize, usize)| {
                prompt.is_empty() || (prompt.contains(&first) && !prompt.contains(&completion))
            };
            if let Some((first, completion)) = layouts.find(suits_config) {
                learnt = Some(completion);
                if prompt.is_empty() {
                    prompt.push(first);
                }
            }
        }
        if let [only] = prompt[..]
            && is_same_name(&columns.names[only], Data::INSTRUCTION_COLUMN)
            && !data.lists_prompt_columns()
        {
            let inputs = INSTRUCTION_INPUTS.iter().filter_map(|name| columns.named(name));
            prompt.extend(inputs.filter(|&column| Some(column) != learnt));
        }
        let learnt = match learnt {
            Some(column) => column,
            None => only_text(columns, &prompt)?,
        };
        if prompt.contains(&learnt) {
            refuse!(
                "data.prompt_column and data.column are both column {} of {}: choose two of {}",
                columns.label(learnt),
                columns.file,
                columns.list()
            );
        }
        Ok(Self { prompt, learnt, is_chat: false })
    }

    /// Advice for a table of numbers whose column of text, which the config did not name, has only a few values.
    pub fn head_advice(&self, columns: &Columns<'_>, sample: &[Row], data: &Data) -> Option<String> {
        /// A column holds labels if each of its values has at least this many rows, on average.
        const ROWS_FOR_A_LABEL: usize = 4;
        let values: HashSet<_> = sample.iter().map(|row| row.cell(self.learnt).trimmed()).collect();
        let is_reading = |column: usize| {
            column != self.learnt
                && columns.contents[column] == Contents::Numbers
                && !is_identifier(columns, sample, column)
        };
        let is_guessed = data.column.is_none() && self.prompt.is_empty() && !self.is_chat;
        let has_labels = is_guessed && ROWS_FOR_A_LABEL * values.len() <= sample.len();
        (has_labels && columns.in_use().any(is_reading)).then(|| {
            format!(
                "{} has columns of numbers, and labels in column {}. {HEAD_FLAGS}. To learn only the labels' \
                 spelling, add {}",
                columns.file,
                columns.label(self.learnt),
                columns.flag(self.learnt)
            )
        })
    }

    /// Names a column of text that is neither prompt nor completion, unless the config lists the prompt's columns.
    pub fn unread_notice(&self, columns: &Columns<'_>, data: &Data) -> Option<String> {
        if self.prompt.is_empty() || data.lists_prompt_columns() {
            return None;
        }
        let is_read = |column: usize| column == self.learnt || self.prompt.contains(&column);
        let unread = columns
            .in_use()
            .find(|&column| columns.contents[column] == Contents::Text && !is_read(column))?;
        let all = Vec::from_iter(self.prompt.iter().chain([&unread]).map(|&column| columns.setting(column)));
        Some(format!(
            "column {} of {} is not read. If it belongs in the prompt, add --set {}",
            columns.label(unread),
            columns.file,
            shell_word(&format!("data.prompt_column={}", all.join(",")))
        ))
    }
}

/// The columns that the config's `key` lists with commas between them. `first:last` stands for a range of columns.
///
/// A column's own name may have commas, so each column takes as many of the listed words as still name one.
pub(super) fn find_several(columns: &Columns<'_>, key: &str, wanted: &Column) -> Result<Vec<usize>> {
    let Column::Name(list) = wanted else { return Ok(vec![columns.find(key, wanted)?]) };
    let words = Vec::from_iter(list.split(','));
    let mut rest = &words[..];
    let mut found = Vec::new();
    while !rest.concat().trim().is_empty() {
        let first_words = |count: usize| Column::parse(&rest[..count].join(","));
        let longest = (1..=rest.len()).rev().find(|&count| !columns.matching(&first_words(count)).is_empty());
        let count = longest.unwrap_or(1);
        match rest[0].split_once(':').filter(|_| longest.is_none()) {
            Some((first, last)) => {
                let first = columns.find(key, &Column::parse(first))?;
                let last = columns.find(key, &Column::parse(last))?;
                found.extend(first.min(last)..=first.max(last));
            }
            None => found.push(columns.find(key, &first_words(count))?),
        }
        rest = &rest[count..];
    }
    Ok(found)
}

/// The one column outside the prompt that holds text. If there is just one other column, it may hold numbers.
fn only_text(columns: &Columns<'_>, prompt: &[usize]) -> Result<usize> {
    let others = Vec::from_iter(columns.in_use().filter(|column| !prompt.contains(column)));
    let is_text =
        |column: &usize| matches!(columns.contents[*column], Contents::Text | Contents::Conversations);
    let texts = Vec::from_iter(others.iter().copied().filter(is_text));
    let (problem, example) = match (&texts[..], &others[..]) {
        ([column], _) | ([], [column]) => return Ok(*column),
        ([], []) => refuse!(
            "{} has no column besides its prompts. Add one of completions, or leave out data.prompt_column",
            columns.file
        ),
        ([], [.., last]) => ("no column", last),
        ([first, ..], _) => ("several columns", first),
    };
    let with_head = if texts.is_empty() { format!(". {HEAD_FLAGS}") } else { String::new() };
    refuse!(
        "{} has {problem} of text to learn. Its columns are {}. Choose one with data.column, as in {}{with_head}",
        columns.file,
        columns.list(),
        columns.flag(*example)
    )
}
