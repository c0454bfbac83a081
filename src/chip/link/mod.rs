//! The serial links that carry the byte protocol, and the registers that a host reaches through it.
//!
//! The *byte protocol* is how a host reaches the chip's registers over a serial link. Each access is a
//! *frame*: a command byte that names a register, and a data byte.

pub mod bridge;
pub mod registers;
pub mod spi;
pub mod spi_master;
pub mod uart;

/// The byte protocol has three address registers of 8 bits.
pub const BYTE_ADDRESS_BITS: u32 = 24;
