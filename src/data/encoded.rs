//! A selection as a tokenizer's tokens.

use anyhow::Result;
use log::info;
use rayon::prelude::*;

use super::{
    Subwords,
    part::HOLD_OUT,
    selection::{PROMPT_END, Selection, symbol_of},
};
use crate::{config::DataFormat, error::refuse};

/// A tokenizer needs a hundred times its text's size, so longer running text goes in passages of whole lines.
const PASSAGE_BYTES: usize = 2 << 20;
const SLOW_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, Default)]
pub(super) struct Encoded {
    pub tokens: Vec<u32>,
    /// In a stream, the byte of the text at which each token starts.
    pub offsets: Vec<u32>,
    /// In `lines`, the count of tokens up to the end of each line.
    ends: Vec<u32>,
    /// In `lines`, the count of each line's first positions whose targets are its prompt.
    pub unscored: Vec<usize>,
    /// In a stream that is cut, the first token of its last tenth.
    pub tenth: usize,
}

impl Encoded {
    /// A stream that `is_cut` has no token that crosses into its last tenth.
    pub fn new(selection: &Selection, subwords: &Subwords, is_cut: bool) -> Result<Self> {
        let (text, mut encoded) = (selection.text.as_str(), Self::default());
        if text.len() >= SLOW_BYTES {
            info!("Tokenizing {} MiB of {}", text.len() >> 20, selection.name);
        }
        if selection.format == DataFormat::Lines {
            let (end, lines) = (end_of_text(subwords)?, Vec::from_iter(selection.numbered_lines()));
            let lines: Result<Vec<_>> =
                lines.par_iter().map(|(_, line)| line_tokens(line, subwords, end)).collect();
            for (line, unscored) in lines? {
                encoded.tokens.extend(line);
                encoded.unscored.push(unscored);
                encoded.ends.push(encoded.tokens.len() as u32);
            }
            return Ok(encoded);
        }
        let kept = text.chars().count() * (HOLD_OUT - 1) / HOLD_OUT;
        let cut = text.char_indices().nth(kept).filter(|_| is_cut).map_or(text.len(), |(offset, _)| offset);
        encoded.add_running_text(&text[..cut], 0, selection.has_records(), subwords)?;
        encoded.tenth = encoded.tokens.len();
        encoded.add_running_text(&text[cut..], cut, selection.has_records(), subwords)?;
        Ok(encoded)
    }

    /// With its special tokens.
    pub fn line(&self, number: usize) -> &[u32] {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.tokens[start as usize..self.ends[number] as usize]
    }

    pub fn lines(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.ends.len()).map(|number| self.line(number))
    }

    /// `text` starts at this `offset` of the selection. Each of its lines is a record if it `has_records`.
    fn add_running_text(
        &mut self,
        text: &str,
        mut offset: usize,
        has_records: bool,
        subwords: &Subwords,
    ) -> Result<()> {
        let end = has_records.then(|| end_of_text(subwords)).transpose()?;
        let parts = if has_records { text.split_inclusive('\n').collect() } else { passages(text) };
        let encode = |part: &&str| -> Result<Vec<(u32, u32)>> {
            let record = part.strip_suffix('\n').filter(|_| has_records);
            let encoding = subwords.encode(&spelt_out(record.unwrap_or(part)))?;
            let starts = encoding.get_offsets().iter().map(|&(start, _)| start as u32);
            let last = record.and_then(|record| Some((end?, record.len() as u32)));
            Ok(encoding.get_ids().iter().copied().zip(starts).chain(last).collect())
        };
        for (part, tokens) in parts.iter().zip(parts.par_iter().map(encode).collect::<Result<Vec<_>>>()?) {
            self.tokens.extend(tokens.iter().map(|&(token, _)| token));
            self.offsets.extend(tokens.iter().map(|&(_, start)| offset as u32 + start));
            offset += part.len();
        }
        Ok(())
    }
}

fn end_of_text(subwords: &Subwords) -> Result<u32> {
    let Some(end) = subwords.end else {
        refuse!(
            "the tokenizer has no token to end a line or a record with. Name one as eos_token in a \
             tokenizer_config.json beside it, or train on plain text with data.format = \"stream\""
        );
    };
    Ok(end)
}

/// A line's tokens, and its count for [`Encoded::unscored`].
fn line_tokens(line: &str, subwords: &Subwords, end: u32) -> Result<(Vec<u32>, usize)> {
    let (mut tokens, mut text) = (Vec::from_iter(subwords.begin), line);
    if let Some((prompt, completion)) = line.split_once(PROMPT_END) {
        tokens.extend(subwords.encode_prompt(&spelt_out(prompt))?);
        text = completion;
    }
    let unscored = tokens.len().saturating_sub(1);
    tokens.extend(subwords.encode(&spelt_out(text))?.get_ids());
    tokens.push(end);
    // An example needs a target, and a tokenizer may drop a whole line.
    tokens.resize(tokens.len().max(2), end);
    Ok((tokens, unscored))
}

fn spelt_out(text: &str) -> String {
    text.chars().filter_map(symbol_of).collect()
}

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
