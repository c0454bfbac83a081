//! A corpus as training examples and held-out examples.
//!
//! A corpus is the text of a data file. A model that predicts tokens learns it as text, and a model with a head as
//! labelled examples. A target is a token, a class or a number that the model is scored on predicting.

mod labelled;
mod order;
mod repeats;
#[cfg(test)]
mod tests;
mod text;

use anyhow::Result;

use self::{labelled::LabelledExamples, text::TextExamples};
use super::{Corpus, Example, Schema, ScoredRecord, Vocabulary};
use crate::config::Config;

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
    /// The hash of the decoded text. For a model that predicts tokens from records, that of the columns that are read.
    pub sha256: String,
    /// What the user should know, such as how many prompts were shortened.
    pub notices: Vec<String>,
    /// How many of the data's prompts, or of a head's examples, are longer than the context, and so are shortened.
    pub shortened_prompts: usize,
    /// How many of the data's symbols the vocabulary lacks. They are left out. Data to train on has none.
    pub unknown_symbols: usize,
    /// Whether the run trains on all the data, and has no validation file. [`Self::heldout`] then gives some of the
    /// training examples, which still show whether the run has failed.
    pub holds_nothing_out: bool,
    validation_sha256: Option<String>,
    is_shuffled: bool,
    /// Whether each example of [`Self::heldout`] is also trained on. Empty if so few are that it does not matter.
    repeated: Vec<bool>,
    examples: Examples,
}

#[derive(Clone, Debug)]
enum Examples {
    Text(Box<TextExamples>),
    Labelled(LabelledExamples),
}

type Counted<'a, Item> = Box<dyn ExactSizeIterator<Item = Item> + 'a>;

impl Dataset {
    /// Reads the config's data to train on, and completes the config as [`Self::for_training`] does.
    pub fn load(config: &mut Config) -> Result<Self> {
        Self::for_training(&Corpus::of(config)?, config, None)
    }

    /// Prepares a corpus for training. A model that has been `trained` keeps its vocabulary and its schema, which may
    /// gain symbols and classes.
    ///
    /// It fills in what the config leaves to the data: the sizes of the model's input and output, an automatic context
    /// or rate, whether the records are prompts or conversations, and the `train.steps` that `train.epochs` stands for.
    pub fn for_training(
        corpus: &Corpus,
        config: &mut Config,
        trained: Option<(&Vocabulary, &Schema)>,
    ) -> Result<Self> {
        let mut dataset = match config.model.task {
            Some(_) => Self::of_training_labels(corpus, config, trained)?,
            None => Self::of_training_text(corpus, config, trained.map(|(vocabulary, _)| vocabulary))?,
        };
        config.has_automatic_context = false;
        dataset.turn_epochs_into_steps(&mut config.train)?;
        if config.train.learning_rate.is_none() {
            config.train.learning_rate = Some(config.automatic_rate(dataset.mean_targets()));
        }
        dataset.find_repeats(&config.train);
        *config = config.with(&[])?;
        Ok(dataset)
    }

    /// Prepares a corpus for a model to go on learning from, by [`Self::in_order`]. Nothing of the model changes, so a
    /// class or a symbol to predict that it lacks is refused.
    pub fn for_more_training(
        corpus: &Corpus,
        config: &Config,
        vocabulary: &Vocabulary,
        schema: &Schema,
    ) -> Result<Self> {
        match config.model.task {
            Some(_) => Self::labelled(corpus, config, vocabulary, schema),
            None => Self::of_more_text(corpus, config, vocabulary),
        }
    }

    fn text(&self) -> Option<&TextExamples> {
        match &self.examples {
            Examples::Text(text) => Some(text),
            Examples::Labelled(_) => None,
        }
    }

    /// Whether the records are prompts with completions, or conversations.
    pub fn has_prompts(&self) -> bool {
        self.text().is_some_and(|text| text.has_prompts)
    }

    /// The tokenizer's stop tokens that the model is to predict somewhere in the data.
    pub fn stop_targets(&self) -> Vec<u32> {
        self.text().map_or(Vec::new(), TextExamples::stop_targets)
    }

    /// The most tokens that the model must read for one line or record of text.
    pub fn longest_line(&self) -> usize {
        self.text().map_or(0, TextExamples::longest_line)
    }

    /// A hash that changes whenever the data to train on or the data to hold out does.
    pub fn fingerprint(&self) -> String {
        self.sha256.clone() + self.validation_sha256.as_deref().unwrap_or_default()
    }

    /// The held-out examples that are to be scored. An encoder's masks are the same for every seed.
    pub fn heldout(&self) -> Counted<'_, Example> {
        match &self.examples {
            Examples::Text(text) => {
                Box::new(text.scored_numbers().map(|number| text.scored(&text.heldout, number)))
            }
            Examples::Labelled(labelled) => Box::new(labelled.heldout.iter().cloned()),
        }
    }

    /// [`Self::heldout`], in which the windows of a long prompt and its answer are one record.
    pub fn heldout_records(&self) -> Counted<'_, ScoredRecord> {
        match self.text().filter(|text| text.has_prompts) {
            Some(text) => Box::new(text.heldout_records()),
            None => Box::new(self.heldout().map(ScoredRecord::from)),
        }
    }

    /// The examples of [`Self::heldout`] that are not also trained on. `None` if nearly all are such, or if none is.
    pub fn unseen(&self) -> Option<impl Iterator<Item = Example> + '_> {
        let unseen = self.heldout().zip(&self.repeated).filter(|(_, is_repeated)| !**is_repeated);
        self.repeated.contains(&false).then(|| unseen.map(|(example, _)| example))
    }

    /// All of a corpus that was prepared for scoring, as examples.
    pub fn all(&self) -> Counted<'_, Example> {
        match &self.examples {
            Examples::Text(text) => Box::new(text.all()),
            Examples::Labelled(labelled) => Box::new(labelled.kept.iter().cloned()),
        }
    }

    /// The examples of [`Self::all`], in which the windows of a long line are one record.
    pub fn all_records(&self) -> Box<dyn Iterator<Item = ScoredRecord> + '_> {
        match self.text() {
            Some(text) => Box::new(text.all_records()),
            None => Box::new(self.all().map(ScoredRecord::from)),
        }
    }
}
