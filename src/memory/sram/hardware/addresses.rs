//! The address generators of the memory's four ports. The host borrows two of them while the chip is halted.

use super::banks::{HostAccess, Run};
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::{Indices, OperandFields, index_type},
        pipeline::{WRITE_BACK_LATENCY, data_delays, valid_delays},
        ports::ResultRow,
    },
    hdl::{BIT, Bundle, Definition, Error, Module, bus, unsigned},
    isa::{AddendMode, Chip, Field, Loop, Port},
};

pub fn addresses(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_addresses", chip.name),
        "For each port of the memory, where its first element lies, and whether the others lie down the\n\
         column or across the line. a and b follow the walker; the addend and the result follow the drain.\n\
         line = operand's line + row + (column / side << pitch)",
    );
    let issued = Fields::input(&m, chip);
    let issue = m.input("issue", BIT);
    let indices = Indices::inputs(&m, "", chip);
    let drained = Fields::new(chip, m.input("drain_instruction", instruction_type(chip)), "");
    let ResultRow { valid, mask, row, lane } = ResultRow::inputs(&m, "drain_", chip);
    let (valid, result) = (valid_delays("writing", valid, WRITE_BACK_LATENCY), Indices::of_result(row, lane));
    let slot = m.input("slot", unsigned(chip.slot_bits()));
    let busy = m.input("busy", BIT);
    let host = HostAccess::inputs(&m, "host_", chip);

    for (port, name) in [(Port::A, "a"), (Port::B, "b")] {
        let operand = OperandFields::of(&issued, port);
        let [line, column] = operand.locate(chip, name, indices, slot);
        let follows = |field: fn(Port) -> Field| {
            let lanes = issued.is(field(port), Loop::Lane);
            match port == Port::A && chip.rows > 1 {
                true => issued.get(Field::Lanewise).mux(lanes, issued.is(field(port), Loop::Row)),
                false => lanes,
            }
        };
        let [down, across] = [Field::RowLoop, Field::ColumnLoop].map(follows);
        Run { enable: issue, line, column, down, across }.output(&m, &format!("read_{name}_"));
    }
    if chip.rows > 1 {
        m.output("read_a_pitch", issued.get(Field::Pitch(Port::A)));
    }

    let next = Fields::new(chip, m.input("next_instruction", instruction_type(chip)), "next_");
    let [next_row, next_lane] = ["next_row", "next_lane"].map(|name| m.input(name, index_type(chip)));
    let along_lanes = |field| next.is(field, Loop::Lane);
    let next_result = Indices::of_result(next_row, next_lane);
    let [line, column] = OperandFields::of(&next, Port::Addend).locate(chip, "addend", next_result, slot);
    let has_addend = !next.is(Field::AddendMode, AddendMode::None);
    let addend = Run {
        enable: (m.input("next_valid", BIT) & has_addend) | host.read,
        line: busy.mux(line, host.line),
        column: busy.mux(column, host.column),
        down: busy & along_lanes(Field::RowLoop(Port::Addend)),
        across: busy & along_lanes(Field::ColumnLoop(Port::Addend)),
    };
    addend.output(&m, "read_addend_");

    let [line, column] = OperandFields::of(&drained, Port::Out).locate(chip, "out", result, slot);
    let late = |name: &str, signal| {
        data_delays(chip, name, signal, &valid[..WRITE_BACK_LATENCY])[WRITE_BACK_LATENCY]
    };
    let writing = valid[WRITE_BACK_LATENCY];
    m.output("write_mask", writing.mux(late("mask", mask), host.write.resize(mask.bits())));
    m.output("write_line", writing.mux(late("line", line), host.line));
    m.output("write_column", writing.mux(late("column", column), host.column));
    m.output("write_down", writing & late("down", drained.is(Field::RowLoop(Port::Out), Loop::Lane)));
    let word = unsigned(chip.word_bits);
    let results = m.input("results", bus(chip.lanes, word));
    m.output(
        "write_data",
        results.with_first(writing.mux(results.resize(word.bits()), host.word.resize(word.bits()))),
    );
    m.finish_lean()
}
