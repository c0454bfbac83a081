//! Turns the walker's phases into bursts, and holds the instruction.

use super::latch_file::latch_file;
use crate::{
    chip::{
        fields::{Code, Fields},
        indices::{Indices, OperandFields, index_type},
    },
    hdl::{BIT, Bundle, Definition, Error, Module, Type, bits_for, bundle, concat, unsigned},
    isa::{Chip, Encoding, Field, Port},
    memory::psram::longest_fetch,
};

bundle! {
    /// What the core asks of the bus.
    Burst(chip: &Chip) {
        request: BIT,
        write: BIT,
        /// The current byte is the last.
        last: BIT,
        address: address_type(chip),
    }
}

pub fn address_type(chip: &Chip) -> Type {
    unsigned(chip.memory_bytes().ilog2())
}

pub fn plane_type(chip: &Chip) -> Type {
    unsigned(bits_for(chip.word_bytes() - 1))
}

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
    let counter = m.input("counter", unsigned(chip.counter_bits()));
    let slot = m.input("slot", unsigned(chip.slot_bits()));
    let [byte_moves, burst_done] = ["byte_moves", "burst_done"].map(|name| m.input(name, BIT));
    let read_data = m.input("read_data", unsigned(8));

    let encoding = Encoding::new(chip);
    let bytes = encoding.bytes() as u32;
    m.comment("The byte of the instruction, or the column of the line.");
    let position = m.register_reset("position", unsigned(encoding.stride().ilog2()), 0);
    let plane = m.register_reset("plane", plane_type(chip), 0);

    let store = m.instance(
        "instruction_latches",
        &latch_file(&format!("{}_instruction_latches", chip.name), bytes, 8)?,
    );
    let enables = (fetching & byte_moves).resize(bytes) << position;
    store.connect("write", enables).connect("data", read_data);
    let fields = Fields::new(chip, m.wire("stored", store.output("words").resize(encoding.bits())), "");
    m.output(
        "instruction",
        fields.resolved(m.input("newest", BIT), m.input("last_position", index_type(chip))),
    );
    let chosen = |field: fn(Port) -> Field| {
        let name = field(Port::A).name().replacen("a_", "chosen_", 1);
        let arms = [Port::A, Port::B, Port::Addend].map(|each| (each.like(port), fields.get(field(each))));
        match encoding.place(field(Port::A)) {
            Some(_) => port.case(&name, &arms, fields.get(field(Port::Out))),
            None => arms[0].1,
        }
    };
    let operand = OperandFields::from_fn(chosen);
    let [line, _] = operand.locate(chip, "chosen", indices, slot);

    let column = m.output("burst_column", position.resize(chip.side_bits()));
    let is_scalar = m.wire("is_scalar", !operand.row_loop.any() & !operand.column_loop.any());
    let line_ends = m.wire("line_ends", column.all() | is_scalar);
    let ends = m.wire(
        "ends",
        fetching.mux(position.is("last_instruction_byte", bytes - 1), line_ends & is_last_line),
    );
    let (mut last, mut is_fetched, mut fetch_start) = (ends, fetching, m.constant(position.ty(), 0));
    if longest_fetch(chip) < encoding.bytes() {
        let part_bits = longest_fetch(chip).ilog2();
        let part = position.slice(part_bits, position.bits() - part_bits);
        m.comment("An instruction comes in parts, so that no burst is longer than a square's.");
        last = m.wire("burst_last", ends | (fetching & position.resize(part_bits).all()));
        (is_fetched, fetch_start) = (fetching & !part.any(), part.shifted_up(part_bits));
    }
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
    let moved = m.output("moved", burst_done & (is_fetched | (transferring & plane.eq(last_plane))));
    plane.set_when(transferring & burst_done, moved.mux(0, plane + 1));

    let address_bits = address_type(chip).bits();
    let program_address = concat(&[counter, fetch_start]).resize(address_bits);
    let address = fetching.mux(program_address, concat(&[plane, line.shifted_up(chip.side_bits())]));
    Burst { request: requesting, write: storing, last, address }.output(&m, "burst_");
    m.output("byte_loads", loading & byte_moves);
    m.output("plane", plane);
    m.output("line_loop", operand.row_loop);
    m.output("column_loop", operand.column_loop);
    m.finish_lean()
}
