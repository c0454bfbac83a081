//! A trained model as one safetensors file.

mod format;
mod reshape;
pub mod tensor_file;

#[cfg(test)]
pub use format::tests::checkpoint as example;
pub use format::{Base, Checkpoint, weights_sha256};
