//! Which kind of chip computes in which arithmetic. Training in software needs no chip, and is never refused here.

use anyhow::Result;

use crate::{
    config::{Config, Memory},
    error::refuse,
    isa::Chip,
};

const IN_SOFTWARE: &str = "--engine golden trains in software, with no chip";

/// Refuses a config whose `numerics.format` the `existing` chip lacks, or else the chip that the config describes.
pub fn require_arithmetic(config: &Config, existing: Option<&Chip>) -> Result<()> {
    if config.numerics.is_fixed() {
        return Ok(());
    }
    let format = config.numerics.format;
    if existing.is_some() {
        refuse!(
            "numerics.format is \"{format}\", but the chip that --chip names computes in fixed point: set \
             numerics.format = \"fixed\", or leave out --chip"
        );
    }
    let memory = config.hardware.memory;
    if memory != Memory::Axi {
        refuse!(
            "a chip for numerics.format = \"{format}\" needs hardware.memory = \"axi\", not \"{memory}\". Set that, \
             or numerics.format = \"fixed\". {IN_SOFTWARE}"
        );
    }
    refuse!(
        "no chip computes in numerics.format = \"{format}\" yet: set numerics.format = \"fixed\". {IN_SOFTWARE}"
    );
}
