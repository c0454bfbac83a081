//! Refuses a model that its chip cannot run. If the chip already `exists`, a refusal advises changes to the model
//! only.

use anyhow::Result;

use super::{MemoryMap, Sizing, slot_columns};
use crate::{
    config::{Config, MAX_INSTRUCTIONS, Optimizer},
    error::refuse,
    graph::{Graph, Role},
    isa::{AddressMap, FixedChip, SLOT_LINES},
    numerics::Rounding,
};

/// Refuses a model that needs a unit, a width or a size that the chip lacks.
pub fn check_units(config: &Config, graph: &Graph, chip: &FixedChip, exists: bool) -> Result<()> {
    let numerics = &config.numerics;
    let optimizer = config.train.optimizer;
    let needs = graph.needs();
    let either = |hardware: &str, model: &str| match exists {
        true => model.to_owned(),
        false => format!("set hardware.{hardware}, or {model}"),
    };
    if needs.gelu && !chip.gelu {
        refuse!("this chip has no GELU unit: {}", either("gelu = true", "set model.activation = \"relu\""));
    }
    if optimizer != Optimizer::Sgd && chip.adam_factor_bits.is_none() {
        let fix = either("adam = true", "set train.optimizer = \"sgd\"");
        refuse!("this chip has no unit for momentum and Adam: {fix}");
    }
    if numerics.operand_bits() != chip.operand_bits {
        let bits = chip.operand_bits;
        let fix = match numerics.bits {
            Some(_) => format!("set numerics.bits = {bits}"),
            None => format!("make the widest of numerics.weights, activations and gradients {bits} bits"),
        };
        refuse!("this chip multiplies {bits} bits, and the config {}: {fix}", numerics.operand_bits());
    }
    if let Some(tensor) = graph.tensors.iter().find(|tensor| tensor.format().bits > chip.word_bits) {
        let is_named =
            matches!(tensor.role, Role::Parameter(_) | Role::Frozen | Role::OptimizerState | Role::Step);
        let setting = if is_named {
            tensor.class.to_string()
        } else {
            "master_weights and the optimizer's formats".into()
        };
        refuse!(
            "this chip stores {} bits, and {} has more: narrow numerics.{setting}",
            chip.word_bits,
            tensor.name
        );
    }
    if optimizer != Optimizer::Sgd && Some(numerics.weight_gradients.bits) > chip.adam_factor_bits {
        refuse!("this chip squares {} bits: narrow numerics.weight_gradients", chip.vector_bits().1);
    }
    if !chip.stochastic_rounding && graph.nodes().any(|node| node.rounding == Rounding::Stochastic) {
        refuse!("this chip cannot round stochastically: set both roundings in [numerics] to \"nearest\"");
    }
    let vocab = graph.id_count;
    if needs.wide_ids && !chip.wide_ids {
        let most = 1 << chip.operand_bits;
        let fix = either("wide_ids = true", &format!("use a vocabulary of at most {most}"));
        refuse!(
            "a vocabulary of {vocab} needs token ids of more than this chip's {} bits: {fix}",
            chip.operand_bits
        );
    }
    let size = needs.largest_dimension;
    if size > chip.max_dimension {
        let fix = either(&format!("max_dimension = {size}"), "make the model smaller");
        let dimension = config.key_of_dimension(size).unwrap_or("the longest side of a tensor");
        refuse!("{dimension} is {size}, and this chip counts to {}: {fix}", chip.max_dimension);
    }
    if config.train.batch > chip.queue {
        let fix = either(&format!("queue = {}", config.train.batch.next_power_of_two()), "lower train.batch");
        refuse!("a batch of {} does not fit a queue of {} examples: {fix}", config.train.batch, chip.queue);
    }
    Ok(())
}

/// Refuses a program with more instructions than the chip holds.
pub fn check_program(chip: &FixedChip, instructions: usize, exists: bool) -> Result<()> {
    if instructions > chip.instructions {
        refuse!(
            "the program has {instructions} instructions, and this chip holds {}: {}use fewer layers or heads",
            chip.instructions,
            if exists || instructions > MAX_INSTRUCTIONS { "" } else { "raise hardware.instructions, or " }
        );
    }
    Ok(())
}

/// The chip for a program of so many `instructions`, whose tensors lie as `map` says.
pub fn size_memories(
    config: &Config,
    graph: &Graph,
    chip: &FixedChip,
    map: &MemoryMap,
    instructions: usize,
    sizing: Sizing,
) -> Result<FixedChip> {
    let mut chip = chip.clone();
    if sizing == Sizing::ToModel && map.lines <= chip.lines {
        chip = chip.resized(&map.rams, config.hardware.instructions.unwrap_or(instructions))?;
    }
    check_memory(config, graph, &chip, map.lines, sizing == Sizing::Made)?;
    Ok(chip)
}

fn check_memory(config: &Config, graph: &Graph, chip: &FixedChip, lines: usize, exists: bool) -> Result<()> {
    if lines > chip.lines {
        let is_largest = chip.memory_bytes() == chip.machine().memory().most_bytes()
            || chip.lines * chip.side == AddressMap::MOST_WORDS;
        let queue_lines = chip.queue * SLOT_LINES * slot_columns(graph, chip.side).div_ceil(chip.side);
        refuse!(
            "the model needs {} bytes of memory, and this chip has {}: {}{}make the model smaller{}",
            chip.bytes_of(lines),
            chip.memory_bytes(),
            if exists || queue_lines < lines / 2 {
                ""
            } else {
                "lower hardware.queue, which takes most of it, or "
            },
            if exists || is_largest { "" } else { "raise hardware.memory_bytes, or " },
            if config.hardware.recompute { "" } else { ", or try hardware.recompute = true" }
        );
    }
    Ok(())
}
