//! What each kind of fixed-point machine must provide.
//!
//! A *machine* is a chip's kind of memory, with the units that reach it. The *core* is the part that all machines
//! share: the sequencer, the *array* of multipliers and the rounding. A *word* is the widest value that memory holds,
//! and a *line* is the elements that memory gives in one access.

use anyhow::Result;

use super::Cycles;
use crate::{
    compiler::{Entry, Target},
    config::{Config, Hardware},
    hdl::{Definition, Error},
    isa::{CoreSpec, FixedChip, Machine, host::ByteRegister},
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

    /// Whether the compiler shrinks the chip's memories to what the model needs. Such a chip also gets the units and
    /// the counters that the model needs, unless the config says otherwise.
    fn is_sized_to_model(&self, hardware: &Hardware) -> bool;

    /// Refuses a size or a clock that cannot work.
    fn check(&self, chip: &FixedChip) -> Result<()>;

    /// The slowest clock at which the chip works. It is zero if any slow clock will do.
    fn lowest_clock_mhz(&self, _: &FixedChip) -> f64 {
        0.0
    }

    /// Below this clock, the host must tell the chip to cut its bursts short.
    fn whole_bursts_mhz(&self, chip: &FixedChip) -> f64 {
        self.lowest_clock_mhz(chip)
    }

    /// The chip's top module, with all modules below it.
    fn build(&self, chip: &FixedChip) -> Result<Definition, Error>;

    /// The bits of RAM on the die. The estimate of the logic's area does not include them.
    fn ram_bits(&self, chip: &FixedChip) -> usize;

    /// The instance path and the kind of each RAM macro in the chip.
    fn macros(&self, _: &FixedChip) -> Vec<(String, &'static RamMacro)> {
        Vec::new()
    }

    /// See [`super::Chip::back_door`].
    fn back_door(&self, _: &FixedChip) -> Option<String> {
        None
    }

    /// The cycles for an example of `length` tokens, from the first of `entries` until the last of them, which is a
    /// jump, has been taken.
    fn cycles(&self, chip: &FixedChip, entries: &[Entry], length: usize) -> Cycles;

    /// Roughly the energy that a memory outside the chip takes during these cycles, if there is such a memory.
    fn external_energy_nj(&self, _: &FixedChip, _: Cycles) -> Option<f64> {
        None
    }

    /// The most bytes that the memory can move in a cycle.
    fn peak_bytes_per_cycle(&self, chip: &FixedChip) -> f64;

    fn simulation(&self) -> &'static Simulation;

    fn pace(&self) -> Pace;

    /// See [`super::Chip::probes`].
    fn probes(&self, chip: &FixedChip) -> String;
}

/// The sizes that a kind chooses before the widths are known. [`CoreSpec`] says what they mean.
pub struct Plan {
    pub rows: usize,
    pub lanes: usize,
    pub side: usize,
    /// The size of the data memory.
    pub bytes: usize,
    pub queue: usize,
}

/// What a simulator must know of a kind of machine.
pub struct Simulation {
    pub device: Option<Device>,
    /// Whether the chip is a master on the system's bus, so that a simulation needs a model of DRAM.
    pub has_dram: bool,
    /// Roughly Verilator's speed on this kind, for telling the user how long a run will take.
    pub multiply_adds_per_second: f64,
}

impl Simulation {
    /// Whether the chip's memory is a [`Device`] on the chip's pins.
    pub fn has_device(&self) -> bool {
        self.device.is_some()
    }
}

/// How many cycles a kind of machine takes, without its cycle model.
pub struct Pace {
    /// Roughly how many cycles the chip takes for each cycle in which its array works.
    pub cycles_for_an_issue: u64,
    /// These two are generous limits, from which [`super::Program::most_cycles`] tells a chip that has hung.
    pub most_cycles_for_an_issue: u64,
    pub most_cycles_for_an_instruction: u64,
}

/// A memory outside the chip.
pub struct Device {
    /// The file name and the text of the memory's model, in C++ and in Verilog.
    pub cpp_model: (&'static str, &'static str),
    pub verilog_model: (&'static str, &'static str),
    /// How long the host must wait after power comes on.
    pub power_up_microseconds: f64,
    /// The register writes that then reset the memory and set it up, whichever mode it was left in.
    pub wake_up: &'static [(ByteRegister, u8)],
}
