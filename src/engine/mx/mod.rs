//! The golden engine of block-scaled arithmetic. It defines the bits that a chip on AXI must give.

mod plain;
mod result;
#[cfg(test)]
mod tests;

pub use plain::Plain;
