//! Takes finished sums out of the array, a row a cycle, while it starts on the next ones.

use super::walker::reaches_end;
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::{LaneMasks, index_type},
        pipeline::{WRITE_BACK_LATENCY, data_delays, valid_delays},
        ports::ResultRow,
    },
    hdl::{BIT, Bundle, Definition, Error, Module, bits_for, bundle, unsigned},
    isa::{Chip, Field, Loop},
};

bundle! {
    /// An issue that completes its sums.
    Issued(chip: &Chip) {
        instruction: instruction_type(chip),
        row: index_type(chip),
        lane: index_type(chip),
        /// It is its instruction's last.
        finishes: BIT,
    }
}

pub fn drain(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_drain", chip.name),
        "Follows each issue that completes a sum down the array's pipeline, and then hands write-back one\n\
         row a cycle: its coordinates and mask, a cycle before the array gives its sums. `next_` is a cycle early, for the addend.",
    );
    let before = chip.options.accumulate_latency - 1;
    let completes = valid_delays("completes", m.input("completes", BIT), before);
    let issued = Issued::inputs(&m, "issued_", chip);
    let follow = |name: &str, issued| {
        let arriving = data_delays(chip, name, issued, &completes[..before])[before];
        let register = m.register(name, arriving.ty());
        (register, arriving)
    };
    let held @ [(word, arriving_word), (row, arriving_row), (lane, arriving_lane), (finishes, _)] = [
        follow("instruction", issued.instruction),
        follow("row", issued.row),
        follow("lane", issued.lane),
        follow("finishes", issued.finishes),
    ];
    let last_position = m.input("last_position", index_type(chip));
    let fields = Fields::new(chip, word, "");

    let following_row = m.wire("following_row", row + 1);
    let valid = m.register_reset("valid", BIT, 0);
    let is_last_row = if chip.rows == 1 {
        m.constant(BIT, 1)
    } else {
        let array_row = m.register("array_row", unsigned(bits_for(chip.rows - 1)));
        array_row.set_when(valid, array_row + 1);
        array_row.set_when(completes[before], 0);
        row.set_when(valid, following_row);
        m.output("chosen_row", m.delay_when("chosen_row", valid, array_row));
        m.comment("The first row is read from the array itself. The others are set aside in that cycle.");
        m.output("copies", m.delay("copies", valid & !array_row.any()));
        let loop_ends = m.wire("rows_end", reaches_end(chip, &fields, Loop::Row, row, lane, last_position));
        m.wire("is_last_row", fields.get(Field::Lanewise) | array_row.eq(chip.rows - 1) | loop_ends)
    };
    valid.next(m.output("next_valid", completes[before] | (valid & !is_last_row)));
    let next = [
        ("instruction", arriving_word, word),
        ("row", arriving_row, following_row),
        ("lane", arriving_lane, lane),
    ];
    for (name, arriving, further) in next {
        m.output(
            format!("next_{name}"),
            if chip.rows == 1 { arriving } else { completes[before].mux(arriving, further) },
        );
    }
    for (register, arriving) in held {
        register.set_when(completes[before], arriving);
    }

    let mask = LaneMasks::new(chip, lane).results(&fields, row, last_position);
    ResultRow { valid, mask, row, lane }.output(&m, "");
    m.output(
        "retire",
        valid_delays("retiring", valid & finishes & is_last_row, WRITE_BACK_LATENCY)[WRITE_BACK_LATENCY],
    );
    m.output("instruction", word);
    m.finish_lean()
}
