//! A chip of either arithmetic, for the callers that need not know which.

use anyhow::Result;

use super::{Cycles, Simulation, dense, of, rams};
use crate::{
    config::{Memory, ProcessName},
    hdl::Definition,
    isa::{DenseChip, FixedChip, Link},
    process::RamMacro,
};

/// All that a chip's Verilog depends on.
#[derive(Clone, Debug, PartialEq)]
pub enum Chip {
    /// It computes in fixed point, from on-chip RAM or a PSRAM.
    Fixed(Box<FixedChip>),
    /// It computes in block-scaled arithmetic, from the system's memory on AXI.
    Dense(DenseChip),
}

impl From<FixedChip> for Chip {
    fn from(chip: FixedChip) -> Self {
        Self::Fixed(chip.into())
    }
}

impl Chip {
    /// The chip, if it computes in fixed point.
    pub fn fixed(&self) -> Option<&FixedChip> {
        match self {
            Self::Fixed(chip) => Some(chip),
            Self::Dense(_) => None,
        }
    }

    /// What the chip reports to the host. It runs only programs that were compiled for this ID.
    pub fn id(&self) -> u16 {
        match self {
            Self::Fixed(chip) => chip.id(),
            Self::Dense(chip) => chip.id(),
        }
    }

    /// The prefix of every module's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Fixed(chip) => &chip.name,
            Self::Dense(chip) => &chip.description().name,
        }
    }

    /// The name of the top module.
    pub fn top_name(&self) -> String {
        self.fixed().map_or_else(|| format!("{}_top", self.name()), FixedChip::top_name)
    }

    pub fn cores(&self) -> usize {
        match self {
            Self::Fixed(_) => 1,
            Self::Dense(chip) => chip.cores(),
        }
    }

    /// The multiply-adds of a cycle, in all cores together.
    pub fn multipliers(&self) -> usize {
        match self {
            Self::Fixed(chip) => chip.multipliers(),
            Self::Dense(chip) => chip.cores() * chip.core().multipliers(),
        }
    }

    /// The chip's arithmetic units, in a few words.
    pub fn summary(&self) -> String {
        match self {
            Self::Fixed(chip) => {
                format!("a {} by {} array of {}-bit multipliers", chip.rows, chip.lanes, chip.operand_bits)
            }
            Self::Dense(chip) => {
                let sizes = chip.description();
                let cores = if sizes.cores > 1 {
                    format!("{} cores, each with ", sizes.cores)
                } else {
                    String::new()
                };
                format!(
                    "{cores}{} {} multipliers, a vector unit {} wide, {} KiB of scratchpad and a {}-bit bus",
                    sizes.multipliers,
                    sizes.format,
                    sizes.lanes,
                    sizes.scratchpad_bytes >> 10,
                    sizes.bus_bits
                )
            }
        }
    }

    pub fn clock_mhz(&self) -> f64 {
        match self {
            Self::Fixed(chip) => chip.clock_mhz,
            Self::Dense(chip) => chip.description().clock_mhz,
        }
    }

    pub fn with_clock(&self, clock_mhz: f64) -> Self {
        match self {
            Self::Fixed(chip) => chip.with_clock(clock_mhz).into(),
            Self::Dense(chip) => Self::Dense(chip.with_clock(clock_mhz)),
        }
    }

    /// Rounded up, so that a simulated clock is never faster than the chip's.
    pub fn half_period_ps(&self) -> u64 {
        const PS_IN_HALF_A_MICROSECOND: f64 = 500_000.0;
        (PS_IN_HALF_A_MICROSECOND / self.clock_mhz()).ceil() as u64
    }

    /// The slowest clock at which the chip works. It is zero if any slow clock will do.
    pub fn lowest_clock_mhz(&self) -> f64 {
        self.fixed().map_or(0.0, |chip| of(chip).lowest_clock_mhz(chip))
    }

    pub fn process(&self) -> ProcessName {
        match self {
            Self::Fixed(chip) => chip.process(),
            Self::Dense(chip) => chip.description().process,
        }
    }

    /// The `hardware.memory` that asks for this kind of chip.
    pub fn memory(&self) -> Memory {
        self.fixed().map_or(Memory::Axi, |chip| chip.machine().memory())
    }

    pub fn link(&self) -> Link {
        self.fixed().map_or(Link::Wishbone, FixedChip::link)
    }

    /// Whether the chip keeps its program and its model in the system's memory, which it reaches as an AXI master.
    pub fn is_on_axi(&self) -> bool {
        matches!(self, Self::Dense(_))
    }

    /// The width of the AXI master's data, if the chip has one.
    pub fn bus_bits(&self) -> Option<u32> {
        match self {
            Self::Fixed(_) => None,
            Self::Dense(chip) => Some(chip.core().bus_bits),
        }
    }

    /// The value at which the chip's count of saturations stops.
    pub fn most_saturations(&self) -> u64 {
        (1 << self.fixed().map_or(u32::BITS, |chip| chip.sequencer.saturation_bits)) - 1
    }

    /// The chip's top module, with all modules below it.
    pub fn build(&self) -> Result<Definition> {
        Ok(match self {
            Self::Fixed(chip) => of(chip).build(chip)?,
            Self::Dense(chip) => dense::hardware::top(self.name(), chip.id(), chip.core(), chip.cores())?,
        })
    }

    /// The name and the text of each file of the chip's Verilog, the top last.
    pub fn verilog(&self) -> Result<Vec<(String, String)>> {
        Ok(crate::chip::files(&self.build()?))
    }

    /// The bits of RAM on the die. The estimate of the logic's area does not include them.
    pub fn ram_bits(&self) -> usize {
        match self {
            Self::Fixed(chip) => of(chip).ram_bits(chip),
            Self::Dense(_) => {
                let top = self.build().expect("every dense core can be built");
                rams(&top).iter().map(|ram| ram.words * ram.word_bits).sum()
            }
        }
    }

    /// The instance path and the kind of each RAM macro in the chip.
    pub fn macros(&self) -> Vec<(String, &'static RamMacro)> {
        self.fixed().map_or(Vec::new(), |chip| of(chip).macros(chip))
    }

    /// Verilog by which a test bench reaches a byte of the RAM macros of the chip's netlist, if it has any.
    pub fn back_door(&self) -> Option<String> {
        self.fixed().and_then(|chip| of(chip).back_door(chip))
    }

    /// The kind of each RAM macro in the chip, once for each instance.
    pub fn macro_kinds(&self) -> Vec<&'static RamMacro> {
        self.macros().into_iter().map(|(_, kind)| kind).collect()
    }

    /// Roughly the energy that a memory outside the chip takes during these cycles, if there is such a memory.
    pub fn external_energy_nj(&self, cycles: Cycles) -> Option<f64> {
        match self {
            Self::Fixed(chip) => of(chip).external_energy_nj(chip, cycles),
            Self::Dense(_) => Some(dense::DRAM_NANOJOULES_A_BYTE * cycles.bus_bytes),
        }
    }

    /// The most bytes that the memory can move in a cycle.
    pub fn peak_bytes_per_cycle(&self) -> f64 {
        match self {
            Self::Fixed(chip) => of(chip).peak_bytes_per_cycle(chip),
            // Reads and writes have a channel each.
            Self::Dense(chip) => 2.0 * (chip.cores() * chip.core().bus_bytes()) as f64,
        }
    }

    pub fn simulation(&self) -> &'static Simulation {
        super::simulation(self.memory(), self.process())
    }

    /// Verilog that a test bench includes to watch the chip. For each cycle it gives the `position` of an instruction
    /// in the program, and the `cause` that the cycle is counted under. It also prints each result that the chip
    /// writes to its own RAM.
    pub fn probes(&self) -> String {
        match self {
            Self::Fixed(chip) => of(chip).probes(chip),
            Self::Dense(chip) => dense::probes(chip),
        }
    }
}
