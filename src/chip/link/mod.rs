//! Serial links that carry the host protocol to a core's byte-wide registers.

mod spi;

pub use spi::spi;
