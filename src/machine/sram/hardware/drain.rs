//! Takes finished sums out of the array, a row a cycle, while it starts on the next ones.

use super::{RamCore, walker::reaches_end};
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::{LaneMasks, index_type},
        pipeline::{data_delays, valid_delays},
        ports::ResultRow,
    },
    hdl::{BIT, Bundle, Definition, Error, Module, Signal, bits_for, bundle, unsigned},
    isa::{Core, Field, Loop, Port, Term},
};

bundle! {
    /// An issue that completes its sums.
    Issued(chip: &Core) {
        instruction: instruction_type(chip),
        row: index_type(chip),
        lane: index_type(chip),
        /// It is its instruction's last.
        finishes: BIT,
    }
}

/// The most cycles that a block of sums takes to leave the array.
pub fn most_turns(chip: &RamCore) -> usize {
    chip.rows.max(chip.logarithm_passes())
}

/// One less than [`crate::isa::Instruction::drain_cycles`], in so many bits.
pub fn last_turn<'m>(chip: &RamCore, fields: &Fields<'m>, bits: u32) -> Signal<'m> {
    let last = |count: usize| fields.word.module().constant(unsigned(bits), count as i128 - 1);
    let of_rows = fields
        .get(Field::Lanewise)
        .mux(0, fields.get(Field::Folded).mux(last(2.min(chip.rows)), last(chip.rows)));
    chip.write_back
        .shared_logarithms
        .map_or(of_rows, |_| fields.takes_log().mux(last(chip.logarithm_passes()), of_rows))
}

pub fn drain(chip: &RamCore) -> Result<Definition, Error> {
    let addend_turn = chip.pipeline().addend_turn();
    let m = Module::new(
        format!("{}_drain", chip.name),
        format!(
            "Follows each issue that completes a sum down the array's pipeline, and then hands write-back one\n\
             row a cycle: its coordinates and mask, a cycle before the array gives its sums. `next_` is the same\n\
             row for its addend, from {addend_turn} cycles after the issue."
        ),
    );
    let before = addend_turn - 1;
    let completes = valid_delays("completes", m.input("completes", BIT), before);
    let issued = Issued::inputs(&m, "issued_", chip);
    let follow = |name: &str, issued| {
        let arriving = data_delays(chip, &format!("issued_{name}"), issued, &completes[..before])[before];
        (m.register(format!("next_{name}"), arriving.ty()), arriving)
    };
    // Where instructions do not overlap, what an instruction gives holds still and needs no copies.
    let overlaps = chip.overlaps_instructions;
    let steady = |name: &str, issued| if overlaps { follow(name, issued) } else { (issued, issued) };
    let held @ [(word, _), (row, _), (lane, _), (finishes, _), (slot, _)] = [
        steady("instruction", issued.instruction),
        follow("row", issued.row),
        follow("lane", issued.lane),
        follow("finishes", issued.finishes),
        steady("slot", m.input("issued_slot", unsigned(chip.slot_bits()))),
    ];
    let last_position = m.input("last_position", index_type(chip));
    let fields = Fields::new(chip, word, "");
    let valid = m.register_reset("next_valid", BIT, 0);

    let (mut turn, mut is_last) = (m.constant(BIT, 0), m.constant(BIT, 1));
    if most_turns(chip) > 1 {
        m.comment("The row of the array, or the pass of a row of logarithms.");
        turn = m.register("turn", unsigned(bits_for(most_turns(chip) - 1)));
        turn.set_when(valid, turn + 1);
        turn.set_when(completes[before], 0);
        is_last = turn.eq(m.wire("last_turn", last_turn(chip, &fields, turn.bits())));
    }
    if chip.rows > 1 {
        let goes_down = m.wire("goes_down", !fields.get(Field::Lanewise) & !fields.get(Field::Folded));
        row.set_when(valid & goes_down, row + 1);
        is_last = is_last | (goes_down & reaches_end(chip, &fields, Loop::Row, row, lane, last_position));
    }
    if chip.array.folds {
        lane.set_when(valid & fields.get(Field::Folded), lane | chip.lanes);
    }
    let is_last = if most_turns(chip) > 1 { m.wire("is_last", is_last) } else { is_last };
    valid.next(completes[before] | (valid & !is_last));
    for &(register, arriving) in if overlaps { &held[..] } else { &held[1..4] } {
        register.set_when(completes[before], arriving);
    }

    let mut mask = LaneMasks::new(chip, lane).results(&fields, row, last_position);
    let pass = fields.takes_log().mux(turn.resize(bits_for(chip.logarithm_passes() - 1)), 0);
    if let Some(count) = chip.write_back.shared_logarithms {
        let of_pass = m.constant(mask.ty(), (1 << count) - 1) << pass.shifted_up(count.ilog2());
        mask = mask & m.wire("in_pass", fields.takes_log().mux(of_pass, !m.constant(mask.ty(), 0)));
    }
    m.comment("An earlier position had this row's token, and has written the row.");
    mask = (m.input("repeats", BIT) & fields.get(Field::Lookup)).mux(0, mask);

    if chip.runs_parts {
        // A scatter's row is its token, and no position.
        let scatters = fields.get(Field::Lookup) & fields.is(Field::Term, Term::OneHotRow);
        let is_past = fields.get(Field::PerToken(Loop::Row)) & row.gt(last_position) & !scatters;
        mask = m.wire("writes_nothing", fields.get(Field::Pauses) | is_past).mux(0, mask);
    }

    let (to_write_back, to_result) =
        (chip.pipeline().accumulate_latency - before - 1, chip.pipeline().addend_to_result());
    let valids = valid_delays("draining", valid, to_result);
    let late = |name: &str, signal| data_delays(chip, name, signal, &valids[..to_write_back])[to_write_back];
    let mask = late("mask", m.wire("next_mask", mask));
    ResultRow { valid: valids[to_write_back], mask, row: late("row", row), lane: late("lane", lane) }
        .output(&m, "");
    m.output("instruction", if overlaps { late("instruction", word) } else { word });
    m.output("slot", if overlaps { late("slot", slot) } else { slot });
    if chip.write_back.shared_logarithms.is_some() {
        m.output("pass", late("pass", pass));
    }
    if chip.rows > 1 {
        let array_row = late("array_row", turn.resize(bits_for(chip.rows - 1)));
        m.output("chosen_row", m.delay_when("chosen_row", valids[to_write_back], array_row));
        m.comment("The first row is read from the array itself. The others are set aside in that cycle.");
        m.output("copies", m.delay("copies", valids[to_write_back] & !array_row.any()));
    }
    for (name, register) in
        [("instruction", word), ("row", row), ("lane", lane), ("slot", slot), ("valid", valid)]
    {
        m.output(format!("next_{name}"), register);
    }
    m.comment("A read that is issued in the next cycle will find the instruction's last result.");
    m.output("retire", valid_delays("retiring", valid & finishes & is_last, to_result)[to_result]);
    let mut taken = valid.mux(fields.get(Field::Rams(Port::Addend)), 0);
    if chip.single_port {
        let out_rams =
            fields.delayed(if overlaps { &valids[..to_result] } else { &[] }).get(Field::Rams(Port::Out));
        taken = taken | valids[to_result].mux(out_rams, 0);
    }
    m.comment("The RAMs that a read which is issued now would find in use.");
    m.output("rams_taken", taken);
    m.finish_lean()
}
