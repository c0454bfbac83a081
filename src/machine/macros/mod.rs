//! The machine whose on-chip RAM is made of a process's macros, behind Tiny Tapeout's pins.
//!
//! A macro as wide as an instruction would take as much area as the logic, so the program lies among the data,
//! and each instruction is fetched when the one before has ended.
//!
//! A *macro* is a block of RAM that the foundry has laid out. A *word* holds one element. A *line* is the `side`
//! elements that memory gives in one access, and a *square* is `side` consecutive lines. The *link* is the host's SPI
//! connection. The *walker* runs an instruction's row, lane and depth loops.

mod back_door;
mod core;
mod fetcher;
mod host;

use anyhow::Result;

use super::on_chip::{
    self, RamCore, WalkerModel,
    hardware::{bank_sets::bank_sets, macro_ram::macros_of},
    shared_logarithms,
};
use crate::{
    chip::{link::BYTE_ADDRESS_BITS, tiny_tapeout},
    compiler::{Entry, Target},
    config::{Config, Hardware},
    error::refuse,
    hdl::{Definition, Error},
    isa::{
        AddressMap, CoreSpec, Elements, FixedChip, Instruction, MIN_SIDE_WITH_MACROS, Machine, OnChipRams,
    },
    machine::{
        Cycles, MachineKind, Simulation,
        kind::{Pace, Plan},
    },
    process::RamMacro,
};

/// The most RAM that the host's link can reach. The program's view takes half of the link's addresses, and an element
/// may take up to twice its bytes in the other half.
const MOST_BYTES: usize = 1 << (BYTE_ADDRESS_BITS - 2);
/// How many examples the chip's queue holds, if the config leaves that out. It is few, since RAM on the die is dear.
const USUAL_QUEUE: usize = 4;
/// With two RAMs, the weights and the activations can be read in the same cycle. A third would add many macros.
const USUAL_RAMS: usize = 2;

pub struct Macros;

impl MachineKind for Macros {
    fn plan(&self, hardware: &Hardware) -> Result<Plan> {
        let plan = on_chip::plan(hardware)?;
        let side = plan.lanes.max(plan.rows.next_power_of_two()).max(MIN_SIDE_WITH_MACROS);
        let bytes = hardware.memory_bytes.unwrap_or(MOST_BYTES);
        Ok(Plan { side, bytes, queue: hardware.queue.unwrap_or(USUAL_QUEUE), ..plan })
    }

    fn equip(&self, config: &Config, spec: &mut CoreSpec) -> Result<Machine> {
        /// Fewer squares than this are not cut into more RAMs.
        const FEWEST_SQUARES_TO_SHARE: usize = 16;
        /// Each RAM leaves at least so many squares for the next one.
        const SQUARES_LEFT: usize = 4;
        let count = config.hardware.rams.unwrap_or(USUAL_RAMS);
        // A macro's depth is a power of two, so each RAM but the last is the largest power of two that fits.
        let mut lines = Vec::new();
        let mut lines_left = spec.lines;
        while lines.len() + 1 < count && lines_left >= FEWEST_SQUARES_TO_SHARE * spec.side {
            let taken = 1 << (lines_left - SQUARES_LEFT * spec.side).ilog2();
            lines.push(taken);
            lines_left -= taken;
        }
        lines.push(lines_left);
        Ok(Machine::Macros {
            rams: OnChipRams { lines, packs: spec.can_pack() },
            shared_logarithms: shared_logarithms(&config.hardware, spec)?,
            top: config.tapeout.top.clone(),
        })
    }

    fn is_sized_to_model(&self, hardware: &Hardware) -> bool {
        hardware.memory_bytes.is_none()
    }

    fn check(&self, chip: &FixedChip) -> Result<()> {
        if address_map(chip).bits > BYTE_ADDRESS_BITS {
            refuse!(
                "the host's link cannot reach so much RAM: set hardware.memory_bytes to {MOST_BYTES} or less"
            );
        }
        Ok(())
    }

    fn build(&self, chip: &FixedChip) -> Result<Definition, Error> {
        tiny_tapeout::top(&chip.top_name(), &chip.name, &core::core(chip)?.into())
    }

    fn ram_bits(&self, chip: &FixedChip) -> usize {
        8 * chip.memory_bytes()
    }

    fn macros(&self, chip: &FixedChip) -> Vec<(String, &'static RamMacro)> {
        let chip = &RamCore::new(chip);
        let mut instances = Vec::new();
        for set in bank_sets(chip) {
            let tiling = macros_of(chip).tiling(set.words(), chip.word_bits);
            for bank in 0..chip.side {
                let path = |number| macro_path(bank, &set.name, number);
                instances.extend((0..tiling.count()).map(|number| (path(number), tiling.kind)));
            }
        }
        instances
    }

    fn back_door(&self, chip: &FixedChip) -> Option<String> {
        Some(back_door::back_door(chip))
    }

    fn cycles(&self, chip: &FixedChip, entries: &[Entry], length: usize) -> Cycles {
        // The fetcher reads one word a cycle, and the last word takes a cycle to arrive.
        let fetch_cycles = fetcher::parts(chip) as u64 + 1;
        let mut walker = WalkerModel::default();
        for Entry { instruction, .. } in entries {
            walker.offered += fetch_cycles;
            if let Instruction::Compute(compute) = instruction {
                walker.compute(chip, compute, length);
                // The walker is at work until the cycle in which the last result is written.
                walker.offered = walker.end_of_wait(1) + chip.pipeline().address_latency as u64;
            }
            walker.offered += 1;
        }
        walker.spent(walker.offered)
    }

    fn peak_bytes_per_cycle(&self, chip: &FixedChip) -> f64 {
        on_chip::peak_bytes_per_cycle(chip)
    }

    fn simulation(&self) -> &'static Simulation {
        &Simulation { device: None, has_dram: false, multiply_adds_per_second: 3e6 }
    }

    fn pace(&self) -> Pace {
        Pace { cycles_for_an_issue: 2, most_cycles_for_an_issue: 12, most_cycles_for_an_instruction: 128 }
    }

    fn probes(&self, chip: &FixedChip) -> String {
        on_chip::probes(chip).replace("chip.", "chip.core.")
    }
}

impl Target for Macros {
    fn program_lines(&self, chip: &FixedChip, instructions: usize) -> usize {
        (instructions * fetcher::stride(chip)).div_ceil(chip.side)
    }

    fn address_map(&self, chip: &FixedChip) -> AddressMap {
        address_map(chip)
    }
}

/// The instance path of a macro of one bank of the RAM `set`.
fn macro_path(bank: usize, set: &str, number: usize) -> String {
    format!("core.memory.banks[{bank}].{set}.macro_{number}")
}

/// The host sees the same RAM twice. The lower half of its addresses reaches two bytes of each word, which is how the
/// program is stored. The upper half reaches whole words, for the data.
fn address_map(chip: &FixedChip) -> AddressMap {
    let bytes = chip.word_bytes().next_power_of_two();
    let half = (bytes * chip.side) << chip.line_bits();
    AddressMap {
        program: 0,
        data: half,
        data_bytes: bytes * chip.side * chip.lines,
        bits: (2 * half).ilog2(),
        elements: Elements::Planes { stride: 0, bytes, narrow: 1, wide: 1 },
    }
}
