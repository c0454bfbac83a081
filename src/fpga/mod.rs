//! Puts the chip on an FPGA: adds a top with a PLL and a UART, and runs the open-source tools to get a bitstream.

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
use crate::isa::FixedChip;

/// The smallest device that has enough RAM for the chip. The chip's logic may still be too large for that device.
pub fn smallest_for_ram(chip: &FixedChip) -> Option<&'static str> {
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
