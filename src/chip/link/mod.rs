//! Serial links that carry the host protocol to a core's byte-wide registers.

mod bridge;
mod spi;
mod uart;

pub use bridge::{BYTE_ADDRESS_BITS, bridge};
pub use spi::spi;
pub use uart::uart;
