//! What the flow asks of a family of FPGAs.

use anyhow::Result;

use super::{board::Board, pll_ports};
use crate::{isa::Chip, tools::Tool};

pub trait Family {
    fn facts(&self) -> &'static Facts;

    /// Refuses a board that does not exist, and RAM that it cannot hold.
    fn check(&self, chip: &Chip, board: &Board) -> Result<()>;

    /// The fastest clock that does not exceed `wanted_mhz` and can time the UART.
    fn clock(&self, prefix: &str, oscillator_mhz: f64, wanted_mhz: f64) -> Result<Option<Clock>>;

    /// The line of a constraint file that gives a port a pin, and whether a file's words have one.
    fn example_location(&self, port: &str) -> String;
    fn locates(&self, words: &[&str], port: &str) -> bool;

    /// The line that tells nextpnr the oscillator's frequency.
    fn frequency(&self, oscillator_mhz: f64) -> String;

    /// The family's own RAMs: the names of the generated files that they replace, and their text.
    fn rams(&self, chip: &Chip) -> Vec<(String, String)>;

    /// nextpnr's flags for the device.
    fn device_flags(&self, board: &Board) -> String;

    fn describe(&self, board: &Board) -> String;
}

pub struct Facts {
    /// The default board.
    pub board: Board<'static>,
    pub pins: &'static str,
    pub pmod_pins: &'static str,
    /// The ending of a constraint file, which is also nextpnr's flag for it.
    pub constraints: &'static str,
    pub synthesis: &'static str,
    /// Each from PyPI, with the name of its native build.
    pub nextpnr: (Tool, &'static str),
    pub packer: (Tool, &'static str),
    /// nextpnr's flag for the routed design, and the packer's before its two files.
    pub routed_flag: &'static str,
    pub packer_flags: &'static [&'static str],
    pub bitstream: &'static str,
    /// nextpnr's names for LUTs, flip-flops, DSPs and block RAMs.
    pub cells: [&'static str; 4],
    pub large_ram_cell: Option<&'static str>,
    /// If the family is too slow for a usual chip's clock, the one to try first. It is lowered until timing is met.
    pub first_clock_mhz: Option<f64>,
}

pub struct Clock {
    /// None if the oscillator itself serves.
    pub pll: Option<pll_ports::Unit>,
    pub mhz: f64,
}

pub const fn from_pypi(program: &'static str, purpose: &'static str, setup: &'static str) -> Tool {
    Tool {
        program,
        purpose,
        version_arguments: &["--version"],
        oldest_version: None,
        setup,
        apt_package: None,
        conda_package: None,
    }
}
