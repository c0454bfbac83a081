//! From a graph to a program and a memory map. Each node becomes one instruction.

mod aliases;
mod allocate;
mod chain;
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
mod target;

use std::collections::BTreeSet;

use anyhow::Result;

pub use allocate::{Home, MemoryMap, slot_line_of};
pub use fit::check_program;
pub use free_lines::{Footprint, FreeLines};
pub use lower::Lowering;
pub use orient::Orientation;
pub use program::{CAPTURES, Entry, Program, Section, Source, capture};
pub use rams::{Wish, choose as choose_rams};
pub use target::{Sizing, Target};

use crate::{
    config::Config,
    graph::{Graph, Node},
    isa::{AddressMap, Chip},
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
    chip: Chip,
    sizing: Sizing,
    target: &dyn Target,
) -> Result<Program> {
    fit::check_units(config, graph, &chip, sizing == Sizing::Made)?;

    let mut tasks: Vec<Task> = Section::ALL
        .into_iter()
        .flat_map(|section| {
            let nodes = section.nodes(graph).iter().cloned().enumerate();
            nodes.map(move |(index, node)| Task { node, section, source: Source { section, index } })
        })
        .collect();
    let aliases = aliases::find(graph, &chip);
    tasks.retain(|task| !aliases.contains_key(&task.node.out));

    // Both of these may add tensors.
    let mut graph = graph.clone();
    if config.hardware.recompute {
        tasks = recompute::in_blocks(tasks, &mut graph, &chip);
    }
    let tasks = target.prepare(tasks, &mut graph, &chip);
    target.assemble(config, tasks, &Lowering::new(config, &graph, &chip, aliases), sizing)
}

/// For a memory that holds every tensor whole, and the program in its first `program_lines`.
pub fn in_place(
    config: &Config,
    tasks: &[Task],
    lowering: &Lowering,
    sizing: Sizing,
    program_lines: impl Fn(usize) -> usize,
    address_map: impl Fn(&Chip) -> AddressMap,
) -> Result<Program> {
    let (mut chip, exists) = (lowering.chip.clone(), sizing == Sizing::Made);
    let instructions = tasks.len() + program::control_instructions(tasks, &chip);
    fit::check_program(&chip, instructions, exists)?;
    let map = allocate::allocate(tasks, lowering, program_lines(instructions), sizing)?;
    let entries = program::assemble(tasks, lowering, &map)?;

    if sizing == Sizing::ToModel && map.lines <= chip.lines {
        chip = chip.resized(&map.rams, config.hardware.instructions.unwrap_or(instructions))?;
    }
    fit::check_memory(config, &chip, map.lines, exists)?;
    Ok(Program::new(address_map(&chip), chip, entries, map))
}

/// The names of the results whose points are further from their operands' than the chip can shift.
pub fn too_fine(config: &Config, graph: &Graph, chip: &Chip) -> BTreeSet<String> {
    let lowering = Lowering::new(config, graph, chip, Default::default());
    graph.nodes().filter(|node| !lowering.can_align(node)).map(|node| graph[node.out].name.clone()).collect()
}
