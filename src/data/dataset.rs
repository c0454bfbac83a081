//! A corpus as training examples and held-out examples.
//!
//! A corpus is the text of a data file. In the data format `lines` each line is learnt by itself, and a stream is
//! running text. The pieces are the text's lines, or a stream's characters or tokens. A window is as much of a stream
//! or a long line as the context holds. A target is a token that the model is scored on predicting.

mod order;
mod repeats;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;

use super::{
    Corpus, Example, Schema, ScoredRecord, Subwords, Vocabulary,
    choice::choose_vocabulary,
    part::{ExampleStart, HOLD_OUT, Part},
    pieces::Pieces,
    selection::Selection,
    survey::Survey,
};
use crate::{
    config::{Config, DataFormat},
    error::refuse,
    files,
};

/// The first key of each random generator, so that one seed gives independent numbers for each purpose.
#[derive(Clone, Copy)]
enum RandomUse {
    Order = 1,
    TrainingMask,
    ScoringMask,
}

#[derive(Clone, Debug)]
pub struct Dataset {
    /// What messages call the data.
    pub name: String,
    pub vocabulary: Vocabulary,
    pub schema: Schema,
    /// The hash of the decoded text, or of the columns that are read from records.
    pub sha256: String,
    /// What the user should know, such as how many prompts were shortened.
    pub notices: Vec<String>,
    /// How many of the data's prompts are longer than the context, and so are shortened.
    pub shortened_prompts: usize,
    /// How many of the data's symbols the vocabulary lacks. They are left out. Data to train on has none.
    pub unknown_symbols: usize,
    context: usize,
    has_prompts: bool,
    is_shuffled: bool,
    pieces: Arc<Pieces>,
    /// The examples to train on, in `lines`. A stream's windows move in each pass over the data, so they have no fixed
    /// starts.
    training_lines: Option<Part>,
    /// The validation file, or else a tenth of `pieces`.
    heldout: Part,
    has_validation_file: bool,
    /// How many held-out examples to score, if not all.
    most_scored: Option<usize>,
    /// Whether each example of [`Self::heldout`] is also trained on. Empty if so few are that it does not matter.
    repeated: Vec<bool>,
    /// The lines whose completions had a symbol that the vocabulary lacks.
    unwritable_lines: BTreeSet<usize>,
}

impl Dataset {
    /// Reads the config's data to train on, and completes the config as [`Self::for_training`] does.
    pub fn load(config: &mut Config) -> Result<Self> {
        Self::for_training(&Corpus::load(config.data.path.as_deref())?, config, None)
    }

    /// Prepares a corpus for training. A model that has been trained keeps its `vocabulary`, which may gain symbols.
    ///
    /// It fills in what the config leaves to the data: `model.vocab`, whether the records are prompts or
    /// conversations, and the `train.steps` that `train.epochs` stands for.
    pub fn for_training(
        corpus: &Corpus,
        config: &mut Config,
        vocabulary: Option<&Vocabulary>,
    ) -> Result<Self> {
        let selection = Selection::new(corpus, config)?;
        config.data = selection.data.clone();
        let given = match (vocabulary, &config.data.tokenizer) {
            (Some(trained), _) => Some(trained.clone()),
            (None, Some(path)) => Some(Subwords::read(path)?.for_new_model(&config.data).into()),
            (None, None) => None,
        };
        let validation = match &config.data.validation {
            Some(path) => Some(Selection::new(&Corpus::validation(path)?, config)?),
            None => None,
        };
        let (vocabulary, notices) = choose_vocabulary(&selection, validation.as_ref(), config, given)?;

        let context = config.model.context;
        let pieces = Arc::new(Pieces::new(&selection, &vocabulary, context, validation.is_none())?);
        if validation.is_none() {
            require_a_tenth(&selection, &pieces)?;
        }
        let mut dataset = Self::of_pieces(&selection, pieces, config, vocabulary);
        dataset.notices.extend(notices);
        if let Some(validation) = &validation {
            dataset.hold_out_file(validation, config)?;
        }
        dataset.most_scored = config.data.heldout_tokens.map(|targets| dataset.examples_with(targets));
        dataset.turn_epochs_into_steps(&mut config.train)?;
        if config.train.learning_rate.is_none() {
            config.train.learning_rate = Some(config.automatic_rate(dataset.mean_targets()));
        }
        dataset.find_repeats(&config.train);
        *config = config.with(&[])?;
        Ok(dataset)
    }

    /// Prepares a corpus for scoring by a trained model. It has at least one example.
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
        Ok(Self {
            unknown_symbols,
            unwritable_lines,
            ..Self::of_pieces(&selection, pieces, config, vocabulary)
        })
    }

    /// A dataset that holds out a tenth of `pieces`.
    fn of_pieces(
        selection: &Selection,
        pieces: Arc<Pieces>,
        config: &Config,
        vocabulary: Vocabulary,
    ) -> Self {
        let context = config.model.context;
        Self {
            name: selection.name.clone(),
            vocabulary,
            schema: Schema::default(),
            sha256: files::sha256(selection.text.as_bytes()),
            notices: notices_of(selection, &pieces, config),
            shortened_prompts: contexts_needed_by_prompts(&pieces).count(),
            unknown_symbols: 0,
            context,
            has_prompts: selection.data.has_prompts(),
            is_shuffled: config.data.shuffle,
            training_lines: (pieces.format == DataFormat::Lines).then(|| Part::other_lines(&pieces)),
            heldout: Part::tenth(&pieces, context),
            has_validation_file: false,
            pieces,
            most_scored: None,
            repeated: Vec::new(),
            unwritable_lines: BTreeSet::new(),
        }
    }

    /// Holds out the `validation` file in place of a tenth, so that all of the data is trained on.
    fn hold_out_file(&mut self, validation: &Selection, config: &Config) -> Result<()> {
        if validation.data.has_prompts() != self.has_prompts {
            refuse!(
                "only one of {} and {} has prompts and completions: give data.validation a file of the data's kind",
                self.name,
                validation.name
            );
        }
        let pieces = Arc::new(Pieces::new(validation, &self.vocabulary, self.context, false)?);
        self.notices.extend(notices_of(validation, &pieces, config));
        self.heldout = Part::whole(&pieces, self.context);
        self.has_validation_file = true;
        if self.training_lines.is_some() {
            self.training_lines = Some(Part::whole(&self.pieces, self.context));
        }
        Ok(())
    }

    /// Whether the records are prompts with completions, or conversations.
    pub fn has_prompts(&self) -> bool {
        self.has_prompts
    }

    /// The tokenizer's stop tokens that the model is to predict somewhere in the data. Characters have none.
    pub fn stop_targets(&self) -> Vec<u32> {
        let is_target =
            |&stop: &u32| self.pieces.encoded.as_ref().is_some_and(|encoded| encoded.has_target(stop));
        self.vocabulary.stops().into_iter().filter(is_target).collect()
    }

    /// The most tokens that the model must read for one line or record. A stream has no lines, and gives zero.
    pub fn longest_line(&self) -> usize {
        let lines = if self.pieces.format == DataFormat::Lines { self.pieces.count() } else { 0 };
        (0..lines).map(|line| self.pieces.line_tokens(line, &self.vocabulary).count() - 1).max().unwrap_or(0)
    }

    /// A hash that changes whenever the text to train on or the text to hold out does.
    pub fn fingerprint(&self) -> String {
        let validation = self.has_validation_file.then(|| files::sha256(self.heldout.pieces.text()));
        self.sha256.clone() + &validation.unwrap_or_default()
    }

    /// The held-out examples that are to be scored. An encoder's masks are the same for every seed.
    pub fn heldout(&self) -> impl ExactSizeIterator<Item = Example> + '_ {
        self.scored_numbers().map(|number| self.scored(&self.heldout, number))
    }

    /// The examples of [`Self::heldout`] that are not also trained on. `None` if nearly all are such, or if none is.
    pub fn unseen(&self) -> Option<impl Iterator<Item = Example> + '_> {
        let unseen = self.heldout().zip(&self.repeated).filter(|(_, is_repeated)| !**is_repeated);
        self.repeated.contains(&false).then(|| unseen.map(|(example, _)| example))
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
            let is_writable = !self.unwritable_lines.contains(&(part.start(next).piece as usize));
            next = numbers.end;
            Some(ScoredRecord {
                examples: numbers.map(|number| self.scored(&part, number)).collect(),
                is_writable,
            })
        })
    }

    /// The numbers, within the held-out part, of the examples that are to be scored.
    fn scored_numbers(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        self.heldout.spread(self.most_scored.unwrap_or(usize::MAX))
    }

    /// How many held-out examples have about this many targets between them.
    fn examples_with(&self, targets: usize) -> usize {
        /// The mean count of targets is measured on at most this many examples.
        const MEASURED_EXAMPLES: usize = 2000;
        let measured = self.heldout.spread(MEASURED_EXAMPLES);
        let measured_examples = measured.len();
        let measured_targets: usize =
            measured.map(|number| self.scored(&self.heldout, number).target_count()).sum();
        (targets.saturating_mul(measured_examples) / measured_targets).max(1)
    }

    /// An example of `part` as it is scored, in which the tokens masked for an encoder follow from its number alone.
    fn scored(&self, part: &Part, number: usize) -> Example {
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
