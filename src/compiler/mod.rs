//! The parts of the compiler that every kind of fixed-point machine shares. They turn a graph into a program and a memory map.
//!
//! `machine/passes.rs` lists the passes in their order.
//!
//! A *machine* is a family of chips that share a kind of memory, and so the hardware that reads and writes
//! it. The graph describes one training step, and
//! each of its *nodes* computes one matrix of results.

mod aliases;
mod allocate;
mod chain;
mod check;
mod dependence;
mod fit;
mod free_lines;
mod generation;
mod listing;
mod lower;
mod orient;
mod program;
mod rams;
mod recompute;
mod slot;
mod target;

use std::collections::BTreeSet;

pub use aliases::find_aliases;
pub use allocate::{MemoryMap, allocate};
pub use chain::chain;
#[cfg(test)]
pub use check::Rule;
pub use check::check;
pub use fit::{check_program, check_units, size_memories};
pub use lower::Lowering;
pub use program::{Entry, FixedProgram, NodeId, Section, assemble, instruction_count};
pub use recompute::recompute_scores;
pub use slot::{FurtherInput, SlotField, UsedField, further_inputs, slot_columns, slot_line_of};
pub use target::{Sizing, Target};

use crate::{
    config::Config,
    graph::{Graph, Node},
    isa::FixedChip,
};

/// A node to compile. Passes may make several tasks of one node of the graph, each for a part of its result.
#[derive(Clone, Debug)]
pub struct Task {
    pub node: Node,
    /// The part of the step that the task runs in. Attention scores that are recomputed run in their reader's
    /// section, and not in that of their `source`.
    pub section: Section,
    pub source: NodeId,
}

impl Task {
    /// One task for each node of the graph, in the graph's order.
    pub fn all(graph: &Graph) -> Vec<Self> {
        let of_section = |section: Section| {
            let nodes = section.nodes(graph).iter().cloned().enumerate();
            nodes.map(move |(index, node)| Self { node, section, source: NodeId { section, index } })
        };
        Section::ALL.into_iter().flat_map(of_section).collect()
    }
}

/// The names of the results whose binary points are further from their operands' than the chip can shift.
pub fn too_fine(config: &Config, graph: &Graph, chip: &FixedChip) -> BTreeSet<String> {
    let lowering = Lowering::new(config, graph, chip, Default::default());
    graph.nodes().filter(|node| !lowering.can_align(node)).map(|node| graph[node.out].name.clone()).collect()
}
