//! From a graph to a program and a memory map. Each node becomes one instruction.

mod allocate;
mod dependence;
mod fit;
mod listing;
mod lower;
mod orient;
mod program;
mod recompute;
mod target;

use std::collections::BTreeSet;

use anyhow::Result;

pub use allocate::slot_line_of;
pub use dependence::{must_precede, reads_from};
pub use lower::Lowering;
pub use orient::issue_cycles;
pub use program::{Entry, Program, Section, Source};
pub use target::{Sizing, Target};

use crate::{
    config::{Config, DataFormat},
    graph::{Graph, Node},
    isa::Chip,
};

/// A node to compile. Recomputation and splitting make several of one node of the graph, each for part of its result.
#[derive(Clone, Debug)]
pub struct Task {
    pub node: Node,
    /// The section that it runs in, which for recomputed scores is not their source's.
    pub section: Section,
    pub source: Source,
}

pub fn compile(
    config: &Config,
    graph: &Graph,
    mut chip: Chip,
    sizing: Sizing,
    target: &dyn Target,
) -> Result<Program> {
    let exists = sizing == Sizing::Made;
    fit::check_units(config, graph, &chip, exists)?;

    let mut tasks: Vec<Task> = Section::ALL
        .into_iter()
        .flat_map(|section| {
            let nodes = section.nodes(graph).iter().cloned().enumerate();
            nodes.map(move |(index, node)| Task { node, section, source: Source { section, index } })
        })
        .collect();
    let aliases = target.aliases(config, graph, &chip);
    tasks.retain(|task| !aliases.iter().any(|&(copy, _)| copy == task.node.out));

    // Recomputation adds tensors.
    let mut graph = graph.clone();
    if config.hardware.recompute {
        tasks = recompute::in_blocks(tasks, &mut graph, &chip);
    }
    let typical_length = match config.data.format {
        DataFormat::Lines => config.model.context.div_ceil(2),
        DataFormat::Stream => config.model.context,
    };
    let lowering = Lowering::new(config, &graph, &chip, typical_length);
    let tasks = target.arrange(tasks, &lowering);
    let instructions = tasks.len() + program::CONTROL_INSTRUCTIONS;
    fit::check_program(&chip, instructions, exists)?;
    let map = allocate::allocate(&graph, &tasks, &aliases, &chip, target.program_lines(&chip, instructions))?;
    let entries = program::assemble(&tasks, &lowering, &map)?;

    if sizing == Sizing::ToModel && map.lines <= chip.lines {
        chip.lines = map.lines.max(4 * chip.side);
        chip.instructions = config.hardware.instructions.unwrap_or(instructions);
    }
    fit::check_memory(config, &chip, map.lines, exists)?;
    Ok(Program::new(target.address_map(&chip), chip, entries, map))
}

/// The names of the results whose points are further from their operands' than the chip can shift.
pub fn too_fine(config: &Config, graph: &Graph, chip: &Chip) -> BTreeSet<String> {
    let lowering = Lowering::new(config, graph, chip, 1);
    graph.nodes().filter(|node| !lowering.can_align(node)).map(|node| graph[node.out].name.clone()).collect()
}
