//! The machine that keeps its program and its data in the system's memory, behind an AXI master. The array computes
//! one tile of a node at a time from a scratchpad, while transfers bring the operands of the next tiles.
//!
//! The *scratchpad* is the chip's own RAM, and a *tile* is the part of a graph node that one instruction computes. A
//! *line* is the `side` elements that memory gives in one access, and a *square* is `side` consecutive lines. A *half
//! line* is one half of each word of a line, where a *word* holds one element.

mod cycles;
mod emit;
mod hardware;
mod homes;
mod order;
mod region;
mod scratchpad;
mod tiles;

use anyhow::Result;

pub(super) use self::{order::for_locality, tiles::gather_large_tables};
use super::{
    Cycles, MachineKind, Simulation,
    kind::Plan,
    on_chip::{self, shared_logarithms, store_probe},
};
use crate::{
    compiler::{Entry, Lowering, Program, Sizing, Target, Task, choose_rams},
    config::{Config, Hardware},
    error::refuse,
    hdl::{Definition, Error},
    isa::{
        AddressMap, BUS_BITS, Chip, CoreSpec, FEWEST_SCRATCHPAD_SQUARES, MOST_RAMS, Machine,
        WRITE_BACK_LATENCY,
    },
};

/// The cycles from an address to its data. `estimate` assumes this, and it is the default of the simulated DRAM.
pub const TYPICAL_LATENCY: u64 = 40;
/// An assumption: 20 pJ a bit, which is about what DDR3 takes with its bus.
const NANOJOULES_A_BYTE: f64 = 0.16;

/// The most beats in a burst. At the widest bus that is 2 KB.
const MOST_BEATS_A_BURST: usize = 64;
/// The bus's width, if the config leaves it out and half a line is at least as wide.
const USUAL_BUS_BITS: u32 = 128;
/// The scratchpad's bytes for each element of a square, if the config leaves its size out. With 16-bit words, that is
/// 64 squares in each of its three RAMs.
const USUAL_BYTES_A_SQUARE_ELEMENT: usize = 384;
/// The widest word, in bytes.
const MOST_WORD_BYTES: usize = 4;

pub struct Axi;

fn bus_bytes(chip: &Chip) -> usize {
    chip.machine().bus_bits().unwrap_or(0) as usize / 8
}

/// The most half lines in a burst. No burst crosses a multiple of this, and so none crosses a 4 KB boundary, which
/// AXI forbids.
fn longest_burst(chip: &Chip) -> usize {
    (MOST_BEATS_A_BURST * bus_bytes(chip) / chip.half_line_bytes()).max(1)
}

impl MachineKind for Axi {
    fn plan(&self, hardware: &Hardware) -> Result<Plan> {
        let plan = on_chip::plan(hardware)?;
        if plan.lanes != plan.side {
            refuse!(
                "a chip on AXI needs at least 4 lanes, and no more rows than lanes: {} multipliers give it {} by {}. \
                 Try hardware.multipliers = 16, and leave hardware.lanes out",
                hardware.multipliers,
                plan.rows,
                plan.lanes
            );
        }
        Ok(Plan {
            bytes: hardware.scratchpad_bytes.unwrap_or(USUAL_BYTES_A_SQUARE_ELEMENT * plan.side * plan.side),
            ..plan
        })
    }

    fn equip(&self, config: &Config, spec: &mut CoreSpec) -> Result<Machine> {
        let hardware = &config.hardware;
        if hardware.single_port || hardware.rams.is_some_and(|rams| rams != MOST_RAMS) {
            refuse!(
                "a scratchpad is three RAMs with two ports each: leave hardware.rams and single_port out"
            );
        }
        let bits = spec.lines * spec.side * spec.word_bits as usize;
        // A transfer moves one half of each word, so each half must be whole bytes.
        spec.word_bits = spec.word_bits.next_multiple_of(16);
        let square_bits = spec.side * spec.side * spec.word_bits as usize;
        let squares = bits / square_bits / MOST_RAMS;
        if squares < FEWEST_SCRATCHPAD_SQUARES {
            // The advice adds one line, since the bytes are first rounded down to whole lines.
            refuse!(
                "hardware.scratchpad_bytes must be at least {}",
                FEWEST_SCRATCHPAD_SQUARES * MOST_RAMS * square_bits / 8 + MOST_WORD_BYTES * spec.side
            );
        }
        spec.lines = MOST_RAMS * squares * spec.side;
        let shared_logarithms = shared_logarithms(hardware, spec)?;

        let widest = (8 * spec.half_line_bytes() as u32).min(BUS_BITS[BUS_BITS.len() - 1]);
        let bus_bits = hardware.bus_bits.unwrap_or(widest.min(USUAL_BUS_BITS));
        if !BUS_BITS.contains(&bus_bits) || bus_bits > widest {
            refuse!(
                "hardware.bus_bits must be a power of two from 32 to {widest}, which is what {} lanes can take",
                spec.lanes
            );
        }
        Ok(Machine::Axi { bus_bits, shared_logarithms })
    }

    fn is_sized_to_model(&self, _: &Hardware) -> bool {
        false
    }

    fn is_equipped_for_model(&self, _: &Hardware) -> bool {
        true
    }

    fn check(&self, _: &Chip) -> Result<()> {
        Ok(())
    }

    fn build(&self, chip: &Chip) -> Result<Definition, Error> {
        hardware::top(chip)
    }

    /// The scratchpad, and the instructions that are fetched ahead.
    fn ram_bits(&self, chip: &Chip) -> usize {
        8 * chip.memory_bytes() + hardware::FETCHED * chip.encoding().bits() as usize
    }

    fn cycles(&self, chip: &Chip, entries: &[Entry], length: usize) -> Cycles {
        cycles::cycles(chip, entries, length)
    }

    fn external_energy_nj(&self, _: &Chip, cycles: Cycles) -> Option<f64> {
        Some(NANOJOULES_A_BYTE * cycles.bus_bytes)
    }

    /// Reads and writes have a channel each.
    fn peak_bytes_per_cycle(&self, chip: &Chip) -> f64 {
        2.0 * bus_bytes(chip) as f64
    }

    fn simulation(&self) -> &'static Simulation {
        &Simulation {
            device: None,
            cycles_for_an_issue: 2,
            most_cycles_for_an_issue: 12,
            most_cycles_for_an_instruction: 2000,
            multiply_adds_per_second: 5e6,
        }
    }

    fn has_bus_master(&self) -> bool {
        true
    }

    fn probes(&self, chip: &Chip) -> String {
        // Loads use the same write port, so only the writes that come from write-back are results.
        let is_result = format!("chip.addresses.writing_{WRITE_BACK_LATENCY}");
        let probes = include_str!("probe.v").to_owned() + &store_probe(chip, &is_result);
        probes.replace("chip.", "chip.core.")
    }
}

impl Target for Axi {
    /// The address map is not known until `emit`, since the data follows the program in the system's memory.
    fn address_map(&self, _: &Chip) -> Option<AddressMap> {
        None
    }
}

/// The tiles of a program, and when their operands enter and leave the scratchpad.
pub(super) struct ScheduledTiles {
    tiles: tiles::Tiles,
    schedule: scratchpad::Schedule,
}

/// The most that one operand of a tile may take of a RAM, in sixths, in the order in which they are tried. Large
/// tiles need fewer transfers. Operands of a third of a RAM always fit together, wherever the others lie.
const OPERAND_SIXTHS: [usize; 2] = [5, 2];

pub(super) fn tile(tasks: &[Task], lowering: &Lowering) -> Result<ScheduledTiles> {
    let wishes = choose_rams(tasks, lowering);
    for sixths in OPERAND_SIXTHS {
        let tiles = tiles::cut(tasks, lowering, lowering.chip.rams()[0] * sixths / 6);
        if let Some(schedule) = scratchpad::schedule(&tiles, &wishes, lowering) {
            return Ok(ScheduledTiles { tiles, schedule });
        }
    }
    refuse!("the scratchpad cannot hold this model's tiles: raise hardware.scratchpad_bytes");
}

pub(super) fn emit(
    config: &Config,
    tiling: &ScheduledTiles,
    lowering: &Lowering,
    sizing: Sizing,
) -> Result<Program> {
    emit::program(config, &tiling.tiles, &tiling.schedule, lowering, sizing)
}
