//! Reads GPT-2 and Llama models from Hugging Face's files, and writes models and PEFT's adapters as such files.

mod adapter;
mod base_paths;
mod defaults;
mod download;
mod export;
mod import;
mod names;
mod open;
mod settings;
mod source;
mod tokenizer_files;

pub use export::export;
pub use open::{Opened, open};
