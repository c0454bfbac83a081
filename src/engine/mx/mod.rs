//! The golden engine of block-scaled arithmetic. It defines the bits that a chip on AXI must give.

mod fast;
mod plain;
mod result;
#[cfg(test)]
mod tests;

pub use fast::Fast;
pub use plain::Plain;
