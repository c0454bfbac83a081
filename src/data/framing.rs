//! How a line, or a prompt with its answer, becomes a tokenizer's tokens: which special tokens surround the
//! text, and how its parts are joined. Training, `eval`, `sample` and `export` all follow these rules.
//!
//! Such a set of rules is a framing. A line is a line of the data that is learnt by itself, and a stream is running
//! text. A record is one row of a table, or one item of a JSON file. A target is a token that the model is scored on
//! predicting.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Subwords;
use crate::{
    config::{Data, DataFormat},
    error::refuse,
};

/// The rules by which a model's examples were tokenized. A checkpoint records them, since a model answers well
/// only if it is prompted as it was trained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Framing {
    /// A text starts with the tokens that the tokenizer puts first, if there are any, as in `transformers`.
    AsTokenizer,
    /// A line starts with the begin token, and running text with no special token. This is for a model that
    /// learns plain text from random weights: it can then write the first token of a line, and it is never
    /// prompted with a token that its stream did not have.
    BeginOnLines,
    /// The rules of checkpoint format 2. They are those of `BeginOnLines`, except that an answer is tokenized
    /// apart from its prompt, and that the begin and end tokens are added even to a text that has them.
    #[serde(rename = "format-2")]
    Format2,
}

/// The tokens of a whole line or record, however long it is.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Sequence {
    pub tokens: Vec<u32>,
    /// For each token, whether the model is to predict it.
    pub is_target: Vec<bool>,
}

impl Sequence {
    pub fn append(&mut self, tokens: &[u32], are_targets: bool) {
        let is_first = self.tokens.is_empty();
        self.tokens.extend(tokens);
        self.is_target.resize(self.tokens.len(), are_targets);
        // Nothing comes before the first token, so it cannot be predicted.
        if is_first && !tokens.is_empty() {
            self.is_target[0] = false;
        }
    }
}

impl Subwords {
    /// The tokenizer with the framing for a model that learns `data` from random weights.
    pub(super) fn for_new_model(mut self, data: &Data) -> Self {
        self.framing = if data.has_prompts() { Framing::AsTokenizer } else { Framing::BeginOnLines };
        self
    }

    /// The special tokens that start a line, a record or a prompt, in data of this `format`.
    pub fn first_tokens(&self, format: DataFormat) -> &[u32] {
        match (self.framing, format) {
            (Framing::AsTokenizer, _) => &self.added_before,
            (_, DataFormat::Lines) => self.settings.begin.as_slice(),
            (_, DataFormat::Stream) => &[],
        }
    }

    /// Whether a plain call of the tokenizer adds the special tokens that a prompt needs, and no others.
    pub fn adds_own_marks(&self, format: DataFormat) -> bool {
        self.framing == Framing::AsTokenizer
            || (self.first_tokens(format) == self.added_before && self.added_after.is_empty())
    }

    /// The tokens of a text that the model is to continue.
    pub fn opening_tokens(&self, text: &str, format: DataFormat) -> Result<Vec<u32>> {
        let tokens = self.tokens(text)?;
        Ok([self.missing_before(&tokens, format), &tokens].concat())
    }

    /// The tokens of a prompt that the model is to answer.
    ///
    /// A line break ends the prompt. The end token would serve worse, because a pretrained model starts a new text
    /// after it and ignores the prompt. So the end token is used only by a tokenizer that has no line break.
    pub fn prompt_tokens(&self, prompt: &str) -> Result<Vec<u32>> {
        let mut tokens = self.opening_tokens(&self.with_line_break(prompt), DataFormat::Lines)?;
        if self.framing == Framing::AsTokenizer && !self.added_after.is_empty() {
            tokens.extend(&self.added_after);
        } else if !self.has_line_break() {
            tokens.extend(self.settings.end);
        }
        Ok(tokens)
    }

    /// The text of the `answer` that follows the tokens of a `prompt`.
    pub fn decode_answer(&self, prompt: &[u32], answer: &[u32]) -> Result<String> {
        // A SentencePiece decoder drops the first space of whatever it is given, which may be an answer's indent.
        let joined = self.decode(&[prompt, answer].concat())?;
        match joined.strip_prefix(&self.decode(prompt)?) {
            Some(answer) if self.framing != Framing::Format2 && self.has_line_break() => Ok(answer.into()),
            _ => self.decode(answer),
        }
    }

    /// A line or record with no prompt.
    pub(super) fn line(&self, text: &str) -> Result<Sequence> {
        let mut sequence = Sequence::default();
        sequence.append(&self.opening_tokens(text, DataFormat::Lines)?, true);
        self.close(&mut sequence)?;
        Ok(sequence)
    }

    /// A prompt and its answer. Only the answer and its stop token are targets.
    pub(super) fn answered(&self, prompt: &str, answer: &str) -> Result<Sequence> {
        let mut sequence = Sequence::default();
        sequence.append(&self.prompt_tokens(prompt)?, false);
        let answer = if self.framing != Framing::Format2 && self.has_line_break() {
            self.tokens_after(&self.with_line_break(prompt), answer)?
        } else {
            self.tokens(answer)?
        };
        sequence.append(&answer, true);
        self.close(&mut sequence)?;
        Ok(sequence)
    }

    /// The tokens that `text` has when it follows `before`. They differ from its tokens alone: a SentencePiece
    /// tokenizer, for one, puts a space before whatever it is given.
    ///
    /// One token of the joined text may cover the end of `before` and the start of `text`. A model that is prompted
    /// with `before` could not write that token. `text` is then tokenized as the start of a line, or failing that alone.
    pub(super) fn tokens_after(&self, before: &str, text: &str) -> Result<Vec<u32>> {
        let line_break = self.has_line_break().then_some("\n");
        for before in [before].into_iter().chain(line_break) {
            let joined = self.tokens(&format!("{before}{text}"))?;
            if let Some(rest) = joined.strip_prefix(self.tokens(before)?.as_slice()) {
                return Ok(rest.into());
            }
        }
        self.tokens(text)
    }

    /// Ends `sequence` with a stop token, as a target, unless its text already does.
    pub(super) fn close(&self, sequence: &mut Sequence) -> Result<()> {
        let has_last_target = sequence.is_target.last() == Some(&true);
        if !(has_last_target && self.is_closed(&sequence.tokens)) {
            sequence.append(&[self.end_token()?], true);
        }
        // A tokenizer may drop a whole line, and an example needs a token before its target.
        if sequence.tokens.len() < 2 {
            sequence.append(&[self.end_token()?], true);
        }
        Ok(())
    }

    /// The [`Self::first_tokens`], unless `tokens` already start with them.
    pub(super) fn missing_before(&self, tokens: &[u32], format: DataFormat) -> &[u32] {
        let first = self.first_tokens(format);
        if self.framing != Framing::Format2 && tokens.starts_with(first) { &[] } else { first }
    }

    /// Whether `tokens` end with a stop token, and so need no other.
    pub(super) fn is_closed(&self, tokens: &[u32]) -> bool {
        self.framing != Framing::Format2 && tokens.last().is_some_and(|&last| self.is_stop(last))
    }

    pub(super) fn end_token(&self) -> Result<u32> {
        let Some(end) = self.settings.end else {
            refuse!(
                "the tokenizer has no token to end a line or a record with. Name one as eos_token in a \
                 tokenizer_config.json beside it, or train on plain text with data.format = \"stream\""
            );
        };
        Ok(end)
    }

    fn with_line_break(&self, prompt: &str) -> String {
        if self.has_line_break() && !prompt.ends_with('\n') { format!("{prompt}\n") } else { prompt.into() }
    }

    fn has_line_break(&self) -> bool {
        self.tokens("\n").is_ok_and(|tokens| !tokens.is_empty())
    }
}

#[cfg(test)]
mod tests;
