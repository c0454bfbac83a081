//! Write-back: one row of exact sums a cycle becomes one row of stored results.

use super::{
    lane::{Recipe, lane},
    logarithm::{logarithm, offset_bits, result_type},
    round::sum_shift_bits,
};
use crate::{
    chip::{
        fields::Fields,
        indices::Indices,
        pipeline::{data_delays, hold, instruction_stages, stage, valid_delays},
        ports::{Feedback, KEY, RATE_SHIFT, ResultRow},
    },
    hdl::{Bundle, Definition, Error, Module, Signal, bits_for, bus, signed, unsigned},
    isa::{AddendMode, Core, Field, Finish, Loop, Port, RoundingMode, WRITE_BACK_LATENCY},
    numerics::GUARD_BITS,
};

pub fn write_back(chip: &Core) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_write_back", chip.name),
        "Turns a row of sums into results. A name ending in _N belongs to stage N.\n\
         \x20 0  the instruction, the coordinates and the mask of lanes arrive; the noise starts\n\
         \x20 1  the sums and addends arrive, and are aligned\n\
         \x20 2  they are added, rounded and saturated\n\
         \x20 3  ReLU, its mask or the logarithm; saturations are counted\n\
         \x20 4  the results are ready",
    );
    let entering = Fields::input(&m, chip);
    let ResultRow { valid, mask, row, lane: first_lane } = ResultRow::inputs(&m, "", chip);
    let (key, rate_shift) = (m.input("key", KEY), m.input("rate_shift", RATE_SHIFT));
    let (sum_type, word_type) = (signed(chip.sum_bits()), signed(chip.word_bits));
    let sums = m.input("sums", bus(chip.lanes, sum_type));
    let addends = m.input("addends", bus(chip.lanes, word_type));
    let valid = valid_delays("valid", valid, WRITE_BACK_LATENCY);
    let stages = instruction_stages(chip, &entering, &valid[..WRITE_BACK_LATENCY]);
    let mask = data_delays(chip, "mask", mask, &valid[..3])[3];

    m.comment(
        "A row of logarithms comes once for each share of its lanes. Its sums come with the first pass.",
    );
    let pass = m.input("pass", unsigned(bits_for(chip.logarithm_passes() - 1)));
    let pass = data_delays(chip, "pass", pass, &valid[..2]);
    let is_new = if chip.write_back.shared_logarithms.is_some() {
        m.wire("is_new", valid[1] & !pass[1].any())
    } else {
        valid[1]
    };

    let is_stochastic = |stage: usize| stages[stage].is(Field::Rounding, RoundingMode::Stochastic);
    let beyond = !m.constant(unsigned(chip.word_bits), 0) << stages[2].get(Field::TopBit);
    let recipe = Recipe {
        draws_noise: m.wire("draws_noise", valid[0] & is_stochastic(0)),
        key,
        salt: stages[0].get(Field::Immediate).resize(KEY.bits()),
        align: is_new,
        negate: stages[1].get(Field::Negate),
        sum_shift: hold(chip, "whole_sum_shift", valid[0], sum_shift(chip, &stages[0], rate_shift)),
        addend_shift: stages[1].get(Field::AddendShift),
        adds: m.wire("adds", stages[1].is(Field::AddendMode, AddendMode::Add)),
        masks: m.wire("masks", stages[1].is(Field::AddendMode, AddendMode::Mask)),
        rounds_nearest: m.wire("rounds_nearest", stages[1].is(Field::Rounding, RoundingMode::Nearest)),
        rounds_by_noise: m.wire("rounds_by_noise", is_stochastic(1)),
        add: valid[2],
        beyond: m.wire("beyond", beyond.shifted_up(GUARD_BITS)),
        finishes: valid[3],
        rectifies: m.wire("rectifies", stages[3].is(Field::Finish, Finish::Relu)),
        is_log: match chip.write_back.pipelines_logarithm {
            true => m.delay_when("is_log", valid[3], stages[3].takes_log()),
            false => stages[3].takes_log(),
        },
    };
    let coordinates = [("row", Field::RowLoop(Port::Out)), ("column", Field::ColumnLoop(Port::Out))].map(
        |(port, field)| {
            let first =
                Indices::of_result(row, first_lane).follow(&format!("first_{port}"), stages[0].get(field), 0);
            (port, first, stages[0].is(field, Loop::Lane))
        },
    );

    let definition = lane(chip)?;
    let logs = m.declare("logs", bus(chip.lanes, result_type(chip)));
    let (results, saturated, totals) = m.repeat("lanes", "n", chip.lanes, |lane| {
        let unit = m.instance("own", &definition);
        unit.connect("sum", lane.part(sums, sum_type)).connect("addend", lane.part(addends, word_type));
        for (port, first, along_lanes) in coordinates {
            unit.connect(port, along_lanes.mux(first | lane.number(first.ty()), first));
        }
        recipe.feed(unit.connect("log", lane.part(logs, result_type(chip))), "");
        (
            lane.gather("results", unit.output("result")),
            lane.gather("lanes_saturated", unit.output("saturated")),
            lane.gather("totals", unit.output("total")),
        )
    });
    logs.drive(logarithms(chip, totals, &pass, &valid, &stages[3])?);
    let captured = m.output("results", results).slice(0, KEY.bits());

    let count = (valid[3] & !stages[3].get(Field::Quiet)).mux((mask & saturated).count_ones(), 0);
    stage(chip, "finishing", valid[3]);
    m.comment("How many lanes saturated, in stage 4.");
    let saturated = match chip.gates_idle_logic {
        true => valid[4].mux(m.delay_when("count", valid[3], count), 0),
        false => valid_delays("count", count, 1)[1],
    };
    Feedback { capture_register: valid[4].mux(stages[4].get(Field::Capture), 0), captured, saturated }
        .output(&m, "");
    m.finish_lean()
}

/// One for each lane. Where the lanes share the units, only those of this pass get their own.
fn logarithms<'m>(
    chip: &Core,
    totals: Signal<'m>,
    pass: &[Signal<'m>],
    valid: &[Signal<'m>],
    fields: &Fields<'m>,
) -> Result<Signal<'m>, Error> {
    let (m, total_type, definition) =
        (totals.module(), signed(chip.word_bits + GUARD_BITS), logarithm(chip)?);
    let totals = match chip.write_back.shared_logarithms {
        Some(count) => {
            let shares = totals.parts(bus(count, total_type));
            m.comment(
                "The totals stand still after the first pass, so a later one chooses its own a stage early.",
            );
            let early = m.delay_when(
                "later_totals",
                valid[2],
                pass[2].select(&[&shares[1..2], &shares[1..]].concat()),
            );
            m.wire(
                "totals_of_pass",
                m.delay_when("is_later_pass", valid[2], pass[2].any()).mux(early, shares[0]),
            )
        }
        None => totals,
    };
    let starts_log = m.wire("starts_log", valid[3] & fields.takes_log());
    let halves_log = m.wire("halves_log", fields.is(Field::Finish, Finish::HalfLog));
    let offset = fields.get(Field::Immediate).resize(offset_bits(chip)).as_signed();
    let logs = m.repeat("logarithms", "u", chip.logarithms(), |turn| {
        let unit = m.instance("logarithm", &definition);
        unit.connect("total", turn.part(totals, total_type))
            .connect("halve", halves_log)
            .connect("offset", offset);
        if chip.write_back.pipelines_logarithm {
            unit.connect("valid", starts_log);
        }
        turn.gather("logs_of_pass", unit.output("result"))
    });
    Ok(logs.repeat(chip.logarithm_passes() as u32))
}

/// The instruction's shift plus the rate's, or the longest shift if that is less.
pub(super) fn sum_shift<'m>(chip: &Core, fields: &Fields<'m>, rate_shift: Signal<'m>) -> Signal<'m> {
    let (own, bits) = (fields.get(Field::SumShift), sum_shift_bits(chip));
    let both = own + fields.get(Field::ByRate).mux(rate_shift.resize(own.bits()), 0);
    let both = rate_shift.module().wire("both_shifts", both);
    both.resize(bits) | both.msb().repeat(bits)
}
