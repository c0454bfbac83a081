//! Turns the walker's phases into bursts on the bus, and holds the instruction.
//!
//! The *walker* runs an instruction's row, lane and depth loops. Its *phases* are the states of its state
//! machine, and a *tile* is the part of those loops that is worked on at once. An instruction sums products
//! of the *factors* `a` and `b`, and adds an *addend*, such as a bias. `b` and the addend *stream*: each byte
//! is used as it arrives. A *square* holds `side` by `side` elements of a matrix, as `side` *lines* of `side`
//! columns. A *plane* is the part of the PSRAM that holds the same byte of every element.

use super::SquareBounds;
use crate::{
    chip::{
        fields::{LOOP_CODE, PORT_CODE},
        indices::{Indices, OperandFields},
    },
    hdl::{BIT, Error, Module, concat, ports, unsigned},
    isa::{Field, FixedChip},
    machine::psram::hardware::bus::{
        BurstRequest, Fetch, FetchInputs, FetchOutputs, FetchPosition, fetch_bits,
    },
};

ports! {
    parameters(chip: &FixedChip);
    /// The walker wants the next instruction, a load of a, a stream of b or of the addend, or a store of the
    /// results.
    input fetching: BIT;
    input loading: BIT;
    input streaming: BIT;
    input storing: BIT;
    /// The operand to move: 0 a, 1 b, 2 the addend, 3 the result.
    input port: PORT_CODE;
    /// The loops' indices for the byte on the bus.
    inputs indices: Indices(chip);
    /// The part of its square that the operand has in this tile.
    inputs bounds: SquareBounds(chip);
    /// The slot of the queue that holds the current example.
    input slot: unsigned(chip.slot_bits());
    /// The bus controller's `advance` and `done`.
    input byte_moves: BIT;
    input burst_done: BIT;
    /// No burst may be longer than a line.
    input short_bursts: BIT;
    /// The place of the byte on the bus within its square.
    output burst_line: unsigned(chip.side_bits());
    output burst_column: unsigned(chip.side_bits());
    inputs fetch: FetchInputs(chip);
    outputs fetched: FetchOutputs(chip);
    /// The program counter.
    input counter: unsigned(chip.counter_bits());
    /// The operand's elements have two bytes, and the high bytes are on the bus. They move first.
    output is_high_plane: BIT;
    /// The instruction, or every plane of the operand, has moved.
    output moved: BIT;
    outputs burst: BurstRequest(chip), prefix "burst_";
    /// The byte that moves goes to the arithmetic.
    output byte_streams: BIT;
    /// The byte that moves goes into the buffers.
    output byte_is_kept: BIT;
    /// The loops that the operand's lines and columns follow.
    output line_loop: LOOP_CODE;
    output column_loop: LOOP_CODE;
}

pub fn bursts(chip: &FixedChip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_bursts", chip.name),
        "Asks the bus for an instruction, or for the bytes that one operand has in the current tile. Each \
         byte of an element lies in its own plane of the PSRAM. One burst runs from the operand's first \
         byte in a plane to its last, unless the instruction or the host asks for a burst for each line or \
         each byte.\n\
         Element (row, column) of a matrix is in the line: the operand's line + row + (column / side << \
         pitch).",
    );
    let ports = Ports::declare(&m, chip);
    let Ports { fetching, loading, streaming, storing, bounds, byte_moves, short_bursts, .. } = ports;

    let side_bits = chip.side_bits();
    m.comment(
        "The number of the current byte within the instruction, or its line and its column within a square.",
    );
    let position = m.register("position", unsigned(fetch_bits(chip).max(2 * side_bits)));
    let line = ports.burst_line.drive(position.slice(side_bits, side_bits));
    let column = ports.burst_column.drive(position.resize(side_bits));
    let plane = m.register_reset("plane", BIT, 0);
    let fetch_position = FetchPosition {
        counter: ports.counter,
        byte: position,
        byte_moves: fetching & byte_moves,
        has_short_bursts: short_bursts,
    };
    let fetch = Fetch::new(chip, fetch_position, ports.fetch, ports.fetched);
    let chosen = |field| fetch.chosen(chip, ports.port, field);
    let operand = OperandFields::from_fn(chosen);
    let is_high_plane = ports.is_high_plane.drive(chosen(Field::Wide) & !plane);

    let is_cut = chosen(Field::Cut);
    m.comment("A byte that starts more work than fits its four cycles on the bus gets a burst of its own.");
    let by_bytes = m.wire("by_bytes", is_cut & streaming & !is_high_plane);
    m.comment("A burst ends with each line, so that it leaves out the columns beyond the operand's own.");
    let by_lines = m.wire("by_lines", short_bursts | by_bytes | (is_cut & storing));
    let line_ends = m.wire("line_ends", column.eq(bounds.last_column));
    m.comment("The current byte is the last of the instruction, or of the operand's plane.");
    let ends = m.wire("ends", fetching.mux(fetch.ends, line_ends & line.eq(bounds.last_line)));
    let skips = m.wire("skips", !fetching & by_lines & line_ends);
    let last = m.wire("burst_last", ends | skips | fetching.mux(fetch.burst_ends, by_bytes));

    let requesting = m.wire("burst_request", fetching | loading | streaming | storing);
    let moves = m.wire("moves", requesting & byte_moves);
    m.comment(
        "No byte of this plane has moved yet, and `position` loads the place of the first. A burst sends \
         its command before its address, which leaves time for that.",
    );
    let is_fresh = m.register_reset("is_fresh", BIT, 1);
    is_fresh.set_when(moves, ends);
    let start_of = |line| concat(&[line, bounds.first_column]).resize(position.bits());
    position.set_when(is_fresh, fetching.mux(0, start_of(bounds.first_line)));
    position.set_when(moves, skips.mux(start_of(line + 1), position + 1));
    m.comment(
        "`burst_done` also pulses for the host's bursts, when the instruction's latches may still hold X. \
         `burst_request` is low then, which keeps that X from the walker in a simulation.",
    );
    let plane_moved = m.wire("plane_moved", requesting & ports.burst_done & is_fresh);
    let moved = ports.moved.drive(plane_moved & (fetching | !is_high_plane));
    plane.set_when(plane_moved, !moved);

    let memory_line = operand.locate(chip, "chosen", ports.indices, ports.slot).line;
    let address = fetching.mux(fetch.address, concat(&[plane, memory_line, column]));
    ports.burst.drive(BurstRequest { request: requesting, write: storing, last, address });
    m.comment("A burst of several lines also brings the columns between them, which start no work.");
    let is_inside = m.wire("is_inside", column.ge(bounds.first_column) & bounds.last_column.ge(column));
    ports.byte_streams.drive(streaming & byte_moves & !is_high_plane & is_inside);
    ports.byte_is_kept.drive(byte_moves & (loading | (streaming & is_high_plane)));
    ports.line_loop.drive(operand.row_loop);
    ports.column_loop.drive(operand.column_loop);
    ports.finish()
}
