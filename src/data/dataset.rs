//! A corpus as tokens, cut into training and held-out examples.

use std::ops::Range;

use anyhow::Result;

use super::{Corpus, Example, Vocabulary, shuffle::permute};
use crate::{
    config::{Config, DataFormat, MAX_DIMENSION, ModelKind},
    error::refuse,
    numerics::random::Random,
};

/// One part in this many is held out.
const HOLD_OUT: usize = 10;
const MASK_PROBABILITY: f64 = 0.15;

/// Keeps apart the random streams that one seed gives.
#[derive(Clone, Copy)]
enum Purpose {
    Order = 1,
    TrainingMask,
    ScoringMask,
}

#[derive(Clone, Debug)]
pub struct Dataset {
    pub name: String,
    pub vocabulary: Vocabulary,
    /// Of the decoded text.
    pub sha256: String,
    /// What the user should know, such as how many lines were cut.
    pub notices: Vec<String>,
    format: DataFormat,
    context: usize,
    /// In `lines`, a boundary stands before, between and after the lines.
    tokens: Vec<u16>,
    /// Where those boundaries are.
    boundaries: Vec<u32>,
}

impl Dataset {
    /// Reads the config's data, to train on, and fills in `model.vocab`.
    pub fn load(config: &mut Config) -> Result<Self> {
        Self::for_training(&Corpus::load(config.data.path.as_deref())?, config, None)
    }

    /// Like [`Self::load`], on text already read. A model that has been trained keeps its `vocabulary`.
    pub fn for_training(
        corpus: &Corpus,
        config: &mut Config,
        vocabulary: Option<&Vocabulary>,
    ) -> Result<Self> {
        let vocabulary = vocabulary.cloned().map_or_else(|| vocabulary_of(corpus, config), Ok)?;
        let dataset = Self::new(corpus, config, vocabulary)?;
        let (count, fewest, unit) = match dataset.format {
            DataFormat::Lines => (dataset.line_count(), 2, "lines"),
            DataFormat::Stream => (dataset.tokens.len(), HOLD_OUT + 1, "characters"),
        };
        if count < fewest {
            refuse!(
                "{} is too small to train on and hold some out: it needs at least {fewest} {unit}, and has {count}",
                corpus.name
            );
        }
        config.model.vocab.get_or_insert(dataset.vocabulary.size());
        *config = config.with(&[])?;
        Ok(dataset)
    }

    /// The corpus in a given vocabulary, with at least one example to score.
    pub fn new(corpus: &Corpus, config: &Config, vocabulary: Vocabulary) -> Result<Self> {
        let (format, context) = (config.data.format, config.model.context);
        let is_lines = format == DataFormat::Lines;
        let (mut tokens, mut boundaries) = (Vec::with_capacity(corpus.text.len() + 2), Vec::new());
        let ascii: [Option<u32>; 128] = std::array::from_fn(|code| vocabulary.token(char::from(code as u8)));
        let mut end_line = |tokens: &mut Vec<u16>| {
            if is_lines {
                boundaries.push(tokens.len() as u32);
                tokens.push(Vocabulary::BOUNDARY as u16);
            }
        };
        end_line(&mut tokens);
        for (line, text) in pieces(corpus, format) {
            for symbol in text.chars() {
                let Some(token) =
                    ascii.get(symbol as usize).copied().unwrap_or_else(|| vocabulary.token(symbol))
                else {
                    refuse!(
                        "{}:{line}: {symbol:?} is not in the model's vocabulary, which is {:?}. \
                         Remove it from the data, or train a new model on data that has it",
                        corpus.name,
                        crate::text::excerpt(&String::from_iter(vocabulary.symbols()))
                    );
                };
                tokens.push(token as u16);
            }
            end_line(&mut tokens);
        }
        if corpus.text.trim().is_empty() {
            refuse!("{} is empty: it needs text to learn from, such as one word a line", corpus.name);
        }
        if tokens.len() < 2 {
            refuse!("{} is too small: a stream needs at least 2 characters", corpus.name);
        }

        let cut = boundaries.windows(2).filter(|line| (line[1] - line[0]) as usize > context).count();
        let notices = (cut > 0).then(|| {
            let longest = boundaries.windows(2).map(|line| line[1] - line[0]).max().unwrap_or(0);
            format!(
                "{cut} of the {} lines in {} are longer than model.context = {context} allows, and are cut. \
                 A context of {longest} holds them all; for running text, set data.format = \"stream\"",
                boundaries.len() - 1,
                corpus.name
            )
        });
        let (name, sha256, notices) = (corpus.name.clone(), corpus.sha256(), Vec::from_iter(notices));
        Ok(Self { name, vocabulary, sha256, notices, format, context, tokens, boundaries })
    }

    /// The examples in one pass over the training data.
    pub fn training_count(&self) -> usize {
        match self.format {
            DataFormat::Lines => self.line_count() - self.line_count().div_ceil(HOLD_OUT),
            DataFormat::Stream => ((self.stream_split() - 1) / self.context).max(1),
        }
    }

    /// Fills `example` with number `step * batch + index` of the training order. A reused one does not allocate.
    ///
    /// Each pass over the data is a new shuffle; in `stream`, its windows also start at a new offset.
    pub fn fill_training(&self, seed: u64, number: u64, example: &mut Example) {
        let count = self.training_count();
        let mut order = Random::keyed(&[Purpose::Order as u64, seed, number / count as u64]);
        let index = permute((number % count as u64) as usize, count, order.word());
        let run = match self.format {
            DataFormat::Lines => self.line(index + index / (HOLD_OUT - 1) + 1),
            DataFormat::Stream => {
                let end = self.stream_split();
                let start = index * self.context + order.below(self.context);
                start.min(end.saturating_sub(self.context + 1))..end
            }
        };
        self.fill(run, &[Purpose::TrainingMask as u64, seed, number], example);
    }

    /// Fills one example for each place in the batch of `step`, which counts from 0.
    pub fn fill_batch(&self, seed: u64, step: u64, batch: &mut [Example]) {
        let first = step * batch.len() as u64;
        for (number, example) in (first..).zip(batch) {
            self.fill_training(seed, number, example);
        }
    }

    /// The held-out examples. An encoder's masks are the same for every seed.
    pub fn heldout(&self) -> impl Iterator<Item = Example> + '_ {
        self.scored(HOLD_OUT, self.stream_split())
    }

    /// All of the corpus as examples.
    pub fn all(&self) -> impl Iterator<Item = Example> + '_ {
        self.scored(1, 0)
    }

    fn scored(&self, line_stride: usize, stream_start: usize) -> impl Iterator<Item = Example> + '_ {
        let starts = match self.format {
            DataFormat::Lines => (0..self.line_count()).step_by(line_stride),
            DataFormat::Stream => (stream_start..self.tokens.len() - 1).step_by(self.context),
        };
        (0..).zip(starts).map(|(number, start)| {
            let run =
                if self.format == DataFormat::Lines { self.line(start) } else { start..self.tokens.len() };
            let mut example = Example::default();
            self.fill(run, &[Purpose::ScoringMask as u64, number], &mut example);
            example
        })
    }

    fn line_count(&self) -> usize {
        self.boundaries.len() - 1
    }

    /// With both of its boundaries.
    fn line(&self, index: usize) -> Range<usize> {
        self.boundaries[index] as usize..self.boundaries[index + 1] as usize + 1
    }

    fn stream_split(&self) -> usize {
        self.tokens.len() * (HOLD_OUT - 1) / HOLD_OUT
    }

    /// Makes an example of as much of `run` as the context holds.
    fn fill(&self, run: Range<usize>, mask_keys: &[u64], example: &mut Example) {
        let run = self.tokens[run].iter().map(|&token| u32::from(token));
        let Example { tokens, targets } = example;
        tokens.clear();
        targets.clear();
        tokens.reserve(self.context);
        targets.reserve(self.context);
        let Some(mask) = self.vocabulary.mask() else {
            targets.extend(run.clone().skip(1).take(self.context).map(Some));
            tokens.extend(run.take(targets.len()));
            return;
        };

        let mut random = Random::keyed(mask_keys);
        tokens.extend(run.take(self.context));
        let is_symbol = |token: &u32| *token != Vocabulary::BOUNDARY;
        targets.extend(tokens.iter().map(|&token| {
            Some(token).filter(|token| is_symbol(token) && random.fraction() < MASK_PROBABILITY)
        }));
        if targets.iter().all(Option::is_none) {
            let first_symbol = usize::from(!is_symbol(&tokens[0]));
            let place = first_symbol + random.below(tokens.iter().filter(|token| is_symbol(token)).count());
            targets[place] = Some(tokens[place]);
        }
        for (token, _) in tokens.iter_mut().zip(targets).filter(|(_, target)| target.is_some()) {
            *token = mask;
        }
    }
}

/// The text that becomes tokens, by line number.
fn pieces(corpus: &Corpus, format: DataFormat) -> impl Iterator<Item = (usize, &str)> {
    let lines = corpus.text.split_inclusive('\n');
    let lines = lines.map(move |line| if format == DataFormat::Lines { line.trim() } else { line });
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

fn vocabulary_of(corpus: &Corpus, config: &Config) -> Result<Vocabulary> {
    let mut counts = vec![0u32; if corpus.text.is_ascii() { 128 } else { char::MAX as usize + 1 }];
    for (_, text) in pieces(corpus, config.data.format) {
        text.chars().for_each(|symbol| counts[symbol as usize] += 1);
    }
    let seen =
        (0..).zip(&counts).filter(|(_, count)| **count > 0).filter_map(|(code, _)| char::from_u32(code));
    let vocabulary = Vocabulary::new(seen, config.model.kind == ModelKind::Encoder);
    let (needed, allowed) = (vocabulary.size(), config.model.vocab.unwrap_or(MAX_DIMENSION));
    if needed <= allowed {
        return Ok(vocabulary);
    }
    let mut rarest = vocabulary.symbols().to_vec();
    rarest.sort_by_key(|&symbol| counts[symbol as usize]);
    let shown = rarest.iter().take((needed - allowed).min(10));
    let shown: Vec<String> =
        shown.map(|&symbol| format!("{symbol:?} ({})", counts[symbol as usize])).collect();
    let fix = if needed > MAX_DIMENSION {
        "That is its limit, so".into()
    } else {
        format!("Set model.vocab = {needed}, leave it out, or")
    };
    refuse!(
        "{} has {} different symbols and needs {needed} tokens, but model.vocab allows {allowed}. \
         {fix} remove the rarest symbols: {}",
        corpus.name,
        rarest.len(),
        shown.join(", ")
    )
}

#[cfg(test)]
mod tests;
