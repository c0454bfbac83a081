//! The golden engine, in fixed point. It defines the bits that every chip must give.

mod arithmetic;
mod plain;

pub use plain::{Plain, Written, input_units};

pub type Golden = Plain;
