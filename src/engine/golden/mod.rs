//! The golden engine, in fixed point. It defines the bits that every chip must give.

mod arithmetic;
mod fast;
mod plain;

pub use fast::Golden;
pub use plain::{Plain, Written, input_units};
