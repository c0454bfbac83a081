//! The work and the traffic of a dense core's instructions, each of which is an *entry* of the program.

use super::{EntryWork, Profile};
use crate::{
    graph::{Axis, Node},
    isa::dense::{INSTRUCTION_BYTES, Multiply, Operation},
    machine::dense::{DenseProgram, Part},
};

impl Profile {
    pub(super) fn dense_work(&self, program: &DenseProgram, position: usize) -> EntryWork {
        let entry = &program.entries[position];
        let in_all_steps = |count: &dyn Fn(usize) -> u64| match entry.part {
            Part::Prologue | Part::Epilogue => self.steps * count(1),
            Part::Example => self.over_examples(count),
            Part::Start | Part::Forward | Part::Newest => 0,
        };
        let operation = &entry.command.operation;
        let multiply_adds = |length| match (operation, entry.source) {
            (Operation::Multiply(multiply), Some(source)) => {
                multiply_adds(multiply, source.node(&program.graph), length)
            }
            _ => 0,
        };
        let bytes = |length| match operation {
            Operation::Load(transfer) | Operation::Store(transfer) => {
                (INSTRUCTION_BYTES + transfer.bus_bytes(length)) as u64
            }
            _ => INSTRUCTION_BYTES as u64,
        };
        EntryWork {
            source: entry.source,
            multiply_adds: in_all_steps(&multiply_adds),
            bytes: in_all_steps(&bytes),
        }
    }
}

/// The multiply-adds of a piece of `node` that its causal mask keeps, for an example of `length` tokens.
fn multiply_adds(multiply: &Multiply, node: &Node, length: usize) -> u64 {
    let indices = |axis| {
        let extent = match axis {
            Axis::Row => multiply.rows,
            Axis::Column => multiply.columns,
            Axis::Depth => multiply.depth,
        };
        extent.start..extent.start + extent.turns(length)
    };
    let all: usize = [Axis::Row, Axis::Column, Axis::Depth].map(|axis| indices(axis).len()).iter().product();
    let Some(causal) = node.causal.filter(|_| all > 0) else { return all as u64 };
    let keys = indices(causal.key);
    let queries = indices(causal.query);
    let kept_pairs: usize = queries.clone().map(|query| (keys.start..keys.end.min(query + 1)).len()).sum();
    (all / (keys.len() * queries.len()) * kept_pairs) as u64
}
