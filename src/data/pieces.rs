//! A text's lines or characters by number, with no second copy of it.

use std::sync::Arc;

use super::{encoded::Encoded, part::HOLD_OUT};
use crate::config::DataFormat;

/// A search reads about this much, and the landmarks take a thirty-second of the text.
const BYTES_BETWEEN_LANDMARKS: usize = 256;

/// A piece's number, and the byte at which it starts.
#[derive(Clone, Copy, Debug)]
struct Landmark {
    number: u32,
    offset: u32,
}

/// In `lines`, a piece is a line that is not blank, without the blanks around it. In `stream`, a character,
/// or a token if the text is encoded.
#[derive(Clone, Debug)]
pub(super) struct Pieces {
    pub format: DataFormat,
    text: Arc<String>,
    landmarks: Vec<Landmark>,
    count: usize,
    pub encoded: Option<Encoded>,
}

impl Pieces {
    pub fn new(text: Arc<String>, format: DataFormat) -> Self {
        let mut landmarks = Vec::with_capacity(text.len() / BYTES_BETWEEN_LANDMARKS + 1);
        let (mut count, mut next_landmark) = (0, 0);
        let mut add = |offset: usize| {
            if offset >= next_landmark {
                landmarks.push(Landmark { number: count as u32, offset: offset as u32 });
                next_landmark = offset + BYTES_BETWEEN_LANDMARKS;
            }
            count += 1;
        };
        match format {
            DataFormat::Lines => {
                lines(&text).for_each(|line| add(line.as_ptr().addr() - text.as_ptr().addr()))
            }
            DataFormat::Stream => text.char_indices().for_each(|(offset, _)| add(offset)),
        }
        Self { format, text, landmarks, count, encoded: None }
    }

    pub fn with_tokens(self, encoded: Encoded) -> Self {
        let count = if self.format == DataFormat::Stream { encoded.tokens.len() } else { self.count };
        Self { count, encoded: Some(encoded), ..self }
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
        lines(&self.text)
    }

    pub fn line(&self, number: usize) -> &str {
        let (text, skipped) = self.near(number);
        lines(text).nth(skipped).unwrap_or_default()
    }

    /// The text from this piece of a stream to its end.
    pub fn rest(&self, first: usize) -> &str {
        if let Some(encoded) = &self.encoded {
            return self.text.get(encoded.offsets[first] as usize..).unwrap_or_default();
        }
        let (text, skipped) = self.near(first);
        let mut characters = text.chars();
        characters.by_ref().take(skipped).for_each(drop);
        characters.as_str()
    }

    /// The text from a landmark on, and how many pieces of it come before this one.
    fn near(&self, number: usize) -> (&str, usize) {
        let landmark = self.landmarks[self.landmarks.partition_point(|at| at.number as usize <= number) - 1];
        (&self.text[landmark.offset as usize..], number - landmark.number as usize)
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').map(str::trim).filter(|line| !line.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_piece_is_found_whatever_the_lengths_around_it() {
        let line =
            |number: usize| format!("{} é{} \n", "\n".repeat(number % 3 * 150), "𝒳a".repeat(number % 70));
        let text = Arc::new((0..200).map(line).collect::<String>());
        let by_line = Pieces::new(text.clone(), DataFormat::Lines);
        assert!((0..by_line.count()).map(|number| by_line.line(number)).eq(text.split_whitespace()));
        let stream = Pieces::new(text.clone(), DataFormat::Stream);
        assert!((0..stream.count()).filter_map(|first| stream.rest(first).chars().next()).eq(text.chars()));
    }
}
