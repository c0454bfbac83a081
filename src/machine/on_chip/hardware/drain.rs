//! Takes finished sums out of the array, one row a cycle, while the array starts on the next sums.
//!
//! The *array* is the multipliers, in rows and *lanes* (columns). The *walker* runs an instruction's row,
//! lane and depth loops, and an *issue* is one iteration of them. *Write-back* is the unit that rounds sums
//! into results. The *addend* is what an instruction adds to its sums, such as a bias. A *slot* is one
//! example's place in the queue of examples in memory. A *scatter* is the gradient of an embedding lookup. If
//! the lanes share logarithm units, a row of logarithms goes through those in several *passes*.

use super::RamCore;
use super::{banks::rams_type, walker::reaches_end};
use crate::{
    chip::{
        datapath::write_back::pass_type,
        fields::{Fields, instruction_type},
        indices::{LaneMasks, index_type},
        pipeline::{delayed, enables, valid_delays},
        ports::ResultRow,
    },
    hdl::{BIT, Error, Module, Signal, bits_for, bundle, ports, unsigned},
    isa::{Core, Field, Loop, Port},
};

bundle! {
    /// An issue that completes its sums.
    Issued(chip: &Core) {
        instruction: instruction_type(chip);
        row: index_type(chip);
        lane: index_type(chip);
        /// The issue is its instruction's last.
        finishes: BIT;
        slot: unsigned(chip.slot_bits());
    }
}

ports! {
    parameters(chip: &RamCore);
    /// The walker's issue, which the `issued_` inputs describe, is the last term of its sums.
    input completes: BIT;
    inputs issued: Issued(chip), prefix "issued_";
    /// The example's length in tokens, minus 1.
    input last_position: index_type(chip);
    /// In a scatter, an earlier position had the same token, and has already written this row.
    input repeats: BIT;
    /// The row that enters write-back. The array gives its sums one cycle later.
    outputs results: ResultRow(chip);
    output instruction: instruction_type(chip);
    output slot: unsigned(chip.slot_bits());
    /// Counts the passes of a row of logarithms through the shared logarithm units.
    output pass: pass_type(chip), if chip.write_back.shared_logarithms.is_some();
    /// The array's row whose sums write-back takes in this cycle.
    output chosen_row: unsigned(bits_for(chip.rows - 1)), if chip.rows > 1;
    /// Write-back takes the first row's sums, and the array copies the other rows' into holding registers.
    output copies: BIT, if chip.rows > 1;
    /// The `next_` outputs describe a row some cycles before it enters write-back, when its addend must be
    /// read.
    output next_instruction: instruction_type(chip);
    output next_row: index_type(chip);
    output next_lane: index_type(chip);
    output next_slot: unsigned(chip.slot_bits());
    output next_valid: BIT;
    /// A read that is issued in the next cycle will find the instruction's last result in memory.
    output retire: BIT;
    /// A bit for each RAM that is busy in the cycle in which a read that starts now would reach it.
    output rams_taken: rams_type(chip);
}

/// The most cycles that the sums of one issue take to leave the array. Each of these cycles is a *turn*.
pub fn most_turns(chip: &RamCore) -> usize {
    chip.rows.max(chip.logarithm_passes())
}

/// The number of the instruction's last turn, in `bits` bits: [`crate::isa::Compute::drain_cycles`] minus
/// 1.
pub fn last_turn<'m>(chip: &RamCore, fields: &Fields<'m>, bits: u32) -> Signal<'m> {
    let last = |turns: usize| fields.word.module().constant(unsigned(bits), turns as i128 - 1);
    let is_lanewise = fields.get_or_off(Field::Lanewise);
    let of_rows =
        is_lanewise.mux(0, fields.get_or_off(Field::Folded).mux(last(2.min(chip.rows)), last(chip.rows)));
    match chip.write_back.shared_logarithms {
        Some(_) => fields.takes_log().mux(last(chip.logarithm_passes()), of_rows),
        None => of_rows,
    }
}

pub fn drain(chip: &RamCore) -> Result<Unit, Error> {
    let pipeline = chip.pipeline();
    let m = Module::new(
        format!("{}_drain", chip.name),
        format!(
            "Follows each issue that completes its sums down the array's pipeline, and then passes the \
             sums' rows to write-back, one a cycle. The first row is on the `next_` outputs {} cycles after \
             the issue.",
            pipeline.addend_turn()
        ),
    );
    let ports = Ports::declare(&m, chip);
    let Ports { issued, last_position, .. } = ports;
    // Where instructions do not overlap, the instruction and its slot do not change, and so need no
    // registers.
    let overlaps = chip.overlaps_instructions;

    // The issue passes some delays, and then loads the `next_` registers, which are its last stage.
    let delays = pipeline.addend_turn() - 1;
    let completes = valid_delays("completes", ports.completes, delays);
    let arrives = completes[delays];
    let mut loads = Vec::new();
    let mut next = |name: &str, issued| {
        let arriving = delayed(&format!("issued_{name}"), issued, &enables(chip, &completes[..delays]));
        let register = m.register(format!("next_{name}"), arriving.ty());
        loads.push((register, arriving));
        register
    };
    let instruction = if overlaps { next("instruction", issued.instruction) } else { issued.instruction };
    let row = next("row", issued.row);
    let lane = next("lane", issued.lane);
    let finishes = next("finishes", issued.finishes);
    let slot = if overlaps { next("slot", issued.slot) } else { issued.slot };
    let fields = Fields::new(chip, instruction, "");
    let valid = m.register_reset("next_valid", BIT, 0);

    // The `next_` registers then step through the array's rows.
    let mut turn = m.low();
    let mut is_last = m.high();
    if most_turns(chip) > 1 {
        m.comment("Counts the rows of the array, or the passes of a row of logarithms.");
        turn = m.register("turn", unsigned(bits_for(most_turns(chip) - 1)));
        turn.set_when(valid, turn + 1);
        turn.set_when(arrives, 0);
        is_last = turn.eq(m.wire("last_turn", last_turn(chip, &fields, turn.bits())));
        if chip.rows > 1 {
            m.comment("The array's rows hold consecutive rows of results.");
            let goes_down =
                m.wire("goes_down", !fields.get(Field::Lanewise) & !fields.get_or_off(Field::Folded));
            row.set_when(valid & goes_down, row + 1);
            is_last = is_last | (goes_down & reaches_end(chip, &fields, Loop::Row, row, lane, last_position));
        }
        if let Some(is_folded) = fields.find(Field::Folded) {
            lane.set_when(valid & is_folded, lane | chip.lanes);
        }
        is_last = m.wire("is_last", is_last);
    }
    valid.next(arrives | (valid & !is_last));
    for (register, arriving) in loads {
        register.set_when(arrives, arriving);
    }

    // The lanes whose results are written.
    let mut mask = LaneMasks::new(chip, lane).results(&fields, row, last_position);
    let pass = fields.takes_log().mux(turn.resize(pass_type(chip).bits()), 0);
    if let Some(units) = chip.write_back.shared_logarithms {
        let of_pass = m.constant(mask.ty(), (1 << units) - 1) << pass.shifted_up(units.ilog2());
        mask = mask & m.wire("in_pass", fields.takes_log().mux(of_pass, !m.constant(mask.ty(), 0)));
    }
    mask = (ports.repeats & fields.get(Field::Lookup)).mux(0, mask);

    // The row waits for its addend, and then enters write-back.
    let to_write_back = pipeline.accumulate_latency - pipeline.addend_turn();
    let to_result = pipeline.addend_to_result();
    let draining = valid_delays("draining", valid, to_result);
    let enters = draining[to_write_back];
    let enables = enables(chip, &draining);
    let late = |name: &str, signal| delayed(name, signal, &enables[..to_write_back]);
    let mask = late("mask", m.wire("next_mask", mask));
    ports.results.drive(ResultRow { valid: enters, mask, row: late("row", row), lane: late("lane", lane) });
    ports.instruction.drive(if overlaps { late("instruction", instruction) } else { instruction });
    ports.slot.drive(if overlaps { late("slot", slot) } else { slot });
    if let Some(port) = ports.pass {
        port.drive(late("pass", pass));
    }
    if let Some((chosen_row, copies)) = ports.chosen_row.zip(ports.copies) {
        let array_row = late("array_row", turn.resize(bits_for(chip.rows - 1)));
        chosen_row.drive(m.delay_when("chosen_row", enters, array_row));
        copies.drive(m.delay("copies", enters & !array_row.any()));
    }
    ports.next_instruction.drive(instruction);
    ports.next_row.drive(row);
    ports.next_lane.drive(lane);
    ports.next_slot.drive(slot);
    ports.next_valid.drive(valid);
    ports.retire.drive(valid_delays("retiring", valid & finishes & is_last, to_result)[to_result]);

    // An addend takes its RAM's read port. In a single-port RAM, a result takes that port too.
    let mut rams_taken = valid.mux(fields.get(Field::Rams(Port::Addend)), 0);
    if chip.single_port {
        let writing = fields.delayed(if overlaps { &enables[..to_result] } else { &[] });
        rams_taken = rams_taken | draining[to_result].mux(writing.get(Field::Rams(Port::Out)), 0);
    }
    ports.rams_taken.drive(rams_taken);
    ports.finish()
}
