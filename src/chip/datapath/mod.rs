//! The arithmetic, which is the same for every kind of memory. `graph::node` defines its bits.
//!
//! The array's first row and the write-back lanes together are the softmax unit, the norm unit and the
//! update engine.

mod array;
mod cell;
mod column;
mod factors;
mod lane;
mod logarithm;
mod noise;
pub(super) mod round;
mod serial;
mod table;
mod write_back;

pub use array::mac_array;
pub use serial::serial_write_back;
pub use write_back::write_back;
