//! The examples of a model that predicts tokens.
//!
//! A corpus is the text of a data file. In the data format `lines` each line is learnt by itself, and a stream is
//! running text. The pieces are the text's lines, or a stream's characters or tokens. A window is as much of a stream
//! or a long line as the context holds. A target is a token that the model is scored on predicting.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use anyhow::Result;

use super::{Dataset, Examples, RandomUse};
use crate::{
    config::{Config, DataFormat},
    data::{
        Corpus, Example, Schema, ScoredRecord, Vocabulary,
        choice::{choose_vocabulary, given_vocabulary},
        part::{ExampleStart, HOLD_OUT, Part, judged_count, spread},
        pieces::Pieces,
        selection::Selection,
        survey::Survey,
    },
    error::refuse,
    files,
    numerics::random::Random,
};

#[derive(Clone, Debug)]
pub(super) struct TextExamples {
    vocabulary: Vocabulary,
    pub context: usize,
    pub has_prompts: bool,
    pub pieces: Arc<Pieces>,
    /// The examples to train on, in `lines`. A stream's windows move in each pass over the data, so they have no fixed
    /// starts.
    pub training_lines: Option<Part>,
    /// The validation file, or else a tenth of `pieces`. If nothing is held out, it is all of `pieces`.
    pub heldout: Part,
    /// Whether no tenth of `pieces` is held out.
    pub trains_on_all: bool,
    /// How many held-out examples to score, if not all.
    most_scored: Option<usize>,
    /// The lines whose completions had a symbol that the vocabulary lacks.
    unwritable_lines: BTreeSet<usize>,
}

impl Dataset {
    /// The part of [`Self::for_training`] that is particular to text.
    pub(super) fn of_training_text(
        corpus: &Corpus,
        config: &mut Config,
        trained: Option<&Vocabulary>,
    ) -> Result<Self> {
        let selection = Selection::new(corpus, config)?;
        if let Some(advice) = &selection.head_advice {
            refuse!("{advice}");
        }
        config.data = selection.data.clone();
        let given = given_vocabulary(config, trained)?;
        let validation = match &config.data.validation {
            Some(path) => Some(Selection::new(&Corpus::validation(path)?, config)?),
            None => None,
        };
        let (vocabulary, choice_notices) = choose_vocabulary(&selection, validation.as_ref(), config, given)?;

        let holds_nothing_out = validation.is_none() && corpus.is_in_memory();
        let holds_out_a_tenth = validation.is_none() && !holds_nothing_out;
        let pieces = Arc::new(Pieces::new(&selection, &vocabulary, config.model.context, holds_out_a_tenth)?);
        let mut text = TextExamples::new(&selection, pieces, config, vocabulary);
        let mut validation_notices = Vec::new();
        match &validation {
            Some(validation) => validation_notices = text.hold_out_file(&selection, validation, config)?,
            None if holds_nothing_out => text.hold_nothing_out(),
            None => require_a_tenth(&selection, &text.pieces)?,
        }
        if let Some(targets) = config.data.heldout_tokens {
            text.most_scored = Some(text.examples_with(targets));
        }

        let mut dataset = Self { holds_nothing_out, ..Self::of_text(&selection, text, config) };
        dataset.notices.extend(choice_notices.into_iter().chain(validation_notices));
        dataset.validation_sha256 = validation.map(|validation| files::sha256(validation.text.as_bytes()));
        Ok(dataset)
    }

    /// The part of [`Self::for_more_training`] that is particular to text.
    pub(super) fn of_more_text(corpus: &Corpus, config: &Config, vocabulary: &Vocabulary) -> Result<Self> {
        let selection = Selection::new(corpus, config)?;
        if vocabulary.subwords().is_none() {
            Survey::new(&selection).require_known(vocabulary)?;
        }
        let pieces = Arc::new(Pieces::new(&selection, vocabulary, config.model.context, false)?);
        let mut text = TextExamples::new(&selection, pieces, config, vocabulary.clone());
        text.train_on_all();
        Ok(Self::of_text(&selection, text, config))
    }

    /// Prepares a corpus for scoring by a trained model that predicts tokens. It has at least one example.
    ///
    /// Symbols that the model's `vocabulary` lacks are left out, and counted.
    pub fn new(corpus: &Corpus, config: &Config, vocabulary: Vocabulary) -> Result<Self> {
        let mut selection = Selection::new(corpus, config)?;
        let unknown = match vocabulary.subwords() {
            Some(_) => None,
            None => Survey::new(&selection).unknown_symbols(&vocabulary)?,
        };
        let mut unknown_symbols = 0;
        let mut unwritable_lines = BTreeSet::new();
        if let Some(unknown) = unknown {
            unknown_symbols = unknown.count;
            unwritable_lines = selection.remove_unknown_symbols(&vocabulary);
            selection.notices.push(unknown.notice);
        }
        let pieces = Arc::new(Pieces::new(&selection, &vocabulary, config.model.context, false)?);
        let text =
            TextExamples { unwritable_lines, ..TextExamples::new(&selection, pieces, config, vocabulary) };
        Ok(Self { unknown_symbols, ..Self::of_text(&selection, text, config) })
    }

    fn of_text(selection: &Selection, text: TextExamples, config: &Config) -> Self {
        Self {
            name: selection.name.clone(),
            vocabulary: text.vocabulary.clone(),
            schema: Schema::default(),
            sha256: files::sha256(selection.text.as_bytes()),
            notices: notices_of(selection, &text.pieces, config),
            shortened_prompts: contexts_needed_by_prompts(&text.pieces).count(),
            unknown_symbols: 0,
            holds_nothing_out: false,
            validation_sha256: None,
            is_shuffled: config.data.shuffle,
            repeated: Vec::new(),
            examples: Examples::Text(text.into()),
        }
    }
}

impl TextExamples {
    /// Holds out a tenth of `pieces`.
    fn new(selection: &Selection, pieces: Arc<Pieces>, config: &Config, vocabulary: Vocabulary) -> Self {
        let context = config.model.context;
        Self {
            vocabulary,
            context,
            has_prompts: selection.data.has_prompts(),
            training_lines: (pieces.format == DataFormat::Lines).then(|| Part::other_lines(&pieces)),
            heldout: Part::tenth(&pieces, context),
            trains_on_all: false,
            pieces,
            most_scored: None,
            unwritable_lines: BTreeSet::new(),
        }
    }

    /// Holds out the `validation` file in place of a tenth of `selection`, and gives the notices of reading it.
    fn hold_out_file(
        &mut self,
        selection: &Selection,
        validation: &Selection,
        config: &Config,
    ) -> Result<Vec<String>> {
        if validation.data.has_prompts() != self.has_prompts {
            refuse!(
                "only one of {} and {} has prompts and completions: give data.validation a file of the data's kind",
                selection.name,
                validation.name
            );
        }
        let pieces = Arc::new(Pieces::new(validation, &self.vocabulary, self.context, false)?);
        self.heldout = Part::whole(&pieces, self.context);
        self.train_on_all();
        Ok(notices_of(validation, &pieces, config))
    }

    /// Trains on all of the text, and has some of the same examples scored.
    fn hold_nothing_out(&mut self) {
        self.train_on_all();
        self.heldout = Part::whole(&self.pieces, self.context);
        self.most_scored = Some(judged_count(self.heldout.count));
    }

    fn train_on_all(&mut self) {
        self.trains_on_all = true;
        if self.training_lines.is_some() {
            self.training_lines = Some(Part::whole(&self.pieces, self.context));
        }
    }

    /// Characters have no stop tokens.
    pub fn stop_targets(&self) -> Vec<u32> {
        let is_target =
            |&stop: &u32| self.pieces.encoded.as_ref().is_some_and(|encoded| encoded.has_target(stop));
        self.vocabulary.stops().into_iter().filter(is_target).collect()
    }

    /// A stream has no lines, and gives zero.
    pub fn longest_line(&self) -> usize {
        let lines = if self.pieces.format == DataFormat::Lines { self.pieces.count() } else { 0 };
        (0..lines).map(|line| self.pieces.line_tokens(line, &self.vocabulary).count() - 1).max().unwrap_or(0)
    }

    /// All of the corpus as examples.
    pub fn all(&self) -> impl ExactSizeIterator<Item = Example> + '_ {
        let part = Part::whole(&self.pieces, self.context);
        (0..part.count).map(move |number| self.scored(&part, number))
    }

    /// The examples of [`Self::all`], grouped by their line. Each window of a stream is a group of its own.
    pub fn all_records(&self) -> impl Iterator<Item = ScoredRecord> + '_ {
        let part = Part::whole(&self.pieces, self.context);
        let mut next = 0;
        std::iter::from_fn(move || {
            let numbers = (next < part.count).then(|| part.examples_of_same_line(next))?;
            next = numbers.end;
            Some(self.record(&part, numbers))
        })
    }

    /// The whole line of each held-out example that is to be scored, once.
    pub fn heldout_records(&self) -> impl ExactSizeIterator<Item = ScoredRecord> + '_ {
        let mut lines =
            Vec::from_iter(self.scored_numbers().map(|number| self.heldout.examples_of_same_line(number)));
        lines.dedup();
        lines.into_iter().map(|numbers| self.record(&self.heldout, numbers))
    }

    /// The examples of `part` that have these `numbers`, which are those of one line.
    fn record(&self, part: &Part, numbers: Range<usize>) -> ScoredRecord {
        let is_writable = !self.unwritable_lines.contains(&(part.start(numbers.start).piece as usize));
        ScoredRecord { examples: numbers.map(|number| self.scored(part, number)).collect(), is_writable }
    }

    /// Fills `example` with training example number `index` of a pass. `random` moves a stream's windows, if they move.
    pub fn fill_training(
        &self,
        index: usize,
        random: Option<Random>,
        mask_keys: &[u64],
        example: &mut Example,
    ) {
        if let Some(lines) = &self.training_lines {
            return self.fill_line(&self.pieces, lines.start(index), mask_keys, example);
        }
        let offset = random.map_or(0, |mut random| random.below(self.context));
        let end = self.stream_end();
        let last_start = end.saturating_sub(self.context + 1);
        let start = (index * self.context + offset).min(last_start);
        let tokens = self.pieces.stream_tokens(start, &self.vocabulary).take(end - start);
        example.fill(tokens, &self.vocabulary, self.context, mask_keys);
    }

    /// The count of a stream's pieces that are trained on. They are its first.
    pub fn stream_end(&self) -> usize {
        if self.trains_on_all { self.pieces.count() } else { self.pieces.tenth() }
    }

    /// Each piece that is trained on is a target, but for the first.
    pub fn stream_targets(&self) -> usize {
        self.stream_end() - 1
    }

    /// The numbers, within the held-out part, of the examples that are to be scored.
    pub fn scored_numbers(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        spread(self.heldout.count, self.most_scored.unwrap_or(usize::MAX))
    }

    /// How many held-out examples have about this many targets between them.
    fn examples_with(&self, targets: usize) -> usize {
        /// The mean count of targets is measured on at most this many examples.
        const MEASURED_EXAMPLES: usize = 2000;
        let measured = spread(self.heldout.count, MEASURED_EXAMPLES);
        let measured_examples = measured.len();
        let measured_targets: usize =
            measured.map(|number| self.scored(&self.heldout, number).target_count()).sum();
        (targets.saturating_mul(measured_examples) / measured_targets).max(1)
    }

    /// An example of `part` as it is scored, in which the tokens masked for an encoder follow from its number alone.
    pub fn scored(&self, part: &Part, number: usize) -> Example {
        let mask_keys = [RandomUse::ScoringMask as u64, number as u64];
        let mut example = Example::default();
        let start = part.start(number);
        match part.pieces.format {
            DataFormat::Lines => self.fill_line(&part.pieces, start, &mask_keys, &mut example),
            DataFormat::Stream => {
                let tokens = part.pieces.stream_tokens(start.piece as usize, &self.vocabulary);
                example.fill(tokens, &self.vocabulary, self.context, &mask_keys);
            }
        }
        example
    }

    /// Fills `example` with a whole line, or with one window of a long line.
    fn fill_line(&self, pieces: &Pieces, start: ExampleStart, mask_keys: &[u64], example: &mut Example) {
        let Self { vocabulary, context, .. } = self;
        let line = start.piece as usize;
        match pieces.long_lines.get(&line) {
            Some(long_line) => {
                example.fill(long_line.window(start.token as usize), vocabulary, *context, mask_keys)
            }
            None => example.fill(pieces.line_tokens(line, vocabulary), vocabulary, *context, mask_keys),
        }
    }
}

/// For each line whose prompt was shortened, the context that would have held the line.
fn contexts_needed_by_prompts(pieces: &Pieces) -> impl Iterator<Item = usize> {
    pieces.long_lines.values().filter_map(|line| line.context_needed_by_prompt)
}

/// The notices from reading a file, and the count of its prompts that were shortened.
fn notices_of(selection: &Selection, pieces: &Pieces, config: &Config) -> Vec<String> {
    let mut notices = selection.notices.clone();
    let Some(longest) = contexts_needed_by_prompts(pieces).max() else { return notices };
    let setting = format!("model.context={longest}");
    let advice = match config.with(&[&setting]) {
        Ok(_) => format!("To read them whole, train a model with --set {setting}"),
        Err(_) => format!("The longest needs a context of {longest}, which is past this model's limits"),
    };
    notices.push(format!(
        "{} of the {} prompts in {} are longer than model.context = {}, and are shortened to their ends. {advice}",
        contexts_needed_by_prompts(pieces).count(),
        pieces.count(),
        selection.name,
        config.model.context
    ));
    notices
}

/// Refuses data that would leave nothing to train on, or nothing to hold out.
fn require_a_tenth(selection: &Selection, pieces: &Pieces) -> Result<()> {
    let (fewest, unit, count) = match selection.format {
        DataFormat::Lines => (2, "lines", pieces.count()),
        DataFormat::Stream if pieces.encoded.is_some() => {
            (2, "tokens on each side of its last tenth", pieces.tenth().min(pieces.count() - pieces.tenth()))
        }
        DataFormat::Stream => (HOLD_OUT + 1, "characters", pieces.count()),
    };
    if count < fewest {
        refuse!(
            "{} is too small to train on and hold some out: it needs at least {fewest} {unit}, and has {count}{}",
            selection.name,
            selection.hint()
        );
    }
    Ok(())
}
