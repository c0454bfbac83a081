//! Models from Hugging Face and back: GPT-2, Llama and PEFT's adapters.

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
