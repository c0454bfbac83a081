//! Serial links that carry the host protocol to a core's byte-wide registers.

mod bridge;
mod registers;
mod spi;
mod spi_master;
mod uart;

pub use bridge::{BYTE_ADDRESS_BITS, bridge};
pub use spi::spi;
pub use spi_master::spi_master;
pub use uart::uart;
