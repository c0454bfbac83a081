//! On-chip RAM: a pipeline that seldom waits for memory, behind a Wishbone port.

pub(super) mod cycles;
pub(super) mod hardware;
pub(super) mod macros;
pub(super) mod probes;
mod regions;
mod schedule;
mod split;

use anyhow::Result;

use super::{
    Cycles, MemoryKind, Simulation,
    kind::{MAX_SIDE, Plan},
};
use crate::{
    compiler::{Entry, Lowering, Program, Sizing, Target, Task, in_place},
    config::{Config, Hardware},
    error::refuse,
    graph::Node,
    hdl::{Definition, Error},
    isa::{AddressMap, Chip, Encoding, Link, MOST_RAMS, Options, Pipeline},
};

pub struct Sram;

fn can_fold(chip: &Chip) -> bool {
    chip.rows > 1 && chip.rows.is_power_of_two() && chip.lanes == chip.side && !chip.single_port
}

fn can_pack(chip: &Chip) -> bool {
    chip.word_bits.is_multiple_of(2) && chip.operand_bits <= chip.half_bits()
}

impl MemoryKind for Sram {
    fn options(&self) -> Options {
        Options {
            link: Link::Wishbone,
            pipeline: Pipeline::FROM_RAM,
            overlaps_instructions: true,
            chains_instructions: true,
            looks_up: true,
            keeps_keys: true,
            refills: true,
            transfers: false,
            has_program_in_data: false,
            has_macros: false,
            gates_idle_logic: true,
            pipelines_logarithm: true,
            resumes_sums: false,
            drains_rows: true,
            skips_masked: true,
            has_planes: false,
            has_aids: false,
            saturation_bits: 32,
        }
    }

    fn plan(&self, hardware: &Hardware) -> Result<Plan> {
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

    fn equip(&self, hardware: &Hardware, chip: &mut Chip) -> Result<()> {
        if hardware.compact {
            refuse!("hardware.compact is for a PSRAM chip: leave it out");
        }
        // Adam takes a logarithm of every weight's variance. Otherwise there are a few for each position.
        let usual = if chip.adam_factor_bits.is_some() { chip.lanes } else { chip.lanes.div_ceil(8) };
        let logarithms = hardware.logarithms.unwrap_or(usual);
        if !logarithms.is_power_of_two() || logarithms > chip.lanes {
            refuse!("hardware.logarithms must be a power of two up to the {} lanes: try {usual}", chip.lanes);
        }
        chip.shared_logarithms = Some(logarithms).filter(|&count| count < chip.lanes);
        chip.single_port = hardware.single_port;
        chip.folds = can_fold(chip);
        chip.packs = can_pack(chip);
        // The first RAM, which the weights go to, gets half.
        let others = hardware.rams.unwrap_or(if hardware.single_port { 1 } else { MOST_RAMS }) - 1;
        let square_pair = 2 * chip.side;
        let first = (chip.lines / 2).next_multiple_of(square_pair);
        let second = (chip.lines / 4).next_multiple_of(square_pair);
        chip.rams = [first, second]
            .into_iter()
            .take(if chip.lines >= 8 * square_pair { others } else { 0 })
            .collect();
        chip.rams.push(chip.lines - chip.rams.iter().sum::<usize>());
        chip.folds &=
            chip.rams[0].is_multiple_of(square_pair) && (chip.rows == 2 || chip.rams.len() == MOST_RAMS);
        Ok(())
    }

    fn is_sized_to_model(&self, hardware: &Hardware) -> bool {
        hardware.memory_bytes.is_none()
    }

    fn feeds(&self, chip: &Chip) -> bool {
        if chip.streams || chip.compact {
            return false;
        }
        let Some((_, whole_squares)) = chip.rams.split_last() else {
            return false;
        };
        chip.bus_bits.is_some() == chip.options.transfers
            && chip.rams.len() <= MOST_RAMS
            && chip.rams.iter().all(|lines| (2 * chip.side..=chip.lines).contains(lines))
            && chip.rams.iter().sum::<usize>() == chip.lines
            && whole_squares.iter().all(|lines| lines.is_multiple_of(chip.side))
            && (!chip.folds || can_fold(chip) && chip.rams[0].is_multiple_of(2 * chip.side))
            && (!chip.packs || can_pack(chip))
            && chip.shared_logarithms.is_none_or(|count| count.is_power_of_two() && count < chip.lanes)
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
        8 * chip.memory_bytes() + chip.instructions * Encoding::new(chip).bits() as usize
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

/// Cuts and orders the tasks to keep the array and its pipeline full.
pub(super) fn arrange(tasks: Vec<Task>, lowering: &Lowering) -> Vec<Task> {
    schedule::hide_latency(without_padding(tasks, lowering), lowering)
}

pub(super) fn without_padding(tasks: Vec<Task>, lowering: &Lowering) -> Vec<Task> {
    let cycles = |node: &Node| lowering.cycles(node);
    tasks.into_iter().flat_map(|task| split::avoid_padding(task, lowering.chip.lanes, &cycles)).collect()
}

impl Target for Sram {
    /// The program has a RAM of its own.
    fn assemble(
        &self,
        config: &Config,
        tasks: Vec<Task>,
        lowering: &Lowering,
        sizing: Sizing,
    ) -> Result<Program> {
        in_place(config, &arrange(tasks, lowering), lowering, sizing, |_| 0, regions::address_map)
    }
}
