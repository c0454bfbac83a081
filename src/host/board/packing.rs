//! Packs examples for a board's inbox, as the firmware's `inbox.c` unpacks them. A small number takes one byte, which
//! matters on a serial link.

use anyhow::Result;

use super::protocol::{INBOX, UNPACKED};
use crate::{data::RawExample, error::refuse, host::image::model_file::RATE_FRACTION_BITS};

/// The C driver's target for a position that has nothing to predict.
const NO_TARGET: i64 = -1;
/// The most that the firmware needs for an example apart from its numbers, and for each number, once it is unpacked.
const UNPACKED_EXAMPLE_BYTES: usize = 32;
const UNPACKED_NUMBER_BYTES: usize = 8;

/// One training step.
pub fn step(learning_rate: f64, examples: &[RawExample]) -> Result<Vec<u8>> {
    let rate = libm::scalbn(learning_rate, RATE_FRACTION_BITS).round() as i64;
    packed(Some(rate), examples)
}

/// An example for the forward pass.
pub fn example(example: &RawExample) -> Result<Vec<u8>> {
    packed(None, std::slice::from_ref(example))
}

fn packed(rate: Option<i64>, examples: &[RawExample]) -> Result<Vec<u8>> {
    let mut numbers = Vec::from_iter(rate);
    for RawExample { length, label, values, targets } in examples {
        numbers.extend([*length as i64, *label]);
        numbers.extend(values);
        numbers.extend(targets.iter().map(|target| target.map_or(NO_TARGET, i64::from)));
    }
    let mut bytes = Vec::new();
    numbers.iter().for_each(|&number| push_number(&mut bytes, number));
    let unpacked_bytes = examples.len() * UNPACKED_EXAMPLE_BYTES + numbers.len() * UNPACKED_NUMBER_BYTES;
    if bytes.len() > INBOX.bytes || unpacked_bytes > UNPACKED.bytes {
        refuse!(
            "the firmware has no room for {} numbers at once: write the image with a lower train.batch or model.context",
            numbers.len()
        );
    }
    Ok(bytes)
}

/// The sign goes into the lowest bit. Each byte then takes seven bits, and its eighth says that another follows.
fn push_number(bytes: &mut Vec<u8>, number: i64) {
    const CONTINUES: u8 = 0x80;
    let mut rest = (number << 1 ^ number >> (i64::BITS - 1)) as u64;
    while rest >= CONTINUES.into() {
        bytes.push(rest as u8 | CONTINUES);
        rest >>= 7;
    }
    bytes.push(rest as u8);
}
