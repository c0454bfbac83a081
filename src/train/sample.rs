//! Text from a model: a decoder continues or answers a prompt, and an encoder fills in its blanks.

use anyhow::Result;

use crate::{
    config::{Config, DataFormat},
    data::{Example, Vocabulary},
    error::refuse,
    numerics::random::Random,
    text,
};

#[derive(Clone, Debug)]
pub struct Sampling {
    /// Divides the logits. Zero takes the likeliest token.
    pub temperature: f64,
    /// The tokens to add to a stream. A line ends by itself, or at the context.
    pub length: usize,
    /// Marks what an encoder is to fill in.
    pub blank: char,
    pub seed: u64,
}

impl Sampling {
    pub const DEFAULT: Self = Self { temperature: 0.7, length: 200, blank: '_', seed: 0 };
}

pub struct Sampler<'a> {
    config: &'a Config,
    vocabulary: &'a Vocabulary,
    sampling: Sampling,
    random: Random,
}

/// The logits at one position of some tokens.
type Logits<'a> = &'a mut dyn FnMut(&[u32], usize) -> Result<Vec<f64>>;

impl<'a> Sampler<'a> {
    pub fn new(config: &'a Config, vocabulary: &'a Vocabulary, sampling: Sampling) -> Self {
        Self { config, vocabulary, random: Random::keyed(&[sampling.seed]), sampling }
    }

    /// The tokens that a prompt gives the model. One that the model cannot take is refused.
    pub fn tokens(&self, prompt: &str) -> Result<Vec<u32>> {
        let (vocabulary, context, blank) = (self.vocabulary, self.config.model.context, self.sampling.blank);
        let mut tokens = Vec::from_iter(vocabulary.begin().filter(|_| self.is_lines()));
        let prompt = if self.answers() && self.config.data.trim { prompt.trim() } else { prompt };
        if self.answers() && prompt.trim().is_empty() {
            refuse!("this model was trained to complete prompts: give it one with --prompt");
        }
        tokens.extend(self.encode(&text::normal(prompt.into()))?);
        if vocabulary.mask().is_some_and(|mask| !tokens.contains(&mask)) {
            refuse!(
                "an encoder fills in blanks: give it a prompt that has some, such as --prompt em{blank}a"
            );
        }
        if tokens.len() > context && (self.is_lines() || vocabulary.mask().is_some()) {
            let most = context.saturating_sub(usize::from(self.is_lines()) + usize::from(self.answers()));
            let unit = if vocabulary.subwords().is_some() { "tokens" } else { "characters" };
            refuse!("the prompt is too long: model.context = {context} holds {most} {unit}");
        }
        if vocabulary.mask().is_some() && self.is_lines() && tokens.len() < context {
            tokens.push(Vocabulary::BOUNDARY);
        }
        Ok(tokens)
    }

    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let (vocabulary, blank) = (self.vocabulary, self.sampling.blank);
        if let Some(subwords) = vocabulary.subwords() {
            return if self.answers() {
                subwords.encode_prompt(text)
            } else {
                Ok(subwords.encode(text)?.get_ids().into())
            };
        }
        let token = |symbol| {
            let Some(token) = vocabulary.mask().filter(|_| symbol == blank).or(vocabulary.token(symbol))
            else {
                let symbols = text::excerpt(&String::from_iter(vocabulary.symbols()));
                refuse!("the prompt has {symbol:?}, which is not in the model's vocabulary: {symbols:?}");
            };
            Ok(token)
        };
        text.chars().map(token).chain(self.answers().then_some(Ok(Vocabulary::BOUNDARY))).collect()
    }

    /// One sample for a prompt's [`Self::tokens`]. It has the prompt in it, unless the model answers prompts.
    pub fn sample(&mut self, logits: Logits<'_>, prompt: &[u32]) -> Result<String> {
        let mut tokens = prompt.to_vec();
        match self.vocabulary.mask() {
            Some(mask) => self.fill(logits, &mut tokens, mask)?,
            None => self.extend(logits, &mut tokens)?,
        }
        self.spell(&tokens[if self.answers() { prompt.len() } else { 0 }..])
    }

    /// A few samples that show what a run has learnt. An encoder fills in the `heldout` examples, and a model of
    /// prompts gives its likeliest answers to theirs.
    pub fn showcase(
        &mut self,
        logits: Logits<'_>,
        heldout: impl Iterator<Item = Example>,
    ) -> Result<Vec<String>> {
        let lines = if self.vocabulary.subwords().is_some() { 2 } else { 10 };
        let count = if self.is_lines() { lines } else { 1 };
        if self.answers() {
            let mut likeliest =
                Self::new(self.config, self.vocabulary, Sampling { temperature: 0.0, ..self.sampling });
            let answered = |Example { tokens, targets }| {
                let prompt = &tokens[..=targets.iter().take_while(|target| target.is_none()).count()];
                Ok(format!("{} -> {}", self.spell(prompt)?.trim_end(), likeliest.sample(logits, prompt)?))
            };
            return heldout.take(count).map(answered).collect();
        }
        if self.vocabulary.mask().is_none() {
            let prompt = self.tokens("")?;
            return (0..count).map(|_| self.sample(logits, &prompt)).collect();
        }
        let filled = |Example { tokens, .. }| {
            Ok(format!("{} -> {}", self.spell(&tokens)?, self.sample(logits, &tokens)?))
        };
        heldout.take(count).map(filled).collect()
    }

    /// Whether the model learnt completions that follow prompts.
    fn answers(&self) -> bool {
        self.config.data.has_prompts()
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

    fn extend(&mut self, logits: Logits<'_>, tokens: &mut Vec<u32>) -> Result<()> {
        let (context, vocabulary) = (self.config.model.context, self.vocabulary);
        let (is_unprompted, has_subwords) = (tokens.is_empty(), vocabulary.subwords().is_some());
        if is_unprompted {
            // A stream of characters has no boundaries, so it starts as if after a line's end.
            let special = vocabulary.begin().or(vocabulary.end()).filter(|_| has_subwords);
            tokens.push(special.or(vocabulary.token('\n')).unwrap_or(1));
        }
        let end = if self.is_lines() { context + 1 } else { tokens.len() + self.sampling.length };
        // Kept keys and values hold only while the window stays. With a tokenizer it moves by half its length.
        let stride = if has_subwords { context.div_ceil(2) } else { 1 };
        let mut start = tokens.len().saturating_sub(context);
        while tokens.len() < end {
            start += if tokens.len() - start > context { stride } else { 0 };
            // No line, record or completion of the data is empty.
            let is_empty = [vocabulary.begin(), vocabulary.end()].contains(&tokens.last().copied());
            let may_end = (self.is_lines() || has_subwords) && !is_empty;
            match self.draw(logits, &tokens[start..], tokens.len() - start - 1, may_end)? {
                token if Some(token) == vocabulary.end() => break,
                token => tokens.push(token),
            }
        }
        tokens.drain(..usize::from(is_unprompted));
        Ok(())
    }

    /// One blank at a time, so that each sees those before it.
    fn fill(&mut self, logits: Logits<'_>, tokens: &mut [u32], mask: u32) -> Result<()> {
        while let Some(position) = tokens.iter().position(|&token| token == mask) {
            tokens[position] = self.draw(logits, tokens, position, false)?;
        }
        Ok(())
    }

    /// A symbol for `position`, or the boundary if `may_end`.
    fn draw(&mut self, logits: Logits<'_>, tokens: &[u32], position: usize, may_end: bool) -> Result<u32> {
        let mut row = logits(tokens, position)?;
        row.truncate(self.vocabulary.mask().map_or(self.vocabulary.size(), |mask| mask as usize));
        if let Some(end) = self.vocabulary.end().filter(|_| !may_end) {
            row[end as usize] = f64::NEG_INFINITY;
        }
        let largest = row.iter().copied().fold(f64::MIN, f64::max);
        let temperature = self.sampling.temperature.max(f64::MIN_POSITIVE);
        let weights: Vec<f64> = row.iter().map(|logit| ((logit - largest) / temperature).exp()).collect();
        let mut left = self.random.fraction() * weights.iter().sum::<f64>();
        let drawn = weights.iter().position(|weight| {
            left -= weight;
            left < 0.0
        });
        Ok(drawn.or(row.iter().position(|&logit| logit == largest)).unwrap_or(1) as u32)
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
        let mut sampler =
            Sampler::new(&config, &vocabulary, Sampling { temperature, length: 5, ..Sampling::DEFAULT });
        let mut logits = |tokens: &[u32], _| {
            assert!(tokens.len() <= config.model.context);
            Ok(row.into())
        };
        let prompt = sampler.tokens(prompt).unwrap();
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
    fn blanks_are_filled_with_symbols_as_often_as_the_softmax_says() {
        let filled = samples(&["model.kind=encoder"], [9.0, 0.0, 2.0 * 3f64.ln(), 9.0], 2.0, "a_a", 4000);
        let count = |text: &str| filled.iter().filter(|sample| *sample == text).count();
        assert_eq!(count("aaa") + count("aba"), 4000);
        assert!(count("aba").abs_diff(3000) < 100);
    }
}
