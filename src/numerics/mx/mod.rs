//! The numbers of block-scaled arithmetic: what tensors store, the blocks that matrix products read, and the
//! functions that come from tables. `graph/node.rs` says how a node combines them.
//!
//! MX is the Open Compute Project's name for these formats, short for microscaling.

mod block;
pub mod dither;
mod element;
mod function;
mod storage;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod witnesses;

pub use block::{BLOCK_LENGTH, Block, SCALE_BIAS};
pub use dither::Dither;
pub use element::Element;
pub use function::Function;
pub use storage::{FACTOR_BITS, LARGEST, LIMIT_EXPONENT, SMALLEST, Storage, factor, limited};

/// `2^exponent`, for an exponent from -1022 to 1023.
#[inline]
pub const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((f64::MAX_EXP - 1 + exponent) as u64) << (f64::MANTISSA_DIGITS - 1))
}
