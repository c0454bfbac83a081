//! The examples that are scored in a text: all of them, or its held-out tenth.

use super::pieces::Pieces;
use crate::{config::DataFormat, numerics::random::Random};

/// One part in this many is held out.
pub(super) const HOLD_OUT: usize = 10;

/// Examples that start at evenly spaced pieces.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub pieces: &'a Pieces,
    first: usize,
    stride: usize,
    pub count: usize,
}

impl<'a> Part<'a> {
    pub fn whole(pieces: &'a Pieces, context: usize) -> Self {
        match pieces.format {
            DataFormat::Lines => Self::lines(pieces, 1),
            DataFormat::Stream => Self::windows(pieces, 0, context),
        }
    }

    pub fn tenth(pieces: &'a Pieces, context: usize) -> Self {
        match pieces.format {
            DataFormat::Lines => Self::lines(pieces, HOLD_OUT),
            DataFormat::Stream => Self::windows(pieces, pieces.tenth(), context),
        }
    }

    /// The piece at which an example starts.
    pub fn start(&self, number: usize) -> usize {
        self.first + number * self.stride
    }

    /// The numbers of `wanted` examples: one from each of that many equal stretches.
    ///
    /// Its place there is random but fixed, so that data with a period is not always met at the same phase.
    pub fn spread(&self, wanted: usize) -> impl ExactSizeIterator<Item = usize> + use<> {
        let (count, wanted) = (self.count, wanted.min(self.count));
        (0..wanted).map(move |stretch| {
            let (start, end) = (stretch * count / wanted, (stretch + 1) * count / wanted);
            start + Random::keyed(&[stretch as u64]).below(end - start)
        })
    }

    fn lines(pieces: &'a Pieces, stride: usize) -> Self {
        Self { pieces, first: 0, stride, count: pieces.count().div_ceil(stride) }
    }

    /// The last character starts no window, since nothing follows it.
    fn windows(pieces: &'a Pieces, first: usize, context: usize) -> Self {
        Self { pieces, first, stride: context, count: (pieces.count() - 1 - first).div_ceil(context) }
    }
}
