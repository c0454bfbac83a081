//! The cycle model: it follows each instruction through the sequencer, its queue, its waits and its unit.

use super::{
    DenseProgram, Part,
    durations::{Timing, transfer_bytes},
};
use crate::isa::dense::{DenseCore, INSTRUCTION_BYTES, Operation, Unit};

#[derive(Clone, Copy, Debug, Default)]
pub struct DenseCycles {
    pub total: u64,
    /// The cycles in which each unit works.
    pub busy: [u64; Unit::ALL.len()],
    pub bus_bytes: u64,
}

/// The cycles of one part of a program, for an example of `length` tokens.
pub fn cycles(program: &DenseProgram, part: Part, length: usize) -> DenseCycles {
    let core = &program.core;
    let mut cycles = DenseCycles::default();
    let mut starts: [Vec<u64>; 4] = Default::default();
    let mut finishes: [Vec<u64>; 4] = Default::default();
    let mut free_at = [0; 4];
    let mut dispatched = 0;
    let fetch = (INSTRUCTION_BYTES / core.bus_bytes()) as u64;
    for entry in program.part(part) {
        let operation = &entry.command.operation;
        let timing = Timing::of(core, operation, length);
        dispatched += fetch.max(8);
        free_at[0] += fetch;
        cycles.bus_bytes += INSTRUCTION_BYTES as u64;
        let Some(unit) = operation.unit() else {
            dispatched = dispatched.max(cycles.total) + timing.busy;
            cycles.total = dispatched;
            continue;
        };
        let unit = unit as usize;
        let back = |times: &Vec<u64>, count: usize| {
            times.len().checked_sub(count + 1).map_or(0, |index| times[index])
        };
        dispatched = dispatched.max(back(&starts[unit], DenseCore::QUEUE_LENGTH - 1));
        let waited =
            finishes.iter().zip(entry.command.waits.0).map(|(times, count)| back(times, count.into()));
        let start = waited.fold(dispatched.max(free_at[unit]), u64::max);
        free_at[unit] = start + timing.busy;
        let finish = (free_at[unit] + timing.latency).max(back(&finishes[unit], 0));
        starts[unit].push(start);
        finishes[unit].push(finish);
        cycles.total = cycles.total.max(finish);
        cycles.busy[unit] += timing.busy;
        if let Operation::Load(transfer) | Operation::Store(transfer) = operation {
            cycles.bus_bytes += transfer_bytes(transfer, length) as u64;
        }
    }
    cycles
}
