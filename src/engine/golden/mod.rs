//! The golden engine, in fixed point. It defines the bits that every chip must give.

mod arithmetic;
mod fast;
mod plain;
#[cfg(test)]
mod tests;

#[cfg(test)]
pub use arithmetic::logarithm;
pub use fast::Golden;
pub use plain::Plain;
