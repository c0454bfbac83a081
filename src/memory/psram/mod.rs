//! A QSPI PSRAM beside the chip: the core works on square blocks, which bursts bring into latches.

mod cycles;
pub(super) mod hardware;

use anyhow::Result;

use super::{Cycles, Device, MemoryKind, Simulation, kind::Plan};
use crate::{
    chip::tiny_tapeout,
    compiler::{Entry, Lowering, Program, Sizing, Target, Task, in_place},
    config::{Config, Hardware},
    error::refuse,
    hdl::{Definition, Error},
    isa::{AddressMap, Chip, Elements, Encoding, Link, Options, host::ByteRegister},
};

/// The PSRAM loses data if it is selected for longer.
const MAX_BURST_MICROSECONDS: f64 = 8.0;
/// Above this, the three cycles between bursts are under the 50 ns that some PSRAMs need.
const HIGHEST_CLOCK_MHZ: f64 = 60.0;

/// An assumption: 7 mA at 3.3 V while it is selected.
const ACTIVE_MILLIWATTS: f64 = 23.0;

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

/// The bytes of an instruction that one burst brings. No more than a square's, lest they set the lowest clock.
fn longest_fetch(chip: &Chip) -> usize {
    let bytes = Encoding::new(chip).bytes();
    if chip.isa_version > 1 { bytes.min(chip.side * chip.side) } else { bytes }
}

impl MemoryKind for Psram {
    fn options(&self, isa_version: u32) -> Options {
        Options {
            link: Link::Spi,
            read_latency: 1,
            accumulate_latency: 2,
            overlaps_instructions: false,
            chains_instructions: false,
            looks_up: false,
            keeps_keys: isa_version > 1,
            checks_slots: isa_version > 1,
            refills: false,
            transfers: false,
            gates_idle_logic: false,
            pipelines_logarithm: false,
            resumes_sums: true,
            drains_rows: false,
            skips_masked: false,
            has_planes: true,
            saturation_bits: 16,
        }
    }

    fn plan(&self, hardware: &Hardware) -> Result<Plan> {
        let (multipliers, side) = (hardware.multipliers, hardware.buffer_side);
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
        Ok(Plan { rows: multipliers, lanes: 1, side, bytes, queue: hardware.queue.unwrap_or(1024) })
    }

    fn equip(&self, hardware: &Hardware, _: &mut Chip) -> Result<()> {
        if hardware.rams.is_some()
            || hardware.single_port
            || hardware.logarithms.is_some_and(|count| count > 1)
        {
            refuse!(
                "hardware.rams, single_port and logarithms are for on-chip RAM, and a PSRAM chip has none: leave them out"
            );
        }
        Ok(())
    }

    fn is_sized_to_model(&self, _: &Hardware) -> bool {
        false
    }

    fn feeds(&self, chip: &Chip) -> bool {
        let has_ram_options =
            chip.folds || chip.packs || chip.single_port || !chip.rams.is_empty() || chip.bus_bits.is_some();
        !has_ram_options
            && chip.shared_logarithms.is_none()
            && chip.lanes == 1
            && chip.rows.is_power_of_two()
            && [4, 8].contains(&chip.side)
    }

    fn check(&self, chip: &Chip) -> Result<()> {
        let (most_bytes, lowest_clock_mhz) = (chip.memory.most_bytes(), self.lowest_clock_mhz(chip));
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
                 hardware.clock_mhz to {:.0} or more{}",
                chip.clock_mhz,
                lowest_clock_mhz,
                if chip.side > 4 { ", or set hardware.buffer_side = 4" } else { "" }
            );
        }
        Ok(())
    }

    /// The lowest clock at which the longest burst ends in time: 14 bus clocks, 2 a byte and a few to spare.
    fn lowest_clock_mhz(&self, chip: &Chip) -> f64 {
        let bytes = (chip.side * chip.side).max(longest_fetch(chip));
        ((2 * (18 + 2 * bytes)) as f64 / MAX_BURST_MICROSECONDS).ceil()
    }

    fn build(&self, chip: &Chip) -> Result<Definition, Error> {
        tiny_tapeout::top(&chip.top_name(), &chip.name, &hardware::core(chip)?)
    }

    fn ram_bits(&self, _: &Chip) -> usize {
        0
    }

    fn cycles(&self, chip: &Chip, entries: &[Entry], length: usize) -> Cycles {
        cycles::cycles(chip, entries, length)
    }

    fn external_energy_nj(&self, chip: &Chip, cycles: Cycles) -> Option<f64> {
        Some(ACTIVE_MILLIWATTS * cycles.memory / chip.clock_mhz)
    }

    fn peak_bytes_per_cycle(&self, _: &Chip) -> f64 {
        1.0 / cycles::CYCLES_A_BYTE as f64
    }

    fn simulation(&self) -> &'static Simulation {
        &Simulation {
            device: Some(DEVICE),
            cycles_for_an_issue: 8,
            most_cycles_for_an_issue: 200,
            most_cycles_for_an_instruction: 5000,
            multiply_adds_per_second: 1e6,
        }
    }

    fn probes(&self, _: &Chip, _: &[(String, String)]) -> String {
        include_str!("probe.v").into()
    }
}

impl Target for Psram {
    /// One instruction ends before the next is fetched, so no order is faster than another.
    fn assemble(
        &self,
        config: &Config,
        tasks: Vec<Task>,
        lowering: &Lowering,
        sizing: Sizing,
    ) -> Result<Program> {
        let chip = lowering.chip;
        let program_lines =
            |instructions: usize| (instructions * Encoding::new(chip).stride()).div_ceil(chip.side);
        in_place(config, &tasks, lowering, sizing, program_lines, address_map)
    }
}

/// The program opens the first plane.
fn address_map(chip: &Chip) -> AddressMap {
    let (narrow, wide, data_bytes) = (chip.operand_bytes(), chip.word_bytes(), chip.memory_bytes());
    let elements = Elements::Planes { stride: chip.lines * chip.side, bytes: 1, narrow, wide };
    AddressMap { program: 0, data: 0, data_bytes, bits: data_bytes.ilog2(), elements }
}
