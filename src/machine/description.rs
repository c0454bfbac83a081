//! From a config to a chip, and between a chip and its `chip.toml`.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    kind::{MAX_SIDE, Plan},
    of, of_config,
};
use crate::{
    config::{Activation, Config, MAX_DIMENSION, Optimizer},
    error::refuse,
    isa::{AddressMap, Chip, ISA_VERSION, Link},
    numerics::{MIN_OPERAND_BITS, MIN_WORD_BITS},
};

const FORMAT_VERSION: u32 = 1;
const MAX_QUEUE: usize = 4096;

#[derive(Serialize, Deserialize)]
struct Description {
    format_version: u32,
    isa_version: u32,
    id: u16,
    chip: Chip,
}

/// The chip of a config. A memory that is to be sized to the model is as large as it may be.
pub fn describe(config: &Config) -> Result<Chip> {
    let (hardware, numerics, kind) = (&config.hardware, &config.numerics, of_config(config));
    let Plan { rows, lanes, side, bytes, queue } = kind.plan(hardware)?;
    let (options, operand_bits, is_equipped) =
        (kind.options(), numerics.operand_bits(), kind.is_equipped_for_model(hardware));
    let option = |set: Option<bool>, needed: bool| set.unwrap_or(needed && is_equipped);
    let adam = option(hardware.adam, config.train.optimizer != Optimizer::Sgd);
    let mut chip = Chip {
        name: hardware.name.clone(),
        top: config.tapeout.top.clone().filter(|_| options.link == Link::Spi),
        memory: hardware.memory,
        process: config.tapeout.process,
        clock_mhz: hardware.clock_mhz,
        rows,
        lanes,
        side,
        lines: 0,
        instructions: hardware.instructions.unwrap_or(4096),
        queue,
        max_dimension: hardware.max_dimension,
        operand_bits,
        word_bits: numerics.word_bits(adam),
        adam_factor_bits: adam.then_some(numerics.weight_gradients.bits.max(operand_bits)),
        gelu: option(hardware.gelu, config.model.activation == Activation::Gelu),
        stochastic_rounding: numerics.has_noise(),
        wide_ids: option(hardware.wide_ids, config.has_wide_ids()),
        narrow_bits: Some(numerics.factor_bits())
            .filter(|&bits| numerics.narrow_multipliers && bits < operand_bits && rows > 1),
        shared_logarithms: None,
        folds: false,
        rams: Vec::new(),
        single_port: false,
        packs: false,
        bus_bits: None,
        streams: false,
        compact: false,
        options,
    };
    chip.lines = 8 * bytes / (side * chip.element_bits());
    if kind.is_sized_to_model(hardware) {
        chip.lines = chip.lines.min(AddressMap::MOST_WORDS / side);
    }
    if is_equipped {
        let model = &config.model;
        let largest = model.context.max(model.width).max(model.mlp_width).max(model.vocab.unwrap_or(0));
        chip.max_dimension = chip.max_dimension.max(largest);
        chip.instructions = hardware.instructions.unwrap_or(chip.memory.most_instructions());
        chip.queue = hardware.queue.unwrap_or(chip.queue.max(config.train.batch.next_power_of_two()));
    }
    kind.equip(hardware, &mut chip)?;
    check(&chip)?;
    Ok(chip)
}

fn check(chip: &Chip) -> Result<()> {
    let limits = [
        ("instructions", chip.instructions, 16, chip.memory.most_instructions()),
        ("queue", chip.queue, 2, MAX_QUEUE),
        ("max_dimension", chip.max_dimension, 2 * chip.side - 1, MAX_DIMENSION),
    ];
    for (key, value, least, most) in limits {
        if !(least..=most).contains(&value) {
            refuse!("hardware.{key} is {value}, but must be from {least} to {most}");
        }
    }
    if !chip.queue.is_power_of_two() {
        refuse!("hardware.queue must be a power of two: try {}", chip.queue.next_power_of_two());
    }
    if chip.lines < 4 * chip.side {
        refuse!("hardware.memory_bytes is too small to hold anything: raise it, or leave it out");
    }
    of(chip).check(chip)
}

pub fn to_toml(chip: &Chip) -> Result<String> {
    let description = Description {
        format_version: FORMAT_VERSION,
        isa_version: ISA_VERSION,
        id: chip.id(),
        chip: chip.clone(),
    };
    let header = "# A tapegrad chip. Keep this file: `--chip` needs it to compile for the chip.";
    Ok(format!("{header}\n{}", toml::to_string(&description)?))
}

/// The releases that compile for a chip of instruction set 1. Release 0.1 knew no wide ids.
fn releases_for_first_instruction_set(text: &str) -> &'static str {
    let has_wide_ids = || text.parse::<toml::Table>().ok()?.get("chip")?.get("wide_ids")?.as_bool();
    match has_wide_ids() {
        Some(true) => "release 0.2 (commit fe4b51d)",
        _ => "release 0.1 (commit c12b5c4) or 0.2 (commit fe4b51d)",
    }
}

pub fn from_toml(text: &str) -> Result<Chip> {
    let version = |key| text.parse::<toml::Table>().ok()?.get(key)?.as_integer();
    for (key, known) in [("format_version", FORMAT_VERSION), ("isa_version", ISA_VERSION)] {
        if let Some(newer) = version(key).filter(|&version| version > known.into()) {
            refuse!("this chip has {key} {newer}, and this tapegrad knows {known}: install a newer one");
        }
    }
    if version("isa_version").is_some_and(|version| version < ISA_VERSION.into()) {
        refuse!(
            "this chip has instruction set 1, which tapegrad no longer generates or compiles for: use {}",
            releases_for_first_instruction_set(text)
        );
    }
    let Description { id, chip, .. } = match toml::from_str(text) {
        Ok(description) => description,
        Err(error) => refuse!("this is no chip description, such as `tapegrad generate` writes: {error}"),
    };
    let chip = Chip { options: of(&chip).options(), ..chip };
    // These may be edited, since the ID does not depend on them.
    let name = format!("hardware.name={}", toml::Value::from(&*chip.name));
    let top = format!("tapeout.top={}", toml::Value::from(chip.top.as_deref().unwrap_or("auto")));
    Config::default().with(&[&name, &top, &format!("hardware.clock_mhz={}", chip.clock_mhz)])?;
    let is_possible = (if chip.options.has_macros { 2 } else { 4 }..=MAX_SIDE).contains(&chip.side)
        && [chip.side, chip.lanes].iter().all(|count| count.is_power_of_two())
        && [chip.rows, chip.lanes].iter().all(|count| (1..=chip.side).contains(count))
        && of(&chip).feeds(&chip)
        && chip.lines <= chip.memory.most_bytes()
        && chip.max_dimension <= MAX_DIMENSION
        && (MIN_OPERAND_BITS..=24).contains(&chip.operand_bits)
        && (MIN_WORD_BITS.max(chip.operand_bits)..=32).contains(&chip.word_bits)
        && chip.narrow_bits.is_none_or(|bits| (2..chip.operand_bits).contains(&bits))
        && chip.adam_factor_bits.is_none_or(|bits| (chip.operand_bits..=chip.word_bits).contains(&bits));
    if !is_possible || chip.id() != id {
        refuse!(
            "this chip description was edited, and no chip has its ID: use the file that `generate` wrote"
        );
    }
    check(&chip)?;
    Ok(chip)
}
