//! A corpus as tokens, cut into training and held-out examples.

use std::str::Chars;

use anyhow::Result;

use super::{
    Corpus, Example, Vocabulary,
    pieces::Pieces,
    shuffle::permute,
    survey::{check_symbols, cut_notice, vocabulary_of},
};
use crate::{
    config::{Config, DataFormat},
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
    pieces: Pieces,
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
        let (count, (fewest, unit)) = (
            dataset.pieces.count(),
            if dataset.format == DataFormat::Lines { (2, "lines") } else { (HOLD_OUT + 1, "characters") },
        );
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
        check_symbols(corpus, format, &vocabulary)?;
        if corpus.text.trim().is_empty() {
            refuse!("{} is empty: it needs text to learn from, such as one word a line", corpus.name);
        }
        let pieces = Pieces::new(corpus.text.clone(), format);
        if format == DataFormat::Stream && pieces.count() < 2 {
            refuse!("{} is too small: a stream needs at least 2 characters", corpus.name);
        }
        let notices =
            Vec::from_iter(if format == DataFormat::Lines { cut_notice(corpus, context) } else { None });
        Ok(Self {
            name: corpus.name.clone(),
            vocabulary,
            sha256: corpus.sha256(),
            notices,
            format,
            context,
            pieces,
        })
    }

    /// The examples in one pass over the training data.
    pub fn training_count(&self) -> usize {
        match self.format {
            DataFormat::Lines => self.pieces.count() - self.pieces.count().div_ceil(HOLD_OUT),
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
        let mask_keys = [Purpose::TrainingMask as u64, seed, number];
        match self.format {
            DataFormat::Lines => {
                self.fill(self.line(index + index / (HOLD_OUT - 1) + 1), &mask_keys, example)
            }
            DataFormat::Stream => {
                let end = self.stream_split();
                let start = index * self.context + order.below(self.context);
                let start = start.min(end.saturating_sub(self.context + 1));
                self.fill(self.stream(start).take(end - start), &mask_keys, example);
            }
        }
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
            DataFormat::Lines => (0..self.pieces.count()).step_by(line_stride),
            DataFormat::Stream => (stream_start..self.pieces.count() - 1).step_by(self.context),
        };
        (0..).zip(starts).map(|(number, start)| {
            let (mask_keys, mut example) = ([Purpose::ScoringMask as u64, number], Example::default());
            match self.format {
                DataFormat::Lines => self.fill(self.line(start), &mask_keys, &mut example),
                DataFormat::Stream => self.fill(self.stream(start), &mask_keys, &mut example),
            }
            example
        })
    }

    /// With a boundary at each end.
    fn line(&self, number: usize) -> impl Iterator<Item = u32> + Clone {
        let boundary = std::iter::once(Vocabulary::BOUNDARY);
        boundary.clone().chain(self.tokens(self.pieces.line(number).chars())).chain(boundary)
    }

    fn stream(&self, start: usize) -> impl Iterator<Item = u32> + Clone {
        self.tokens(self.pieces.characters(start))
    }

    /// Every symbol was found in the vocabulary at the start.
    fn tokens(&self, symbols: Chars<'_>) -> impl Iterator<Item = u32> + Clone {
        symbols.filter_map(|symbol| self.vocabulary.token(symbol))
    }

    fn stream_split(&self) -> usize {
        self.pieces.count() * (HOLD_OUT - 1) / HOLD_OUT
    }

    /// Makes an example of as much of `run` as the context holds.
    fn fill(&self, run: impl Iterator<Item = u32> + Clone, mask_keys: &[u64], example: &mut Example) {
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

#[cfg(test)]
mod tests;
