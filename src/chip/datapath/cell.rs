//! One multiplier of the array, with its accumulator.

use crate::{
    chip::pipeline::{hold, stage},
    hdl::{BIT, Definition, Error, Module, Signal, signed, unsigned},
    isa::{Core, SumStorage},
    numerics::LOG_INTEGER_BITS,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    /// Sums products.
    Plain,
    /// In the first row: it can also scale by a power of two, and keep the largest product.
    Vector,
}

pub fn cell(chip: &Core, kind: Cell) -> Result<Definition, Error> {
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
            "sum += factor_a * factor_b, exactly. The factors and `enable` come a cycle before the other inputs.\n\
             A product without `enable` is left out. `first` starts a new sum: at -1 if it is `negated`, so that\n\
             write-back need only invert it.{more}"
        ),
    );
    let [multiply, enable] = ["multiply", "enable"].map(|name| m.input(name, BIT));
    let (a, b) = (m.input("factor_a", signed(a_bits)), m.input("factor_b", signed(b_bits)));
    let [accumulate, first, negated] = ["accumulate", "first", "negated"].map(|name| m.input(name, BIT));
    // A sum that is kept outside the array comes in again with every product.
    let first = first | (chip.array.sums == SumStorage::Outside);
    stage(chip, "accumulating", accumulate);

    let product = hold(chip, "product", multiply, enable.mux(a * b, 0));
    let (sum, start) = (m.register("sum", signed(sum_bits)), negated.repeat(sum_bits).as_signed());
    m.comment("With `resume`, a sum starts from what an earlier block of the same dot product left.");
    let (resume, partial) =
        (m.input("resume", BIT) & chip.array.resumes_sums(), m.input("partial", sum.ty()));
    let so_far = || m.wire("so_far", first.mux(resume.mux(partial, start), sum));

    match (kind, chip.array.resumes_sums()) {
        (Cell::Plain, false) => sum.set_when(accumulate, so_far() + product.resize(sum_bits)),
        // The sum is used only in the cycle after its last product.
        (Cell::Plain, true) => sum.next(so_far() + product.resize(sum_bits)),
        (Cell::Vector, resumes) => {
            let [scales, keeps_largest] = ["scales", "keeps_largest"].map(|name| m.input(name, BIT));
            let scaled = scaled(chip, product, multiply, enable).resize(sum_bits);
            let term = m.wire("term", scales.mux(scaled, product.resize(sum_bits)));
            let so_far = if resumes { so_far() } else { sum };
            let is_larger =
                hold(chip, "is_term", multiply, enable) & product.gt(so_far.resize(product.bits()));
            let stays = m.wire("stays", keeps_largest & !(first & !resume) & !is_larger);
            let starts = if resumes { keeps_largest } else { keeps_largest | first };
            let next = m.wire("base", starts.mux(start, so_far)) + term;
            if resumes {
                sum.next(stays.mux(so_far, next))
            } else {
                sum.set_when(accumulate, stays.mux(sum, next))
            }
        }
    }
    m.output("sum", sum);
    m.finish_lean()
}

/// `product * 2^octave`, without the fraction bits of the table's mantissa.
fn scaled<'m>(chip: &Core, product: Signal<'m>, multiply: Signal<'m>, enable: Signal<'m>) -> Signal<'m> {
    let (m, mantissa_fraction) = (product.module(), chip.tables().exp2_fraction());
    let octave = enable.mux(m.input("octave", unsigned(LOG_INTEGER_BITS)), 0);
    let octave = hold(chip, "product_octave", multiply, octave);
    let product_bits = chip.vector_bits().0 + mantissa_fraction + 1;
    let shifted_bits = product_bits + (1 << LOG_INTEGER_BITS) - 1;
    let narrow = m.wire("product_of_mantissa", product.resize(product_bits));
    let shifted = m.wire("shifted", narrow.resize(shifted_bits) << octave);
    shifted.slice(mantissa_fraction, shifted_bits - mantissa_fraction).as_signed()
}
