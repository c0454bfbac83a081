//! Turns the walker's phases into bursts, and holds the instruction.

use crate::{
    chip::indices::{Indices, OperandFields},
    hdl::{BIT, Bundle, Definition, Error, Module, concat, unsigned},
    isa::{Chip, Field},
    machine::psram::hardware::bus::{Burst, Fetch, fetch_bits, plane_type},
};

pub fn bursts(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_bursts", chip.name),
        "Asks the bus for an instruction, or for one operand's part of the current block: its lines, in one\n\
         burst for each plane of bytes. A scalar is a burst of one byte.\n\
         line = operand's line + row + (column / side << pitch)",
    );
    let [fetching, loading, storing] = ["fetching", "loading", "storing"].map(|name| m.input(name, BIT));
    let port = m.input("port", unsigned(2));
    let indices = Indices::inputs(&m, "", chip);
    let is_last_line = m.input("is_last_line", BIT);
    let slot = m.input("slot", unsigned(chip.slot_bits()));
    let [byte_moves, burst_done] = ["byte_moves", "burst_done"].map(|name| m.input(name, BIT));
    let is_short = m.input("short_bursts", BIT);

    m.comment("The byte of the instruction, or the column of the line.");
    let position = m.register_reset("position", unsigned(fetch_bits(chip)), 0);
    let plane = m.register_reset("plane", plane_type(chip), 0);
    let fetch = Fetch::new(chip, position, fetching & byte_moves, is_short)?;
    let chosen = |field| fetch.chosen(chip, port, field);
    let operand = OperandFields::from_fn(chosen);
    let [line, _] = operand.locate(chip, "chosen", indices, slot);

    let column = m.output("burst_column", position.resize(chip.side_bits()));
    let is_scalar = m.wire("is_scalar", !operand.row_loop.any() & !operand.column_loop.any());
    let line_ends = m.wire("line_ends", column.all() | is_scalar);
    let ends = m.wire("ends", fetching.mux(fetch.ends, line_ends & is_last_line));
    let last = m.wire("burst_last", ends | fetching.mux(fetch.burst_ends, is_short & line_ends));
    let transferring = m.wire("transferring", loading | storing);
    let requesting = m.wire("burst_request", fetching | transferring);
    position.set_when(requesting & byte_moves, ends.mux(0, position + 1));
    m.output("line_moved", transferring & byte_moves & line_ends);

    let last_plane = chosen(Field::Wide)
        .mux(m.constant(plane.ty(), chip.word_bytes() as i128 - 1), chip.operand_bytes() - 1);
    let last_plane = m.wire("last_plane", last_plane);
    m.comment(
        "The host's bursts end too, while the instruction is unknown. That X must not reach the walker.",
    );
    let plane_moved = m.wire("plane_moved", burst_done & m.delay("ended", requesting & byte_moves & ends));
    let moved = m.output("moved", plane_moved & (fetching | plane.eq(last_plane)));
    plane.set_when(plane_moved, moved.mux(0, plane + 1));

    let address = fetching.mux(fetch.address, concat(&[plane, line.shifted_up(chip.side_bits())]));
    Burst { request: requesting, write: storing, last, address }.output(&m, "burst_");
    m.output("byte_loads", loading & byte_moves);
    m.output("plane", plane);
    m.output("line_loop", operand.row_loop);
    m.output("column_loop", operand.column_loop);
    m.finish_lean()
}
