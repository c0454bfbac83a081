//! Chooses the next token from a row of logits. `sample` and `eval` share this, so that they agree on which
//! answer a model gives.

use crate::{data::Vocabulary, numerics::random::Random};

/// How a token is drawn. The three fields apply in this order, as in `transformers`.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// Divides the logits. Zero takes the likeliest token.
    pub temperature: f64,
    /// Keeps only this many of the likeliest tokens, and any that tie with the last of them.
    pub top_k: Option<usize>,
    /// Keeps only the fewest likeliest tokens whose probabilities add up to at least this.
    pub top_p: f64,
}

impl Choice {
    pub const GREEDY: Self = Self::at_temperature(0.0);

    /// Draws from all the tokens.
    pub const fn at_temperature(temperature: f64) -> Self {
        Self { temperature, top_k: None, top_p: 1.0 }
    }

    pub(super) fn draw(&self, logits: &[f64], random: &mut Random) -> u32 {
        let likeliest = likeliest(logits);
        if self.temperature == 0.0 {
            return likeliest;
        }
        let weights = self.weights(logits, logits[likeliest as usize]);
        let mut left = random.fraction() * weights.iter().sum::<f64>();
        let drawn = weights.iter().position(|weight| {
            left -= weight;
            left < 0.0
        });
        // Rounding may leave a little of the sum over after the last token.
        drawn.map_or(likeliest, |token| token as u32)
    }

    /// Each token's probability times a common factor, or zero for a token that is not kept.
    fn weights(&self, logits: &[f64], largest: f64) -> Vec<f64> {
        let mut weights =
            Vec::from_iter(logits.iter().map(|logit| ((logit - largest) / self.temperature).exp()));
        if self.top_k.is_none() && self.top_p >= 1.0 {
            return weights;
        }
        let mut ranked = Vec::from_iter(0..logits.len());
        ranked.sort_by(|&one, &other| logits[other].total_cmp(&logits[one]));

        let last_of_top_k = ranked[self.top_k.unwrap_or(usize::MAX).clamp(1, ranked.len()) - 1];
        let top_k = &ranked[..ranked.partition_point(|&token| logits[token] >= logits[last_of_top_k])];
        let wanted = self.top_p * top_k.iter().map(|&token| weights[token]).sum::<f64>();
        let mut total = 0.0;
        let last_of_top_p = top_k.iter().position(|&token| {
            total += weights[token];
            total >= wanted
        });
        let kept = last_of_top_p.map_or(top_k.len(), |last| last + 1);
        ranked[kept..].iter().for_each(|&token| weights[token] = 0.0);
        weights
    }
}

/// The token with the largest logit. Fixed point often gives ties, and then the lowest token wins, as in PyTorch.
pub fn likeliest(logits: &[f64]) -> u32 {
    let better = |best: usize, token: usize| if logits[token] > logits[best] { token } else { best };
    (0..logits.len()).fold(0, better) as u32
}

/// The logits of the tokens that a model may write. An encoder's mask token, and the tokens by which `model.vocab`
/// exceeds the vocabulary, are left out, since they have no text. Unless `may_stop`, the stop tokens get no chance.
pub(super) fn candidates(logits: &[f64], vocabulary: &Vocabulary, may_stop: bool) -> Vec<f64> {
    let count = vocabulary.mask().map_or(vocabulary.size(), |mask| mask as usize);
    let mut candidates = logits[..count].to_vec();
    if !may_stop {
        vocabulary.stops().into_iter().for_each(|stop| candidates[stop as usize] = f64::NEG_INFINITY);
    }
    candidates
}

/// Whether a text may stop after the token `last`. It may not straight after the special token that starts it,
/// since no line, record or answer of the data is empty.
pub(super) fn may_stop_after(last: u32, vocabulary: &Vocabulary) -> bool {
    Some(last) != vocabulary.begin() && Some(last) != vocabulary.end()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tokens that 2,000 draws give, from a model with these probabilities.
    fn drawn(probabilities: &[f64], temperature: f64, top_k: Option<usize>, top_p: f64) -> Vec<u32> {
        let logits = Vec::from_iter(probabilities.iter().map(|probability| probability.ln()));
        let choice = Choice { temperature, top_k, top_p };
        let mut random = Random::keyed(&[0]);
        let tokens =
            std::collections::BTreeSet::from_iter((0..2000).map(|_| choice.draw(&logits, &mut random)));
        tokens.into_iter().collect()
    }

    #[test]
    fn a_temperature_of_zero_takes_the_lowest_of_tied_tokens() {
        assert_eq!(drawn(&[0.1, 0.3, 0.3, 0.3], 0.0, None, 1.0), [1]);
    }

    #[test]
    fn top_k_keeps_the_likeliest_tokens_and_their_ties() {
        assert_eq!(drawn(&[0.1, 0.4, 0.2, 0.3], 1.0, Some(2), 1.0), [1, 3]);
        assert_eq!(drawn(&[0.1, 0.5, 0.2, 0.2], 1.0, Some(2), 1.0), [1, 2, 3]);
        assert_eq!(drawn(&[0.1, 0.5, 0.2, 0.2], 1.0, Some(9), 1.0), [0, 1, 2, 3]);
    }

    #[test]
    fn top_p_keeps_the_token_that_reaches_it_after_temperature_and_top_k() {
        let probabilities = [0.1, 0.4, 0.2, 0.3];
        assert_eq!(drawn(&probabilities, 1.0, None, 0.0), [1]);
        assert_eq!(drawn(&probabilities, 1.0, None, 0.69), [1, 3]);
        assert_eq!(drawn(&probabilities, 1.0, None, 0.71), [1, 2, 3]);
        // Among the best two, the likeliest has 4/7. At half the temperature it has 16/30 of all.
        assert_eq!(drawn(&probabilities, 1.0, Some(2), 0.5), [1]);
        assert_eq!(drawn(&probabilities, 0.5, None, 0.5), [1]);
    }
}
