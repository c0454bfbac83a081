//! One example, and how a sequence of tokens becomes one for a decoder or an encoder.
//!
//! A symbol is a character's token, and a target is a token that the model is scored on predicting.

use super::{Vocabulary, windows::MarkedToken};
use crate::numerics::random::Random;

/// The chance that an encoder's example has a given symbol masked. It is BERT's.
pub(super) const MASK_PROBABILITY: f64 = 0.15;

/// What the model reads and what it should predict. The two have the same length, from 1 to the context.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Example {
    pub tokens: Vec<u32>,
    /// The token to predict at each position, or `None` where the position is not scored.
    pub targets: Vec<Option<u32>>,
}

impl Example {
    pub fn target_count(&self) -> usize {
        self.targets.iter().flatten().count()
    }

    /// Makes this an example of as much of `run` as the context holds. It allocates only the first time.
    ///
    /// A vocabulary with a mask token is an encoder's, and `mask_keys` then seed the choice of the symbols to mask.
    pub(super) fn fill(
        &mut self,
        run: impl Iterator<Item = MarkedToken> + Clone,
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
        let next_tokens = run.clone().skip(1).take(context);
        self.targets.extend(next_tokens.map(|token| token.is_target.then_some(token.id)));
        self.tokens.extend(run.take(self.targets.len()).map(|token| token.id));
    }

    /// Replaces some symbols by `mask`, and makes them the targets. There is always at least one.
    fn mask_symbols(&mut self, mask: u32, mut random: Random) {
        let Self { tokens, targets } = self;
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

/// One record of prompts and completions, as the examples that score it.
#[derive(Clone, Debug)]
pub struct ScoredRecord {
    /// One example, or one for each window of a record that is longer than the context.
    pub examples: Vec<Example>,
    /// Whether the model has every symbol of the completions. If not, it cannot write them exactly.
    pub is_writable: bool,
}
