//! Counts the multiply-adds of a model's matrix products, against which a chip's utilisation is measured.

use super::{Builder, Masking, Span};

/// The multiply-adds that no implementation can avoid, by what their number grows with.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct UsefulWork {
    for_each_example: usize,
    for_each_position: usize,
    /// For each pair of a query and any key.
    for_each_pair: usize,
    /// For each pair of a query and a key that does not come after it.
    for_each_causal_pair: usize,
}

impl UsefulWork {
    /// The total for an example of `length` tokens.
    pub fn multiply_adds(&self, length: usize) -> u64 {
        let causal_pairs = length * (length + 1) / 2;
        let total = self.for_each_example
            + self.for_each_position * length
            + self.for_each_pair * length * length
            + self.for_each_causal_pair * causal_pairs;
        total as u64
    }
}

impl Builder {
    /// Counts `multiply_adds` for each of `rows`.
    pub(crate) fn count_work_for_rows(&mut self, rows: Span, multiply_adds: usize) {
        if rows.per_token {
            self.useful_work.for_each_position += multiply_adds;
        } else {
            self.useful_work.for_each_example += rows.end * multiply_adds;
        }
    }

    /// Counts `multiply_adds` for each pair of a query and a key that the query sees.
    pub(crate) fn count_work_for_pairs(&mut self, masking: Masking, multiply_adds: usize) {
        match masking {
            Masking::Causal => self.useful_work.for_each_causal_pair += multiply_adds,
            Masking::None => self.useful_work.for_each_pair += multiply_adds,
        }
    }
}
