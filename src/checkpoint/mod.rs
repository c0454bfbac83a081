//! A trained model as one safetensors file.

mod base;
mod format;
mod reshape;
pub mod tensor_file;

pub use base::Base;
#[cfg(test)]
pub use format::tests::checkpoint as example;
pub use format::{Checkpoint, weights_sha256};
