//! The units of a core that buffers `a` alone. It works on each byte of `b` and of the addend as that arrives, and
//! each result takes the place of its sum.

mod buffers;
mod bursts;
mod counter;
mod walker;

use super::Units;
use crate::{
    chip::indices::Indices,
    hdl::{Bundle, Definition, Error, bundle, unsigned},
    isa::Chip,
};

pub const FLOW: &str = "qspi -> buffers -> mac_array <-> accumulators <-> write_back;  accumulators -> qspi";

bundle! {
    /// The part of the current block that the operand on the bus has.
    Bounds(chip: &Chip) {
        first_line: unsigned(chip.side_bits()),
        last_line: unsigned(chip.side_bits()),
        first_column: unsigned(chip.side_bits()),
        last_column: unsigned(chip.side_bits()),
    }
}

/// The walker, the bursts and the buffers.
pub fn units(chip: &Chip) -> Result<[Definition; 3], Error> {
    Ok([walker::walker(chip)?, bursts::bursts(chip)?, buffers::buffers(chip)?])
}

pub fn join(
    chip: &Chip,
    Units { host, qspi, walker, bursts, buffers, array: _, accumulators, write_back }: Units,
) {
    host.take(accumulators, &["burst_data"]);
    walker.take(bursts, &["line_loop", "column_loop", "burst_line", "burst_column", "byte_streams"]);
    Indices::of(walker, "bus_").feed(bursts, "");
    Bounds::of(walker, "").feed(bursts, "");
    bursts.take(walker, &["streaming"]);
    buffers
        .take(walker, &["port"])
        .take(bursts, &["burst_line", "burst_column", "byte_is_kept", "byte_streams"]);
    accumulators.take(bursts, &["is_high_plane"]);
    accumulators.connect("completes", walker.output("issue")).take(write_back, &["results"]);
    if chip.rows > 1 {
        buffers.take(walker, &["all_rows"]);
    }
    if chip.machine().is_compact() {
        write_back.take(walker, &["turn"]);
        accumulators.connect("reads_for_bus", walker.output("storing"));
        accumulators.take(write_back, &["takes_addend", "result_comes"]);
    } else {
        buffers.take(walker, &["square"]);
        walker.take(qspi, &["sck"]);
        accumulators.take(walker, &["reads_for_bus", "bus_row", "bus_lane"]);
    }
}
