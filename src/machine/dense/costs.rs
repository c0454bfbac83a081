//! What a whole training step costs on a dense core, in the terms that every kind of chip reports.

use super::{DenseCycles, DenseProgram, Part, cycles};
use crate::{isa::dense::Unit, machine::Cycles};

/// An assumption: 20 pJ a bit, which is about what DDR3 takes with its bus.
pub const DRAM_NANOJOULES_A_BYTE: f64 = 0.16;

impl DenseProgram {
    /// The cycles of a step of `batch` examples, each of `length` tokens.
    pub fn step_cycles(&self, length: usize, batch: usize) -> Cycles {
        let part = |part| by_cause(cycles(self, part, length));
        part(Part::Prologue) + part(Part::Example) * batch as f64 + part(Part::Epilogue)
    }
}

/// The busier of the matrix unit and the vector unit counts as the arithmetic. The rest of the time it waits: for
/// memory as often as the bus is busy, and otherwise for results.
fn by_cause(DenseCycles { total, busy, bus_bytes, .. }: DenseCycles) -> Cycles {
    let busier = |one: Unit, other: Unit| busy[one as usize].max(busy[other as usize]).min(total) as f64;
    let arithmetic = busier(Unit::Matrix, Unit::Vector);
    let waits = total as f64 - arithmetic;
    let memory = waits * busier(Unit::Load, Unit::Store) / total.max(1) as f64;
    Cycles { arithmetic, memory, latency: waits - memory, bus_bytes: bus_bytes as f64 }
}
