//! The chip on a Lattice ECP5: a top with a PLL and a UART, and the open flow to a bitstream.

mod board;
mod flow;
mod pll;
mod top;

pub use board::Board;
pub use flow::{Implementation, implement};
