//! On-chip RAM: a pipeline that seldom waits for memory, behind a Wishbone port.

pub(super) mod cycles;
pub(super) mod hardware;
pub(super) mod macros;
pub(super) mod probes;
mod regions;
mod schedule;
mod split;

use anyhow::Result;

pub(super) use self::schedule::hide_latency;
use super::{Cycles, MachineKind, Simulation, kind::Plan};
use crate::{
    compiler::{Entry, Lowering, Target, Task},
    config::{Config, Hardware},
    error::refuse,
    graph::Node,
    hdl::{Definition, Error},
    isa::{AddressMap, Chip, CoreSpec, MAX_SIDE, MOST_RAMS, Machine, OnChipRams, RamPorts},
};

pub struct Sram;

impl MachineKind for Sram {
    fn plan(&self, hardware: &Hardware) -> Result<Plan> {
        if hardware.compact {
            refuse!("hardware.compact is for a PSRAM chip: leave it out");
        }
        let multipliers = hardware.multipliers;
        let widest = match multipliers {
            // Two rows that fold keep as busy as one, on half the write-back.
            8 | 16 => multipliers / 2,
            ..=128 => 16,
            129..=1024 => 32,
            _ => 64,
        };
        let lanes = hardware.lanes.unwrap_or(widest.min(1 << multipliers.trailing_zeros().min(6)));
        let rows = multipliers / lanes.max(1);
        if !lanes.is_power_of_two() || rows * lanes != multipliers || rows == 0 || rows.max(lanes) > MAX_SIDE
        {
            refuse!(
                "{multipliers} multipliers make no array with {lanes} lanes: hardware.lanes must be a power of two \
             that divides hardware.multipliers, and there are at most {MAX_SIDE} lanes and {MAX_SIDE} rows"
            );
        }
        Ok(Plan {
            rows,
            lanes,
            side: lanes.max(rows.next_power_of_two()).max(4),
            bytes: hardware.memory_bytes.unwrap_or(hardware.memory.most_bytes()),
            queue: hardware.queue.unwrap_or(32),
        })
    }

    fn equip(&self, config: &Config, spec: &mut CoreSpec) -> Result<Machine> {
        let hardware = &config.hardware;
        let shared_logarithms = shared_logarithms(hardware, spec)?;
        let lines =
            share_lines(spec, hardware.rams.unwrap_or(if hardware.single_port { 1 } else { MOST_RAMS }));
        // The RAM that feeds a folded array cannot feed a taller array's rows, so such an array needs all three.
        let folds = spec.can_fold()
            && lines[0].is_multiple_of(2 * spec.side)
            && (spec.rows == 2 || lines.len() == MOST_RAMS);
        let ports = if hardware.single_port { RamPorts::Single } else { RamPorts::Dual { folds } };
        Ok(Machine::Sram { rams: OnChipRams { lines, packs: spec.can_pack() }, ports, shared_logarithms })
    }

    fn is_sized_to_model(&self, hardware: &Hardware) -> bool {
        hardware.memory_bytes.is_none()
    }

    fn check(&self, chip: &Chip) -> Result<()> {
        let most = chip.bytes_of(AddressMap::MOST_WORDS / chip.side);
        if chip.memory_bytes() > most {
            refuse!(
                "hardware.memory_bytes must be at most {most} for on-chip RAM of {}-bit words",
                chip.word_bits
            );
        }
        Ok(())
    }

    fn lowest_clock_mhz(&self, _: &Chip) -> f64 {
        0.0
    }

    fn build(&self, chip: &Chip) -> Result<Definition, Error> {
        hardware::top(chip)
    }

    /// The data and the program.
    fn ram_bits(&self, chip: &Chip) -> usize {
        8 * chip.memory_bytes() + chip.instructions * chip.encoding().bits() as usize
    }

    fn cycles(&self, chip: &Chip, entries: &[Entry], length: usize) -> Cycles {
        cycles::cycles(chip, entries, length)
    }

    /// It gives two factors and an addend, and takes a result.
    fn peak_bytes_per_cycle(&self, chip: &Chip) -> f64 {
        let (factors, words) = (chip.rows.max(chip.lanes) + chip.lanes, 2 * chip.lanes);
        (factors * chip.operand_bits as usize + words * chip.word_bits as usize) as f64 / 8.0
    }

    fn simulation(&self) -> &'static Simulation {
        &Simulation {
            device: None,
            cycles_for_an_issue: 1,
            most_cycles_for_an_issue: 12,
            most_cycles_for_an_instruction: 64,
            multiply_adds_per_second: 1.5e7,
        }
    }

    fn probes(&self, chip: &Chip) -> String {
        probes::probes(chip)
    }
}

/// The number of logarithm units of a chip that reads on-chip RAM, if it has fewer than lanes.
pub(super) fn shared_logarithms(hardware: &Hardware, spec: &CoreSpec) -> Result<Option<usize>> {
    /// Without Adam a step takes only a few logarithms for each position, so one unit serves this many lanes.
    const LANES_A_LOGARITHM: usize = 8;
    // Adam takes a logarithm of every weight's variance.
    let usual =
        if spec.adam_factor_bits.is_some() { spec.lanes } else { spec.lanes.div_ceil(LANES_A_LOGARITHM) };
    let logarithms = hardware.logarithms.unwrap_or(usual);
    if !logarithms.is_power_of_two() || logarithms > spec.lanes {
        refuse!("hardware.logarithms must be a power of two up to the {} lanes: try {usual}", spec.lanes);
    }
    Ok(Some(logarithms).filter(|&count| count < spec.lanes))
}

/// The lines of up to `count` RAMs. The first, which the weights go to, gets half, and the second a quarter.
/// The last gets what is left.
fn share_lines(spec: &CoreSpec, count: usize) -> Vec<usize> {
    /// A memory with fewer squares stays in one piece, since a quarter of it would hold next to nothing.
    const FEWEST_SQUARES_TO_SHARE: usize = 16;
    let count = if spec.lines >= FEWEST_SQUARES_TO_SHARE * spec.side { count } else { 1 };
    // Each is whole pairs of squares, which a folded array reads together.
    let shares = [spec.lines / 2, spec.lines / 4].map(|lines| lines.next_multiple_of(2 * spec.side));
    let mut lines = Vec::from_iter(shares.into_iter().take(count - 1));
    lines.push(spec.lines - lines.iter().sum::<usize>());
    lines
}

pub(super) fn without_padding(tasks: Vec<Task>, lowering: &Lowering) -> Vec<Task> {
    let cycles = |node: &Node| lowering.cycles(node);
    tasks.into_iter().flat_map(|task| split::avoid_padding(task, lowering.chip.lanes, &cycles)).collect()
}

impl Target for Sram {
    fn address_map(&self, chip: &Chip) -> Option<AddressMap> {
        Some(regions::address_map(chip))
    }
}
