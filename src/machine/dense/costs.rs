//! What a whole training step costs on dense cores, in the terms that every kind of chip reports.
//!
//! Several cores take a step's examples in turns. Each *lags* behind the one before, since it adds to a gradient only
//! after that one has.

use std::collections::BTreeMap;

use super::{
    DenseEntry, DenseProgram, Part,
    cycles::{Conditions, DenseCycles, cycles},
    durations::CONTROL_CYCLES,
};
use crate::{isa::dense::Unit, machine::Cycles};

/// An assumption: 20 pJ a bit, which is about what DDR3 takes with its bus.
pub const DRAM_NANOJOULES_A_BYTE: f64 = 0.16;
/// A core passes over another's example with `BeginExample`, a jump and `EndExample`.
const CONTROLS_TO_PASS_OVER: usize = 3;

/// How the cores reach the system's memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Buses {
    OneEach,
    /// The cores that have work get equal shares of one bus.
    OneShared,
}

/// The time that something takes, and what all cores together do in it.
#[derive(Clone, Copy, Default)]
struct Cost {
    elapsed: f64,
    work: Cycles,
}

#[derive(Clone, Copy)]
struct ExampleCost {
    work: Cycles,
    /// The least time from the end of the example before to the end of this one.
    lag: f64,
}

impl DenseProgram {
    /// The mean cycles of a step. `lengths` has the tokens of each example of some steps, `batch` to a step.
    pub fn mean_step_cycles(&self, lengths: &[usize], batch: usize, buses: Buses) -> Cycles {
        let conditions = |length, working_cores| {
            let bus_sharers = if buses == Buses::OneShared { working_cores } else { 1 };
            Conditions { length, bus_sharers, previous_stores: &[] }
        };
        let mut step = Cost::default();
        for phase in [Part::Prologue, Part::Epilogue].into_iter().flat_map(|part| self.phases(part)) {
            step.add(self.phase_cost(phase, conditions(1, self.cores)), 1.0);
        }
        let mut known = BTreeMap::new();
        let batches = lengths.chunks(batch);
        let weight = 1.0 / batches.len() as f64;
        for lengths in batches {
            let examples = lengths.iter().map(|&length| {
                *known
                    .entry(length)
                    .or_insert_with(|| self.example_cost(conditions(length, self.cores.min(batch))))
            });
            step.add(self.batch_cost(examples), weight);
        }
        // The time in which a core waits for the others counts as latency.
        let Cycles { arithmetic, memory, .. } = step.work * (1.0 / self.cores as f64);
        Cycles { arithmetic, memory, latency: step.elapsed - arithmetic - memory, ..step.work }
    }

    /// The cores run their shares side by side. What lies between the shares is every core's to run.
    fn phase_cost(&self, phase: &[DenseEntry], conditions: Conditions) -> Cost {
        let mut cost = Cost::default();
        let mut longest_share: f64 = 0.0;
        for entries in phase.chunk_by(|one, next| one.core == next.core) {
            let work = by_cause(&cycles(&self.core, entries, conditions));
            match entries[0].core {
                Some(_) => longest_share = longest_share.max(work.total()),
                None => cost.elapsed += work.total(),
            }
            cost.work = cost.work + work;
        }
        Cost { elapsed: cost.elapsed + longest_share, ..cost }
    }

    fn example_cost(&self, conditions: Conditions) -> ExampleCost {
        let entries = self.part(Part::Example);
        let first = cycles(&self.core, entries, conditions);
        let mut lag = 0;
        if self.cores > 1 {
            let second =
                cycles(&self.core, entries, Conditions { previous_stores: &first.stores, ..conditions });
            lag = second.total.saturating_sub(first.total);
        }
        ExampleCost { work: by_cause(&first), lag: lag as f64 }
    }

    fn batch_cost(&self, examples: impl Iterator<Item = ExampleCost>) -> Cost {
        let passing_over = ((self.cores - 1) * CONTROLS_TO_PASS_OVER * CONTROL_CYCLES) as f64;
        let mut free_at = vec![0.0; self.cores];
        let mut cost = Cost::default();
        for (example, core) in examples.zip((0..self.cores).cycle()) {
            cost.elapsed = (free_at[core] + example.work.total()).max(cost.elapsed + example.lag);
            cost.work = cost.work + example.work;
            free_at[core] = cost.elapsed + passing_over;
        }
        cost
    }
}

impl Cost {
    fn add(&mut self, other: Self, weight: f64) {
        self.elapsed += other.elapsed * weight;
        self.work = self.work + other.work * weight;
    }
}

/// The busier of the matrix unit and the vector unit counts as the arithmetic. The rest of the time it waits: for
/// memory as often as the bus is busy, and otherwise for results.
fn by_cause(&DenseCycles { total, busy, bus_bytes, .. }: &DenseCycles) -> Cycles {
    let busier = |one: Unit, other: Unit| busy[one as usize].max(busy[other as usize]).min(total) as f64;
    let arithmetic = busier(Unit::Matrix, Unit::Vector);
    let waits = total as f64 - arithmetic;
    let memory = waits * busier(Unit::Load, Unit::Store) / total.max(1) as f64;
    Cycles { arithmetic, memory, latency: waits - memory, bus_bytes: bus_bytes as f64 }
}
