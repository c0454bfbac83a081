//! From a config to the fixed-point chip that it asks for.
//!
//! A chip is *equipped for* a model if it gets the optional units, such as GELU's, and the counter widths that this
//! model needs. A *line* is the `side` elements that memory gives in one access.

use anyhow::Result;

use super::{kind::Plan, of, of_config};
use crate::{
    config::{Config, MAX_DIMENSION, MAX_INSTRUCTIONS, Optimizer},
    error::{Failure, refuse},
    graph::ModelNeeds,
    isa::{AddressMap, CoreSpec, FixedChip},
};

/// How many instructions a chip holds, if the config leaves that out and the chip is not equipped for one model.
const USUAL_INSTRUCTIONS: usize = 4096;
const FEWEST_INSTRUCTIONS: usize = 16;
const SHORTEST_QUEUE: usize = 2;
const LONGEST_QUEUE: usize = 4096;
/// The data memory holds at least so many squares of `side` lines.
const FEWEST_SQUARES: usize = 4;

/// The chip of a config, for a model with these needs. A memory that is to be sized to the model is as large as
/// it may be, until the compiler shrinks it.
pub fn describe_fixed(config: &Config, needs: ModelNeeds) -> Result<FixedChip> {
    let mut spec = spec_of(config, needs)?;
    let machine = of_config(config).equip(config, &mut spec)?;
    check_limits(&spec)?;
    let chip = FixedChip::new(spec, machine, config.tapeout.process, config.hardware.clock_mhz)
        .map_err(|impossible| Failure::Input(impossible.to_string()))?;
    of(&chip).check(&chip)?;
    Ok(chip)
}

fn spec_of(config: &Config, needs: ModelNeeds) -> Result<CoreSpec> {
    let Config { train, numerics, hardware, .. } = config;
    let kind = of_config(config);
    let Plan { rows, lanes, side, bytes, queue } = kind.plan(hardware)?;
    let operand_bits = numerics.operand_bits();
    let follows_model = kind.is_sized_to_model(hardware);
    let has_unit = |setting: Option<bool>, is_needed: bool| setting.unwrap_or(is_needed && follows_model);
    let has_adam = has_unit(hardware.adam, train.optimizer != Optimizer::Sgd);
    let mut spec = CoreSpec {
        name: hardware.name.clone(),
        rows,
        lanes,
        side,
        lines: 0,
        instructions: hardware.instructions.unwrap_or(USUAL_INSTRUCTIONS),
        queue,
        max_dimension: hardware.max_dimension,
        operand_bits,
        word_bits: numerics.word_bits(has_adam),
        adam_factor_bits: has_adam.then_some(numerics.weight_gradients.bits.max(operand_bits)),
        gelu: has_unit(hardware.gelu, needs.gelu),
        stochastic_rounding: numerics.has_noise(),
        wide_ids: has_unit(hardware.wide_ids, needs.wide_ids),
        narrow_bits: Some(numerics.factor_bits())
            .filter(|&bits| numerics.narrow_multipliers && bits < operand_bits && rows > 1),
    };
    spec.lines = 8 * bytes / (side * kind.element_bits(&spec));
    if follows_model {
        spec.lines = spec.lines.min(AddressMap::MOST_WORDS / side);
        spec.max_dimension = spec.max_dimension.max(needs.largest_dimension);
        spec.instructions = hardware.instructions.unwrap_or(MAX_INSTRUCTIONS);
        spec.queue = hardware.queue.unwrap_or(queue.max(train.batch.next_power_of_two()));
    }
    Ok(spec)
}

/// Refuses a size that `[hardware]` may not ask for, and names its key.
pub(super) fn check_limits(spec: &CoreSpec) -> Result<()> {
    let limits = [
        ("instructions", spec.instructions, FEWEST_INSTRUCTIONS, MAX_INSTRUCTIONS),
        ("queue", spec.queue, SHORTEST_QUEUE, LONGEST_QUEUE),
        // An index needs at least one bit above those that choose a column within a line.
        ("max_dimension", spec.max_dimension, 2 * spec.side - 1, MAX_DIMENSION),
    ];
    for (key, value, least, most) in limits {
        if !(least..=most).contains(&value) {
            refuse!("hardware.{key} is {value}, but must be from {least} to {most}");
        }
    }
    if !spec.queue.is_power_of_two() {
        refuse!("hardware.queue must be a power of two: try {}", spec.queue.next_power_of_two());
    }
    if spec.lines < FEWEST_SQUARES * spec.side {
        refuse!("hardware.memory_bytes is too small to hold anything: raise it, or leave it out");
    }
    Ok(())
}
