//! The units of a core that buffers both factors, whatever their width, and then multiplies them.

mod buffers;
mod bursts;
mod counter;
mod walker;

use super::Units;
use crate::{
    chip::indices::Indices,
    hdl::{Bundle, Definition, Error},
    isa::Chip,
};

pub const FLOW: &str = "qspi -> buffers -> mac_array -> accumulators -> write_back -> buffers -> qspi";

/// The walker, the bursts and the buffers.
pub fn units(chip: &Chip) -> Result<[Definition; 3], Error> {
    Ok([walker::walker(chip)?, bursts::bursts(chip)?, buffers::buffers(chip)?])
}

pub fn join(Units { host, walker, bursts, buffers, array, accumulators, write_back, .. }: Units) {
    host.take(buffers, &["burst_data"]);
    walker.take(bursts, &["line_loop", "line_moved"]);
    Indices::of(walker, "").feed(bursts, "");
    bursts.take(walker, &["is_last_line"]);
    buffers.take(walker, &["issue", "all_rows", "valid", "mask", "storing", "port"]);
    buffers.take(bursts, &["line_loop", "column_loop", "burst_column", "plane", "byte_loads"]);
    buffers.connect("result", write_back.output("results"));
    array.take(walker, &["first"]);
    accumulators.take(walker, &["completes"]);
}
