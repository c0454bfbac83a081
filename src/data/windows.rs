//! How a model reads a line of text that is longer than its context. A window is the part of the line that it reads at
//! once, and a target is a token that it is scored on predicting.
//!
//! A decoder's window moves on by half the context at a time. Each target is scored in the first window that reaches
//! it, so it is scored once, with at least half a context before it. A prompt that alone exceeds the context is
//! shortened first. Neither rule looks at the completion, so sampling reads the same windows as training and scoring.

use std::ops::Range;

use super::Vocabulary;

/// A shortened prompt leaves one part in this many of the context free, so that a short completion fits beside it.
const COMPLETION_SHARE: usize = 4;

/// Where the window starts from which a decoder predicts the token that follows `length` tokens.
pub fn window_start(length: usize, context: usize) -> usize {
    length.saturating_sub(context).next_multiple_of(stride(context))
}

/// The tokens to remove from a prompt that is longer than the context. The range is empty if the prompt fits.
///
/// The prompt keeps its end, which leads into the completion, and its first token if that is the `begin` token.
pub fn prompt_excess(prompt: &[u32], begin: Option<u32>, context: usize) -> Range<usize> {
    if prompt.len() <= context {
        return 0..0;
    }
    let kept = context - context / COMPLETION_SHARE;
    let start = usize::from(kept > 1 && Some(prompt[0]) == begin);
    start..start + prompt.len() - kept
}

fn stride(context: usize) -> usize {
    context.div_ceil(2)
}

/// A token of a line or of running text.
#[derive(Clone, Copy)]
pub(super) struct MarkedToken {
    pub id: u32,
    /// Whether a decoder is scored on predicting it. The tokens of a prompt are not targets.
    pub is_target: bool,
}

/// A line that does not fit the context. It is kept as tokens, so that any of its windows is found at once.
#[derive(Clone, Debug)]
pub(super) struct LongLine {
    tokens: Vec<u32>,
    is_target: Vec<bool>,
    context: usize,
    is_for_encoder: bool,
    /// If the prompt was shortened, the context that would have held the whole line.
    pub context_needed_by_prompt: Option<usize>,
}

impl LongLine {
    pub fn new(line: impl Iterator<Item = MarkedToken>, vocabulary: &Vocabulary, context: usize) -> Self {
        let (mut tokens, mut is_target): (Vec<u32>, Vec<bool>) =
            line.map(|token| (token.id, token.is_target)).unzip();
        // The last token is predicted and never read, so it takes no place in the context.
        let context_needed = tokens.len() - 1;
        let prompt_length = is_target.iter().position(|&is_target| is_target).unwrap_or(0);
        let excess = prompt_excess(&tokens[..prompt_length], vocabulary.begin(), context);
        let context_needed_by_prompt = (!excess.is_empty()).then_some(context_needed);
        tokens.drain(excess.clone());
        is_target.drain(excess);
        tokens.shrink_to_fit();
        is_target.shrink_to_fit();
        Self {
            tokens,
            is_target,
            context,
            is_for_encoder: vocabulary.mask().is_some(),
            context_needed_by_prompt,
        }
    }

    /// The first token of each window that has something to predict.
    pub fn window_starts(&self) -> Vec<usize> {
        let positions = 0..self.tokens.len();
        let mut starts: Vec<usize> = if self.is_for_encoder {
            // An encoder predicts the symbols that it reads, so its windows do not overlap.
            let symbols = positions.filter(|&position| self.tokens[position] != Vocabulary::BOUNDARY);
            symbols.map(|position| position - position % self.context).collect()
        } else {
            let targets = positions.skip(1).filter(|&position| self.is_target[position]);
            targets.map(|position| window_start(position, self.context)).collect()
        };
        starts.dedup();
        starts
    }

    /// The tokens from a window's `start` on. Those that an earlier window scores are not targets again.
    pub fn window(&self, start: usize) -> impl Iterator<Item = MarkedToken> + Clone {
        (start..self.tokens.len()).map(move |position| MarkedToken {
            id: self.tokens[position],
            is_target: self.is_target[position] && window_start(position, self.context) == start,
        })
    }
}
