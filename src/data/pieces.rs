//! Finds a text's lines, characters or tokens by their number, without a second copy of the text.
//!
//! The text is a selection: all of a plain text, or one line for each record of a table or JSON. In the data format
//! `lines` each line is learnt by itself, and a stream is running text. The boundary is the token that starts and ends
//! a line in a vocabulary of characters. A landmark is an entry of a sparse index into the text.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};

use super::{
    Vocabulary,
    encoded::Encoded,
    part::HOLD_OUT,
    selection::{PROMPT_END, Selection, symbol_of},
    windows::{LongLine, MarkedToken},
};
use crate::{config::DataFormat, error::refuse};

/// Finding a piece reads about this many bytes, and the index of landmarks takes a thirty-second of the text's size.
const BYTES_BETWEEN_LANDMARKS: usize = 256;

/// An entry of the index: a piece's number, and the byte at which the piece starts.
#[derive(Clone, Copy, Debug)]
struct Landmark {
    number: u32,
    offset: u32,
}

/// A text as numbered pieces. In `lines`, a piece is a line that is not blank. In a stream, it is a character, or a
/// token if there is a tokenizer.
#[derive(Clone, Debug)]
pub(super) struct Pieces {
    pub format: DataFormat,
    text: Arc<String>,
    /// See [`Selection::keeps_blanks`].
    keeps_blanks: bool,
    has_prompts: bool,
    /// Whether each line of the text is a piece, since none is blank. A piece is then found by counting line ends.
    is_each_line_a_piece: bool,
    landmarks: Vec<Landmark>,
    count: usize,
    /// The text's tokens, if there is a tokenizer. Characters become tokens only when an example needs them.
    pub encoded: Option<Encoded>,
    /// The lines that do not fit the context, by their number.
    pub long_lines: BTreeMap<usize, LongLine>,
}

impl Pieces {
    /// With `holds_out_a_tenth`, no token of a stream spans the start of its last tenth, which is held out.
    pub fn new(
        selection: &Selection,
        vocabulary: &Vocabulary,
        context: usize,
        holds_out_a_tenth: bool,
    ) -> Result<Self> {
        let mut pieces = Self::indexed(selection.text.clone(), selection.format, selection.keeps_blanks);
        pieces.has_prompts = selection.data.has_prompts();
        if let Some(subwords) = vocabulary.subwords() {
            let encoded = Encoded::new(selection, subwords, holds_out_a_tenth)
                .with_context(|| selection.name.clone())?;
            if pieces.format == DataFormat::Stream {
                pieces.count = encoded.tokens.len();
            }
            pieces.encoded = Some(encoded);
        }
        match pieces.format {
            DataFormat::Lines => pieces.long_lines = pieces.find_long_lines(vocabulary, context),
            DataFormat::Stream if pieces.count < 2 => {
                let unit = if pieces.encoded.is_some() { "tokens" } else { "characters" };
                refuse!("{} is too small: a stream needs at least 2 {unit}", selection.name);
            }
            DataFormat::Stream => {}
        }
        Ok(pieces)
    }

    /// The lines or the characters of `text`.
    fn indexed(text: Arc<String>, format: DataFormat, keeps_blanks: bool) -> Self {
        let mut landmarks = Vec::with_capacity(text.len() / BYTES_BETWEEN_LANDMARKS + 1);
        let mut count = 0;
        let mut next_landmark = 0;
        let mut add = |offset: usize| {
            if offset >= next_landmark {
                landmarks.push(Landmark { number: count as u32, offset: offset as u32 });
                next_landmark = offset + BYTES_BETWEEN_LANDMARKS;
            }
            count += 1;
        };
        match format {
            DataFormat::Lines => {
                lines(&text, keeps_blanks).for_each(|line| add(line.as_ptr().addr() - text.as_ptr().addr()))
            }
            DataFormat::Stream => text.char_indices().for_each(|(offset, _)| add(offset)),
        }
        Self {
            is_each_line_a_piece: format == DataFormat::Lines && text.split_terminator('\n').count() == count,
            format,
            text,
            keeps_blanks,
            has_prompts: false,
            landmarks,
            count,
            encoded: None,
            long_lines: BTreeMap::new(),
        }
    }

    /// The first piece of a stream's last tenth.
    pub fn tenth(&self) -> usize {
        self.encoded.as_ref().map_or(self.count * (HOLD_OUT - 1) / HOLD_OUT, |encoded| encoded.tenth)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        lines(&self.text, self.keeps_blanks)
    }

    pub fn line(&self, number: usize) -> &str {
        let (text, skipped) = self.text_at_landmark_before(number);
        let (text, skipped) =
            if self.is_each_line_a_piece { (after_lines(text, skipped), 0) } else { (text, skipped) };
        lines(text, self.keeps_blanks).nth(skipped).unwrap_or_default()
    }

    /// The text from piece `first` of a stream to its end.
    pub fn rest(&self, first: usize) -> &str {
        if let Some(encoded) = &self.encoded {
            return self.text.get(encoded.offsets[first] as usize..).unwrap_or_default();
        }
        let (text, skipped) = self.text_at_landmark_before(first);
        let mut characters = text.chars();
        characters.by_ref().take(skipped).for_each(drop);
        characters.as_str()
    }

    /// All the tokens of a line, with those that begin and end it.
    pub fn line_tokens(
        &self,
        number: usize,
        vocabulary: &Vocabulary,
    ) -> impl Iterator<Item = MarkedToken> + Clone {
        let subwords = self.encoded.as_ref().map(|encoded| encoded.line(number));
        let characters = self.encoded.is_none().then(|| {
            // The boundary at the line's end is spelt as one more PROMPT_END.
            let rest = self.line(number).chars().chain([PROMPT_END]);
            let rest = rest.scan(!self.has_prompts, |is_in_completion, character| {
                let is_target = *is_in_completion;
                *is_in_completion ^= character == PROMPT_END;
                Some(MarkedToken { id: token_of(character, vocabulary), is_target })
            });
            [MarkedToken { id: Vocabulary::BOUNDARY, is_target: false }].into_iter().chain(rest)
        });
        subwords.into_iter().flatten().chain(characters.into_iter().flatten())
    }

    /// The tokens of a stream's pieces from `first` on.
    pub fn stream_tokens(
        &self,
        first: usize,
        vocabulary: &Vocabulary,
    ) -> impl Iterator<Item = MarkedToken> + Clone {
        let (subwords, characters) = match &self.encoded {
            Some(encoded) => (&encoded.tokens[first..], ""),
            None => (&[][..], self.rest(first)),
        };
        let ids = subwords
            .iter()
            .copied()
            .chain(characters.chars().map(|character| token_of(character, vocabulary)));
        ids.map(|id| MarkedToken { id, is_target: true })
    }

    fn find_long_lines(&self, vocabulary: &Vocabulary, context: usize) -> BTreeMap<usize, LongLine> {
        // A model reads all of a line's tokens but the last. A line of characters has a boundary at each end.
        let tokens_read = |number: usize, line: &str| match &self.encoded {
            Some(encoded) => encoded.line(number).len() - 1,
            None => line.chars().count() + 1,
        };
        let long_lines =
            self.lines().enumerate().filter(|&(number, line)| tokens_read(number, line) > context);
        long_lines
            .map(|(number, _)| {
                (number, LongLine::new(self.line_tokens(number, vocabulary), vocabulary, context))
            })
            .collect()
    }

    /// The text from the nearest landmark on, and how many of its pieces come before piece `number`.
    fn text_at_landmark_before(&self, number: usize) -> (&str, usize) {
        let landmark = self.landmarks[self.landmarks.partition_point(|at| at.number as usize <= number) - 1];
        (&self.text[landmark.offset as usize..], number - landmark.number as usize)
    }
}

fn lines(text: &str, keeps_blanks: bool) -> impl Iterator<Item = &str> {
    text.split('\n')
        .map(move |line| if keeps_blanks { line } else { line.trim() })
        .filter(|line| !line.is_empty())
}

/// What follows the first `count` lines of `text`. Splitting off each of them would take a tenth of a small model's step.
fn after_lines(text: &str, mut count: usize) -> &str {
    /// The compiler compares this many bytes in one vector.
    const BYTES_AT_ONCE: usize = 16;
    let mut start = 0;
    for bytes in text.as_bytes().as_chunks::<BYTES_AT_ONCE>().0 {
        let ends = usize::from(bytes.iter().map(|&byte| u8::from(byte == b'\n')).sum::<u8>());
        if ends >= count {
            break;
        }
        count -= ends;
        start += BYTES_AT_ONCE;
    }
    while count > 0 && start < text.len() {
        count -= usize::from(text.as_bytes()[start] == b'\n');
        start += 1;
    }
    &text[start..]
}

/// The token of a character of a selection. The vocabulary has every symbol, so only [`PROMPT_END`] gives a boundary.
fn token_of(character: char, vocabulary: &Vocabulary) -> u32 {
    symbol_of(character).and_then(|symbol| vocabulary.token(symbol)).unwrap_or(Vocabulary::BOUNDARY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_piece_is_found_whatever_the_lengths_around_it() {
        for blank_lines in [0, 150] {
            let line = |number: usize| {
                format!("{} é{} \n", "\n".repeat(number % 3 * blank_lines), "𝒳a".repeat(number % 70))
            };
            let text = Arc::new((0..200).map(line).collect::<String>());
            let by_line = Pieces::indexed(text.clone(), DataFormat::Lines, false);
            assert!((0..by_line.count()).map(|number| by_line.line(number)).eq(text.split_whitespace()));
            let stream = Pieces::indexed(text.clone(), DataFormat::Stream, false);
            assert!(
                (0..stream.count()).filter_map(|first| stream.rest(first).chars().next()).eq(text.chars())
            );
        }
    }
}
