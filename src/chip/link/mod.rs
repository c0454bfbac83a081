//! The serial links that carry the byte protocol, and the registers that a host reaches through it.

pub mod bridge;
pub mod registers;
pub mod spi;
pub mod spi_master;
pub mod uart;

/// The byte protocol has three address registers of 8 bits.
pub const BYTE_ADDRESS_BITS: u32 = 24;
