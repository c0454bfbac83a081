//! Takes a text, a prompt with its completion, or a conversation from the chosen columns of a row.

use anyhow::Result;

use super::{
    chosen::ChosenColumns,
    columns::{Columns, Contents, is_missing_number, is_number},
    conversation,
    table::{Cell, Row},
};
use crate::{
    config::Data,
    data::{Speaker, Turn},
    error::refuse,
    text,
};

/// What one record, which is a row of a table or an item of JSON, gives a model to learn.
pub(in crate::data) enum RecordContent<'a> {
    /// Trimmed, and never empty.
    Text(&'a str),
    /// The prompt may be empty, and the completion never is.
    Completion { prompt: String, completion: &'a str },
    /// The last turn is the assistant's.
    Conversation(Vec<Turn>),
}

pub(super) struct ContentReader<'a> {
    columns: &'a Columns<'a>,
    chosen: &'a ChosenColumns,
    data: &'a Data,
    /// ShareGPT files keep a conversation's system prompt in a column of its own.
    system_column: Option<usize>,
    /// The count of records with nothing to learn, and the line of the first.
    left_out: usize,
    first_left_out_line: Option<usize>,
}

impl<'a> ContentReader<'a> {
    pub fn new(columns: &'a Columns<'a>, chosen: &'a ChosenColumns, data: &'a Data) -> Self {
        let system_column = columns.named("system").filter(|&column| column != chosen.learnt);
        Self { columns, chosen, data, system_column, left_out: 0, first_left_out_line: None }
    }

    /// Gives `None` for a record with nothing to learn, and counts it.
    pub fn read<'r>(&mut self, row: &'r Row) -> Result<Option<RecordContent<'r>>> {
        let content = if row.cell(self.chosen.learnt).is_empty() {
            self.refuse_moved_text(row)?;
            None
        } else if self.chosen.is_chat {
            self.conversation(row)?.map(RecordContent::Conversation)
        } else if self.chosen.prompt.is_empty() {
            Some(RecordContent::Text(self.text(row, self.chosen.learnt)?.trim()))
        } else {
            Some(self.completion(row)?)
        };
        if content.is_none() {
            self.left_out += 1;
            self.first_left_out_line.get_or_insert(row.line);
        }
        Ok(content)
    }

    pub fn left_out_notice(&self) -> Option<String> {
        let problem = if self.chosen.is_chat { "has no turn of the assistant" } else { "is empty" };
        Some(format!(
            "{}:{}: column {} {problem}, so the record is left out. Such records: {}",
            self.columns.file,
            self.first_left_out_line?,
            self.columns.label(self.chosen.learnt),
            self.left_out
        ))
    }

    fn completion<'r>(&self, row: &'r Row) -> Result<RecordContent<'r>> {
        let filled = self.chosen.prompt.iter().filter(|&&column| !row.cell(column).is_empty());
        let parts: Result<Vec<&str>> = filled.map(|&column| self.text(row, column)).collect();
        let prompt = parts?.join("\n");
        let completion = self.text(row, self.chosen.learnt)?;
        if self.data.chat != Some(true) {
            return Ok(RecordContent::Completion { prompt, completion });
        }
        Ok(RecordContent::Conversation(vec![
            Turn { role: Speaker::User, content: prompt },
            Turn { role: Speaker::Assistant, content: completion.into() },
        ]))
    }

    /// The row's turns up to the assistant's last. The model learns only the assistant's turns, so later ones would
    /// teach it nothing.
    fn conversation(&self, row: &Row) -> Result<Option<Vec<Turn>>> {
        let (Cell::Nested(json) | Cell::Text(json)) = row.cell(self.chosen.learnt);
        let mut turns = match conversation::turns(json) {
            Ok(turns) => turns,
            Err(problem) => refuse!("{}:{}: {problem}", self.columns.file, row.line),
        };
        let is_answer = |turn: &Turn| turn.role == Speaker::Assistant && !turn.content.trim().is_empty();
        let Some(last_answer) = turns.iter().rposition(is_answer) else { return Ok(None) };
        turns.truncate(last_answer + 1);
        if let Some(column) = self.system_column.filter(|&column| !row.cell(column).is_empty())
            && turns[0].role != Speaker::System
        {
            turns.insert(0, Turn { role: Speaker::System, content: self.text(row, column)?.into() });
        }
        if self.data.trim {
            turns.iter_mut().for_each(|turn| turn.content = turn.content.trim().into());
        }
        Ok(Some(turns))
    }

    /// A cell's text, with the blanks at its ends unless `data.trim` is set.
    fn text<'r>(&self, row: &'r Row, column: usize) -> Result<&'r str> {
        let problem = match row.cell(column) {
            Cell::Text(text) if text.bytes().any(text::is_binary) => {
                "a control code that no text has. Remove it"
            }
            Cell::Text(text) => return Ok(if self.data.trim { text.trim() } else { text }),
            Cell::Nested(_) => "a list or an object. Make it a string, or choose another with data.column",
        };
        refuse!("{}:{}: column {} holds {problem}", self.columns.file, row.line, self.columns.label(column))
    }

    /// Refuses a row whose text is in a column that the first rows left empty, as when two files with different keys
    /// were joined. The column to learn was guessed from those first rows, so the rest of the file would be lost.
    fn refuse_moved_text(&self, row: &Row) -> Result<()> {
        if self.data.column.is_some() {
            return Ok(());
        }
        let has_text = |column: usize| {
            row.cell(column).trimmed().is_none_or(|text| !is_number(text) && !is_missing_number(text))
        };
        let mut unseen = self.columns.in_use().filter(|&column| {
            self.columns.contents[column] == Contents::Nothing && !self.chosen.prompt.contains(&column)
        });
        let Some(moved) = unseen.find(|&column| has_text(column)) else { return Ok(()) };
        refuse!(
            "{}:{}: the text is in column {}, but earlier records have it in column {}. Give it one name \
             throughout, or leave such records out with {}",
            self.columns.file,
            row.line,
            self.columns.label(moved),
            self.columns.label(self.chosen.learnt),
            self.columns.flag(self.chosen.learnt)
        )
    }
}
