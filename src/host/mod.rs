//! The host is the computer that loads a chip and starts it. This is its side of their protocol: the bytes that a host
//! loads and reads back, and the files with which a user's own board or SoC can be the host.

pub mod board;
mod dense;
pub mod dram;
mod fixed;
mod generate;
pub mod image;
mod layout;
mod registers;
mod slot;
mod soc;
mod template;
mod transfer;

pub use generate::{Generated, Workload, generate};
pub use layout::Layout;
pub use slot::Slot;
pub use soc::driver_files;
pub use transfer::{float_units, units_of, value_of};
