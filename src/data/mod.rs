//! Text and records as examples: the vocabulary, the hold-out, the training order and an encoder's masks.

mod advice;
mod choice;
mod corpus;
mod dataset;
mod encoded;
mod overlap;
mod part;
mod pieces;
mod records;
mod selection;
mod shuffle;
mod subwords;
mod survey;
mod vocabulary;

pub use corpus::Corpus;
pub use dataset::Dataset;
pub use subwords::Subwords;
pub use vocabulary::Vocabulary;

/// What the model reads and what it should predict: equal lengths, from 1 to the context.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Example {
    pub tokens: Vec<u32>,
    pub targets: Vec<Option<u32>>,
}

impl Example {
    pub fn target_count(&self) -> usize {
        self.targets.iter().flatten().count()
    }
}
