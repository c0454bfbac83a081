//! One example, and how a sequence of tokens becomes one for a decoder or an encoder.
//!
//! A symbol is a character's token, and a target is a token, a class or a number that the model is scored on
//! predicting. A reading is one number of one of a sensor's channels.

use serde::{Deserialize, Serialize};

use super::{Standardizer, Vocabulary, windows::MarkedToken};
use crate::numerics::random::Random;

/// The chance that an encoder's example has a given symbol masked. It is BERT's.
pub(super) const MASK_PROBABILITY: f64 = 0.15;

/// What the model reads and what it should predict. It has either tokens or readings, at 1 to `context` positions.
///
/// A learner's bytes store it as JSON, so the names of its fields are part of that format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Example {
    pub tokens: Vec<u32>,
    pub readings: Readings,
    /// The token to predict at each position, or `None` where the position is not scored. A classifier's example has
    /// one target, which is its class. The positions past the end are not scored.
    pub targets: Vec<Option<u32>>,
    /// The target of a regression, as a [`Standardizer`] gives it.
    pub number: Option<i32>,
}

/// A series of readings, as a [`Standardizer`] gives them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Readings {
    pub channels: usize,
    /// Position after position.
    pub values: Vec<i32>,
}

impl Example {
    pub fn of_tokens(tokens: Vec<u32>, targets: Vec<Option<u32>>) -> Self {
        Self { tokens, targets, ..Self::default() }
    }

    /// An example with no targets, for a forward pass alone.
    pub fn unscored(tokens: &[u32]) -> Self {
        Self::of_tokens(tokens.into(), Vec::new())
    }

    /// The count of its positions.
    pub fn length(&self) -> usize {
        self.readings.values.len().checked_div(self.readings.channels).unwrap_or(self.tokens.len())
    }

    /// Keeps only the first `length` positions.
    pub fn truncate(&mut self, length: usize) {
        self.tokens.truncate(length);
        self.readings.values.truncate(length * self.readings.channels);
        self.targets.truncate(length);
    }

    /// The token or the class to predict in this row of the logits.
    pub fn target(&self, row: usize) -> Option<u32> {
        self.targets.get(row).copied().flatten()
    }

    /// The real value of [`Self::number`].
    pub fn real_number(&self) -> Option<f64> {
        self.number.map(Standardizer::real)
    }

    /// The rows of the logits that have a target or none.
    pub fn target_rows(&self) -> usize {
        self.number.map_or(self.targets.len(), |_| 1)
    }

    /// Whether this row of the logits has a target.
    pub fn is_scored(&self, row: usize) -> bool {
        self.number.is_some() || self.target(row).is_some()
    }

    pub fn target_count(&self) -> usize {
        (0..self.target_rows()).filter(|&row| self.is_scored(row)).count()
    }

    /// Makes this an example of as much of `run` as the context holds. It allocates only the first time.
    ///
    /// A vocabulary with a mask token is an encoder's, and `mask_keys` then seed the choice of the symbols to mask.
    pub(super) fn fill(
        &mut self,
        mut run: impl Iterator<Item = MarkedToken>,
        vocabulary: &Vocabulary,
        context: usize,
        mask_keys: &[u64],
    ) {
        self.tokens.clear();
        self.targets.clear();
        self.tokens.reserve(context);
        self.targets.reserve(context);
        if let Some(mask) = vocabulary.mask() {
            self.tokens.extend(run.take(context).map(|token| token.id));
            return self.mask_symbols(mask, Random::keyed(mask_keys));
        }
        let Some(mut token) = run.next() else { return };
        for next in run.take(context) {
            self.tokens.push(token.id);
            self.targets.push(next.is_target.then_some(next.id));
            token = next;
        }
    }

    /// Replaces some symbols by `mask`, and makes them the targets. There is always at least one.
    fn mask_symbols(&mut self, mask: u32, mut random: Random) {
        let Self { tokens, targets, .. } = self;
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

/// One record of the data, as the examples that score it.
#[derive(Clone, Debug)]
pub struct ScoredRecord {
    /// One example, or one for each window of a record that is longer than the context.
    pub examples: Vec<Example>,
    /// Whether the model has every symbol of the completions. If not, it cannot write them exactly.
    pub is_writable: bool,
}

impl From<Example> for ScoredRecord {
    fn from(example: Example) -> Self {
        Self { examples: vec![example], is_writable: true }
    }
}
