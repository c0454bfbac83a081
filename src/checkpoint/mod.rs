//! A trained model as one safetensors file, and as a folder that Hugging Face loads.

mod export;
mod format;
mod tensor_file;

pub use export::export;
pub use format::{Checkpoint, weights_sha256};
