//! From a graph to a program and a memory map. Each node becomes one instruction.

mod allocate;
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

use anyhow::Result;

pub use layout::Layout;
pub use orient::issue_cycles;
pub use program::{Entry, Program, Section, Source};
pub use transfer::Slot;

use crate::{
    config::{Config, DataFormat, Memory, Optimizer},
    error::refuse,
    graph::{Graph, Node, Role, TensorId},
    isa::{Chip, PSRAM_BYTES},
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
    check_fit(config, graph, &chip, existing.is_some())?;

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
    let map = allocate::allocate(&graph, &tasks, &aliases, &chip, instructions)?;
    let entries = program::assemble(&tasks, &lowering, &map)?;

    if existing.is_none() && Chip::is_sized_to_model(&config.hardware) && map.lines <= chip.lines {
        chip.lines = map.lines.max(4 * chip.side);
        chip.instructions = config.hardware.instructions.unwrap_or(instructions);
    }
    check_room(config, &chip, map.lines, instructions, existing.is_some())?;
    Ok(Program::new(chip, entries, map))
}

/// The multiplied weights that need no copy, each with its master: in PSRAM they are the master's top planes.
fn find_aliases(config: &Config, graph: &Graph, chip: &Chip) -> Vec<(TensorId, TensorId)> {
    let train = &config.train;
    let changes_while_read =
        train.optimizer == Optimizer::Sgd && (train.batch > 1 || train.weight_decay > 0.0);
    if chip.memory != Memory::Psram || changes_while_read {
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

/// Refuses a model that needs a unit, a width or a size that the chip lacks.
fn check_fit(config: &Config, graph: &Graph, chip: &Chip, exists: bool) -> Result<()> {
    let (model, numerics, optimizer) = (&config.model, &config.numerics, config.train.optimizer);
    let either = |hardware: &str, model: &str| match exists {
        true => model.to_owned(),
        false => format!("set hardware.{hardware}, or {model}"),
    };
    if model.activation == crate::config::Activation::Gelu && !chip.gelu {
        refuse!("this chip has no GELU unit: {}", either("gelu = true", "set model.activation = \"relu\""));
    }
    if optimizer != Optimizer::Sgd && chip.adam_factor_bits.is_none() {
        let fix = either("adam = true", "set train.optimizer = \"sgd\"");
        refuse!("this chip has no unit for momentum and Adam: {fix}");
    }
    if numerics.operand_bits() != chip.operand_bits {
        refuse!(
            "this chip multiplies {0} bits, and the config {1}: make the widest of numerics.weights, \
             activations and gradients {0} bits",
            chip.operand_bits,
            numerics.operand_bits()
        );
    }
    if let Some(tensor) = graph.tensors.iter().find(|tensor| tensor.format.bits > chip.word_bits) {
        let is_named = matches!(tensor.role, Role::Parameter(_) | Role::OptimizerState | Role::Step);
        let setting = if is_named { tensor.setting } else { "master_weights and the optimizer's formats" };
        refuse!(
            "this chip stores {} bits, and {} has more: narrow numerics.{setting}",
            chip.word_bits,
            tensor.name
        );
    }
    if optimizer != Optimizer::Sgd && Some(numerics.weight_gradients.bits) > chip.adam_factor_bits {
        refuse!("this chip squares {} bits: narrow numerics.weight_gradients", chip.vector_bits().1);
    }
    if !chip.stochastic_rounding
        && graph.nodes().any(|node| node.rounding == crate::numerics::Rounding::Stochastic)
    {
        refuse!("this chip cannot round stochastically: set both roundings in [numerics] to \"nearest\"");
    }
    let vocab = graph[graph.logits].columns.end;
    let sizes = [
        ("context", model.context),
        ("width", model.width),
        ("mlp_width", model.mlp_width),
        ("vocab", vocab),
    ];
    if let Some((key, size)) = sizes.into_iter().find(|&(_, size)| size > chip.max_dimension) {
        let fix = either(&format!("max_dimension = {size}"), "make the model smaller");
        refuse!("model.{key} is {size}, and this chip counts to {}: {fix}", chip.max_dimension);
    }
    if config.train.batch > chip.queue {
        let fix = either(&format!("queue = {}", config.train.batch.next_power_of_two()), "lower train.batch");
        refuse!("a batch of {} does not fit a queue of {} examples: {fix}", config.train.batch, chip.queue);
    }
    Ok(())
}

fn check_room(config: &Config, chip: &Chip, lines: usize, instructions: usize, exists: bool) -> Result<()> {
    let raise = |key: &str| if exists { String::new() } else { format!("raise hardware.{key}, or ") };
    if instructions > chip.instructions {
        refuse!(
            "the program has {instructions} instructions, and this chip holds {}: {}use fewer layers or heads",
            chip.instructions,
            raise("instructions")
        );
    }
    if lines > chip.lines {
        let is_largest = chip.memory == Memory::Psram && chip.memory_bytes() == PSRAM_BYTES;
        refuse!(
            "the model needs {} bytes of memory, and this chip has {}: {}make the model smaller{}",
            Chip { lines, ..chip.clone() }.memory_bytes(),
            chip.memory_bytes(),
            if is_largest { String::new() } else { raise("memory_bytes") },
            if config.hardware.recompute { "" } else { ", or try hardware.recompute = true" }
        );
    }
    Ok(())
}
