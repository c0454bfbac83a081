//! Reads pretrained models from Hugging Face's files, and writes models and PEFT's adapters as such files.

mod adapter;
mod base_paths;
mod config_json;
mod defaults;
mod download;
mod export;
mod head;
mod import;
mod names;
mod open;
mod rope;
mod settings;
mod source;
mod tokenizer_files;
mod word_pieces;

pub use export::export;
pub use open::{Opened, open};
