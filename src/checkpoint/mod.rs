//! A trained model as one safetensors file.

mod base;
mod format;
mod hashes;
pub mod large_file;
mod reshape;
pub mod tensor_file;

pub use base::Base;
pub use format::Checkpoint;
#[cfg(test)]
pub use format::tests::checkpoint as example;
pub use hashes::weights_sha256;
