//! From a config to the chip with a dense core that it asks for. Nothing here depends on the model.
//!
//! A *cell* of the matrix unit multiplies one pair of blocks in a cycle, and a *lane* of the vector unit gives one
//! result in a cycle.

use anyhow::Result;

use crate::{
    config::{Config, Hardware},
    error::{Failure, refuse},
    isa::{DenseChip, DenseDescription, dense::DenseCore},
    numerics::mx::BLOCK_LENGTH,
};

/// The scratchpad for each cell, if the config leaves its size out. With less, the cells often wait for the bus.
const USUAL_BYTES_A_CELL: usize = 32 << 10;
/// The bus for each cell, if the config leaves its width out. It brings a block of frozen weights in the time that the
/// cells take to use it for 32 positions.
const USUAL_BUS_BITS_A_CELL: usize = 8;
/// How many examples the queue holds, if the config leaves that out and the batch is no larger.
const USUAL_QUEUE: usize = 32;

pub fn describe(config: &Config) -> Result<DenseChip> {
    let hardware = &config.hardware;
    if hardware.rams.is_some() || hardware.single_port || hardware.compact {
        refuse!("hardware.rams, single_port and compact are not for a chip on AXI: leave them out");
    }
    let cells = cells(hardware)?;
    let lanes = lanes(hardware, cells)?;
    let description = DenseDescription {
        name: hardware.name.clone(),
        memory: hardware.memory,
        process: config.tapeout.process,
        clock_mhz: hardware.clock_mhz,
        format: config.numerics.format,
        multipliers: hardware.multipliers,
        lanes,
        scratchpad_bytes: scratchpad_bytes(hardware, cells, lanes)?,
        bus_bits: bus_bits(hardware, cells)?,
        cores: hardware.cores,
    };
    Ok(description.to_chip().map_err(|impossible| Failure::Input(impossible.to_string()))?)
}

/// The slots of the queue of examples. The queue lies in the system's memory, so its length changes the program and
/// not the chip.
pub fn queue_slots(config: &Config) -> Result<usize> {
    let batch = config.train.batch;
    let slots = config.hardware.queue.unwrap_or(USUAL_QUEUE.max(batch.next_power_of_two()));
    if batch > slots {
        refuse!(
            "a batch of {batch} does not fit a queue of {slots} examples: set hardware.queue = {}, or lower train.batch",
            batch.next_power_of_two()
        );
    }
    Ok(slots)
}

fn cells(hardware: &Hardware) -> Result<usize> {
    let multipliers = hardware.multipliers;
    if !multipliers.is_multiple_of(BLOCK_LENGTH) {
        refuse!(
            "a chip on AXI has a multiple of {BLOCK_LENGTH} multipliers, not {multipliers}: set hardware.multipliers = {}",
            multipliers.next_multiple_of(BLOCK_LENGTH)
        );
    }
    Ok(multipliers / BLOCK_LENGTH)
}

fn lanes(hardware: &Hardware, cells: usize) -> Result<usize> {
    let most = DenseCore::MOST_LANES.min(1 << cells.trailing_zeros());
    // A lane costs more than a cell does, and a transformer has far more work for the cells.
    let usual = most.min(1 << (cells / 2).max(1).ilog2());
    let lanes = hardware.lanes.unwrap_or(usual);
    if lanes > most {
        refuse!(
            "a chip on AXI with {} multipliers takes at most hardware.lanes = {most}: set that, or leave it out",
            hardware.multipliers
        );
    }
    Ok(lanes)
}

/// A stated size is rounded down to whole lines. The usual one has a power of two of them, which wastes no RAM.
fn scratchpad_bytes(hardware: &Hardware, cells: usize, lanes: usize) -> Result<usize> {
    let line_bytes = DenseChip::line_bytes(lanes);
    let most = line_bytes * DenseCore::MOST_LINES;
    let bytes = hardware.scratchpad_bytes.unwrap_or(most.min(USUAL_BYTES_A_CELL << cells.ilog2()));
    let fewest = DenseCore::FEWEST_SCRATCHPAD_BYTES;
    if !(fewest..=most).contains(&bytes) {
        refuse!(
            "hardware.scratchpad_bytes must be from {fewest} to {most} with hardware.lanes = {lanes}: change it, or \
             leave it out"
        );
    }
    Ok(bytes / line_bytes * line_bytes)
}

fn bus_bits(hardware: &Hardware, cells: usize) -> Result<u32> {
    let [narrowest, .., widest] = DenseChip::BUS_BITS;
    let usual = ((USUAL_BUS_BITS_A_CELL * cells).next_power_of_two() as u32).clamp(narrowest, widest);
    let bits = hardware.bus_bits.unwrap_or(usual);
    if !DenseChip::BUS_BITS.contains(&bits) {
        refuse!("hardware.bus_bits must be a power of two from {narrowest} to {widest}: try {usual}");
    }
    Ok(bits)
}
