//! Bring-up: the image that a host loads into a real chip, and the way back from the chip's memory.

mod import;
mod latches;
mod learning;
mod manifest;
mod records;
mod trace;
mod writer;

pub use import::{Imported, import};
pub use writer::{ImageWriter, Refill};

/// The driver, which every image carries: the protocol, and then a transport for each kind of chip.
const DRIVER: (&str, &str) = ("driver.py", include_str!("../../../board/driver.py"));
const CHIP: (&str, &str) = ("chip.py", include_str!("../../../board/chip.py"));
const RECORDS: (&str, &str) = ("records.py", include_str!("../../../board/records.py"));
const SLOTS: (&str, &str) = ("slots.py", include_str!("../../../board/slots.py"));
const DEMO_BOARD: (&str, &str) = ("demo_board.py", include_str!("../../../board/demo_board.py"));
const SERIAL_PORT: (&str, &str) = ("serial_port.py", include_str!("../../../board/serial_port.py"));
const AIDS: (&str, &str) = ("aids.py", include_str!("../../../board/aids.py"));
