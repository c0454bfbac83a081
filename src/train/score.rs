//! The loss of a model on examples that it does not learn from.

use anyhow::Result;
use serde::Serialize;

use crate::data::{Example, ScoredRecord};

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Score {
    /// Mean nats per target.
    pub loss: f64,
    pub examples: u64,
    pub targets: u64,
    /// The examples that taking the likeliest token each time would have written.
    pub exact: u64,
}

/// `logits` is the engine's forward pass. The softmax over them is exact, so engines compare fairly.
pub fn score(
    logits: impl FnMut(&[u32]) -> Result<Vec<f64>>,
    examples: impl Iterator<Item = Example>,
) -> Result<Score> {
    score_records(logits, examples.map(|example| ScoredRecord { examples: vec![example], is_writable: true }))
}

/// Like [`score`], but the windows of a record that is longer than the context count as one example.
pub fn score_records(
    mut logits: impl FnMut(&[u32]) -> Result<Vec<f64>>,
    records: impl Iterator<Item = ScoredRecord>,
) -> Result<Score> {
    let mut score = Score { loss: 0.0, examples: 0, targets: 0, exact: 0 };
    for record in records {
        let mut is_exact = record.is_writable;
        for example in record.examples {
            let logits = logits(&example.tokens)?;
            for (row, target) in logits.chunks(logits.len() / example.tokens.len()).zip(&example.targets) {
                let Some(target) = target else { continue };
                let largest = row.iter().copied().fold(f64::MIN, f64::max);
                let total: f64 = row.iter().map(|logit| (logit - largest).exp()).sum();
                score.loss += total.ln() + largest - row[*target as usize];
                score.targets += 1;
                is_exact =
                    is_exact && row.iter().filter(|&&logit| logit >= row[*target as usize]).count() == 1;
            }
        }
        score.exact += u64::from(is_exact);
        score.examples += 1;
    }
    Ok(Score { loss: score.loss / score.targets as f64, ..score })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loss_is_the_mean_over_targets_alone() {
        let example = Example { tokens: vec![0; 3], targets: vec![Some(1), None, Some(0)] };
        let logits = |_: &[u32]| Ok(vec![1000.0, 1000.0 + 3f64.ln(), 50.0, 0.0, 0.0, 0.0]);
        let loss = score(logits, [example].into_iter()).unwrap().loss;
        assert!((loss - (0.75f64 * 0.5).ln() / -2.0).abs() < 1e-12);
    }

    #[test]
    fn a_completion_is_exact_if_each_token_is_the_likeliest() {
        // Token 1 wins at the second place, and the boundary at the third. The first is a tie.
        let logits = |tokens: &[u32]| Ok([0.0, 0.0, 0.0, 1.0, 1.0, 0.0][..2 * tokens.len()].to_vec());
        let exact = |targets: &[Option<u32>]| {
            let example = Example { tokens: vec![0; targets.len()], targets: targets.into() };
            score(logits, [example].into_iter()).unwrap().exact
        };
        assert_eq!(exact(&[None, Some(1), Some(0)]), 1);
        assert_eq!(exact(&[None, Some(0), Some(0)]), 0);
        assert_eq!(exact(&[Some(0), Some(1), Some(0)]), 0);

        let window = |target| Example { tokens: vec![0; 2], targets: vec![None, Some(target)] };
        let exact_record = |targets: [u32; 2], is_writable| {
            let record = ScoredRecord { examples: targets.map(window).into(), is_writable };
            score_records(logits, [record].into_iter()).unwrap().exact
        };
        assert_eq!(
            [exact_record([1, 1], true), exact_record([0, 1], true), exact_record([1, 1], false)],
            [1, 0, 0]
        );
    }
}
