//! The hardware around on-chip RAM: its banks, the loops and addresses that read it, and the host's port to it.

mod addresses;
pub mod bank_sets;
pub mod banks;
mod drain;
mod lookup;
pub mod macro_ram;
pub mod program_memory;
pub mod ram;
mod ram_core;
mod ram_units;
mod walker;
pub mod wishbone;

pub use self::{ram_core::RamCore, ram_units::RamUnits};
