//! Models from Hugging Face and back: GPT-2, Llama and PEFT's adapters.

mod adapter;
mod download;
mod export;
mod import;
mod names;
mod open;
mod settings;
mod source;

pub use export::export;
pub use open::{Opened, open};
