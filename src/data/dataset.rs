//! A corpus as tokens, cut into training and held-out examples.

use std::ops::Range;

use anyhow::{Context, Result};

use super::{
    Corpus, Example, Subwords, Vocabulary,
    advice::cut_notice,
    choice::choose,
    encoded::Encoded,
    overlap::{repeated_lines, repeated_windows},
    part::{HOLD_OUT, Part},
    pieces::Pieces,
    selection::{Selection, symbol_of},
    shuffle::permute,
    survey::Survey,
};
use crate::{
    config::{Config, DataFormat, Train},
    error::refuse,
    files,
    numerics::random::Random,
};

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
    /// Of the decoded text, or of the columns that are read from records.
    pub sha256: String,
    /// What the user should know, such as how many lines were cut.
    pub notices: Vec<String>,
    context: usize,
    has_prompts: bool,
    pieces: Pieces,
    /// Held out in place of a tenth of `pieces`.
    validation: Option<Pieces>,
    /// How many held-out examples to score, if not all.
    most_scored: Option<usize>,
    /// Whether each of [`Self::heldout`] is also trained on. Empty if too few are to matter.
    repeated: Vec<bool>,
}

impl Dataset {
    /// Reads the config's data, to train on, and fills in `model.vocab`.
    pub fn load(config: &mut Config) -> Result<Self> {
        Self::for_training(&Corpus::load(config.data.path.as_deref())?, config, None)
    }

    /// Like [`Self::load`], on text already read. A model that has been trained keeps its `vocabulary`,
    /// which may gain symbols.
    pub fn for_training(
        corpus: &Corpus,
        config: &mut Config,
        vocabulary: Option<&Vocabulary>,
    ) -> Result<Self> {
        let own = config
            .data
            .tokenizer
            .as_deref()
            .filter(|_| vocabulary.is_none())
            .map(Subwords::read)
            .transpose()?;
        let given = own.map(Vocabulary::from).or(vocabulary.cloned());
        let select =
            |corpus: &Corpus| Selection::new(corpus, config, given.as_ref().and_then(Vocabulary::subwords));
        let selection = select(corpus)?;
        let validation =
            config.data.validation.as_ref().map(|path| select(&Corpus::validation(path)?)).transpose()?;
        let (vocabulary, notices) = choose(&selection, validation.as_ref(), config, given)?;

        let mut dataset = Self::of_selection(&selection, config, vocabulary, validation.is_none())?;
        dataset.notices.extend(notices);
        match &validation {
            Some(validation) => {
                let pieces = pieces_of(validation, &dataset.vocabulary, false)?;
                dataset.notices.extend(notices_of(validation, &pieces, config));
                dataset.validation = Some(pieces);
            }
            None => require_a_tenth(&selection, &dataset.pieces)?,
        }
        dataset.most_scored = config.data.heldout_tokens.map(|targets| dataset.examples_with(targets));
        dataset.find_repeats(&config.train);
        *config = config.with(&[])?;
        Ok(dataset)
    }

    /// The corpus in a given vocabulary, with at least one example to score.
    pub fn new(corpus: &Corpus, config: &Config, vocabulary: Vocabulary) -> Result<Self> {
        let selection = Selection::new(corpus, config, vocabulary.subwords())?;
        if vocabulary.subwords().is_none() {
            Survey::new(&selection).require_known(&vocabulary)?;
        }
        Self::of_selection(&selection, config, vocabulary, false)
    }

    fn of_selection(
        selection: &Selection,
        config: &Config,
        vocabulary: Vocabulary,
        is_cut: bool,
    ) -> Result<Self> {
        let pieces = pieces_of(selection, &vocabulary, is_cut)?;
        Ok(Self {
            name: selection.name.clone(),
            vocabulary,
            sha256: files::sha256(selection.text.as_bytes()),
            notices: notices_of(selection, &pieces, config),
            context: config.model.context,
            has_prompts: config.data.prompt_column.is_some(),
            pieces,
            validation: None,
            most_scored: None,
            repeated: Vec::new(),
        })
    }

    /// Differs whenever the text that is trained on or held out does.
    pub fn fingerprint(&self) -> String {
        let validation = self.validation.as_ref().map(|pieces| files::sha256(pieces.text()));
        self.sha256.clone() + &validation.unwrap_or_default()
    }

    /// The examples in one pass over the training data.
    pub fn training_count(&self) -> usize {
        match self.pieces.format {
            DataFormat::Lines if self.validation.is_some() => self.pieces.count(),
            DataFormat::Lines => self.pieces.count() - self.heldout_part().count,
            DataFormat::Stream => ((self.stream_end() - 1) / self.context).max(1),
        }
    }

    /// How many times the training data has been seen, after this many examples of the training order.
    pub fn passes(&self, examples_seen: u64) -> f64 {
        let examples_in_a_pass = match self.pieces.format {
            DataFormat::Lines => self.training_count() as f64,
            DataFormat::Stream => ((self.stream_end() - 1) as f64 / self.context as f64).max(1.0),
        };
        examples_seen as f64 / examples_in_a_pass
    }

    /// Fills `example` with number `step * batch + index` of the training order. A reused one does not allocate.
    ///
    /// Each pass over the data is a new shuffle; in `stream`, its windows also start at a new offset.
    pub fn fill_training(&self, seed: u64, number: u64, example: &mut Example) {
        let count = self.training_count();
        let mut order = Random::keyed(&[Purpose::Order as u64, seed, number / count as u64]);
        let index = permute((number % count as u64) as usize, count, order.word());
        let mask_keys = [Purpose::TrainingMask as u64, seed, number];
        match self.pieces.format {
            DataFormat::Lines => {
                let held_out_before = if self.validation.is_some() { 0 } else { index / (HOLD_OUT - 1) + 1 };
                self.fill_line(&self.pieces, index + held_out_before, &mask_keys, example);
            }
            DataFormat::Stream => {
                let end = self.stream_end();
                let start = index * self.context + order.below(self.context);
                let start = start.min(end.saturating_sub(self.context + 1));
                self.fill_window(&self.pieces, start..end, &mask_keys, example);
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

    /// The examples of each of these steps.
    pub fn batches(&self, train: &Train, steps: Range<u64>) -> Vec<Vec<Example>> {
        let batch = |step| {
            let mut batch = vec![Example::default(); train.batch];
            self.fill_batch(train.seed, step, &mut batch);
            batch
        };
        steps.map(batch).collect()
    }

    /// The held-out examples that are to be scored. An encoder's masks are the same for every seed.
    pub fn heldout(&self) -> impl ExactSizeIterator<Item = Example> + '_ {
        let part = self.heldout_part();
        self.scored_numbers().map(move |number| self.scored(part, number))
    }

    /// Those of [`Self::heldout`] that are not also trained on, if that is neither nearly all nor none.
    pub fn unseen(&self) -> Option<impl Iterator<Item = Example> + '_> {
        let unseen = self.heldout().zip(&self.repeated).filter(|(_, is_repeated)| !**is_repeated);
        self.repeated.contains(&false).then(|| unseen.map(|(example, _)| example))
    }

    /// All of the corpus as examples.
    pub fn all(&self) -> impl ExactSizeIterator<Item = Example> + '_ {
        let part = Part::whole(&self.pieces, self.context);
        (0..part.count).map(move |number| self.scored(part, number))
    }

    fn heldout_part(&self) -> Part<'_> {
        match &self.validation {
            Some(pieces) => Part::whole(pieces, self.context),
            None => Part::tenth(&self.pieces, self.context),
        }
    }

    fn scored_numbers(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        self.heldout_part().spread(self.most_scored.unwrap_or(usize::MAX))
    }

    /// How many held-out examples have about this many targets between them.
    fn examples_with(&self, targets: usize) -> usize {
        const MEASURED: usize = 2000;
        let part = self.heldout_part();
        let measured: usize =
            part.spread(MEASURED).map(|number| self.scored(part, number).target_count()).sum();
        (targets.saturating_mul(part.count.min(MEASURED)) / measured).max(1)
    }

    fn find_repeats(&mut self, train: &Train) {
        /// Less overlap moves the loss too little to tell of.
        const TELLING_SHARE: f64 = 0.05;
        let part = self.heldout_part();
        let starts = self.scored_numbers().map(|number| part.start(number));
        let (repeated, unit) = match self.pieces.format {
            DataFormat::Lines => {
                let is_trained =
                    |number: usize| self.validation.is_some() || !number.is_multiple_of(HOLD_OUT);
                let training = self.pieces.lines().enumerate().filter(|(number, _)| is_trained(*number));
                let heldout = starts.map(|start| part.pieces.line(start));
                let characters = if self.pieces.encoded.is_some() { usize::MAX } else { self.context };
                (repeated_lines(heldout, training.map(|(_, line)| line), characters), "lines")
            }
            DataFormat::Stream => {
                let tail = if self.validation.is_some() { "" } else { self.pieces.rest(self.stream_end()) };
                let training = &self.pieces.text()[..self.pieces.text().len() - tail.len()];
                (repeated_windows(starts.map(|start| part.pieces.rest(start)), training), "windows")
            }
        };
        let (count, all) = (repeated.iter().filter(|is_repeated| **is_repeated).count(), repeated.len());
        let passes = self.passes(train.steps * train.batch as u64);
        if count as f64 * passes.min(1.0) < TELLING_SHARE * all as f64 {
            return;
        }
        self.repeated = repeated;
        let effect = if self.unseen().is_some() { "flatters the model" } else { "tells nothing of new text" };
        self.notices.push(format!(
            "{count} of the {all} held-out {unit} are also in the training part of {}, which train.steps goes \
             through {passes:.2} times. The held-out loss {effect}: remove the repeats, or hold out new text with \
             data.validation",
            self.name,
        ));
    }

    fn scored(&self, part: Part<'_>, number: usize) -> Example {
        let (mask_keys, mut example) = ([Purpose::ScoringMask as u64, number as u64], Example::default());
        let start = part.start(number);
        match self.pieces.format {
            DataFormat::Lines => self.fill_line(part.pieces, start, &mask_keys, &mut example),
            DataFormat::Stream => {
                self.fill_window(part.pieces, start..part.pieces.count(), &mask_keys, &mut example)
            }
        }
        example
    }

    /// A line has a boundary at each end.
    fn fill_line(&self, pieces: &Pieces, number: usize, mask_keys: &[u64], example: &mut Example) {
        if let Some(encoded) = &pieces.encoded {
            self.fill(encoded.line(number).iter().copied(), mask_keys, example);
            return example.targets[..encoded.unscored[number]].fill(None);
        }
        let boundary = std::iter::once(Vocabulary::BOUNDARY);
        self.fill(
            boundary.clone().chain(self.tokens(pieces.line(number))).chain(boundary),
            mask_keys,
            example,
        );
        if self.has_prompts {
            let prompt_end = example.tokens.iter().rposition(|&token| token == Vocabulary::BOUNDARY);
            example.targets[..prompt_end.unwrap_or(0)].fill(None);
        }
    }

    fn fill_window(&self, pieces: &Pieces, run: Range<usize>, mask_keys: &[u64], example: &mut Example) {
        match &pieces.encoded {
            Some(encoded) => self.fill(encoded.tokens[run].iter().copied(), mask_keys, example),
            None => self.fill(self.tokens(pieces.rest(run.start)).take(run.len()), mask_keys, example),
        }
    }

    /// Every symbol was found in the vocabulary at the start. A prompt ends in a boundary.
    fn tokens(&self, text: &str) -> impl Iterator<Item = u32> + Clone {
        let token = |symbol| self.vocabulary.token(symbol);
        text.chars()
            .map(move |character| symbol_of(character).and_then(token).unwrap_or(Vocabulary::BOUNDARY))
    }

    /// The pieces of a stream that are trained on.
    fn stream_end(&self) -> usize {
        if self.validation.is_some() { self.pieces.count() } else { self.heldout_part().start(0) }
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

fn pieces_of(selection: &Selection, vocabulary: &Vocabulary, is_cut: bool) -> Result<Pieces> {
    let mut pieces = Pieces::new(selection.text.clone(), selection.format);
    if let Some(subwords) = vocabulary.subwords() {
        let encoded = Encoded::new(selection, subwords, is_cut).with_context(|| selection.name.clone())?;
        pieces = pieces.with_tokens(encoded);
    }
    if selection.format == DataFormat::Stream && pieces.count() < 2 {
        let unit = if pieces.encoded.is_some() { "tokens" } else { "characters" };
        refuse!("{} is too small: a stream needs at least 2 {unit}", selection.name);
    }
    Ok(pieces)
}

fn notices_of(selection: &Selection, pieces: &Pieces, config: &Config) -> Vec<String> {
    selection.notices.iter().cloned().chain(cut_notice(selection, pieces, config)).collect()
}

fn require_a_tenth(selection: &Selection, pieces: &Pieces) -> Result<()> {
    let (fewest, unit, pieces) = match selection.format {
        DataFormat::Lines => (2, "lines", pieces.count()),
        DataFormat::Stream if pieces.encoded.is_some() => {
            (2, "tokens on each side of its last tenth", pieces.tenth().min(pieces.count() - pieces.tenth()))
        }
        DataFormat::Stream => (HOLD_OUT + 1, "characters", pieces.count()),
    };
    if pieces < fewest {
        refuse!(
            "{} is too small to train on and hold some out: it needs at least {fewest} {unit}, and has {pieces}{}",
            selection.name,
            selection.hint()
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests;
