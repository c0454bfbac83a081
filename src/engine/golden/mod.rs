//! The golden engine, which runs a training step in software, in fixed point. It defines the bits that every chip
//! must give.

mod arithmetic;
mod fast;
mod plain;
#[cfg(test)]
mod tests;

#[cfg(test)]
pub use arithmetic::logarithm;
pub use fast::Golden;
pub use plain::Plain;
