//! The loss of a model on examples that it does not learn from, and how many of their answers it gets right.
//!
//! A target is a token, a class or a number that the model is scored on predicting. In data with prompts, a record is a prompt with its
//! answer, or a conversation. A record that is longer than the context is read in several windows.

use anyhow::Result;
use serde::Serialize;

use super::choice::{candidates, likeliest, may_stop_after};
use crate::data::{Example, ScoredRecord, Subwords, Vocabulary};

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Score {
    /// Mean nats per target, or for a regression the mean squared error of the standardised numbers.
    pub loss: f64,
    pub examples: u64,
    pub targets: u64,
    /// The examples whose targets the model would write if it took the likeliest token each time.
    pub exact: u64,
}

/// What [`score_records`] must know to judge an answer as `sample` would write it.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub vocabulary: &'a Vocabulary,
    pub context: usize,
}

/// `logits` is the engine's forward pass. The softmax over them is exact, so that engines compare fairly.
pub fn score(
    logits: impl FnMut(&Example) -> Result<Vec<f64>>,
    examples: impl Iterator<Item = Example>,
) -> Result<Score> {
    score_records(logits, examples.map(ScoredRecord::from), None)
}

/// Like [`score`], but the windows of a record that is longer than the context count as one example.
///
/// With a `writer`, a record is exact just if `sample` at a temperature of zero gives its answer.
pub fn score_records(
    mut logits: impl FnMut(&Example) -> Result<Vec<f64>>,
    records: impl Iterator<Item = ScoredRecord>,
    writer: Option<Writer<'_>>,
) -> Result<Score> {
    let mut total = Score { loss: 0.0, examples: 0, targets: 0, exact: 0 };
    for record in records {
        let score = score_record(&mut logits, &record, writer)?;
        total.loss += score.summed_loss;
        total.targets += score.targets;
        total.exact += u64::from(score.is_exact);
        total.examples += 1;
    }
    Ok(Score { loss: total.loss / total.targets as f64, ..total })
}

/// What one record adds to a [`Score`].
pub(super) struct RecordScore {
    /// In nats, over all of the record's targets.
    pub summed_loss: f64,
    pub targets: u64,
    pub is_exact: bool,
}

pub(super) fn score_record(
    mut logits: impl FnMut(&Example) -> Result<Vec<f64>>,
    record: &ScoredRecord,
    writer: Option<Writer<'_>>,
) -> Result<RecordScore> {
    let mut summed_loss = 0.0;
    let mut targets = 0;
    // The first place where the model would write another token than the target, and that token.
    let mut departure = None;
    for example in &record.examples {
        let logits = logits(example)?;
        if let Some(number) = example.real_number() {
            return Ok(RecordScore {
                summed_loss: (logits[0] - number).powi(2),
                targets: 1,
                is_exact: false,
            });
        }
        for (position, row) in logits.chunks(logits.len() / example.targets.len()).enumerate() {
            let Some(target) = example.targets[position] else { continue };
            summed_loss += cross_entropy(row, target);
            targets += 1;
            if departure.is_none() {
                let other = match writer {
                    Some(writer) => writer.other_than(target, row, example.tokens[position]),
                    None => Some(likeliest(row)).filter(|&token| token != target),
                };
                departure = other.map(|token| (position, token));
            }
        }
    }
    let is_exact = match (departure, writer, &record.examples[..]) {
        (None, ..) => true,
        (Some((position, token)), Some(writer), [example]) => {
            writer.spells_the_same(&mut logits, example, position, token)?
        }
        _ => false,
    };
    Ok(RecordScore { summed_loss, targets, is_exact: is_exact && record.is_writable })
}

fn cross_entropy(logits: &[f64], target: u32) -> f64 {
    let largest = logits.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = logits.iter().map(|logit| (logit - largest).exp()).sum();
    total.ln() + largest - logits[target as usize]
}

impl Writer<'_> {
    /// The token that `sample` would write after `last`, given that position's `logits`.
    fn next_token(self, logits: &[f64], last: u32) -> u32 {
        likeliest(&candidates(logits, self.vocabulary, may_stop_after(last, self.vocabulary)))
    }

    /// The [`Self::next_token`], unless that is `target`. One stop token serves as well as another.
    fn other_than(self, target: u32, logits: &[f64], last: u32) -> Option<u32> {
        let token = self.next_token(logits, last);
        let stops = self.vocabulary.stops();
        let is_alike = token == target || (stops.contains(&token) && stops.contains(&target));
        (!is_alike).then_some(token)
    }

    /// Whether the model still writes the text of the example's answer, after writing `token` at `position` in place
    /// of the target. A tokenizer can spell one text in several ways.
    fn spells_the_same(
        self,
        logits: &mut impl FnMut(&Example) -> Result<Vec<f64>>,
        example: &Example,
        position: usize,
        mut token: u32,
    ) -> Result<bool> {
        let Some(subwords) = self.vocabulary.subwords() else { return Ok(false) };
        // Only the last answer of a conversation is followed to its end.
        let Some(rest) = example.targets[position..].iter().copied().collect::<Option<Vec<u32>>>() else {
            return Ok(false);
        };
        let mut tokens = example.tokens[..=position].to_vec();
        let wanted = text_before_stop(subwords, &[&tokens[..], &rest].concat())?;
        while !subwords.is_stop(token) {
            tokens.push(token);
            // A token may end in the middle of a character, which is then decoded as the replacement character.
            let written = subwords.decode(&tokens)?;
            if tokens.len() > self.context
                || !wanted.starts_with(written.trim_end_matches(char::REPLACEMENT_CHARACTER))
            {
                return Ok(false);
            }
            let all = logits(&Example::unscored(&tokens))?;
            token = self.next_token(&all[all.len() - all.len() / tokens.len()..], token);
        }
        Ok(subwords.decode(&tokens)? == wanted)
    }
}

fn text_before_stop(subwords: &Subwords, tokens: &[u32]) -> Result<String> {
    match tokens {
        [before @ .., last] if subwords.is_stop(*last) => subwords.decode(before),
        _ => subwords.decode(tokens),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loss_is_the_mean_over_targets_alone() {
        let example =
            Example { tokens: vec![0; 3], targets: vec![Some(1), None, Some(0)], ..Example::default() };
        let logits = |_: &Example| Ok(vec![1000.0, 1000.0 + 3f64.ln(), 50.0, 0.0, 0.0, 0.0]);
        let loss = score(logits, [example].into_iter()).unwrap().loss;
        assert!((loss - (0.75f64 * 0.5).ln() / -2.0).abs() < 1e-12);
    }

    #[test]
    fn a_completion_is_exact_if_each_token_is_the_likeliest() {
        // Token 1 wins at the second place, and token 0 at the third. The first is a tie, which token 0 wins.
        let logits = |example: &Example| Ok([0.0, 0.0, 0.0, 1.0, 1.0, 0.0][..2 * example.length()].to_vec());
        let exact = |targets: &[Option<u32>]| {
            let example =
                Example { tokens: vec![0; targets.len()], targets: targets.into(), ..Example::default() };
            score(logits, [example].into_iter()).unwrap().exact
        };
        assert_eq!(exact(&[None, Some(1), Some(0)]), 1);
        assert_eq!(exact(&[None, Some(0), Some(0)]), 0);
        assert_eq!(exact(&[Some(0), Some(1), Some(0)]), 1);
        assert_eq!(exact(&[Some(1), Some(1), Some(0)]), 0);

        let window =
            |target| Example { tokens: vec![0; 2], targets: vec![None, Some(target)], ..Example::default() };
        let exact_record = |targets: [u32; 2], is_writable| {
            let record = ScoredRecord { examples: targets.map(window).into(), is_writable };
            score_records(logits, [record].into_iter(), None).unwrap().exact
        };
        assert_eq!(
            [exact_record([1, 1], true), exact_record([0, 1], true), exact_record([1, 1], false)],
            [1, 0, 0]
        );
    }

    /// Whether a model that gives `row` for each token that it reads answers `prompt` with `answer`.
    fn is_exact(vocabulary: &Vocabulary, row: impl Fn(u32) -> Vec<f64>, prompt: u32, answer: &[u32]) -> bool {
        let tokens = [&[prompt], &answer[..answer.len() - 1]].concat();
        let example =
            Example { tokens, targets: answer.iter().copied().map(Some).collect(), ..Example::default() };
        let record = ScoredRecord { examples: vec![example], is_writable: true };
        let logits = |example: &Example| Ok(example.tokens.iter().flat_map(|&token| row(token)).collect());
        score_records(logits, [record].into_iter(), Some(Writer { vocabulary, context: 8 })).unwrap().exact
            == 1
    }

    #[test]
    fn an_answer_is_never_empty_and_never_has_a_spare_token() {
        let vocabulary = Vocabulary::new(['a', 'b'], false);
        let row = |_| vec![2.0, 1.0, 1.0, 9.0];
        assert!(is_exact(&vocabulary, row, 0, &[1, 0]));
        assert!(!is_exact(&vocabulary, row, 0, &[2, 0]));
    }

    #[test]
    fn an_answer_in_other_tokens_is_exact_if_its_text_is_the_same() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/oracle/hub/gpt2/tokenizer.json");
        let vocabulary = Vocabulary::from(Subwords::read(path.as_ref()).unwrap());
        let token = |name| vocabulary.subwords().unwrap().token_of(name).unwrap();
        let end = vocabulary.end().unwrap();
        // After an "l", the model writes "n", "o" and the end token.
        let row = |last| {
            let next =
                [("l", token("n")), ("n", token("o"))].into_iter().find(|(name, _)| token(name) == last);
            let next = next.map_or(end, |(_, next)| next);
            Vec::from_iter((0..vocabulary.size() as u32).map(|each| f64::from(each == next)))
        };
        assert!(is_exact(&vocabulary, row, token("l"), &[token("no"), end]));
        assert!(!is_exact(&vocabulary, row, token("l"), &[token("nomi"), end]));
        assert!(!is_exact(&vocabulary, row, token("l"), &[token("mi"), end]));
    }
}
