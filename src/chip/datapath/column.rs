//! One lane of the MAC array: its tables, and a multiplier for each row.

use super::{
    cell::{Cell, cell},
    factors::{TermFlags, factors},
};
use crate::{
    chip::pipeline::hold,
    hdl::{BIT, Bundle, Definition, Error, Module, Signal, bits_for, bundle, bus, concat, signed, unsigned},
    isa::Core,
};

bundle! {
    /// What every lane's first multiplier is told.
    Adding() {
        multiply: BIT,
        accumulate: BIT,
        first: BIT,
        negated: BIT,
        resume: BIT,
        scales: BIT,
        keeps_largest: BIT,
    }
}

/// A factor, after the stage between the tables and the multipliers if the pipeline is deep enough to have one.
pub fn prepare<'m>(chip: &Core, name: &str, valid: Signal<'m>, factor: Signal<'m>) -> Signal<'m> {
    match chip.pipeline().accumulate_latency - chip.pipeline().read_latency {
        1 => factor.module().wire(name, factor),
        _ => hold(chip, name, valid, factor),
    }
}

pub fn column(chip: &Core) -> Result<Definition, Error> {
    let sums = match (chip.rows, chip.array.drains_rows()) {
        (1, _) => "",
        (_, true) => {
            "\nThe other rows multiply its factor_b by `row_factors`. With `copies` their sums are set aside, and\n\
                      `sums` is then that of `chosen_row`."
        }
        (_, false) => {
            "\nThe other rows multiply its factor_b by `row_factors`. `sums` has each row's, the first lowest."
        }
    };
    let m = Module::new(
        format!("{}_mac_column", chip.name),
        format!("One lane of the array. Its first row takes any term of a and b.{sums}"),
    );
    let ((a_bits, b_bits), sum_type) = (chip.vector_bits(), signed(chip.sum_bits()));
    let prepares = m.input("prepare", BIT);
    let (a, b) = (m.input("a", signed(a_bits)), m.input("b", signed(b_bits)));
    let (flags, adding) = (TermFlags::inputs(&m, "", chip), Adding::inputs(&m, ""));
    let enable = m.input("enable", BIT);
    let partials = m.input("partials", bus(if chip.array.drains_rows() { 1 } else { chip.rows }, sum_type));

    let terms = m.instance("factors", &factors(chip)?);
    flags.feed(terms.connect("a", a).connect("b", b), "");
    // With a register right behind it, an FPGA keeps the table in a block RAM.
    let [factor_a, factor_b, mantissa, octave] = ["factor_a", "factor_b", "mantissa", "octave"]
        .map(|port| prepare(chip, port, prepares, terms.output(port)));
    let is_power = prepare(chip, "takes_mantissa", prepares, flags.is_power);
    let first_row = m.instance("first_row", &cell(chip, Cell::Vector)?);
    first_row.connect("factor_a", factor_a).connect("octave", octave);
    first_row.connect("factor_b", is_power.mux(mantissa.resize(b_bits).as_signed(), factor_b));
    adding.feed(first_row.connect("enable", enable).connect("partial", partials.parts(sum_type)[0]), "");
    let first_sum = first_row.output("sum");
    if chip.rows == 1 {
        m.output("sums", first_sum.as_unsigned());
        return m.finish_lean();
    }

    let (factor_type, plain_cell) = (signed(chip.factor_bits()), cell(chip, Cell::Plain)?);
    let row_factors = m.input("row_factors", bus(chip.rows - 1, factor_type));
    let [multiply, accumulate, copies] =
        ["rows_multiply", "rows_accumulate", "copies"].map(|name| m.input(name, BIT));
    let chosen_row = m.input("chosen_row", unsigned(bits_for(chip.rows - 1)));
    let mut factor_b = factor_b.resize(factor_type.bits());
    if chip.array.folds {
        m.comment("While the array is folded, the second row has a b of its own.");
        let (folded, next_b) = (m.input("folded", BIT), m.input("next_b", factor_type));
        factor_b = prepare(chip, "row_factor_b", prepares, folded.mux(next_b, b.resize(factor_type.bits())));
    }
    let sums = m.repeat("other_rows", "r", chip.rows - 1, |row| {
        let unit = m.instance("mac", &plain_cell);
        unit.connect("factor_a", row.part(row_factors, factor_type)).connect("factor_b", factor_b);
        unit.connect("multiply", multiply).connect("accumulate", accumulate);
        unit.connect("first", adding.first).connect("resume", adding.resume).connect("enable", enable);
        unit.connect("negated", adding.negated);
        if chip.array.drains_rows() {
            let copy = m.delay_when("copy", copies, unit.output("sum"));
            return row.select("row_sums", chosen_row, first_sum, copy.resize(sum_type.bits())).as_unsigned();
        }
        let others =
            m.wire("other_partials", partials.slice(sum_type.bits(), partials.bits() - sum_type.bits()));
        unit.connect(
            "partial",
            m.wire("partial", row.part(others, sum_type)).resize(chip.dot_product_bits(chip.factor_bits())),
        );
        concat(&[row.gather("other_sums", unit.output("sum").resize(sum_type.bits())), first_sum])
    });
    m.output("sums", sums);
    m.finish_lean()
}
