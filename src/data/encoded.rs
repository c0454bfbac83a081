//! All of a selection's text as a tokenizer's tokens.
//!
//! A selection is the part of a data file that becomes tokens: all of a plain text, or one line for each record of a
//! table or JSON. In the data format `lines` each line is learnt by itself, and a stream is running text. A stream's
//! last tenth may be held out of training.

use std::ops::Range;

use anyhow::Result;
use log::info;
use rayon::prelude::*;

use super::{
    Subwords,
    chat_template::ChatTemplate,
    framing::Sequence,
    part::HOLD_OUT,
    selection::{PROMPT_END, Selection, symbol_of},
    windows::MarkedToken,
};
use crate::config::DataFormat;

/// A tokenizer needs a hundred times its text's size in memory, so longer running text goes to it in passages.
const PASSAGE_BYTES: usize = 2 << 20;
/// A text of this size takes seconds to tokenize, so the user is told of the wait.
const SLOW_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, Default)]
pub(super) struct Encoded {
    pub tokens: Vec<u32>,
    /// In a stream, the byte of the text at which each token starts.
    pub offsets: Vec<u32>,
    /// In a stream, the first token of the held-out tenth, or the count of tokens if nothing is held out.
    pub tenth: usize,
    /// In `lines`, the count of tokens up to the end of each line.
    ends: Vec<u32>,
    /// In `lines`, whether the model is to predict each token.
    is_target: Vec<bool>,
}

impl Encoded {
    /// With `holds_out_a_tenth`, no token of a stream spans the start of its last tenth, which is held out.
    pub fn new(selection: &Selection, subwords: &Subwords, holds_out_a_tenth: bool) -> Result<Self> {
        if selection.text.len() >= SLOW_BYTES {
            info!("Tokenizing {} MiB of {}", selection.text.len() >> 20, selection.name);
        }
        match selection.format {
            DataFormat::Lines => Self::of_lines(selection, subwords),
            DataFormat::Stream => Self::of_stream(selection, subwords, holds_out_a_tenth),
        }
    }

    /// The tokens of a line, with the special tokens around it.
    pub fn line(&self, number: usize) -> impl ExactSizeIterator<Item = MarkedToken> + Clone {
        self.positions_of(number).map(|at| MarkedToken { id: self.tokens[at], is_target: self.is_target[at] })
    }

    /// Whether the model is ever to predict `token`. In a stream, every token is a target.
    pub fn has_target(&self, token: u32) -> bool {
        let is_target = self.is_target.iter().copied().chain(std::iter::repeat(true));
        self.tokens.iter().zip(is_target).any(|(&id, is_target)| is_target && id == token)
    }

    fn positions_of(&self, line: usize) -> Range<usize> {
        let start = line.checked_sub(1).map_or(0, |before| self.ends[before]);
        start as usize..self.ends[line] as usize
    }

    fn of_lines(selection: &Selection, subwords: &Subwords) -> Result<Self> {
        let sequences: Vec<Result<Sequence>> = if selection.conversations.is_empty() {
            let sequence = |(_, line): &(u32, &str)| match line.split_once(PROMPT_END) {
                Some((prompt, answer)) => subwords.answered(&spelt_out(prompt), &spelt_out(answer)),
                None => subwords.line(&spelt_out(line)),
            };
            Vec::from_iter(selection.numbered_lines()).par_iter().map(sequence).collect()
        } else {
            let template = ChatTemplate::new(subwords)?;
            selection.conversations.par_iter().map(|turns| template.sequence(turns)).collect()
        };
        let mut encoded = Self::default();
        for (sequence, (file_line, _)) in sequences.into_iter().zip(selection.numbered_lines()) {
            let sequence = sequence.map_err(|error| error.context(format!("line {file_line}")))?;
            encoded.tokens.extend(sequence.tokens);
            encoded.is_target.extend(sequence.is_target);
            encoded.ends.push(encoded.tokens.len() as u32);
        }
        Ok(encoded)
    }

    fn of_stream(selection: &Selection, subwords: &Subwords, holds_out_a_tenth: bool) -> Result<Self> {
        let text = selection.text.as_str();
        let trained_characters = text.chars().count() * (HOLD_OUT - 1) / HOLD_OUT;
        let first_held_out = text.char_indices().nth(trained_characters).filter(|_| holds_out_a_tenth);
        let cut = first_held_out.map_or(text.len(), |(offset, _)| offset);
        let mut encoded = Self::default();
        encoded.add_running_text(selection, 0..cut, subwords)?;
        encoded.tenth = encoded.tokens.len();
        encoded.add_running_text(selection, cut..text.len(), subwords)?;
        Ok(encoded)
    }

    /// Adds these `bytes` of a stream. Plain text gets no special token, and each record gets those of a line.
    fn add_running_text(
        &mut self,
        selection: &Selection,
        bytes: Range<usize>,
        subwords: &Subwords,
    ) -> Result<()> {
        let mut offset = bytes.start as u32;
        let text = &selection.text[bytes];
        let has_records = selection.has_records();
        let parts = if has_records { text.split_inclusive('\n').collect() } else { passages(text) };
        let encode = |part: &&str| {
            if has_records { record_tokens(part, subwords) } else { text_tokens(part, subwords) }
        };
        let encoded_parts: Result<Vec<_>> = parts.par_iter().map(encode).collect();
        for (part, tokens) in parts.iter().zip(encoded_parts?) {
            self.tokens.extend(tokens.iter().map(|&(token, _)| token));
            self.offsets.extend(tokens.iter().map(|&(_, start)| offset + start));
            offset += part.len() as u32;
        }
        Ok(())
    }
}

/// Each token of `text`, with the byte at which it starts.
fn text_tokens(text: &str, subwords: &Subwords) -> Result<Vec<(u32, u32)>> {
    let encoding = subwords.encode(&spelt_out(text))?;
    let starts = encoding.get_offsets().iter().map(|&(start, _)| start as u32);
    Ok(encoding.get_ids().iter().copied().zip(starts).collect())
}

/// The same for a record of a stream, with the special tokens around it. A record that the held-out tenth cuts
/// short has no line break at its end, and gets no end token.
fn record_tokens(line: &str, subwords: &Subwords) -> Result<Vec<(u32, u32)>> {
    let record = line.trim_end_matches('\n');
    let own = text_tokens(record, subwords)?;
    let ids = Vec::from_iter(own.iter().map(|&(token, _)| token));
    let before = subwords.missing_before(&ids, DataFormat::Stream).iter().map(|&token| (token, 0));
    let mut tokens = Vec::from_iter(before.chain(own));
    if line.ends_with('\n') && !subwords.is_closed(&ids) {
        tokens.push((subwords.end_token()?, record.len() as u32));
    }
    Ok(tokens)
}

/// A selection's `text` as the user wrote it, with the line breaks inside a record restored.
fn spelt_out(text: &str) -> String {
    text.chars().filter_map(symbol_of).collect()
}

/// Cuts `text` into parts of about [`PASSAGE_BYTES`] at most, each ending at a line break if it has one.
fn passages(mut text: &str) -> Vec<&str> {
    let mut passages = Vec::new();
    while !text.is_empty() {
        let most = (PASSAGE_BYTES..text.len()).find(|&end| text.is_char_boundary(end));
        let end = most.map_or(text.len(), |most| text[..most].rfind('\n').map_or(most, |last| last + 1));
        passages.push(&text[..end]);
        text = &text[end..];
    }
    passages
}
