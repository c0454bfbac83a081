//! A user's prompt as the tokens that the model would have read for it in training.
//!
//! The boundary is the token that starts and ends a line in a vocabulary of characters.

use anyhow::Result;

use super::Sampling;
use crate::{
    config::{Config, Data, DataFormat},
    data::{Speaker, Subwords, Turn, Vocabulary, prompt_excess},
    error::refuse,
    text,
};

#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub tokens: Vec<u32>,
    /// The prompt's characters that the vocabulary lacks. They are left out, as `eval` leaves them out.
    pub unknown_symbols: Vec<char>,
    /// How many tokens were removed, because the prompt of a model that answers was longer than the context.
    pub removed_tokens: usize,
}

impl Prompt {
    /// The user's `text`. A model that was trained on chats may also be given a `system` message.
    pub fn new(
        text: &str,
        system: Option<&str>,
        config: &Config,
        vocabulary: &Vocabulary,
        sampling: &Sampling,
    ) -> Result<Self> {
        let data = &config.data;
        if data.has_prompts() && text.trim().is_empty() {
            refuse!("this model was trained to complete prompts: give it one with --prompt");
        }
        if system.is_some() && data.chat != Some(true) {
            refuse!(
                "--system is for a model that was trained on chats. For a pretrained one, add --set data.chat=true"
            );
        }
        let turn = |role, content: &str| {
            let content = if data.has_prompts() && data.trim { content.trim() } else { content };
            Turn { role, content: text::normal(content.into()) }
        };
        let turns = Vec::from_iter(
            system.map(|system| turn(Speaker::System, system)).into_iter().chain([turn(Speaker::User, text)]),
        );

        let mut prompt = match vocabulary.subwords() {
            Some(subwords) => Self { tokens: subword_tokens(&turns, data, subwords)?, ..Self::default() },
            None => Self::of_characters(&joined(&turns), data, vocabulary, sampling.blank)?,
        };
        if data.has_prompts() {
            let excess = prompt_excess(&prompt.tokens, vocabulary.begin(), config.model.context);
            prompt.removed_tokens = prompt.tokens.drain(excess).len();
        }
        Ok(prompt)
    }

    fn of_characters(text: &str, data: &Data, vocabulary: &Vocabulary, blank: char) -> Result<Self> {
        let is_lines = data.format == DataFormat::Lines;
        let mut prompt = Self::default();
        prompt.tokens.extend(is_lines.then_some(Vocabulary::BOUNDARY));
        for symbol in text.chars() {
            match vocabulary.mask().filter(|_| symbol == blank).or(vocabulary.token(symbol)) {
                Some(token) => prompt.tokens.push(token),
                None => prompt.unknown_symbols.push(symbol),
            }
        }
        if vocabulary.mask().is_some_and(|mask| !prompt.tokens.contains(&mask)) {
            refuse!(
                "an encoder fills in blanks: give it a prompt that has some, such as --prompt em{blank}a"
            );
        }
        // A boundary ends a prompt that is to be answered, and the whole line that an encoder reads.
        if data.has_prompts() || (is_lines && vocabulary.mask().is_some()) {
            prompt.tokens.push(Vocabulary::BOUNDARY);
        }
        Ok(prompt)
    }
}

fn subword_tokens(turns: &[Turn], data: &Data, subwords: &Subwords) -> Result<Vec<u32>> {
    if data.chat == Some(true) {
        subwords.chat_prompt_tokens(turns)
    } else if data.has_prompts() {
        subwords.prompt_tokens(&joined(turns))
    } else {
        subwords.opening_tokens(&joined(turns), data.format)
    }
}

/// The turns as one text, as a model without a chat template reads them.
fn joined(turns: &[Turn]) -> String {
    Vec::from_iter(turns.iter().map(|turn| turn.content.as_str()).filter(|content| !content.is_empty()))
        .join("\n")
}
