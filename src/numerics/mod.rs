//! Number formats, and the constants and tables that the chip shares with the golden model, which is its bit-exact
//! reference in software.
//!
//! No arithmetic of a training step is here. The golden model and the chip each have their own, so that one checks
//! the other.

mod encoding;
mod format;
pub mod mx;
pub mod noise;
pub mod random;
mod tables;
mod values;

pub use encoding::Encoding;
pub use format::{Format, Rounding};
pub use tables::Tables;
pub use values::Values;

/// Real values by tensor name.
pub type Tensors = std::collections::BTreeMap<String, Values>;

/// Bits kept below a result's last place while its addend, such as a bias, and its rounding offset are added.
pub const GUARD_BITS: u32 = 10;

/// Integer bits of a base-2 logarithm, sign included. Logarithms thus run from -8 to 8.
pub const LOG_INTEGER_BITS: u32 = 4;

/// The fraction bits that multiplying by a power of two adds to an operand. The least power is 2^-8, which adds
/// eight.
pub const SCALE_FRACTION_BITS: u32 = 1 << (LOG_INTEGER_BITS - 1);

/// An operand, which is a multiplier's input, also holds token ids and logarithms, so it is never narrower than
/// this.
pub const MIN_OPERAND_BITS: u32 = 8;

/// A word, which is the widest value that memory holds, also holds the key of the rounding noise, so it is never
/// narrower than this.
pub const MIN_WORD_BITS: u32 = 16;

/// The longest shift to the right that a learning rate can ask for.
pub const MAX_RATE_SHIFT: u32 = 63;
