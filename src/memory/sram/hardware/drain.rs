//! Takes finished sums out of the array, a row a cycle, while it starts on the next ones.

use super::walker::reaches_end;
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::{LaneMasks, index_type},
        pipeline::{WRITE_BACK_LATENCY, data_delays, valid_delays},
    },
    hdl::{BIT, Definition, Error, Module, bits_for, signed, unsigned},
    isa::{Chip, Field, Loop},
};

pub fn drain(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_drain", chip.name),
        "Follows each issue that completes a sum down the array's pipeline, and then hands write-back one\n\
         row a cycle: its coordinates and mask, and a cycle later its sums. `next_` is a cycle early, for the addend.",
    );
    let before = chip.options.accumulate_latency - 1;
    let completes = valid_delays("completes", m.input("completes", BIT), before);
    let follow = |name: &str, ty| {
        let issued = m.input(format!("issued_{name}"), ty);
        let arriving = data_delays(chip, name, issued, &completes[..before])[before];
        let register = m.register(name, ty);
        (register, arriving)
    };
    let held @ [(word, arriving_word), (row, arriving_row), (lane, arriving_lane), (finishes, _)] = [
        follow("instruction", instruction_type(chip)),
        follow("row", index_type(chip)),
        follow("lane", index_type(chip)),
        follow("finishes", BIT),
    ];
    let last_position = m.input("last_position", index_type(chip));
    let fields = Fields::new(chip, word, "");
    let sum = |row: usize, lane: usize| {
        let bits = if row == 0 { chip.sum_bits() } else { chip.dot_product_bits() };
        m.input(format!("sum_{row}_{lane}"), signed(bits))
    };

    let valid = m.register_reset("valid", BIT, 0);
    let is_last_row = if chip.rows == 1 {
        (0..chip.lanes).for_each(|lane| _ = m.output(format!("sum_{lane}"), sum(0, lane)));
        m.constant(BIT, 1)
    } else {
        let array_row = m.register("array_row", unsigned(bits_for(chip.rows - 1)));
        array_row.set_when(valid, array_row + 1);
        array_row.set_when(completes[before], 0);
        row.set_when(valid, row + 1);
        let chosen_row = m.delay_when("chosen_row", valid, array_row);
        m.comment("The first row is read from the array itself. The others are copied out in that cycle.");
        let copies = m.delay("copies", valid & !array_row.any());
        for lane in 0..chip.lanes {
            let first = sum(0, lane);
            let others =
                (1..chip.rows).map(|row| m.delay_when(format!("copy_{row}_{lane}"), copies, sum(row, lane)));
            let rows: Vec<_> =
                [first].into_iter().chain(others.map(|copy| copy.resize(first.bits()))).collect();
            m.output(format!("sum_{lane}"), chosen_row.select(&rows));
        }
        let loop_ends = reaches_end(chip, &fields, Loop::Row, row, lane, last_position);
        m.wire("is_last_row", fields.get(Field::Lanewise) | array_row.eq(chip.rows - 1) | loop_ends)
    };
    valid.next(m.output("next_valid", completes[before] | (valid & !is_last_row)));
    let next =
        [("instruction", arriving_word, word), ("row", arriving_row, row + 1), ("lane", arriving_lane, lane)];
    for (name, arriving, further) in next {
        m.output(
            format!("next_{name}"),
            if chip.rows == 1 { arriving } else { completes[before].mux(arriving, further) },
        );
    }
    for (register, arriving) in held {
        register.set_when(completes[before], arriving);
    }

    m.output("mask", LaneMasks::new(chip, lane).results(&fields, row, last_position));
    m.output(
        "retire",
        valid_delays("retiring", valid & finishes & is_last_row, WRITE_BACK_LATENCY)[WRITE_BACK_LATENCY],
    );
    for (name, register) in [("valid", valid), ("instruction", word), ("row", row), ("lane", lane)] {
        m.output(name, register);
    }
    m.finish()
}
