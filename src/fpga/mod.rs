//! The chip on an FPGA: a top with a PLL and a UART, and the open flow to a bitstream.

mod board;
mod ecp5;
mod family;
mod flow;
mod ice40;
mod pll_ports;
mod power_on;
mod top;

pub use board::BoardFlags;
pub use ecp5::Ecp5;
pub use family::Family;
pub use flow::{Implementation, implement};
pub use ice40::Ice40;

use self::board::Board;
use crate::isa::Chip;

/// The smallest of the devices that has enough RAM for the chip. Its logic may still be too large.
pub fn smallest_for_ram(chip: &Chip) -> Option<&'static str> {
    let devices: [(_, &dyn Family, _); 4] = [
        ("iCE40UP5K", &Ice40, "up5k"),
        ("ECP5-25F", &Ecp5, "25k"),
        ("ECP5-45F", &Ecp5, "45k"),
        ("ECP5-85F", &Ecp5, "85k"),
    ];
    let holds =
        |family: &dyn Family, device| family.check(chip, &Board { device, ..family.facts().board }).is_ok();
    devices.into_iter().find(|&(_, family, device)| holds(family, device)).map(|(name, ..)| name)
}
