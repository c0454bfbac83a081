//! Turns the walker's phases into bursts on the bus, and holds the instruction.
//!
//! The *walker* runs an instruction's row, lane and depth loops. Its *phases* are the states of its state
//! machine. A *tile* is the part of those loops that fits the buffers, and a *line* is `side` elements of one
//! row of a matrix. A *plane* is the part of the PSRAM that holds the same byte of every element. An
//! instruction sums products of the *factors* `a` and `b`, and adds an *addend*, such as a bias.

use crate::{
    chip::{
        fields::{LOOP_CODE, PORT_CODE},
        indices::{Indices, OperandFields},
    },
    hdl::{BIT, Error, Module, concat, ports, unsigned},
    isa::{Field, FixedChip},
    machine::psram::hardware::bus::{
        BurstRequest, Fetch, FetchInputs, FetchOutputs, FetchPosition, fetch_bits, plane_type,
    },
};

ports! {
    parameters(chip: &FixedChip);
    /// The walker wants the next instruction, a load of an operand, or a store of the results.
    input fetching: BIT;
    input loading: BIT;
    input storing: BIT;
    /// The operand to move: 0 a, 1 b, 2 the addend, 3 the result.
    input port: PORT_CODE;
    inputs indices: Indices(chip);
    /// The indices are at the operand's last line in this tile.
    input is_last_line: BIT;
    /// The slot of the queue that holds the current example.
    input slot: unsigned(chip.slot_bits());
    /// The bus controller's `advance` and `done`.
    input byte_moves: BIT;
    input burst_done: BIT;
    /// No burst may be longer than a line.
    input short_bursts: BIT;
    inputs fetch: FetchInputs(chip);
    outputs fetched: FetchOutputs(chip);
    /// The program counter.
    input counter: unsigned(chip.counter_bits());
    /// The column of the byte on the bus.
    output burst_column: unsigned(chip.side_bits());
    /// The last byte of a line moves, so the walker steps to the next line.
    output line_moved: BIT;
    /// The instruction, or every plane of the operand, has moved.
    output moved: BIT;
    outputs burst: BurstRequest(chip), prefix "burst_";
    /// A byte of a load moves.
    output byte_loads: BIT;
    /// The plane of the byte on the bus. Plane 0 has the top byte of each element.
    output plane: plane_type(chip);
    /// The loops that the operand's lines and columns follow.
    output line_loop: LOOP_CODE;
    output column_loop: LOOP_CODE;
}

pub fn bursts(chip: &FixedChip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_bursts", chip.name),
        "Asks the bus for an instruction, or for the lines that one operand has in the current tile. Each \
         byte of an element lies in its own plane of the PSRAM, and each plane takes one burst. A scalar \
         takes a burst of one byte.\n\
         Element (row, column) of a matrix is in the line: the operand's line + row + (column / side << \
         pitch).",
    );
    let ports = Ports::declare(&m, chip);
    let Ports { fetching, loading, storing, byte_moves, short_bursts, .. } = ports;

    m.comment("The number of the current byte within the instruction, or within its line.");
    let position = m.register_reset("position", unsigned(fetch_bits(chip)), 0);
    let plane = m.register_reset("plane", plane_type(chip), 0);
    let fetch_position = FetchPosition {
        counter: ports.counter,
        byte: position,
        byte_moves: fetching & byte_moves,
        has_short_bursts: short_bursts,
    };
    let fetch = Fetch::new(chip, fetch_position, ports.fetch, ports.fetched);
    let chosen = |field| fetch.chosen(chip, ports.port, field);
    let operand = OperandFields::from_fn(chosen);
    let line = operand.locate(chip, "chosen", ports.indices, ports.slot).line;

    let column = ports.burst_column.drive(position.resize(chip.side_bits()));
    let is_scalar = m.wire("is_scalar", !operand.row_loop.any() & !operand.column_loop.any());
    let line_ends = m.wire("line_ends", column.all() | is_scalar);
    m.comment("The current byte is the last of the instruction, or of the operand's plane.");
    let ends = m.wire("ends", fetching.mux(fetch.ends, line_ends & ports.is_last_line));
    let last = m.wire("burst_last", ends | fetching.mux(fetch.burst_ends, short_bursts & line_ends));
    let transferring = m.wire("transferring", loading | storing);
    let requesting = m.wire("burst_request", fetching | transferring);
    position.set_when(requesting & byte_moves, ends.mux(0, position + 1));
    ports.line_moved.drive(transferring & byte_moves & line_ends);

    let last_wide_plane = m.constant(plane.ty(), chip.word_bytes() as i128 - 1);
    let last_plane = m.wire("last_plane", chosen(Field::Wide).mux(last_wide_plane, chip.operand_bytes() - 1));
    m.comment(
        "`burst_done` also pulses for the host's bursts, when the instruction's latches may still hold X. \
         `burst_request` is low then, which keeps that X from the walker in a simulation.",
    );
    let plane_moved =
        m.wire("plane_moved", ports.burst_done & m.delay("ended", requesting & byte_moves & ends));
    let moved = ports.moved.drive(plane_moved & (fetching | plane.eq(last_plane)));
    plane.set_when(plane_moved, moved.mux(0, plane + 1));

    let address = fetching.mux(fetch.address, concat(&[plane, line.shifted_up(chip.side_bits())]));
    ports.burst.drive(BurstRequest { request: requesting, write: storing, last, address });
    ports.byte_loads.drive(loading & byte_moves);
    ports.plane.drive(plane);
    ports.line_loop.drive(operand.row_loop);
    ports.column_loop.drive(operand.column_loop);
    ports.finish()
}
