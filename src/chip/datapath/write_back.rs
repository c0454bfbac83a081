//! Write-back: one row of exact sums a cycle becomes one row of stored results.

use super::{
    logarithm::{logarithm, offset_bits},
    noise::noise,
    round::{round, sum_shift_bits},
};
use crate::{
    chip::{
        fields::{Fields, code},
        indices::{Indices, index_type},
        pipeline::{WRITE_BACK_LATENCY, data_delays, hold, instruction_stages, stage, valid_delays},
        sequencer::{KEY, RATE_SHIFT},
    },
    hdl::{BIT, Definition, Error, Module, Signal, bits_for, signed, unsigned},
    isa::{AddendMode, Chip, Field, Finish, Loop, Port, RoundingMode},
    numerics::GUARD_BITS,
};

pub fn write_back(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_write_back", chip.name),
        "Turns a row of sums into results. A name with N in it belongs to stage N.\n\
         \x20 0  the instruction, the coordinates and the mask of lanes arrive; the noise starts\n\
         \x20 1  the sums and addends arrive, and are aligned\n\
         \x20 2  they are added, rounded and saturated\n\
         \x20 3  ReLU, its mask or the logarithm; saturations are counted\n\
         \x20 4  the results are ready",
    );
    let entering = Fields::input(&m, chip);
    let valid = valid_delays("valid", m.input("valid", BIT), WRITE_BACK_LATENCY);
    let mask = m.input("mask", unsigned(chip.lanes as u32));
    let [row, lane] = ["row", "lane"].map(|name| m.input(name, index_type(chip)));
    let (key, rate_shift) = (m.input("key", KEY), m.input("rate_shift", RATE_SHIFT));
    let stages = instruction_stages(chip, &entering, &valid[..WRITE_BACK_LATENCY]);
    let mask = data_delays(chip, "mask", mask, &valid[..3])[3];

    let sum_shift = hold(chip, "total_sum_shift", valid[0], sum_shift(chip, &stages[0], rate_shift));
    let is_added = stages[1].is(Field::AddendMode, code!(AddendMode::Add));
    let is_stochastic = |stage: usize| stages[stage].is(Field::Rounding, code!(RoundingMode::Stochastic));
    let half = stages[1].is(Field::Rounding, code!(RoundingMode::Nearest)).shifted_up(GUARD_BITS - 1);
    let beyond = !m.constant(unsigned(chip.word_bits), 0) << stages[2].get(Field::TopBit);
    let beyond = m.wire("beyond", beyond.shifted_up(GUARD_BITS));
    let finish_is = |finish: Finish| stages[3].is(Field::Finish, code!(finish));
    let is_log = match chip.options.pipelines_logarithm {
        true => m.delay_when("is_log", valid[3], takes_log(&stages[3])),
        false => m.wire("is_log", takes_log(&stages[3])),
    };
    let log_offset =
        m.wire("log_offset", stages[3].get(Field::Immediate).resize(offset_bits(chip)).as_signed());
    let coordinates = [Field::RowLoop(Port::Out), Field::ColumnLoop(Port::Out)].map(|field| {
        let first = Indices::of_result(row, lane).coordinate(stages[0].get(field));
        (m.wire(field.name().replace("loop", "first"), first), stages[0].is(field, code!(Loop::Lane)))
    });

    let (noise, round, logarithm) = (noise(chip)?, round(chip)?, logarithm(chip)?);
    let mut saturated = m.constant(unsigned(bits_for(chip.lanes)), 0);
    for n in 0..chip.lanes {
        let sum = m.input(format!("sum_{n}"), signed(chip.sum_bits()));
        let addend = m.input(format!("addend_{n}"), signed(chip.word_bits));

        let mut offset = half;
        if chip.stochastic_rounding {
            let unit = m.instance(format!("noise_{n}"), &noise);
            for (port, (first, along_lanes)) in ["row", "column"].into_iter().zip(coordinates) {
                unit.connect(port, if n == 0 { first } else { along_lanes.mux(first | n, first) });
            }
            unit.connect("valid", valid[0] & is_stochastic(0)).connect("key", key);
            unit.connect("salt", stages[0].get(Field::Immediate).resize(KEY.bits()));
            offset = is_stochastic(1).mux(unit.output("noise"), half);
        }

        let rounder = m.instance(format!("round_{n}"), &round);
        rounder.connect("align", valid[1]).connect("sum", sum).connect("sum_shift", sum_shift);
        rounder.connect("negate", stages[1].get(Field::Negate)).connect("offset", offset);
        rounder
            .connect("addend", is_added.mux(addend, 0))
            .connect("addend_shift", stages[1].get(Field::AddendShift));
        rounder.connect("add", valid[2]).connect("beyond", beyond);
        let total = rounder.output("total");

        let masked = stages[1].is(Field::AddendMode, code!(AddendMode::Mask)) & !addend.any();
        let masked = data_delays(chip, &format!("lane_{n}_masked"), masked, &valid[1..3])[2];
        let is_zero = m.wire(format!("is_zero_{n}"), masked | (finish_is(Finish::Relu) & total.msb()));
        let log = m.instance(format!("logarithm_{n}"), &logarithm);
        log.connect("total", total)
            .connect("halve", finish_is(Finish::HalfLog))
            .connect("offset", log_offset);
        let plain = is_zero.mux(0, total.slice(GUARD_BITS, chip.word_bits).as_signed());
        let or_log = |plain| is_log.mux(log.output("result").resize(chip.word_bits), plain);
        let result = if chip.options.pipelines_logarithm {
            log.connect("valid", valid[3] & takes_log(&stages[3]));
            m.wire(format!("result_{n}"), or_log(hold(chip, format!("plain_{n}"), valid[3], plain)))
        } else {
            hold(chip, format!("result_{n}"), valid[3], or_log(plain))
        };
        m.output(format!("result_{n}"), result);
        if n == 0 {
            m.output("captured", result.slice(0, KEY.bits()));
        }
        let counts = mask.bit(n as u32) & rounder.output("saturated") & !is_zero;
        saturated = saturated + counts.resize(saturated.bits());
    }
    let is_counted = valid[3] & !stages[3].get(Field::Quiet);
    stage(chip, "finishing", valid[3]);
    m.comment("The lanes that saturated, in stage 4.");
    let count = if chip.options.gates_idle_logic {
        valid[4].mux(m.delay_when("count", valid[3], is_counted.mux(saturated, 0)), 0)
    } else {
        let count = m.register_reset("saturated", saturated.ty(), 0);
        count.next(is_counted.mux(saturated, 0));
        count
    };
    m.output("saturated", count);
    m.output("capture_register", valid[4].mux(stages[4].get(Field::Capture), 0));
    m.finish()
}

fn takes_log<'m>(fields: &Fields<'m>) -> Signal<'m> {
    fields.is(Field::Finish, code!(Finish::Log)) | fields.is(Field::Finish, code!(Finish::HalfLog))
}

/// The instruction's shift plus the rate's, or the longest shift if that is less.
fn sum_shift<'m>(chip: &Chip, fields: &Fields<'m>, rate_shift: Signal<'m>) -> Signal<'m> {
    let (own, bits) = (fields.get(Field::SumShift), sum_shift_bits(chip));
    let both = own + fields.get(Field::ByRate).mux(rate_shift.resize(own.bits()), 0);
    let both = rate_shift.module().wire("both_shifts", both);
    both.resize(bits) | both.msb().repeat(bits)
}
