//! One multiplier of the array, with its accumulator.

use crate::{
    chip::pipeline::{hold, stage},
    hdl::{BIT, Definition, Error, Module, Signal, signed, unsigned},
    isa::Chip,
    numerics::LOG_INTEGER_BITS,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    /// Sums products.
    Plain,
    /// In the first row: it can also scale by a power of two, and keep the largest product.
    Vector,
}

pub fn cell(chip: &Chip, kind: Cell) -> Result<Definition, Error> {
    let (name, more, (a_bits, b_bits), sum_bits) = match kind {
        Cell::Plain => {
            ("mac", "", (chip.factor_bits(), chip.factor_bits()), chip.dot_product_bits(chip.factor_bits()))
        }
        Cell::Vector => (
            "vector_mac",
            "\nWith `scales` the product is shifted by its octave. With `keeps_largest` the largest is kept.",
            chip.vector_bits(),
            chip.sum_bits(),
        ),
    };
    let m = Module::new(
        format!("{}_{name}", chip.name),
        format!(
            "sum += factor_a * factor_b, exactly. The factors come a cycle before the other inputs.\n\
             `first` starts a new sum, and a product without `enable` is left out.{more}"
        ),
    );
    let multiply = m.input("multiply", BIT);
    let (a, b) = (m.input("factor_a", signed(a_bits)), m.input("factor_b", signed(b_bits)));
    let [accumulate, first, enable] = ["accumulate", "first", "enable"].map(|name| m.input(name, BIT));
    stage(chip, "accumulating", accumulate);

    let product = hold(chip, "product", multiply, a * b);
    let sum = m.register("sum", signed(sum_bits));
    m.comment("With `resume`, a sum starts from what an earlier block of the same dot product left.");
    let (resume, partial) =
        (m.input("resume", BIT) & chip.options.resumes_sums, m.input("partial", sum.ty()));
    let (initial, is_fresh) = (resume.mux(partial, 0), first & !resume);
    let so_far = m.wire("so_far", first.mux(initial, sum));

    let next = match kind {
        Cell::Plain => so_far + enable.mux(product.resize(sum_bits), 0),
        Cell::Vector => {
            let [scales, keeps_largest] = ["scales", "keeps_largest"].map(|name| m.input(name, BIT));
            let term = scales.mux(scaled(chip, product, multiply).resize(sum_bits), product.resize(sum_bits));
            let term = m.wire("term", term);
            let is_larger = m.wire("is_larger", is_fresh | product.gt(so_far.resize(product.bits())));
            let counts = m.wire("counts", enable & (!keeps_largest | is_larger));
            (keeps_largest & counts).mux(0, so_far) + counts.mux(term, 0)
        }
    };
    match chip.options.resumes_sums {
        false => sum.set_when(accumulate, next),
        // The sum is used only in the cycle after its last product.
        true => sum.next(next),
    }
    m.output("sum", sum);
    m.finish_lean()
}

/// `product * 2^octave`, without the fraction bits of the table's mantissa.
fn scaled<'m>(chip: &Chip, product: Signal<'m>, multiply: Signal<'m>) -> Signal<'m> {
    let (m, mantissa_fraction) = (product.module(), chip.tables().exp2_fraction());
    let octave = hold(chip, "product_octave", multiply, m.input("octave", unsigned(LOG_INTEGER_BITS)));
    let product_bits = chip.vector_bits().0 + mantissa_fraction + 1;
    let shifted_bits = product_bits + (1 << LOG_INTEGER_BITS) - 1;
    let narrow = m.wire("product_of_mantissa", product.resize(product_bits));
    let shifted = m.wire("shifted", narrow.resize(shifted_bits) << octave);
    shifted.slice(mantissa_fraction, shifted_bits - mantissa_fraction).as_signed()
}
