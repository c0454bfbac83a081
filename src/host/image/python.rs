//! The files of the Python driver, which the image of a fixed-point chip carries. An image is the folder that a host
//! loads into a chip.

use anyhow::Result;

use crate::{
    host::{registers::RegisterMap, template::render},
    isa::Link,
    machine::Chip,
};

macro_rules! board_files {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../../board/", $name)))),+] };
}

/// Any fixed-point chip can be in an FPGA, behind a serial port, so each gets the driver's code for a serial port.
const FOR_FIXED_POINT: [(&str, &str); 8] = board_files!(
    "driver.py",
    "chip.py",
    "records.py",
    "slots.py",
    "power_up.py",
    "characters.py",
    "heads.py",
    "serial_port.py"
);
const FOR_TINY_TAPEOUT: [(&str, &str); 2] = board_files!("demo_board.py", "aids.py");
const REGISTERS: &str = include_str!("../../../board/registers.py.jinja");

/// The name and the text of each file. A chip on AXI gets none, since its registers do not reach its memory.
pub fn files(chip: &Chip) -> Result<Vec<(&'static str, String)>> {
    if chip.is_on_axi() {
        return Ok(Vec::new());
    }
    let mut copies = Vec::from(FOR_FIXED_POINT);
    if chip.link() == Link::Spi {
        copies.extend(FOR_TINY_TAPEOUT);
    }
    let mut files = Vec::from_iter(copies.into_iter().map(|(name, text)| (name, text.to_owned())));
    files.push(("registers.py", render(REGISTERS, &RegisterMap::of_bytes().template_values())?));
    Ok(files)
}
