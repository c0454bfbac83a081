//! One lane of the MAC array: its tables, and a multiplier for each row.
//!
//! A *lane* is a column of the array, and a *cell* is one multiplier with its accumulator. The *tables* are
//! the lookup tables of `2^x` and GELU, which turn the first row's operands into the two factors of a
//! product.

use super::{
    cell::{self, CellKind, cell, keeps_sums},
    factors::{self, GeluFlags, TermFlags, factors},
};
use crate::{
    chip::pipeline::{Enable, hold},
    hdl::{BIT, Error, Module, Signal, Type, bits_for, bus, concat, ports, signed, unsigned},
    isa::Core,
};

ports! {
    parameters(chip: &Core);
    /// The operands are valid, and the registers behind the tables load.
    input prepare: BIT, if chip.gates_idle_logic;
    input a: signed(chip.vector_bits().0);
    input b: signed(chip.vector_bits().1);
    inputs term: TermFlags(chip);
    inputs gelu: GeluFlags(), if chip.gelu;
    input multiply: BIT, if chip.gates_idle_logic;
    input accumulate: BIT, if !chip.array.resumes_sums();
    input first: BIT, if keeps_sums(chip);
    input negated: BIT;
    input resume: BIT, if chip.array.resumes_sums();
    input scales: BIT;
    input keeps_largest: BIT;
    input enable: BIT;
    /// The sum that each row resumes from, with the first row's in the lowest bits.
    input partials: partial_sums_type(chip), if chip.array.resumes_sums();
    /// The first factor of each row after the first.
    input row_factors: bus(chip.rows - 1, signed(chip.factor_bits())), if chip.rows > 1;
    /// `multiply` and `accumulate` for the rows after the first.
    input rows_multiply: BIT, if chip.rows > 1 && chip.gates_idle_logic;
    input rows_accumulate: BIT, if chip.rows > 1 && !chip.array.resumes_sums();
    /// Copies the sums of the rows after the first into holding registers, so that the next sums can start.
    input copies: BIT, if has_holding_registers(chip);
    /// The row whose sum `sums` shows.
    input chosen_row: unsigned(bits_for(chip.rows - 1)), if has_holding_registers(chip);
    /// The array is folded: the second row multiplies by `next_b` in place of `b`.
    input folded: BIT, if chip.array.folds;
    input next_b: signed(chip.factor_bits()), if chip.array.folds;
    output sums: partial_sums_type(chip);
}

/// Whether the sums of the rows after the first wait in registers, to leave the array one row a cycle.
pub fn has_holding_registers(chip: &Core) -> bool {
    chip.rows > 1 && chip.array.drains_rows()
}

/// The sums that enter or leave a lane in one cycle: one sum, or one for each row.
pub fn partial_sums_type(chip: &Core) -> Type {
    bus(if chip.array.drains_rows() { 1 } else { chip.rows }, CellKind::Vector.sum_type(chip))
}

/// A factor on its way from the tables to a multiplier. It passes a register if the pipeline has a cycle to
/// spare.
pub fn prepared<'m>(chip: &Core, name: &str, enable: Enable<'m>, factor: Signal<'m>) -> Signal<'m> {
    match chip.pipeline().accumulate_latency - chip.pipeline().read_latency {
        1 => factor.module().wire(name, factor),
        _ => hold(name, enable, factor),
    }
}

pub fn column(chip: &Core) -> Result<Unit, Error> {
    let about_other_rows = match (chip.rows, chip.array.drains_rows()) {
        (1, _) => "",
        (_, true) => "\nEach other row sums plain products of b and its part of `row_factors`.",
        (_, false) => {
            "\nEach other row sums plain products of b and its part of `row_factors`. `sums` has every \
             row's sum, with the first row's in the lowest bits."
        }
    };
    let m = Module::new(
        format!("{}_mac_column", chip.name),
        format!(
            "One lane of the array, with a cell for each row. The first row sums any kind of term of a and \
             b: `factors` turns the term into a product. The cells' modules describe the inputs that are \
             passed on to them.{about_other_rows}"
        ),
    );
    let ports = Ports::declare(&m, chip);
    let term = ports.term;
    let sum_type = CellKind::Vector.sum_type(chip);

    let factors = factors(chip)?.place(&m, "factors").connect(factors::Inputs {
        a: ports.a,
        b: ports.b,
        index: term.index,
        is_one_hot: term.is_one_hot,
        is_power: chip.gates_idle_logic.then_some(term.is_power),
        is_exp: term.is_exp,
        gelu: ports.gelu,
    });
    // An FPGA can keep a table in a block RAM only if a register follows the table directly. So the choice
    // between the table's mantissa and `factor_b` comes after these registers.
    let factor_a = prepared(chip, "factor_a", ports.prepare, factors.factor_a);
    let factor_b = prepared(chip, "factor_b", ports.prepare, factors.factor_b);
    let mantissa = prepared(chip, "mantissa", ports.prepare, factors.mantissa);
    let octave = prepared(chip, "octave", ports.prepare, factors.octave);
    let takes_mantissa = prepared(chip, "takes_mantissa", ports.prepare, term.is_power);
    let first_row = cell(chip, CellKind::Vector)?.place(&m, "first_row").connect(cell::Inputs {
        multiply: ports.multiply,
        enable: ports.enable,
        factor_a,
        factor_b: takes_mantissa.mux(mantissa.resize(factor_b.bits()).as_signed(), factor_b),
        accumulate: ports.accumulate,
        first: ports.first,
        negated: ports.negated,
        resume: ports.resume,
        partial: ports.partials.map(|partials| partials.parts(sum_type)[0]),
        scales: Some(ports.scales),
        keeps_largest: Some(ports.keeps_largest),
        octave: Some(octave),
    });

    let sums = match ports.row_factors {
        Some(row_factors) => add_other_rows(chip, ports, row_factors, factor_b, first_row.sum)?,
        None => first_row.sum.as_unsigned(),
    };
    ports.sums.drive(sums);
    ports.finish()
}

/// Adds a plain cell for each row after the first. Returns the value of the output `sums`.
fn add_other_rows<'m>(
    chip: &Core,
    ports: Ports<'m>,
    row_factors: Signal<'m>,
    factor_b: Signal<'m>,
    first_sum: Signal<'m>,
) -> Result<Signal<'m>, Error> {
    let m = first_sum.module();
    let plain_cell = cell(chip, CellKind::Plain)?;
    let factor_type = signed(chip.factor_bits());
    let sum_bits = first_sum.bits();
    let mut factor_b = factor_b.resize(factor_type.bits());
    if let Some((folded, next_b)) = ports.folded.zip(ports.next_b) {
        let own_b = folded.mux(next_b, ports.b.resize(factor_type.bits()));
        factor_b = prepared(chip, "row_factor_b", ports.prepare, own_b);
    }
    Ok(m.generate("other_rows", "r", chip.rows - 1, |row| {
        let mac = plain_cell.place(m, "mac");
        let partial = ports.partials.map(|partials| {
            let others = m.wire("other_partials", partials.slice(sum_bits, partials.bits() - sum_bits));
            m.wire("partial", row.part(others, first_sum.ty())).resize(mac.sum.bits())
        });
        mac.connect(cell::Inputs {
            multiply: ports.rows_multiply,
            enable: ports.enable,
            factor_a: row.part(row_factors, factor_type),
            factor_b,
            accumulate: ports.rows_accumulate,
            first: ports.first,
            negated: ports.negated,
            resume: ports.resume,
            partial,
            scales: None,
            keeps_largest: None,
            octave: None,
        });
        match ports.copies.zip(ports.chosen_row) {
            Some((copies, chosen_row)) => {
                let copy = m.delay_when("copy", copies, mac.sum);
                row.select("row_sums", chosen_row, first_sum, copy.resize(sum_bits)).as_unsigned()
            }
            None => concat(&[row.gather("other_sums", mac.sum.resize(sum_bits)), first_sum]),
        }
    }))
}
