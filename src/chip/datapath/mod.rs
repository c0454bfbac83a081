//! The arithmetic, which is the same for every kind of memory. `graph::node` defines its bits.
//!
//! The chip has no separate units for softmax, norms or weight updates. The first row of the array of
//! multipliers does that work too, with write-back, which rounds each sum into a result.

pub mod array;
mod cell;
mod column;
mod factors;
mod lane;
mod logarithm;
mod noise;
pub(super) mod round;
pub mod serial;
mod table;
pub mod write_back;
