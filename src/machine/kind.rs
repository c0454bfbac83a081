//! The interface of a kind of memory.

use anyhow::Result;

use super::Cycles;
use crate::{
    compiler::{Entry, Target},
    config::{Config, Hardware},
    hdl::{Definition, Error},
    isa::{Chip, CoreSpec, Machine, host::ByteRegister},
    process::RamMacro,
};

pub trait MachineKind: Target + Sync {
    /// The array and the sizes that a config asks for, with this kind's defaults for what it leaves out.
    fn plan(&self, hardware: &Hardware) -> Result<Plan>;

    /// The bits of this kind's memory that an element takes.
    fn element_bits(&self, spec: &CoreSpec) -> usize {
        spec.word_bits as usize
    }

    /// Chooses this kind's own options for a core. It may round the core's word and lines to what it can hold.
    fn equip(&self, config: &Config, spec: &mut CoreSpec) -> Result<Machine>;

    /// Whether the chip's memories follow the model.
    fn is_sized_to_model(&self, hardware: &Hardware) -> bool;

    /// Whether the chip gets the units and the counters that the model needs, unless the config says otherwise.
    fn is_equipped_for_model(&self, hardware: &Hardware) -> bool {
        self.is_sized_to_model(hardware)
    }

    /// Refuses a size or a clock that cannot work.
    fn check(&self, chip: &Chip) -> Result<()>;

    /// Zero if any slow clock will do.
    fn lowest_clock_mhz(&self, chip: &Chip) -> f64;

    /// Below this clock, a chip with aids must cut its bursts short.
    fn whole_bursts_mhz(&self, chip: &Chip) -> f64 {
        self.lowest_clock_mhz(chip)
    }

    /// The whole chip.
    fn build(&self, chip: &Chip) -> Result<Definition, Error>;

    /// The RAM on the die, which its logic's area leaves out.
    fn ram_bits(&self, chip: &Chip) -> usize;

    /// The path and the kind of each of the process's macros that the chip has.
    fn macros(&self, _: &Chip) -> Vec<(String, &'static RamMacro)> {
        Vec::new()
    }

    /// From the first of `entries` until the last of them, a jump, has been taken, for `length` tokens.
    fn cycles(&self, chip: &Chip, entries: &[Entry], length: usize) -> Cycles;

    /// A rough figure for a memory outside the chip, if there is one.
    fn external_energy_nj(&self, _: &Chip, _: Cycles) -> Option<f64> {
        None
    }

    fn peak_bytes_per_cycle(&self, chip: &Chip) -> f64;

    fn simulation(&self) -> &'static Simulation;

    /// Whether the chip is a master on the system's bus, so that a simulation needs a model of DRAM.
    fn has_bus_master(&self) -> bool {
        false
    }

    /// Whether its memory is a [`Device`] on the chip's pins.
    fn has_device(&self) -> bool {
        self.simulation().device.is_some()
    }

    /// Verilog for a bench that gives the `position` and the `cause` of each cycle, and prints each store
    /// that no [`Device`] sees.
    fn probes(&self, chip: &Chip) -> String;
}

pub struct Plan {
    pub rows: usize,
    pub lanes: usize,
    pub side: usize,
    pub bytes: usize,
    pub queue: usize,
}

/// What a simulator must know.
pub struct Simulation {
    pub device: Option<Device>,
    /// Roughly, the chip's cycles for each in which its array works.
    pub cycles_for_an_issue: u64,
    pub most_cycles_for_an_issue: u64,
    pub most_cycles_for_an_instruction: u64,
    /// Roughly, in Verilator.
    pub multiply_adds_per_second: f64,
}

/// A memory outside the chip.
pub struct Device {
    /// The file name and the text of its model, in C++ and in Verilog.
    pub cpp_model: (&'static str, &'static str),
    pub verilog_model: (&'static str, &'static str),
    pub power_up_microseconds: f64,
    /// The writes that then bring it up, in whichever mode it was left.
    pub wake_up: &'static [(ByteRegister, u8)],
}
