//! Chooses the shape of the array, and the number of logarithm units below it.
//!
//! The *array* is the multipliers, in rows and *lanes* (columns). Each lane ends in a *write-back* unit, which rounds
//! its sums. Two rows *fold* if they can work as one row of twice the lanes. An instruction sums products of the
//! *factors* `a` and `b`, and adds an *addend*, such as a bias.

use anyhow::Result;

use crate::{
    config::Hardware,
    error::refuse,
    isa::{CoreSpec, MAX_SIDE, MIN_SIDE},
    machine::kind::Plan,
};

/// How many examples the chip's queue holds, if the config leaves that out.
const USUAL_QUEUE: usize = 32;

/// The lanes of an array of so many multipliers, if the config leaves them out. Each lane has its own write-back,
/// which costs far more than a multiplier, so the lanes grow more slowly than the array.
fn usual_lanes(multipliers: usize) -> usize {
    let most = match multipliers {
        // Two rows that fold keep as busy as one row of twice the lanes, and need half of its write-back.
        8 | 16 => multipliers / 2,
        ..=128 => 16,
        129..=1024 => 32,
        _ => MAX_SIDE,
    };
    // The lanes must be a power of two that divides the multipliers.
    most.min(1 << multipliers.trailing_zeros().min(MAX_SIDE.ilog2()))
}

pub fn plan(hardware: &Hardware) -> Result<Plan> {
    if hardware.compact {
        refuse!("hardware.compact is for a PSRAM chip: leave it out");
    }
    let multipliers = hardware.multipliers;
    let lanes = hardware.lanes.unwrap_or(usual_lanes(multipliers));
    let rows = multipliers / lanes.max(1);
    if !lanes.is_power_of_two() || rows * lanes != multipliers || rows == 0 || rows.max(lanes) > MAX_SIDE {
        refuse!(
            "{multipliers} multipliers make no array with {lanes} lanes: hardware.lanes must be a power of two \
             that divides hardware.multipliers, and there are at most {MAX_SIDE} lanes and {MAX_SIDE} rows"
        );
    }
    Ok(Plan {
        rows,
        lanes,
        // One access must give an element to every lane, or to every row.
        side: lanes.max(rows.next_power_of_two()).max(MIN_SIDE),
        bytes: hardware.memory_bytes.unwrap_or(hardware.memory.most_bytes()),
        queue: hardware.queue.unwrap_or(USUAL_QUEUE),
    })
}

/// The number of logarithm units of a chip that reads on-chip RAM, if it has fewer than lanes.
pub fn shared_logarithms(hardware: &Hardware, spec: &CoreSpec) -> Result<Option<usize>> {
    /// Without Adam a step takes only a few logarithms for each position, so one unit serves this many lanes.
    const LANES_A_LOGARITHM: usize = 8;
    // Adam takes a logarithm of every weight's variance.
    let usual =
        if spec.adam_factor_bits.is_some() { spec.lanes } else { spec.lanes.div_ceil(LANES_A_LOGARITHM) };
    let logarithms = hardware.logarithms.unwrap_or(usual);
    if !logarithms.is_power_of_two() || logarithms > spec.lanes {
        refuse!("hardware.logarithms must be a power of two up to the {} lanes: try {usual}", spec.lanes);
    }
    Ok(Some(logarithms).filter(|&count| count < spec.lanes))
}

/// The bytes that the RAM moves in a cycle in which it gives both factors and an addend, and takes a row of results.
pub fn peak_bytes_per_cycle(spec: &CoreSpec) -> f64 {
    let factors = spec.rows.max(spec.lanes) + spec.lanes;
    let words = 2 * spec.lanes;
    (factors * spec.operand_bits as usize + words * spec.word_bits as usize) as f64 / 8.0
}
