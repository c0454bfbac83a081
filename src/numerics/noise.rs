//! The keys and constants of stochastic rounding.
//!
//! An element's noise is a hash of 16-bit words. It uses only additions, rotations and XOR, so it is small in
//! hardware:
//!
//! ```text
//! x, y = column ^ key, row ^ salt
//! ROUNDS times:  x = (rotate_right(x, RIGHT) + y) ^ key;  y = rotate_left(y, LEFT) ^ x
//! noise = the top GUARD_BITS bits of x
//! ```
//!
//! `row` and `column` are the element's coordinates in its tensor.

use sha2::{Digest, Sha256};

use super::random::mix;

/// The width of the hash's words, and so of the key and the salt.
pub const BITS: u32 = 16;
/// The rounds of the hash and, below, its two rotations. Changing any of them changes every trained bit.
pub const ROUNDS: usize = 4;
pub const RIGHT: u32 = 7;
pub const LEFT: u32 = 2;

/// The key of one example of one training step. It makes the noise differ from example to example.
pub fn key(seed: u64, step: u64, example: u64) -> u16 {
    (mix(mix(mix(seed) ^ step) ^ example) >> (64 - BITS)) as u16
}

/// The salt of the node called `name`, which is one matrix operation of a training step. The salt makes the noise
/// differ from node to node.
pub fn salt(name: &str) -> u16 {
    let digest = Sha256::digest(name.as_bytes());
    u16::from_le_bytes([digest[0], digest[1]])
}
