//! Numbers the examples in a part of a text: all of it, its held-out tenth, or the nine tenths that are trained on.
//!
//! The text is either separate lines or a stream, which is running text. Its pieces are its lines, or a stream's
//! characters or tokens. A window is as much of a stream or a long line as the context holds.

use std::sync::Arc;

use super::pieces::Pieces;
use crate::{config::DataFormat, numerics::random::Random};

/// One line in this many is held out, or one part in this many of a stream.
pub(super) const HOLD_OUT: usize = 10;

/// Where an example starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct ExampleStart {
    /// The example's line, or its first piece in a stream.
    pub piece: u32,
    /// In a line that is longer than the context, the first token of the example's window. Otherwise 0.
    pub token: u32,
}

/// Which pieces start the examples of a part.
#[derive(Clone, Debug)]
enum Starts {
    Evenly {
        first: usize,
        stride: usize,
    },
    /// The lines that are not held out.
    AllButEveryTenth,
    /// Some lines are longer than the context, and give several examples each.
    Listed(Vec<ExampleStart>),
}

#[derive(Clone, Debug)]
pub(super) struct Part {
    pub pieces: Arc<Pieces>,
    starts: Starts,
    /// The count of examples.
    pub count: usize,
}

impl Part {
    pub fn whole(pieces: &Arc<Pieces>, context: usize) -> Self {
        match pieces.format {
            DataFormat::Lines => Self::lines(pieces, Starts::Evenly { first: 0, stride: 1 }, pieces.count()),
            DataFormat::Stream => Self::windows(pieces, 0, context),
        }
    }

    /// Every tenth line, starting with the first; or the last tenth of a stream.
    pub fn tenth(pieces: &Arc<Pieces>, context: usize) -> Self {
        let every_tenth = Starts::Evenly { first: 0, stride: HOLD_OUT };
        match pieces.format {
            DataFormat::Lines => Self::lines(pieces, every_tenth, pieces.count().div_ceil(HOLD_OUT)),
            DataFormat::Stream => Self::windows(pieces, pieces.tenth(), context),
        }
    }

    /// The lines that are not in [`Self::tenth`].
    pub fn other_lines(pieces: &Arc<Pieces>) -> Self {
        Self::lines(pieces, Starts::AllButEveryTenth, pieces.count() - pieces.count().div_ceil(HOLD_OUT))
    }

    pub fn start(&self, number: usize) -> ExampleStart {
        let piece = match &self.starts {
            Starts::Evenly { first, stride } => first + number * stride,
            Starts::AllButEveryTenth => number + number / (HOLD_OUT - 1) + 1,
            Starts::Listed(starts) => return starts[number],
        };
        ExampleStart { piece: piece as u32, token: 0 }
    }

    /// The numbers of all the examples that are windows of the same line as example `number`.
    pub fn examples_of_same_line(&self, number: usize) -> std::ops::Range<usize> {
        let Starts::Listed(starts) = &self.starts else { return number..number + 1 };
        let line = starts[number].piece;
        starts.partition_point(|start| start.piece < line)
            ..starts.partition_point(|start| start.piece <= line)
    }

    /// One example for each of `count` lines, or one for each window of a line that is longer than the context.
    fn lines(pieces: &Arc<Pieces>, starts: Starts, count: usize) -> Self {
        let lines = Self { pieces: pieces.clone(), starts, count };
        if pieces.long_lines.is_empty() {
            return lines;
        }
        let mut listed = Vec::new();
        for line in (0..count).map(|number| lines.start(number)) {
            match pieces.long_lines.get(&(line.piece as usize)) {
                Some(long_line) => {
                    let windows = long_line.window_starts().into_iter();
                    listed.extend(windows.map(|token| ExampleStart { token: token as u32, ..line }));
                }
                None => listed.push(line),
            }
        }
        Self { count: listed.len(), starts: Starts::Listed(listed), ..lines }
    }

    /// A stream's windows from piece `first` on. The last piece starts no window, since nothing follows it.
    fn windows(pieces: &Arc<Pieces>, first: usize, context: usize) -> Self {
        let count = (pieces.count() - 1).saturating_sub(first).div_ceil(context);
        Self { pieces: pieces.clone(), starts: Starts::Evenly { first, stride: context }, count }
    }
}

/// How many of `count` training examples a run that holds nothing out is judged on.
pub(super) fn judged_count(count: usize) -> usize {
    /// On fewer examples than this, a model that has learnt could not be told from a lucky one.
    const FEWEST: usize = 100;
    count.div_ceil(HOLD_OUT).max(FEWEST)
}

/// The numbers of `wanted` among `count` examples: one from each of that many equal stretches.
///
/// An example's place in its stretch is random but fixed, so that data with a period is not always sampled at the
/// same phase.
pub(super) fn spread(count: usize, wanted: usize) -> impl ExactSizeIterator<Item = usize> {
    let wanted = wanted.min(count);
    (0..wanted).map(move |stretch| {
        let start = stretch * count / wanted;
        let end = (stretch + 1) * count / wanted;
        start + Random::keyed(&[stretch as u64]).below(end - start)
    })
}
