//! Text from a model: a decoder continues or answers a prompt, and an encoder fills in its blanks.
//!
//! A model has learnt either separate lines of text or a stream, which is running text. The boundary is the token that
//! starts and ends a line in a vocabulary of characters. The window is the part of the sample so far that the model
//! reads, which is at most its context.

use anyhow::Result;

use super::{
    Choice, Prompt,
    choice::{candidates, may_stop_after},
};
use crate::{
    config::{Config, DataFormat},
    data::{Example, Vocabulary, window_start},
    numerics::random::Random,
};

#[derive(Clone, Debug)]
pub struct Sampling {
    pub choice: Choice,
    /// The most tokens to add. Without it, a line runs to the end of the context, as it does on a chip, and running
    /// text or an answer to [`Self::USUAL_LENGTH`].
    pub length: Option<usize>,
    /// Marks what an encoder is to fill in.
    pub blank: char,
    pub seed: u64,
}

impl Sampling {
    pub const DEFAULT: Self = Self { choice: Choice::at_temperature(0.7), length: None, blank: '_', seed: 0 };
    pub const USUAL_LENGTH: usize = 200;
}

pub struct Sampler<'a> {
    config: &'a Config,
    vocabulary: &'a Vocabulary,
    sampling: Sampling,
    random: Random,
}

/// Runs the model on some tokens, and gives the logits at one of their positions.
type Logits<'a> = &'a mut dyn FnMut(&[u32], usize) -> Result<Vec<f64>>;

impl<'a> Sampler<'a> {
    pub fn new(config: &'a Config, vocabulary: &'a Vocabulary, sampling: Sampling) -> Self {
        Self { config, vocabulary, random: Random::keyed(&[sampling.seed]), sampling }
    }

    /// One sample for the tokens of a [`Prompt`]. It starts with the prompt, unless the model answers prompts.
    pub fn sample(&mut self, logits: Logits<'_>, prompt: &[u32]) -> Result<String> {
        let mut tokens = prompt.to_vec();
        match self.vocabulary.mask() {
            Some(mask) => self.fill_blanks(logits, &mut tokens, mask)?,
            None => self.extend(logits, &mut tokens)?,
        }
        if !self.config.data.has_prompts() {
            return self.spell(&tokens);
        }
        let answer = &tokens[prompt.len()..];
        match self.vocabulary.subwords() {
            Some(subwords) => subwords.decode_answer(prompt, answer),
            None => self.spell(answer),
        }
    }

    /// A few samples that show what a run has learnt. An encoder fills in the `heldout` examples, and a model of
    /// prompts gives its likeliest answers to their prompts.
    pub fn showcase(
        &mut self,
        logits: Logits<'_>,
        heldout: impl Iterator<Item = Example>,
    ) -> Result<Vec<String>> {
        // A model with a tokenizer is usually a large one, whose samples take seconds each.
        let lines = if self.vocabulary.subwords().is_some() { 2 } else { 10 };
        let count = if self.is_lines() { lines } else { 1 };
        if self.config.data.has_prompts() {
            let mut greedy =
                Self::new(self.config, self.vocabulary, Sampling { choice: Choice::GREEDY, ..self.sampling });
            let answered = |Example { tokens, targets, .. }| {
                let prompt = &tokens[..=targets.iter().take_while(|target| target.is_none()).count()];
                // A prompt may have several lines, and a chat's always does. It is shown on one.
                let words = Vec::from_iter(self.spell(prompt)?.split_whitespace().map(String::from));
                Ok(format!("{} -> {}", words.join(" "), greedy.sample(logits, prompt)?))
            };
            return heldout.take(count).map(answered).collect();
        }
        if self.vocabulary.mask().is_none() {
            let prompt = Prompt::new("", None, self.config, self.vocabulary, &self.sampling)?;
            return (0..count).map(|_| self.sample(logits, &prompt.tokens)).collect();
        }
        let filled = |Example { tokens, .. }| {
            Ok(format!("{} -> {}", self.spell(&tokens)?, self.sample(logits, &tokens)?))
        };
        heldout.take(count).map(filled).collect()
    }

    fn is_lines(&self) -> bool {
        self.config.data.format == DataFormat::Lines
    }

    fn spell(&self, tokens: &[u32]) -> Result<String> {
        if let Some(subwords) = self.vocabulary.subwords() {
            return subwords.decode(tokens);
        }
        let blank = |token| (Some(token) == self.vocabulary.mask()).then_some(self.sampling.blank);
        Ok(tokens.iter().filter_map(|&token| self.vocabulary.symbol(token).or(blank(token))).collect())
    }

    /// Adds to `tokens` until the model writes a stop token, or the sample has its length.
    fn extend(&mut self, logits: Logits<'_>, tokens: &mut Vec<u32>) -> Result<()> {
        let needs_first_token = tokens.is_empty();
        if needs_first_token {
            tokens.push(self.first_token());
        }
        let prompt_length = tokens.len();
        let full_length = prompt_length + self.most_new_tokens(prompt_length);
        // A stream of characters has no token that ends it.
        let has_stops = self.is_lines() || self.vocabulary.subwords().is_some();
        while tokens.len() < full_length {
            let window = &tokens[self.window_start(prompt_length, tokens.len())..];
            let last = window.len() - 1;
            let token =
                self.draw(logits, window, last, has_stops && may_stop_after(window[last], self.vocabulary))?;
            if self.vocabulary.stops().contains(&token) {
                break;
            }
            tokens.push(token);
        }
        tokens.drain(..usize::from(needs_first_token));
        Ok(())
    }

    /// The token to start from when the prompt has none. A stream of characters starts as if after a line break.
    fn first_token(&self) -> u32 {
        const FIRST_SYMBOL: u32 = 1;
        let vocabulary = self.vocabulary;
        let special = vocabulary.begin().or(vocabulary.end()).filter(|_| vocabulary.subwords().is_some());
        special.or(vocabulary.token('\n')).unwrap_or(FIRST_SYMBOL)
    }

    fn most_new_tokens(&self, prompt_length: usize) -> usize {
        let context = self.config.model.context;
        let is_plain_line = self.is_lines() && !self.config.data.has_prompts();
        match self.sampling.length {
            Some(length) => length,
            // The last token is written and never read, so a line can be one longer than the context.
            None if is_plain_line && prompt_length <= context => context + 1 - prompt_length,
            None => Sampling::USUAL_LENGTH.max(if self.is_lines() { context } else { 0 }),
        }
    }

    /// The first token that the model reads, when the sample so far has `length` tokens.
    fn window_start(&self, prompt_length: usize, length: usize) -> usize {
        let context = self.config.model.context;
        if self.is_lines() {
            // These are the windows in which a long line was trained.
            return window_start(length, context);
        }
        if self.vocabulary.subwords().is_none() {
            return length.saturating_sub(context);
        }
        // Whenever the window moves, the engine must compute all of attention's keys and values again. For a large
        // model that is slow, so the window moves by half the context at a time.
        let first = prompt_length.saturating_sub(context);
        first + window_start(length - first, context)
    }

    /// Fills one blank at a time, so that each sees those before it. A long text is read a context at a time.
    fn fill_blanks(&mut self, logits: Logits<'_>, tokens: &mut [u32], mask: u32) -> Result<()> {
        for window in tokens.chunks_mut(self.config.model.context) {
            while let Some(position) = window.iter().position(|&token| token == mask) {
                window[position] = self.draw(logits, window, position, false)?;
            }
        }
        Ok(())
    }

    fn draw(&mut self, logits: Logits<'_>, tokens: &[u32], position: usize, may_stop: bool) -> Result<u32> {
        let candidates = candidates(&logits(tokens, position)?, self.vocabulary, may_stop);
        Ok(self.sampling.choice.draw(&candidates, &mut self.random))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples from a model whose logits for the boundary, a, b and a fourth token are always `row`.
    fn samples(
        overrides: &[&str],
        row: [f64; 4],
        temperature: f64,
        prompt: &str,
        count: usize,
    ) -> Vec<String> {
        let config = Config::default().with(overrides).unwrap();
        let vocabulary = Vocabulary::new(['a', 'b'], overrides.contains(&"model.kind=encoder"));
        let length = (config.data.format == DataFormat::Stream).then_some(5);
        let sampling = Sampling { choice: Choice::at_temperature(temperature), length, ..Sampling::DEFAULT };
        let prompt = Prompt::new(prompt, None, &config, &vocabulary, &sampling).unwrap().tokens;
        let mut sampler = Sampler::new(&config, &vocabulary, sampling);
        let mut logits = |tokens: &[u32], _| {
            assert!(tokens.len() <= config.model.context);
            Ok(row.into())
        };
        (0..count).map(|_| sampler.sample(&mut logits, &prompt).unwrap()).collect()
    }

    #[test]
    fn a_line_ends_at_the_boundary_or_the_context_and_a_stream_at_its_length() {
        assert_eq!(samples(&[], [2.0, 0.0, 1.0, 9.0], 0.0, "", 1), ["b"]);
        assert_eq!(samples(&["model.context=3"], [0.0, 0.0, 1.0, 9.0], 0.0, "a", 1), ["abb"]);
        assert_eq!(
            samples(&["model.context=3", "data.format=stream"], [2.0, 0.0, 1.0, 9.0], 0.0, "aaaa", 1),
            ["aaaabbbbb"]
        );
    }

    #[test]
    fn a_long_prompt_is_answered_or_filled_in_and_an_unknown_symbol_is_left_out() {
        let row = [2.0, 0.0, 1.0, 9.0];
        let answers = ["model.context=3", "data.prompt_column=1"];
        assert_eq!(samples(&answers, row, 0.0, "aaaaaa", 1), ["b"]);
        assert_eq!(samples(&["model.context=3"], row, 0.0, "aaxaa", 1), ["aaaa"]);
        assert_eq!(samples(&["model.context=3", "model.kind=encoder"], row, 0.0, "_aaaa_", 1), ["baaaab"]);
    }

    #[test]
    fn blanks_are_filled_with_symbols_as_often_as_the_softmax_says() {
        let filled = samples(&["model.kind=encoder"], [9.0, 0.0, 2.0 * 3f64.ln(), 9.0], 2.0, "a_a", 4000);
        let count = |text: &str| filled.iter().filter(|sample| *sample == text).count();
        assert_eq!(count("aaa") + count("aba"), 4000);
        assert!(count("aba").abs_diff(3000) < 100);
    }
}
