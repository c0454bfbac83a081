//! The ranges of keys, the rules between them, and the limits on a model's size.

use std::{fmt::Display, ops::RangeInclusive};

use super::{
    Config, Hardware, Memory, Model, ModelKind, Numerics, Optimizer, Positions, Precision, SizeLimits,
    Tapeout, Train,
};
use crate::{graph::Class, numerics::Format};

/// The largest context, width or MLP width, and in fixed point the largest vocabulary.
pub const MAX_DIMENSION: usize = 65_535;
const MAX_LAYERS: usize = 256;
/// Each attention head takes more than a dozen of the chip's instructions, and except on AXI a program has at most
/// 65,536.
const MAX_HEADS: u64 = 4096;
pub const MAX_STEPS: u64 = 1_000_000_000;
pub const MAX_RATE: f64 = 16.0;
/// The longest program of a fixed-point chip.
pub const MAX_INSTRUCTIONS: usize = 1 << 16;
/// A stored config for a chip on AXI may have this `hardware.instructions`, and must still open.
const MAX_STORED_INSTRUCTIONS: usize = 1 << 22;
const MAX_BATCH: usize = 4096;
/// An instruction names a core in four bits.
pub const MAX_CORES: usize = 16;
const MAX_MULTIPLIERS: usize = 4096;
pub const MAX_OPERAND_BITS: u32 = 24;
const MAX_NAME_LENGTH: usize = 64;
/// The sizes of a Tiny Tapeout project, in tiles.
pub const TILES: [&str; 12] =
    ["1x1", "1x2", "2x2", "3x2", "4x2", "6x2", "8x2", "3x4", "4x4", "5x4", "6x4", "8x4"];

/// A broken rule, and the keys that take part in it.
pub(super) struct Fault {
    pub keys: Vec<String>,
    pub message: String,
}

type Checked = Result<(), Fault>;

/// Fails with `message` unless the rule `holds`. `keys` are the keys that the rule involves.
fn require(holds: bool, keys: &[&str], message: impl FnOnce() -> String) -> Checked {
    if holds {
        Ok(())
    } else {
        Err(Fault { keys: keys.iter().map(|&key| key.into()).collect(), message: message() })
    }
}

/// Fails if the key has a value outside `range`.
fn within<T: PartialOrd + Display>(
    key: &str,
    value: impl Into<Option<T>>,
    range: RangeInclusive<T>,
) -> Checked {
    let holds = value.into().is_none_or(|value| range.contains(&value));
    require(holds, &[key], || format!("{key} must be from {} to {}", range.start(), range.end()))
}

pub(super) fn check(config: &Config) -> Checked {
    check_model(&config.model, SizeLimits::of(&config.numerics)).map_err(|mut fault| {
        if check_model(&config.model, SizeLimits::MX).is_ok() {
            fault.message +=
                ". That limit is fixed point's: numerics.format = \"mxint8\" takes this model as it is";
        }
        fault
    })?;
    check_train(&config.train)?;
    check_learning(config)?;
    check_numerics(&config.numerics)?;
    check_hardware(&config.hardware)?;
    check_tapeout(&config.tapeout)
}

fn check_model(model: &Model, limits: SizeLimits) -> Checked {
    let Model { context, width, heads, layers, mlp_width, .. } = *model;
    within("model.vocab", model.vocab, 2..=limits.tokens)?;
    // An encoder's first token is the boundary token that starts an example, which is never masked. It needs one
    // more token to predict.
    let fills_blanks = model.kind == ModelKind::Encoder && model.task.is_none();
    within("model.context", context, 1 + usize::from(fills_blanks)..=MAX_DIMENSION)?;
    within("model.inputs", model.inputs, 1..=MAX_DIMENSION)?;
    within("model.outputs", model.outputs, 2..=MAX_DIMENSION)?;
    within("model.width", width, 1..=MAX_DIMENSION)?;
    within("model.heads", heads, 1..=MAX_DIMENSION)?;
    within("model.layers", layers, 1..=MAX_LAYERS)?;
    within("model.mlp_width", mlp_width, 1..=MAX_DIMENSION)?;
    within("model.head_width", model.head_width, 1..=MAX_DIMENSION / heads)?;
    within("model.token_types", model.token_types, 0..=MAX_DIMENSION)?;
    require(model.head_width.is_some() || width % heads == 0, &["model.width", "model.heads"], || {
        let divisors = (1..=width).rev().filter(|count| width % count == 0);
        let nearest_heads = divisors.min_by_key(|count| count.abs_diff(heads)).unwrap_or(1);
        let nearest_width = ((width + heads / 2) / heads).max(1) * heads;
        format!(
            "model.heads ({heads}) must divide model.width ({width}). \
             The nearest choices are heads = {nearest_heads}, or width = {nearest_width}"
        )
    })?;
    within("model.kv_heads", model.kv_heads, 1..=heads)?;
    require(heads % model.kv_heads.unwrap_or(1) == 0, &["model.kv_heads", "model.heads"], || {
        format!("model.kv_heads must divide model.heads ({heads}). \"auto\" gives each head its own keys")
    })?;
    check_rotary(model)?;
    within("model.norm_epsilon", model.norm_epsilon, 1e-12..=0.1)?;

    let sizes =
        ["model.vocab", "model.context", "model.width", "model.heads", "model.layers", "model.mlp_width"];
    let limit = |count: u64, most: u64, what: &str| {
        require(count <= most, &sizes, || {
            format!("the model has {count} {what}, and the limit is {most}: shrink it")
        })
    };
    limit(model.parameter_count(), limits.parameters, "parameters")?;
    limit((layers * heads) as u64, MAX_HEADS, "heads in all of its layers")?;
    // A rough count of one token's activations: the attention scores, about eight vectors of the model's width and
    // the MLP's hidden vector in each layer, and then the logits.
    let per_token = layers * (heads * context + 8 * width + mlp_width) + model.vocab.unwrap_or(0);
    limit(context as u64 * per_token as u64, limits.activations, "activations in an example")
}

fn check_rotary(model: &Model) -> Checked {
    let head_width = model.head_width();
    let has_pairs = model.positions != Positions::Rotary || head_width.is_multiple_of(2);
    require(has_pairs, &["model.positions", "model.width", "model.heads", "model.head_width"], || {
        let nearest = match model.head_width {
            Some(_) => format!("model.head_width = {}", head_width + 1),
            None => format!("model.width = {}", model.width + model.heads),
        };
        format!(
            "rotary positions turn pairs of features, and a head has {head_width}. The nearest choice is {nearest}"
        )
    })?;
    within("model.rope_theta", model.rope_theta, 1.0..=1e12)?;
    within("model.rope_factor", model.rope_factor, 1.0..=1e6)?;
    let keys = ["model.rope_low_frequency_factor", "model.rope_high_frequency_factor"];
    require(model.rope_low_frequency_factor < model.rope_high_frequency_factor, &keys, || {
        keys.join(" must be below ")
    })
}

fn check_train(train: &Train) -> Checked {
    within("train.steps", train.steps, 1..=MAX_STEPS)?;
    require(train.epochs.is_none_or(|epochs| epochs > 0.0), &["train.epochs"], || {
        "train.epochs must be above 0".into()
    })?;
    within("train.batch", train.batch, 1..=MAX_BATCH)?;
    within("train.warmup_steps", train.warmup_steps, 0..=MAX_STEPS)?;
    within("train.learning_rate", train.learning_rate, 0.0..=MAX_RATE)?;
    within("train.weight_decay", train.weight_decay, 0.0..=16.0)?;
    within("train.init_deviation", train.init_deviation, 1e-6..=16.0)?;
    within("train.eval_every", train.eval_every, 1..=MAX_STEPS)?;
    within("train.clip", train.clip, 0.001..=1e6)?;
    require(
        train.clip.is_none() || train.optimizer != Optimizer::Sgd,
        &["train.clip", "train.optimizer"],
        || {
            "plain SGD keeps no gradient for train.clip to clip. For the same updates with clipping, set \
         train.optimizer = \"momentum\" and train.momentum = 0"
                .into()
        },
    )?;
    within("train.seed", train.seed, 0..=i64::MAX as u64)?;
    for (key, decay) in
        [("train.momentum", train.momentum), ("train.beta1", train.beta1), ("train.beta2", train.beta2)]
    {
        require((0.0..1.0).contains(&decay), &[key], || format!("{key} must be at least 0 and below 1"))?;
    }
    Ok(())
}

fn check_learning(config: &Config) -> Checked {
    const MAX_RANK: usize = 1024;
    let Train { trainable, lora_rank, lora_alpha, lora_targets, .. } = &config.train;
    within("train.lora_rank", *lora_rank, 0..=MAX_RANK)?;
    within("train.lora_alpha", *lora_alpha, 0.001..=65_536.0)?;
    require(
        lora_targets.as_ref().is_none_or(|targets| !targets.is_empty()),
        &["train.lora_targets"],
        || "train.lora_targets is empty: name a projection, or set it to \"auto\"".into(),
    )?;
    const MAX_PATTERNS: usize = 256;
    require(trainable.len() <= MAX_PATTERNS, &["train.trainable"], || {
        format!("train.trainable takes at most {MAX_PATTERNS} patterns: `*` stands for any part of a name")
    })
}

fn check_numerics(numerics: &Numerics) -> Checked {
    within("numerics.headroom", numerics.headroom, 0..=Format::MAX_OVERHANG as u32)?;
    within("numerics.bits", numerics.bits, Format::MIN_BITS..=MAX_OPERAND_BITS)?;
    for class in [Class::Weights, Class::Activations, Class::Gradients] {
        let key = format!("numerics.{class}");
        let Precision { bits, fraction } = numerics.precision(class);
        require(bits <= MAX_OPERAND_BITS, &[&key], || {
            let fraction = fraction.map(|fraction| fraction - (bits - MAX_OPERAND_BITS) as i32);
            format!(
                "{key} has {bits} bits, but the multipliers take {} to {MAX_OPERAND_BITS}. The nearest choice is {}",
                Format::MIN_BITS,
                toml::Value::from(Precision { bits: MAX_OPERAND_BITS, fraction })
            )
        })?;
    }
    let [master_weights, weights] =
        [Class::MasterWeights, Class::Weights].map(|class| numerics.format(class));
    let holds = master_weights.bits >= weights.bits && master_weights.fraction >= weights.fraction;
    require(holds, &["numerics.master_weights", "numerics.weights"], || {
        if numerics.master_weights.is_bare() || numerics.weights.is_bare() {
            return format!(
                "numerics.master_weights has {} bits, fewer than numerics.weights. The nearest choice is \
                 master_weights = {}",
                master_weights.bits, weights.bits
            );
        }
        let integer = master_weights.integer().max(weights.integer());
        let nearest = Format::q(integer, master_weights.fraction.max(weights.fraction));
        format!(
            "numerics.master_weights ({master_weights}) needs at least as many bits and fraction bits as \
             numerics.weights ({weights}). The nearest choice is master_weights = \"{nearest}\""
        )
    })
}

fn check_hardware(hardware: &Hardware) -> Checked {
    let Hardware { multipliers, lanes, .. } = *hardware;
    identifier("hardware.name", &hardware.name, "")?;
    require(!hardware.name.starts_with("tt_um"), &["hardware.name"], || {
        "hardware.name cannot start with tt_um, which marks the top module alone. Set tapeout.top instead"
            .into()
    })?;
    within("hardware.multipliers", multipliers, 1..=MAX_MULTIPLIERS)?;
    if let Some(lanes) = lanes {
        let fits = |lanes: &usize| lanes.is_power_of_two() && multipliers % lanes == 0;
        require(fits(&lanes), &["hardware.lanes", "hardware.multipliers"], || {
            let nearest =
                (1..=multipliers).filter(fits).min_by_key(|count| count.abs_diff(lanes)).unwrap_or(1);
            format!(
                "hardware.lanes ({lanes}) must be a power of two that divides hardware.multipliers ({multipliers}). \
                 The nearest choice is lanes = {nearest}"
            )
        })?;
    }
    within("hardware.cores", hardware.cores, 1..=MAX_CORES)?;
    require(hardware.cores == 1 || hardware.memory == Memory::Axi, &["hardware.cores"], || {
        "only a chip on AXI can have several cores: leave hardware.cores out, or set hardware.memory = \"axi\" and \
         numerics.format = \"mxint8\""
            .into()
    })?;
    within("hardware.logarithms", hardware.logarithms, 1..=64)?;
    within("hardware.rams", hardware.rams, 1..=3)?;
    within("hardware.memory_bytes", hardware.memory_bytes, 1..=hardware.memory.most_bytes())?;
    let most_instructions =
        if hardware.memory == Memory::Axi { MAX_STORED_INSTRUCTIONS } else { MAX_INSTRUCTIONS };
    within("hardware.instructions", hardware.instructions, 16..=most_instructions)?;
    within("hardware.scratchpad_bytes", hardware.scratchpad_bytes, 1..=64 << 20)?;
    within("hardware.max_dimension", hardware.max_dimension, 7..=MAX_DIMENSION)?;
    within("hardware.queue", hardware.queue, 2..=MAX_BATCH)?;
    let queue = hardware.queue.unwrap_or(MAX_BATCH);
    require(queue.is_power_of_two(), &["hardware.queue"], || {
        format!("hardware.queue must be a power of two, such as {}", queue.next_power_of_two())
    })?;
    within("hardware.clock_mhz", hardware.clock_mhz, 0.001..=10_000.0)?;
    require([4, 8].contains(&hardware.buffer_side), &["hardware.buffer_side"], || {
        "hardware.buffer_side must be 4 or 8".into()
    })
}

fn check_tapeout(tapeout: &Tapeout) -> Checked {
    require(TILES.contains(&&*tapeout.tiles), &["tapeout.tiles"], || {
        format!("tapeout.tiles must be one of {}", TILES.join(", "))
    })?;
    for (key, text) in [("tapeout.title", &tapeout.title), ("tapeout.author", &tapeout.author)] {
        require(!text.trim().is_empty(), &[key], || format!("{key} cannot be empty"))?;
    }
    let is_tag = |symbol: char| symbol.is_ascii_alphanumeric() || "._-".contains(symbol);
    require(
        !tapeout.shuttle.is_empty() && tapeout.shuttle.chars().all(is_tag),
        &["tapeout.shuttle"],
        || format!("tapeout.shuttle must be a shuttle's tag, such as \"{}\"", Tapeout::default().shuttle),
    )?;
    tapeout.top.as_ref().map_or(Ok(()), |top| identifier("tapeout.top", top, "tt_um_"))
}

/// Requires a Verilog identifier that starts with `prefix`. A Verilog keyword is allowed, since a suffix is
/// added to the name wherever it is used.
fn identifier(key: &str, name: &str, prefix: &str) -> Checked {
    let rest = name.strip_prefix(prefix).unwrap_or(name);
    let mut valid: String =
        rest.chars().map(|symbol| if symbol.is_ascii_alphanumeric() { symbol } else { '_' }).collect();
    if valid.is_empty()
        || (prefix.is_empty() && !valid.starts_with(|first: char| first.is_ascii_alphabetic()))
    {
        valid.insert_str(0, "chip");
    }
    valid.insert_str(0, prefix);
    valid.truncate(MAX_NAME_LENGTH);
    require(valid == name, &[key], || {
        let start = if prefix.is_empty() { "a letter" } else { prefix };
        format!(
            "{key} must be a Verilog name: up to {MAX_NAME_LENGTH} letters, digits and underscores, \
             starting with {start}. The nearest choice is \"{valid}\""
        )
    })
}
