//! On-chip RAM: a pipeline that never waits for memory, behind a Wishbone port.

mod cycles;
mod hardware;
mod probes;
mod regions;
mod schedule;
mod split;

use anyhow::Result;

use super::{
    Cycles, MemoryKind, Simulation,
    kind::{MAX_SIDE, Plan},
};
use crate::{
    compiler::{Entry, Lowering, Target, Task},
    config::{Config, Hardware},
    error::refuse,
    graph::{Graph, Node, TensorId},
    hdl::{Definition, Error},
    isa::{AddressMap, Chip, Encoding, Link, Options},
};

pub struct Sram;

impl MemoryKind for Sram {
    fn options(&self) -> Options {
        Options {
            link: Link::Wishbone,
            read_latency: 2,
            accumulate_latency: 4,
            overlaps_instructions: true,
            gates_idle_logic: true,
            pipelines_logarithm: true,
            resumes_sums: false,
            drains_rows: true,
            skips_masked: true,
            has_planes: false,
            saturation_bits: 32,
        }
    }

    fn plan(&self, hardware: &Hardware) -> Result<Plan> {
        let multipliers = hardware.multipliers;
        let widest = match multipliers {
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

    fn is_sized_to_model(&self, hardware: &Hardware) -> bool {
        hardware.memory_bytes.is_none()
    }

    fn feeds(&self, _: &Chip) -> bool {
        true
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

    /// The program, and a copy of the data for each of three read ports.
    fn ram_bits(&self, chip: &Chip) -> usize {
        3 * 8 * chip.memory_bytes() + chip.instructions * Encoding::new(chip).bits() as usize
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
            most_cycles_for_an_issue: 4,
            most_cycles_for_an_instruction: 64,
            multiply_adds_per_second: 1.5e7,
        }
    }

    fn probes(&self, chip: &Chip, sources: &[(String, String)]) -> String {
        probes::probes(chip, sources)
    }
}

impl Target for Sram {
    fn address_map(&self, chip: &Chip) -> AddressMap {
        regions::address_map(chip)
    }

    /// The program has a RAM of its own.
    fn program_lines(&self, _: &Chip, _: usize) -> usize {
        0
    }

    fn aliases(&self, _: &Config, _: &Graph, _: &Chip) -> Vec<(TensorId, TensorId)> {
        Vec::new()
    }

    fn arrange(&self, tasks: Vec<Task>, lowering: &Lowering) -> Vec<Task> {
        let cycles = |node: &Node| lowering.cycles(node);
        let parts =
            tasks.into_iter().flat_map(|task| split::avoid_padding(task, lowering.chip.lanes, &cycles));
        schedule::hide_latency(parts.collect(), cycles)
    }
}
