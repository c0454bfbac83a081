//! Turns text and records into examples: the vocabulary, the held-out part, the training order and an encoder's masks.
//!
//! A file is read as a [`Corpus`]. Its `Selection` is the text that becomes tokens, which `Pieces` indexes. A `Part`
//! numbers the examples among those pieces, and a [`Dataset`] gives the examples in their order.
//!
//! For a model with a head, the corpus is read as a `LabelledFile` of [`Observation`]s instead. A [`Schema`] says how
//! their readings and labels become numbers. A corpus may also stand for [`InMemoryData`], in place of a file.

mod chat_template;
mod choice;
mod classes;
mod corpus;
mod dataset;
mod encoded;
mod example;
mod framing;
mod in_memory;
mod observation;
mod overlap;
mod part;
mod pieces;
mod raw;
mod records;
mod schema;
mod selection;
mod shuffle;
mod signals;
mod standardizer;
mod subwords;
mod survey;
mod tokenizer_settings;
mod ts_file;
mod turns;
mod vocabulary;
mod windows;

pub use corpus::Corpus;
pub use dataset::Dataset;
pub use example::{Example, Readings, ScoredRecord};
pub use framing::Framing;
pub use in_memory::InMemoryData;
pub use observation::{Label, Observation};
pub use raw::RawExample;
pub use schema::Schema;
pub use standardizer::Standardizer;
pub use subwords::Subwords;
pub use tokenizer_settings::TokenizerSettings;
pub use turns::{Speaker, Turn};
pub use vocabulary::Vocabulary;
pub use windows::{prompt_excess, window_start};
