//! The arithmetic, which is the same for every kind of machine. `graph::node` defines its bits.
//!
//! The chip has no separate units for softmax, norms or weight updates. The array's first row and the
//! write-back lanes do that work too.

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
