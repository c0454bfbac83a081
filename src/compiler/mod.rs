//! From a graph to a program and a memory map. Each node becomes one instruction.

mod allocate;
mod fit;
mod layout;
mod listing;
mod lower;
mod orient;
mod program;
mod recompute;
mod schedule;
mod split;
#[cfg(test)]
mod tests;
mod transfer;

use std::collections::BTreeSet;

use anyhow::Result;

pub use layout::Layout;
pub use orient::issue_cycles;
pub use program::{Entry, Program, Section, Source};
pub use transfer::Slot;

use crate::{
    config::{Config, DataFormat, Hardware, Memory, Numerics},
    graph::{Graph, Node, TensorId},
    isa::Chip,
};

/// A node to compile. Recomputation and splitting make several of one node of the graph, each for part of its result.
#[derive(Clone, Debug)]
struct Task {
    node: Node,
    /// The section that it runs in, which for recomputed scores is not their source's.
    section: Section,
    source: Source,
}

/// Compiles for `existing`, or else for the chip that the config describes.
pub fn compile(config: &Config, graph: &Graph, existing: Option<&Chip>) -> Result<Program> {
    let mut chip = existing.map_or_else(|| Chip::new(config), |chip| Ok(chip.clone()))?;
    fit::check_units(config, graph, &chip, existing.is_some())?;

    let mut tasks: Vec<Task> = Section::ALL
        .into_iter()
        .flat_map(|section| {
            let nodes = section.nodes(graph).iter().cloned().enumerate();
            nodes.map(move |(index, node)| Task { node, section, source: Source { section, index } })
        })
        .collect();
    let aliases = find_aliases(config, graph, &chip);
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
    let lowering = lower::Lowering::new(config, &graph, &chip, typical_length);
    if chip.memory == Memory::Sram {
        let cycles = |node: &Node| lowering.cycles(node);
        tasks = tasks.into_iter().flat_map(|task| split::avoid_padding(task, chip.lanes, &cycles)).collect();
        tasks = schedule::hide_latency(tasks, cycles);
    }
    let instructions = tasks.len() + program::CONTROL_INSTRUCTIONS;
    fit::check_program(&chip, instructions, existing.is_some())?;
    let map = allocate::allocate(&graph, &tasks, &aliases, &chip, instructions)?;
    let entries = program::assemble(&tasks, &lowering, &map)?;

    if existing.is_none() && Chip::is_sized_to_model(&config.hardware) && map.lines <= chip.lines {
        chip.lines = map.lines.max(4 * chip.side);
        chip.instructions = config.hardware.instructions.unwrap_or(instructions);
    }
    fit::check_memory(config, &chip, map.lines, existing.is_some())?;
    Ok(Program::new(chip, entries, map))
}

/// The names of the results whose points are out of reach of the narrowest chip for the config's widths.
pub fn too_fine(config: &Config, graph: &Graph) -> Result<BTreeSet<String>> {
    let chip = Chip::new(&Config { hardware: Hardware::default(), ..config.clone() })?;
    let lowering = lower::Lowering::new(config, graph, &chip, 1);
    Ok(graph
        .nodes()
        .filter(|node| !lowering.can_align(node))
        .map(|node| graph[node.out].name.clone())
        .collect())
}

/// `config` without its guards, if only so does it fit `chip`: one that was sized to a program without them.
pub fn without_guards_if_needed(config: &Config, chip: &Chip) -> Option<Config> {
    let fits =
        |config: &Config| Graph::new(config).and_then(|graph| compile(config, &graph, Some(chip))).is_ok();
    let plain = Config { numerics: Numerics { guards: false, ..config.numerics.clone() }, ..config.clone() };
    (config.numerics.guards && !fits(config) && fits(&plain)).then_some(plain)
}

/// The multiplied weights that need no copy, each with its master: in PSRAM they are the master's top planes.
fn find_aliases(config: &Config, graph: &Graph, chip: &Chip) -> Vec<(TensorId, TensorId)> {
    if chip.memory != Memory::Psram || config.train.changes_weights_while_read() {
        return Vec::new();
    }
    let low_bits = 8 * (chip.word_bytes() - chip.operand_bytes()) as i32;
    let copies = graph.prologue.iter().filter_map(|node| Some((node.out, node.addend?.operand().tensor)));
    let is_top_of = |copy: TensorId, master: TensorId| {
        let (copy, master) = (graph[copy].format, graph[master].format);
        copy.integer() == master.integer()
            && master.fraction - copy.fraction == low_bits
            && master.bits > 8 * chip.operand_bytes() as u32
    };
    copies.filter(|&(copy, master)| is_top_of(copy, master)).collect()
}
