//! The machine that keeps its program and all of its data in on-chip RAM, behind a Wishbone port.
//!
//! A *line* is the `side` elements that memory gives in one access, and a *square* is `side` consecutive lines. The
//! *array* is the multipliers, and `a` is the factor that it reads one element of for each row. It *folds* if it can
//! use its first two rows as one row of twice the length.

mod schedule;
mod top;

use anyhow::Result;

pub(super) use self::schedule::hide_latency;
use super::{
    Cycles, MachineKind, Simulation,
    kind::{Pace, Plan},
    on_chip,
};
use crate::{
    compiler::{Entry, Target},
    config::{Config, Hardware},
    error::refuse,
    hdl::{Definition, Error},
    isa::{AddressMap, CoreSpec, FixedChip, MOST_RAMS, Machine, OnChipRams, RamPorts},
};

pub struct Sram;

impl MachineKind for Sram {
    fn plan(&self, hardware: &Hardware) -> Result<Plan> {
        on_chip::plan(hardware)
    }

    fn equip(&self, config: &Config, spec: &mut CoreSpec) -> Result<Machine> {
        let hardware = &config.hardware;
        let shared_logarithms = on_chip::shared_logarithms(hardware, spec)?;
        let lines =
            share_lines(spec, hardware.rams.unwrap_or(if hardware.single_port { 1 } else { MOST_RAMS }));
        // With more than two rows, one read of `a` may cross squares, which the first RAM cannot serve if the array
        // folds. Such an array folds only if it has two other RAMs for `a`.
        let folds = spec.can_fold()
            && lines[0].is_multiple_of(2 * spec.side)
            && (spec.rows == 2 || lines.len() == MOST_RAMS);
        let ports = if hardware.single_port { RamPorts::Single } else { RamPorts::Dual { folds } };
        Ok(Machine::Sram { rams: OnChipRams { lines, packs: spec.can_pack() }, ports, shared_logarithms })
    }

    fn is_sized_to_model(&self, hardware: &Hardware) -> bool {
        hardware.memory_bytes.is_none()
    }

    fn check(&self, chip: &FixedChip) -> Result<()> {
        let most = chip.bytes_of(AddressMap::MOST_WORDS / chip.side);
        if chip.memory_bytes() > most {
            refuse!(
                "hardware.memory_bytes must be at most {most} for on-chip RAM of {}-bit words",
                chip.word_bits
            );
        }
        Ok(())
    }

    fn build(&self, chip: &FixedChip) -> Result<Definition, Error> {
        top::top(chip)
    }

    /// The data's RAM and the program's.
    fn ram_bits(&self, chip: &FixedChip) -> usize {
        8 * chip.memory_bytes() + chip.instructions * chip.encoding().bits() as usize
    }

    fn cycles(&self, chip: &FixedChip, entries: &[Entry], length: usize) -> Cycles {
        on_chip::cycles::cycles(chip, entries, length)
    }

    fn peak_bytes_per_cycle(&self, chip: &FixedChip) -> f64 {
        on_chip::peak_bytes_per_cycle(chip)
    }

    fn simulation(&self) -> &'static Simulation {
        &Simulation { device: None, has_dram: false, multiply_adds_per_second: 1.5e7 }
    }

    fn pace(&self) -> Pace {
        Pace { cycles_for_an_issue: 1, most_cycles_for_an_issue: 12, most_cycles_for_an_instruction: 64 }
    }

    fn probes(&self, chip: &FixedChip) -> String {
        on_chip::probes(chip)
    }
}

/// The lines of up to `count` RAMs. The first, which the weights go to, gets half, and the second a quarter.
/// The last gets what is left.
fn share_lines(spec: &CoreSpec, count: usize) -> Vec<usize> {
    /// A memory with fewer squares stays in one piece, since a quarter of it would hold next to nothing.
    const FEWEST_SQUARES_TO_SHARE: usize = 16;
    let count = if spec.lines >= FEWEST_SQUARES_TO_SHARE * spec.side { count } else { 1 };
    // A folded array reads two squares together, so each RAM has whole pairs of them.
    let shares = [spec.lines / 2, spec.lines / 4].map(|lines| lines.next_multiple_of(2 * spec.side));
    let mut lines = Vec::from_iter(shares.into_iter().take(count - 1));
    lines.push(spec.lines - lines.iter().sum::<usize>());
    lines
}

impl Target for Sram {
    fn address_map(&self, chip: &FixedChip) -> AddressMap {
        on_chip::regions::address_map(chip)
    }
}
