//! Puts the chip on an FPGA: adds a top with a PLL and a UART, and runs the open-source tools to get a bitstream.

mod alone;
mod board;
mod ecp5;
mod family;
mod flow;
mod ice40;
mod pll_ports;
mod power_on;
mod resources;
mod soc;
mod top;
mod xc7;

pub use board::BoardFlags;
pub use ecp5::Ecp5;
pub use family::Family;
pub use flow::{Implementation, implement};
pub use ice40::Ice40;
pub use resources::Resources;
pub use soc::{SocFlags, SocPlan};
pub use xc7::{Xc7Counts, count_for_xc7};

use self::board::Board;
