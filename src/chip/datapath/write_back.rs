//! Write-back: in each cycle, one row of exact sums becomes one row of results.
//!
//! Each *lane*, or column of the array of multipliers, has one sum in the row. Write-back adds an *addend* to
//! it, such as a bias, which gives its *total*. It rounds and saturates the total, and may apply a ReLU or a
//! logarithm. The *noise* is the pseudo-random offset of stochastic rounding.

use super::{
    lane::{self, LaneControl, lane},
    logarithm::{self, logarithm, offset_bits, result_type},
    round::{sum_shift_bits, total_bits},
};
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::{Indices, index_type},
        pipeline::{data_delays, delayed, enables, hold, instruction_stages, stage, valid_delays},
        ports::{Feedback, KEY, RATE_SHIFT},
    },
    hdl::{BIT, Error, Module, Signal, Type, bits_for, bus, ports, signed, unsigned},
    isa::{AddendMode, Core, Field, Finish, Loop, Port, RoundingMode, WRITE_BACK_LATENCY},
    numerics::GUARD_BITS,
};

// The stages of the pipeline. The Verilog module's header, in `write_back`, says what happens in each.
const ENTER: usize = 0;
const ALIGN: usize = 1;
const ADD: usize = 2;
const FINISH: usize = 3;
const READY: usize = WRITE_BACK_LATENCY;

ports! {
    parameters(chip: &Core);
    input instruction: instruction_type(chip);
    /// A row of results enters stage 0.
    input valid: BIT;
    /// The lanes whose results will be stored. Only their saturations count.
    input mask: unsigned(chip.lanes as u32);
    /// The loop indices of the first lane's result, from which the noise is hashed.
    input row: index_type(chip), if chip.stochastic_rounding;
    input lane: index_type(chip), if chip.stochastic_rounding;
    /// The example's key for the noise.
    input key: KEY, if chip.stochastic_rounding;
    /// The learning rate's exponent, as a shift to the right.
    input rate_shift: RATE_SHIFT;
    /// Stage 1: a sum and an addend for each lane, with the first lane's in the lowest bits.
    input sums: bus(chip.lanes, signed(chip.sum_bits()));
    input addends: bus(chip.lanes, signed(chip.word_bits));
    /// The lanes share the logarithm units, so a row of logarithms enters several times. This input counts
    /// those passes. The sums come only with pass 0.
    input pass: pass_type(chip), if chip.write_back.shared_logarithms.is_some();
    /// Stage 4: a result for each lane.
    output results: bus(chip.lanes, signed(chip.word_bits));
    outputs feedback: Feedback(chip);
}

/// Counts the passes that a row of results takes through the shared logarithm units.
pub fn pass_type(chip: &Core) -> Type {
    unsigned(bits_for(chip.logarithm_passes() - 1))
}

pub fn write_back(chip: &Core) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_write_back", chip.name),
        "A pipeline that turns a row of exact sums into a row of results. A name that ends in _N belongs to \
         stage N.\n\
         \x20 0  the instruction, the loop indices and the mask arrive, and the noise's hash starts\n\
         \x20 1  the sums and the addends arrive, and are shifted to the results' binary point\n\
         \x20 2  each sum, its addend and the rounding offset are added, and the total saturates\n\
         \x20 3  a ReLU, a ReLU's mask or the logarithm is applied, and the saturations are counted\n\
         \x20 4  the results are ready",
    );
    let ports = Ports::declare(&m, chip);
    let valid = valid_delays("valid", ports.valid, READY);
    let enables = enables(chip, &valid);
    let stages = instruction_stages(chip, &Fields::new(chip, ports.instruction, ""), &enables[..READY]);
    let mask = delayed("mask", ports.mask, &enables[..FINISH]);
    let pass = ports.pass.map(|pass| data_delays("pass", pass, &enables[..ADD]));
    let has_new_sums = match &pass {
        Some(pass) => m.wire("is_new", valid[ALIGN] & !pass[ALIGN].any()),
        None => valid[ALIGN],
    };
    let control = decode(chip, ports, &stages, &valid, has_new_sums);

    // The row and the column of the first lane's result in its matrix, and whether each grows from lane to
    // lane.
    let coordinate = |name: &str, field: Field| {
        let indices = Indices::of_result(ports.row?, ports.lane?);
        let of_first_lane = indices.follow(name, stages[ENTER].get(field), 0);
        Some((of_first_lane, stages[ENTER].is(field, Loop::Lane)))
    };
    let row = coordinate("first_row", Field::RowLoop(Port::Out));
    let column = coordinate("first_column", Field::ColumnLoop(Port::Out));

    let lane_unit = lane(chip)?;
    let logs = m.declare("logs", bus(chip.lanes, result_type(chip)));
    let (results, saturated, totals) = m.generate("lanes", "n", chip.lanes, |lane| {
        let of_this_lane = |(first, grows)| lane_coordinate(first, grows, lane.number(index_type(chip)));
        let own = lane_unit.place(&m, "own").connect(lane::Inputs {
            row: row.map(of_this_lane),
            column: column.map(of_this_lane),
            sum: lane.part(ports.sums, signed(chip.sum_bits())),
            addend: lane.part(ports.addends, signed(chip.word_bits)),
            control,
            log: lane.part(logs, result_type(chip)),
        });
        let results = lane.gather("results", own.result);
        let saturated = lane.gather("lanes_saturated", own.saturated);
        let totals = lane.gather("totals", own.total);
        (results, saturated, totals)
    });
    let totals = match &pass {
        Some(pass) => totals_of_pass(chip, totals, pass[ADD], valid[ADD]),
        None => totals,
    };
    logs.drive(logarithms(chip, totals, valid[FINISH], &stages[FINISH])?);
    let captured = ports.results.drive(results).slice(0, KEY.bits());

    let counts = valid[FINISH] & !stages[FINISH].get(Field::Quiet);
    let count = counts.mux((mask & saturated).count_ones(), 0);
    stage("finishing", enables[FINISH]);
    m.comment("Stage 4: how many lanes have saturated.");
    let saturated = match enables[FINISH] {
        Some(enable) => valid[READY].mux(m.delay_when("count", enable, count), 0),
        None => valid_delays("count", count, 1)[1],
    };
    let capture_register = valid[READY].mux(stages[READY].get(Field::Capture), 0);
    ports.feedback.drive(Feedback { capture_register, captured, saturated });
    ports.finish()
}

/// One coordinate of a lane's result. The first lane's index is a multiple of the number of lanes, so an OR
/// adds the lane's number to it.
fn lane_coordinate<'m>(of_first_lane: Signal<'m>, grows: Signal<'m>, lane_number: Signal<'m>) -> Signal<'m> {
    grows.mux(of_first_lane | lane_number, of_first_lane)
}

/// Decodes the instruction of each stage once, for all lanes.
fn decode<'m>(
    chip: &Core,
    ports: Ports<'m>,
    stages: &[Fields<'m>],
    valid: &[Signal<'m>],
    has_new_sums: Signal<'m>,
) -> LaneControl<'m> {
    let m = has_new_sums.module();
    let if_gated = |valid| chip.gates_idle_logic.then_some(valid);
    let if_stochastic = |signal| chip.stochastic_rounding.then_some(signal);
    let is_stochastic = |stage: usize| stages[stage].is(Field::Rounding, RoundingMode::Stochastic);
    let beyond = !m.constant(unsigned(chip.word_bits), 0) << stages[ADD].get(Field::TopBit);
    LaneControl {
        draws_noise: if_gated(m.wire("draws_noise", valid[ENTER] & is_stochastic(ENTER)))
            .and_then(if_stochastic),
        key: ports.key,
        salt: if_stochastic(stages[ENTER].get(Field::Immediate).resize(KEY.bits())),
        align: if_gated(has_new_sums),
        negate: stages[ALIGN].get(Field::Negate),
        sum_shift: hold(
            "whole_sum_shift",
            if_gated(valid[ENTER]),
            sum_shift(chip, &stages[ENTER], ports.rate_shift),
        ),
        addend_shift: stages[ALIGN].get(Field::AddendShift),
        adds: m.wire("adds", stages[ALIGN].is(Field::AddendMode, AddendMode::Add)),
        masks: m.wire("masks", stages[ALIGN].is(Field::AddendMode, AddendMode::Mask)),
        rounds_nearest: m.wire("rounds_nearest", stages[ALIGN].is(Field::Rounding, RoundingMode::Nearest)),
        rounds_by_noise: if_stochastic(m.wire("rounds_by_noise", is_stochastic(ALIGN))),
        add: if_gated(valid[ADD]),
        beyond: m.wire("beyond", beyond.shifted_up(GUARD_BITS)),
        finishes: if_gated(valid[FINISH]),
        rectifies: m.wire("rectifies", stages[FINISH].is(Field::Finish, Finish::Relu)),
        is_log: match chip.write_back.pipelines_logarithm {
            true => m.delay_when("is_log", valid[FINISH], stages[FINISH].takes_log()),
            false => stages[FINISH].takes_log(),
        },
    }
}

/// The totals of the lanes that use the shared logarithm units in this pass. `pass` and `valid` are of stage
/// 2.
fn totals_of_pass<'m>(chip: &Core, totals: Signal<'m>, pass: Signal<'m>, valid: Signal<'m>) -> Signal<'m> {
    let m = totals.module();
    let by_pass = totals.parts(bus(chip.logarithms(), signed(total_bits(chip))));
    // Pass 0 does not use the register, so its choice repeats that of pass 1, which needs no multiplexer.
    let choices = [&by_pass[1..2], &by_pass[1..]].concat();
    m.comment(
        "The totals do not change after pass 0. So a later pass selects its lanes' totals one stage early, \
         which keeps this multiplexer off the logarithm's long path.",
    );
    let later_totals = m.delay_when("later_totals", valid, pass.select(&choices));
    let is_later_pass = m.delay_when("is_later_pass", valid, pass.any());
    m.wire("totals_of_pass", is_later_pass.mux(later_totals, by_pass[0]))
}

/// Places a logarithm unit for each of `totals`, and returns a logarithm for each lane.
///
/// Where lanes share a unit, they all get its result. The row's mask lets only the lanes of this pass store
/// it.
fn logarithms<'m>(
    chip: &Core,
    totals: Signal<'m>,
    valid: Signal<'m>,
    fields: &Fields<'m>,
) -> Result<Signal<'m>, Error> {
    let m = totals.module();
    let logarithm = logarithm(chip)?;
    let starts_log = m.wire("starts_log", valid & fields.takes_log());
    let halves_log = m.wire("halves_log", fields.is(Field::Finish, Finish::HalfLog));
    let offset = fields.get(Field::Immediate).resize(offset_bits(chip)).as_signed();
    let logs = m.generate("logarithms", "u", chip.logarithms(), |unit| {
        let logarithm = logarithm.place(m, "logarithm").connect(logarithm::Inputs {
            total: unit.part(totals, signed(total_bits(chip))),
            halve: halves_log,
            offset,
            valid: chip.write_back.pipelines_logarithm.then_some(starts_log),
        });
        unit.gather("logs_of_pass", logarithm.result)
    });
    Ok(logs.repeat(chip.logarithm_passes() as u32))
}

/// The sum's shift: the instruction's own, plus the learning rate's if the instruction asks for it. A shift
/// that is too long for the shifter becomes the longest one, which also leaves nothing of the sum but its
/// sign.
pub(super) fn sum_shift<'m>(chip: &Core, fields: &Fields<'m>, rate_shift: Signal<'m>) -> Signal<'m> {
    let bits = sum_shift_bits(chip);
    let own = fields.get(Field::SumShift);
    let both = own + fields.get(Field::ByRate).mux(rate_shift.resize(own.bits()), 0);
    let both = rate_shift.module().wire("both_shifts", both);
    both.resize(bits) | both.msb().repeat(bits)
}
