//! Warns when held-out examples are also trained on, since the held-out loss then flatters the model.
//!
//! The text is either separate lines or a stream, which is running text. Its pieces are its lines, or a stream's
//! characters or tokens. A window is as much of a stream or a long line as the context holds.

use super::{Dataset, TextExamples};
use crate::{
    config::{DataFormat, Train},
    data::{
        overlap::{repeated_lines, repeated_windows},
        part::HOLD_OUT,
    },
};

/// If a smaller share of the held-out examples is trained on, the loss moves too little to need a notice.
const NOTABLE_SHARE: f64 = 0.05;

impl Dataset {
    /// If the run will train on a notable share of the held-out examples, marks those examples and adds a notice.
    pub(super) fn find_repeats(&mut self, train: &Train) {
        let Some(text) = self.text().filter(|_| !self.holds_nothing_out) else { return };
        let (repeated, unit) = match text.pieces.format {
            DataFormat::Lines if text.heldout.pieces.long_lines.is_empty() => {
                (text.repeats_in_lines(), "lines")
            }
            DataFormat::Lines => (text.repeats_in_lines(), "examples"),
            DataFormat::Stream => (text.repeats_in_stream(), "windows"),
        };
        let count = repeated.iter().filter(|is_repeated| **is_repeated).count();
        let all = repeated.len();
        let passes = self.passes(train.steps * train.batch as u64);
        // A run that sees only a share of the training data meets only that share of the repeats.
        if count as f64 * passes.min(1.0) < NOTABLE_SHARE * all as f64 {
            return;
        }
        self.repeated = repeated;
        let effect = if self.unseen().is_some() { "flatters the model" } else { "tells nothing of new text" };
        self.notices.push(format!(
            "{count} of the {all} held-out {unit} are also in the training part of {}, which train.steps goes \
             through {passes:.2} times. The held-out loss {effect}: remove the repeats, or hold out new text with \
             data.validation",
            self.name,
        ));
    }
}

impl TextExamples {
    /// For each scored example, whether its line is also a training line.
    fn repeats_in_lines(&self) -> Vec<bool> {
        let is_trained = |number: usize| self.trains_on_all || !number.is_multiple_of(HOLD_OUT);
        let training = self.pieces.lines().enumerate().filter(|(number, _)| is_trained(*number));
        // The windows of a long line follow each other, and are all repeats if that line is.
        let line_of_each_example = Vec::from_iter(self.scored_pieces());
        let runs = || line_of_each_example.chunk_by(|line, next| line == next);
        let heldout = runs().map(|run| self.heldout.pieces.line(run[0]));
        let repeated = repeated_lines(heldout, training.map(|(_, line)| line));
        runs()
            .zip(repeated)
            .flat_map(|(run, is_repeated)| std::iter::repeat_n(is_repeated, run.len()))
            .collect()
    }

    /// For each scored window, whether the training part of the stream has the text with which it starts.
    fn repeats_in_stream(&self) -> Vec<bool> {
        let text = self.pieces.text();
        let heldout_bytes = if self.trains_on_all { 0 } else { self.pieces.rest(self.stream_end()).len() };
        let heldout = self.scored_pieces().map(|piece| self.heldout.pieces.rest(piece));
        repeated_windows(heldout, &text[..text.len() - heldout_bytes])
    }

    /// The piece at which each scored example starts.
    fn scored_pieces(&self) -> impl Iterator<Item = usize> {
        self.scored_numbers().map(|number| self.heldout.start(number).piece as usize)
    }
}
