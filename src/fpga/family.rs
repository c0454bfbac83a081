//! What the flow from Verilog to a bitstream needs to know about a family of FPGAs.

use std::path::Path;

use anyhow::Result;

use super::{board::Board, pll_ports};
use crate::{machine::Chip, tools::Tool};

pub trait Family {
    fn facts(&self) -> &'static Facts;

    /// Refuses a device or a package that does not exist, and a chip whose RAM the device cannot hold.
    fn check(&self, chip: &Chip, board: &Board) -> Result<()>;

    /// The fastest clock that does not exceed `wanted_mhz` and can time the UART.
    fn clock(&self, prefix: &str, oscillator_mhz: f64, wanted_mhz: f64) -> Result<Option<Clock>>;

    /// An example of a constraint file's line that gives `port` a pin, for an error message.
    fn example_location(&self, port: &str) -> String;

    /// Whether a constraint file with these words gives `port` a pin.
    fn locates(&self, words: &[&str], port: &str) -> bool;

    /// The line that tells nextpnr the oscillator's frequency.
    fn frequency(&self, oscillator_mhz: f64) -> String;

    /// The RAM modules that are written for this family's primitives. Each is the name of the generated Verilog
    /// file to replace, and the text to put in its place.
    fn rams(&self, chip: &Chip) -> Vec<(String, String)>;

    /// May fix some cells to their sites, in Yosys's netlist. Returns the flags with which nextpnr places the rest.
    fn floorplan(&self, _netlist: &Path, _top: &str, _: &Board) -> Result<&'static [&'static str]> {
        Ok(&[])
    }

    /// nextpnr's flags for the device.
    fn device_flags(&self, board: &Board) -> String;

    /// The device and the package, as a report names them.
    fn describe(&self, board: &Board) -> String;
}

/// A family's default board and its tools.
pub struct Facts {
    /// The default board.
    pub board: Board<'static>,
    /// The default board's constraint file.
    pub pins: &'static str,
    /// The lines to add to that file for the QSPI Pmod.
    pub pmod_pins: &'static str,
    /// The extension of a constraint file, which is also the name of nextpnr's flag for it.
    pub constraints: &'static str,
    /// Yosys's command.
    pub synthesis: &'static str,
    /// Yosys's commands that come before it for a dense core.
    pub dense_settings: &'static str,
    /// nextpnr's WebAssembly build from PyPI, and the name of its native program.
    pub nextpnr: (Tool, &'static str),
    /// The WebAssembly build and the native program of the packer, which writes the bitstream.
    pub packer: (Tool, &'static str),
    /// nextpnr's flag for the file of the routed design.
    pub routed_flag: &'static str,
    /// The packer's flags, which come before its input and output files.
    pub packer_flags: &'static [&'static str],
    /// The name of the bitstream's file.
    pub bitstream: &'static str,
    /// nextpnr's names for LUTs, flip-flops, DSPs and block RAMs.
    pub cells: [&'static str; 4],
    /// nextpnr's name for a larger kind of RAM, if the family has one.
    pub large_ram_cell: Option<&'static str>,
    /// A family that is too slow for most chips' clocks starts at this clock. The flow then lowers it until the
    /// design meets timing.
    pub first_clock_mhz: Option<f64>,
}

/// The clock that the chip gets.
pub struct Clock {
    /// There is no PLL if the chip runs straight from the oscillator.
    pub pll: Option<pll_ports::Unit>,
    pub mhz: f64,
}

/// A tool that `pip` installs.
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
