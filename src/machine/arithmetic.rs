//! Which kind of chip computes in which arithmetic. Training in software needs no chip, and is never refused here.

use anyhow::Result;

use super::Chip;
use crate::{
    config::{Config, Memory, NumberFormat},
    error::refuse,
};

const IN_SOFTWARE: &str = "--engine golden trains in software, with no chip";

/// Refuses a config whose `numerics.format` the `existing` chip lacks, or else the chip that the config describes.
pub fn require_arithmetic(config: &Config, existing: Option<&Chip>) -> Result<()> {
    let format = config.numerics.format;
    if let Some(chip) = existing {
        let own = match chip {
            Chip::Fixed(_) => NumberFormat::Fixed,
            Chip::Dense(chip) => chip.description().format,
        };
        if format != own {
            refuse!(
                "numerics.format is \"{format}\", but the chip that --chip names computes in \"{own}\": set \
                 numerics.format = \"{own}\", or leave out --chip"
            );
        }
        return Ok(());
    }
    match (config.hardware.memory, config.numerics.is_fixed()) {
        (Memory::Axi, true) => refuse!(
            "a chip with hardware.memory = \"axi\" does not compute in fixed point. Make format = \"mxint8\" the only \
             line of [numerics], as --set numerics.format=mxint8 does, or keep fixed point with hardware.memory = \
             \"sram\". {IN_SOFTWARE}"
        ),
        (memory @ (Memory::Sram | Memory::Psram), false) => refuse!(
            "a chip for numerics.format = \"{format}\" needs hardware.memory = \"axi\", not \"{memory}\". Set that, \
             or numerics.format = \"fixed\". {IN_SOFTWARE}"
        ),
        _ => Ok(()),
    }
}
