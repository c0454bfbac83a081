//! Write-back for a compact chip: one shifter, one adder and one round of the noise, each used over several cycles.

use super::{
    logarithm::{logarithm, offset_bits},
    noise::{next_x, next_y},
    round::{shift_into, sum_shift_bits},
    write_back::sum_shift,
};
use crate::{
    chip::{
        fields::Fields,
        indices::Indices,
        pipeline::valid_delays,
        ports::{Feedback, KEY, RATE_SHIFT, ResultRow},
    },
    hdl::{Bundle, Definition, Error, Module, Signal, concat, unsigned},
    isa::{AddendMode, Core, Field, Finish, Port, RoundingMode},
    numerics::{GUARD_BITS, noise::BITS},
};

pub fn serial_write_back(chip: &Core) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_write_back", chip.name),
        "Turns a sum into a result. `valid` and the coordinates hold for four turns, and the next may follow.\n\
         \x20 0 to 3  a round of the noise in each\n\
         \x20 2       the total takes the aligned sum\n\
         \x20 3       it adds the aligned addend\n\
         \x20 4       it adds the offset of rounding\n\
         \x20 5       it saturates\n\
         \x20 6       ReLU, its mask or the logarithm; `result_comes`\n\
         \x20 7       the result is ready",
    );
    let fields = Fields::input(&m, chip);
    let ResultRow { valid, mask, row, lane } = ResultRow::inputs(&m, "", chip);
    let (turn, key) = (m.input("turn", unsigned(2)), m.input("key", KEY));
    let (sum, addend) = (
        m.input("sums", unsigned(chip.sum_bits())).as_signed(),
        m.input("addends", unsigned(chip.word_bits)).as_signed(),
    );
    let takes_sum = m.wire("takes_sum", turn.is("sum_turn", 2));
    let takes_addend = m.output("takes_addend", valid & turn.is("addend_turn", 3));
    let [_, rounds, saturates, finishes, is_ready] = valid_delays("took_addend", takes_addend, 4)[..] else {
        unreachable!()
    };

    let is_rounded = |mode| fields.is(Field::Rounding, mode);
    let mut offset = is_rounded(RoundingMode::Nearest).shifted_up(GUARD_BITS - 1);
    if chip.stochastic_rounding {
        let noise = noise(&fields, Indices::of_result(row, lane), key, !turn.any());
        offset = m.wire("offset", is_rounded(RoundingMode::Stochastic).mux(noise, offset));
    }

    let whole_sum_shift = sum_shift(chip, &fields, m.input("rate_shift", RATE_SHIFT));
    let shift = m.delay(
        "shift",
        takes_sum.mux(fields.get(Field::AddendShift).resize(sum_shift_bits(chip)), whole_sum_shift),
    );
    let added =
        m.wire("added", fields.is(Field::AddendMode, AddendMode::Add).mux(addend, 0)).resize(sum.bits());
    let part = m.wire("part", takes_sum.mux(fields.get(Field::Negate).mux(!sum, sum), added));
    let (window, is_beyond) = shift_into(part.shifted_up(chip.lift_bits()), shift, chip.aligned_bits());
    m.comment(
        "A sum beyond this window only has to stay so large that no addend can bring it back into range.",
    );
    let aligned = m.wire("aligned", concat(&[part.msb(), part.msb(), part.msb() ^ is_beyond, window]));
    let exact = m.register("exact", aligned.ty());
    exact.next(takes_sum.mux(0, exact) + m.wire("term", rounds.mux(offset.resize(exact.bits()), aligned)));

    let total_bits = chip.word_bits + GUARD_BITS;
    m.comment("Ones from the total's sign bit up.");
    let beyond = m.wire(
        "beyond",
        (!m.constant(unsigned(chip.word_bits), 0) << fields.get(Field::TopBit)).shifted_up(GUARD_BITS),
    );
    let differs_from_sign = m.wire("differs_from_sign", exact ^ exact.msb().repeat(exact.bits()));
    let overflows = m
        .wire("overflows", (differs_from_sign & beyond.as_signed().resize(exact.bits()).as_unsigned()).any());
    let total = m.wire("total", exact.resize(total_bits));
    exact.set_when(saturates, exact.with_first(overflows.mux(exact.msb().mux(beyond, !beyond), total)));

    m.comment("The gradient of a ReLU is zero where the addend, its result, is.");
    let masked =
        m.delay_when("masked", takes_addend, fields.is(Field::AddendMode, AddendMode::Mask) & !addend.any());
    let is_zero = m.wire("is_zero", masked | (fields.is(Field::Finish, Finish::Relu) & exact.msb()));
    let log = m.instance("logarithm", &logarithm(chip)?);
    log.connect("total", total.as_signed()).connect("halve", fields.is(Field::Finish, Finish::HalfLog));
    log.connect("offset", fields.get(Field::Immediate).resize(offset_bits(chip)).as_signed());
    let plain = m.wire("plain", is_zero.mux(0, total.slice(GUARD_BITS, chip.word_bits)));
    let result = m.delay(
        "result",
        fields.takes_log().mux(log.output("result").resize(chip.word_bits).as_unsigned(), plain),
    );
    m.output("results", result);
    m.output("result_comes", finishes);

    let counts = m.delay_when("counts", takes_addend, mask & !fields.get(Field::Quiet));
    let saturated = valid_delays("saturated", saturates & counts & overflows & !is_zero, 1)[1];
    let capture_register = is_ready.mux(fields.get(Field::Capture), 0);
    Feedback { capture_register, captured: result.resize(KEY.bits()), saturated }.output(&m, "");
    m.finish_lean()
}

/// The hash that `numerics::noise` defines, ready four cycles after it `starts`.
fn noise<'m>(fields: &Fields<'m>, indices: Indices<'m>, key: Signal<'m>, starts: Signal<'m>) -> Signal<'m> {
    let m = key.module();
    let [row, column] =
        [("result_row", Field::RowLoop(Port::Out)), ("result_column", Field::ColumnLoop(Port::Out))]
            .map(|(name, field)| indices.follow(name, fields.get(field), 0).resize(BITS));
    let [x, y] = ["noise_x", "noise_y"].map(|name| m.register(name, KEY));
    let old_x = m.wire("old_x", starts.mux(column ^ key, x));
    let old_y = m.wire("old_y", starts.mux(row ^ fields.get(Field::Immediate).resize(BITS), y));
    let new_x = m.wire("new_x", next_x(old_x, old_y, key));
    x.next(new_x);
    y.next(next_y(new_x, old_y));
    x.slice(BITS - GUARD_BITS, GUARD_BITS)
}
