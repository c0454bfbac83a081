//! A QSPI PSRAM beside the chip: the core works on square blocks, which bursts bring into latches.

mod arrange;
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
    isa::{AddressMap, Chip, Elements, Encoding, Link, LoopRange, Options, Pipeline, host::ByteRegister},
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

/// The longest burst of a chip whose bursts are cut short.
const SHORT_BURST_BYTES: usize = 8;

/// The most bytes of an instruction that one burst brings.
fn fetch_burst_bytes(chip: &Chip, is_short: bool) -> usize {
    if is_short { SHORT_BURST_BYTES } else { Encoding::new(chip).bytes() }
}

/// The lowest clock at which a burst ends in time: 14 bus clocks, 2 a byte and a few to spare.
fn clock_for_burst(bytes: usize) -> f64 {
    ((2 * (18 + 2 * bytes)) as f64 / MAX_BURST_MICROSECONDS).ceil()
}

/// At its own clock.
fn has_short_bursts(chip: &Chip) -> bool {
    chip.clock_mhz < Psram.whole_bursts_mhz(chip)
}

/// Whether a byte of `b` is a whole factor, and its products with a square's rows take no longer than its time on the bus.
fn can_stream(chip: &Chip) -> bool {
    let has_bytes = (chip.operand_bytes(), chip.word_bytes()) == (1, 2) && !chip.reads_words();
    has_bytes && chip.side <= cycles::CYCLES_A_BYTE * chip.rows
}

fn can_be_compact(chip: &Chip) -> bool {
    chip.streams && (chip.rows, chip.side) == (1, 4)
}

impl MemoryKind for Psram {
    fn options(&self) -> Options {
        Options {
            link: Link::Spi,
            pipeline: Pipeline::FROM_LATCHES,
            overlaps_instructions: false,
            chains_instructions: false,
            looks_up: false,
            keeps_keys: true,
            refills: false,
            transfers: false,
            has_program_in_data: false,
            has_macros: false,
            gates_idle_logic: false,
            pipelines_logarithm: false,
            resumes_sums: true,
            drains_rows: false,
            skips_masked: false,
            has_planes: true,
            has_aids: true,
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

    fn equip(&self, hardware: &Hardware, chip: &mut Chip) -> Result<()> {
        if hardware.rams.is_some()
            || hardware.single_port
            || hardware.logarithms.is_some_and(|count| count > 1)
        {
            refuse!(
                "hardware.rams, single_port and logarithms are for on-chip RAM, and a PSRAM chip has none: leave them out"
            );
        }
        (chip.streams, chip.compact) = (can_stream(chip), hardware.compact);
        if chip.compact && !can_be_compact(chip) {
            refuse!(
                "a compact chip has one multiplier, a buffer_side of 4, operands of up to 8 bits, words of up to 16, \
                 and neither Adam nor wide ids: set hardware.compact = false"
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
            && (!chip.streams || can_stream(chip))
            && (!chip.compact || can_be_compact(chip))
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
                 hardware.clock_mhz to {lowest_clock_mhz:.0} or more",
                chip.clock_mhz
            );
        }
        Ok(())
    }

    fn lowest_clock_mhz(&self, _: &Chip) -> f64 {
        clock_for_burst(SHORT_BURST_BYTES)
    }

    fn whole_bursts_mhz(&self, chip: &Chip) -> f64 {
        clock_for_burst((chip.side * chip.side).max(Encoding::new(chip).bytes()))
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

    fn probes(&self, chip: &Chip) -> String {
        if chip.streams {
            include_str!("hardware/streams/probe.v")
        } else {
            include_str!("hardware/blocks/probe.v")
        }
        .into()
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
        let mut program = in_place(config, &tasks, lowering, sizing, program_lines, address_map)?;
        let positions = LoopRange { last: config.model.context - 1, ..LoopRange::default() };
        if chip.streams {
            arrange::arrange(&mut program.entries, chip, positions);
        }
        Ok(program)
    }
}

/// The program opens the first plane.
fn address_map(chip: &Chip) -> AddressMap {
    let (narrow, wide, data_bytes) = (chip.operand_bytes(), chip.word_bytes(), chip.memory_bytes());
    let elements = Elements::Planes { stride: chip.lines * chip.side, bytes: 1, narrow, wide };
    AddressMap { program: 0, data: 0, data_bytes, bits: data_bytes.ilog2(), elements }
}
