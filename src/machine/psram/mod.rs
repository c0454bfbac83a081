//! The machine that keeps its program and its data in a QSPI PSRAM beside the chip. Bursts bring one square of each
//! matrix at a time into latches, where the array reads it.
//!
//! The *array* is the multipliers. A *square* holds `side` by `side` elements of a matrix, as `side` *lines* of `side`
//! columns. A *plane* is the part of the PSRAM that holds the same byte of every element.

mod arrange;
mod cycles;
pub(super) mod hardware;

use anyhow::Result;

pub(super) use self::arrange::arrange;
use super::{
    Cycles, Device, MachineKind, Simulation,
    kind::{Pace, Plan},
};
use crate::{
    chip::tiny_tapeout,
    compiler::{Entry, Target},
    config::{Config, Hardware},
    error::refuse,
    hdl::{Definition, Error},
    isa::{
        AddressMap, CoreSpec, Elements, FixedChip, Machine, PSRAM_CYCLES_A_BYTE, PsramWalker,
        host::ByteRegister,
    },
};

/// The PSRAM loses data if it is selected for longer than this.
const MAX_BURST_MICROSECONDS: f64 = 8.0;
/// Above this, the three cycles between bursts are under the 50 ns that some PSRAMs need.
const HIGHEST_CLOCK_MHZ: f64 = 60.0;

/// An assumption: the PSRAM draws 7 mA at 3.3 V while it is selected.
const ACTIVE_MILLIWATTS: f64 = 23.0;

/// How many examples wait in memory, if the config leaves that out. With many, the host is seldom needed.
const USUAL_QUEUE: usize = 1024;

// The PSRAM's commands.
const EXIT_QUAD: u8 = 0xf5;
const ENABLE_RESET: u8 = 0x66;
const RESET: u8 = 0x99;
const ENTER_QUAD: u8 = 0x35;

const DEVICE: Device = Device {
    cpp_model: ("psram.h", include_str!("../../../tb/psram.h")),
    verilog_model: ("psram.v", include_str!("../../../tb/psram.v")),
    power_up_microseconds: 150.0,
    wake_up: &[
        (ByteRegister::QuadCommand, EXIT_QUAD),
        (ByteRegister::SpiCommand, ENABLE_RESET),
        (ByteRegister::SpiCommand, RESET),
        (ByteRegister::SpiCommand, ENTER_QUAD),
        (ByteRegister::ReadDelay, hardware::FIRST_READ_DELAY),
    ],
};

pub struct Psram;

/// The longest burst of a chip whose bursts are cut short.
const SHORT_BURST_BYTES: usize = 8;

/// The lowest clock at which a read burst of so many bytes ends before the PSRAM loses data.
fn clock_for_burst(bytes: usize) -> f64 {
    /// The command, the address and the PSRAM's wait take 14 bus clocks. Four more allow for the read delay.
    const OVERHEAD_BUS_CLOCKS: usize = 18;
    const CYCLES_A_BUS_CLOCK: usize = 2;
    let cycles = OVERHEAD_BUS_CLOCKS * CYCLES_A_BUS_CLOCK + PSRAM_CYCLES_A_BYTE * bytes;
    (cycles as f64 / MAX_BURST_MICROSECONDS).ceil()
}

/// Whether the clock that the chip was made for is too slow for whole bursts.
fn has_short_bursts(chip: &FixedChip) -> bool {
    chip.clock_mhz < Psram.whole_bursts_mhz(chip)
}

impl MachineKind for Psram {
    fn plan(&self, hardware: &Hardware) -> Result<Plan> {
        let multipliers = hardware.multipliers;
        let side = hardware.buffer_side;
        if !multipliers.is_power_of_two()
            || multipliers > side
            || hardware.lanes.is_some_and(|lanes| lanes != 1)
        {
            refuse!(
                "a PSRAM chip has one lane, and its bus feeds at most hardware.buffer_side ({side}) multipliers: \
                 set hardware.multipliers to {}, and leave hardware.lanes out",
                if side == 8 { "1, 2, 4 or 8" } else { "1, 2 or 4" }
            );
        }
        let bytes = hardware.memory_bytes.unwrap_or(hardware.memory.most_bytes());
        Ok(Plan { rows: multipliers, lanes: 1, side, bytes, queue: hardware.queue.unwrap_or(USUAL_QUEUE) })
    }

    fn element_bits(&self, spec: &CoreSpec) -> usize {
        spec.planar_element_bits()
    }

    fn equip(&self, config: &Config, spec: &mut CoreSpec) -> Result<Machine> {
        let hardware = &config.hardware;
        if hardware.rams.is_some()
            || hardware.single_port
            || hardware.logarithms.is_some_and(|count| count > 1)
        {
            refuse!(
                "hardware.rams, single_port and logarithms are for on-chip RAM, and a PSRAM chip has none: leave them out"
            );
        }
        if hardware.compact && !spec.can_be_compact() {
            refuse!(
                "a compact chip has one multiplier, a buffer_side of 4, operands of up to 8 bits, words of up to 16, \
                 and neither Adam nor wide ids: set hardware.compact = false"
            );
        }
        let walker = match (spec.can_stream(), hardware.compact) {
            (false, _) => PsramWalker::Buffered,
            (true, false) => PsramWalker::Streaming,
            (true, true) => PsramWalker::Compact,
        };
        Ok(Machine::Psram { walker, top: config.tapeout.top.clone() })
    }

    fn is_sized_to_model(&self, _: &Hardware) -> bool {
        false
    }

    fn check(&self, chip: &FixedChip) -> Result<()> {
        let most_bytes = chip.machine().memory().most_bytes();
        let lowest_clock_mhz = self.lowest_clock_mhz(chip);
        if !chip.lines.is_power_of_two() || chip.memory_bytes() > most_bytes {
            refuse!("hardware.memory_bytes must be a power of two up to {most_bytes} for PSRAM");
        }
        if chip.clock_mhz > HIGHEST_CLOCK_MHZ {
            refuse!(
                "the PSRAM's bus cannot follow so fast a clock: set hardware.clock_mhz to {HIGHEST_CLOCK_MHZ} or less"
            );
        }
        if chip.clock_mhz < lowest_clock_mhz {
            refuse!(
                "at {} MHz a burst would hold the PSRAM for over {MAX_BURST_MICROSECONDS} us: raise \
                 hardware.clock_mhz to {lowest_clock_mhz:.0} or more",
                chip.clock_mhz
            );
        }
        Ok(())
    }

    fn lowest_clock_mhz(&self, _: &FixedChip) -> f64 {
        clock_for_burst(SHORT_BURST_BYTES)
    }

    fn whole_bursts_mhz(&self, chip: &FixedChip) -> f64 {
        // The longest burst is a square or an instruction.
        clock_for_burst((chip.side * chip.side).max(chip.encoding().bytes()))
    }

    fn build(&self, chip: &FixedChip) -> Result<Definition, Error> {
        tiny_tapeout::top(&chip.top_name(), &chip.name, &hardware::core(chip)?.into())
    }

    fn ram_bits(&self, _: &FixedChip) -> usize {
        0
    }

    fn cycles(&self, chip: &FixedChip, entries: &[Entry], length: usize) -> Cycles {
        cycles::cycles(chip, entries, length)
    }

    fn external_energy_nj(&self, chip: &FixedChip, cycles: Cycles) -> Option<f64> {
        Some(ACTIVE_MILLIWATTS * cycles.memory / chip.clock_mhz)
    }

    fn peak_bytes_per_cycle(&self, _: &FixedChip) -> f64 {
        1.0 / PSRAM_CYCLES_A_BYTE as f64
    }

    fn simulation(&self) -> &'static Simulation {
        &Simulation { device: Some(DEVICE), has_dram: false, multiply_adds_per_second: 1e6 }
    }

    fn pace(&self) -> Pace {
        Pace { cycles_for_an_issue: 8, most_cycles_for_an_issue: 200, most_cycles_for_an_instruction: 5000 }
    }

    fn probes(&self, chip: &FixedChip) -> String {
        if chip.machine().streams() {
            include_str!("hardware/streams/probe.v")
        } else {
            include_str!("hardware/blocks/probe.v")
        }
        .into()
    }
}

impl Target for Psram {
    fn program_lines(&self, chip: &FixedChip, instructions: usize) -> usize {
        (instructions * chip.encoding().stride()).div_ceil(chip.side)
    }

    fn address_map(&self, chip: &FixedChip) -> AddressMap {
        address_map(chip)
    }
}

/// The program takes the first lines of the first plane, so it has the same address as the data's line 0.
fn address_map(chip: &FixedChip) -> AddressMap {
    let data_bytes = chip.memory_bytes();
    let elements = Elements::Planes {
        stride: chip.lines * chip.side,
        bytes: 1,
        narrow: chip.operand_bytes(),
        wide: chip.word_bytes(),
    };
    AddressMap { program: 0, data: 0, data_bytes, bits: data_bytes.ilog2(), elements }
}
