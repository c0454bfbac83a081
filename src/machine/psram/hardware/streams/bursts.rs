//! Turns the walker's phases into bursts, and holds the instruction.

use super::Bounds;
use crate::{
    chip::indices::{Indices, OperandFields},
    hdl::{BIT, Bundle, Definition, Error, Module, concat, unsigned},
    isa::{Chip, Field},
    machine::psram::hardware::bus::{Burst, Fetch, fetch_bits},
};

pub fn bursts(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_bursts", chip.name),
        "Asks the bus for an instruction, or for one operand's part of the current block: from its first byte to\n\
         its last, in one burst for each plane. Bursts may be cut to a line, or to a byte.\n\
         line = operand's line + row + (column / side << pitch)",
    );
    let [fetching, loading, streaming, storing] =
        ["fetching", "loading", "streaming", "storing"].map(|name| m.input(name, BIT));
    let (port, indices, bounds) =
        (m.input("port", unsigned(2)), Indices::inputs(&m, "", chip), Bounds::inputs(&m, "", chip));
    let slot = m.input("slot", unsigned(chip.slot_bits()));
    let [byte_moves, burst_done, is_short] =
        ["byte_moves", "burst_done", "short_bursts"].map(|name| m.input(name, BIT));

    let bits = chip.side_bits();
    m.comment("The byte of the instruction, or the line and the column in a square.");
    let position = m.register("position", unsigned(fetch_bits(chip).max(2 * bits)));
    let (line, column) =
        (m.output("burst_line", position.slice(bits, bits)), m.output("burst_column", position.resize(bits)));
    let plane = m.register_reset("plane", BIT, 0);
    let fetch = Fetch::new(chip, position, fetching & byte_moves, is_short)?;
    let chosen = |field| fetch.chosen(chip, port, field);
    let operand = OperandFields::from_fn(chosen);
    let is_high_plane = m.output("is_high_plane", chosen(Field::Wide) & !plane);

    let is_cut = chosen(Field::Cut);
    let by_bytes = m.wire("by_bytes", is_cut & streaming & !is_high_plane);
    let by_lines = m.wire("by_lines", is_short | by_bytes | (is_cut & storing));
    let line_ends = m.wire("line_ends", column.eq(bounds.last_column));
    let ends = m.wire("ends", fetching.mux(fetch.ends, line_ends & line.eq(bounds.last_line)));
    let skips = m.wire("skips", !fetching & by_lines & line_ends);
    let last = m.wire("burst_last", ends | skips | fetching.mux(fetch.burst_ends, by_bytes));

    let requesting = m.wire("burst_request", fetching | loading | streaming | storing);
    let moves = m.wire("moves", requesting & byte_moves);
    m.comment("No byte of this plane has moved. A burst's first cycles send no address, so there is time to find it.");
    let is_fresh = m.register_reset("is_fresh", BIT, 1);
    is_fresh.set_when(moves, ends);
    let at = |line| concat(&[line, bounds.first_column]).resize(position.bits());
    position.set_when(is_fresh, fetching.mux(0, at(bounds.first_line)));
    position.set_when(moves, skips.mux(at(line + 1), position + 1));
    m.comment(
        "The host's bursts end too, while the instruction is unknown. That X must not reach the walker.",
    );
    let plane_moved = m.wire("plane_moved", requesting & burst_done & is_fresh);
    let moved = m.output("moved", plane_moved & (fetching | !is_high_plane));
    plane.set_when(plane_moved, !moved);

    let [first_line, _] = operand.locate(chip, "chosen", indices, slot);
    let address = fetching.mux(fetch.address, concat(&[plane, first_line, column]));
    Burst { request: requesting, write: storing, last, address }.output(&m, "burst_");
    let is_inside = m.wire("is_inside", column.ge(bounds.first_column) & bounds.last_column.ge(column));
    m.output("byte_streams", streaming & byte_moves & !is_high_plane & is_inside);
    m.output("byte_is_kept", byte_moves & (loading | (streaming & is_high_plane)));
    m.output("line_loop", operand.row_loop);
    m.output("column_loop", operand.column_loop);
    m.finish_lean()
}
