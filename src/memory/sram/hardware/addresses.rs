//! The address generators of the memory's four ports. The host borrows two of them while the chip is halted.

use crate::{
    chip::{
        fields::{Fields, code, instruction_type},
        indices::{Indices, OperandFields, index_type},
        pipeline::{WRITE_BACK_LATENCY, data_delays, valid_delays},
    },
    hdl::{BIT, Definition, Error, Module, signed, unsigned},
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
    let indices = Indices::inputs(&m, chip);
    let drained = Fields::new(chip, m.input("drain_instruction", instruction_type(chip)), "");
    let valid = valid_delays("writing", m.input("drain_valid", BIT), WRITE_BACK_LATENCY);
    let mask = m.input("drain_mask", unsigned(chip.lanes as u32));
    let result =
        Indices::of_result(m.input("drain_row", index_type(chip)), m.input("drain_lane", index_type(chip)));
    let slot = m.input("slot", unsigned(chip.slot_bits()));
    let busy = m.input("busy", BIT);
    let [host_read, host_write] = ["data_read", "data_write"].map(|name| m.input(name, BIT));
    let host_line = m.input("host_line", unsigned(chip.line_bits()));
    let host_column = m.input("host_column", unsigned(chip.side_bits()));
    let host_data = m.input("host_data", unsigned(32));

    for (port, name) in [(Port::A, "a"), (Port::B, "b")] {
        let operand = OperandFields::of(&issued, port);
        let [line, column] = operand.locate(chip, name, indices, slot);
        let follows = |field: fn(Port) -> Field| {
            let lanes = issued.is(field(port), code!(Loop::Lane));
            match port == Port::A && chip.rows > 1 {
                true => issued.get(Field::Lanewise).mux(lanes, issued.is(field(port), code!(Loop::Row))),
                false => lanes,
            }
        };
        m.output(format!("read_{name}_enable"), issue);
        m.output(format!("read_{name}_line"), line);
        m.output(format!("read_{name}_column"), column);
        m.output(format!("read_{name}_down"), follows(Field::RowLoop));
        m.output(format!("read_{name}_across"), follows(Field::ColumnLoop));
    }
    m.output("read_a_pitch", issued.get(Field::Pitch(Port::A)));

    let next = Fields::new(chip, m.input("next_instruction", instruction_type(chip)), "next_");
    let [next_row, next_lane] = ["next_row", "next_lane"].map(|name| m.input(name, index_type(chip)));
    let along_lanes = |field| next.is(field, code!(Loop::Lane));
    let next_result = Indices::of_result(next_row, next_lane);
    let [line, column] = OperandFields::of(&next, Port::Addend).locate(chip, "addend", next_result, slot);
    let has_addend = !next.is(Field::AddendMode, code!(AddendMode::None));
    m.output("read_addend_enable", (m.input("next_valid", BIT) & has_addend) | host_read);
    m.output("read_addend_line", busy.mux(line, host_line));
    m.output("read_addend_column", busy.mux(column, host_column));
    m.output("read_addend_down", busy & along_lanes(Field::RowLoop(Port::Addend)));
    m.output("read_addend_across", busy & along_lanes(Field::ColumnLoop(Port::Addend)));

    let [line, column] = OperandFields::of(&drained, Port::Out).locate(chip, "out", result, slot);
    let late = |name: &str, signal| {
        data_delays(chip, name, signal, &valid[..WRITE_BACK_LATENCY])[WRITE_BACK_LATENCY]
    };
    let writing = valid[WRITE_BACK_LATENCY];
    m.output("write_mask", writing.mux(late("mask", mask), host_write.resize(mask.bits())));
    m.output("write_line", writing.mux(late("line", line), host_line));
    m.output("write_column", writing.mux(late("column", column), host_column));
    m.output("write_down", writing & late("down", drained.is(Field::RowLoop(Port::Out), code!(Loop::Lane))));
    for lane in 0..chip.lanes {
        let result = m.input(format!("result_{lane}"), signed(chip.word_bits));
        let host_word = host_data.resize(chip.word_bits).as_signed();
        m.output(
            format!("write_data_{lane}"),
            if lane == 0 { writing.mux(result, host_word) } else { result },
        );
    }
    m.finish()
}
