//! The chip on an FPGA: a top with a PLL and a UART, and the open flow to a bitstream.

mod board;
mod ecp5;
mod family;
mod flow;
mod ice40;
mod top;

pub use board::BoardFlags;
pub use ecp5::Ecp5;
pub use family::Family;
pub use flow::{Implementation, implement};
pub use ice40::Ice40;

/// The most RAM that any of the devices has.
pub fn most_ram() -> (&'static str, usize) {
    ("ECP5-85F", ecp5::block_ram_bits("85k"))
}
