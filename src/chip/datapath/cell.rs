//! One multiplier of the array, with its accumulator.
//!
//! Such a pair is a *cell*, and each product that it adds is a *term* of its sum. Write-back, the unit after
//! the array, rounds the finished sum.

use crate::{
    chip::pipeline::{hold, stage},
    hdl::{BIT, Error, Module, Signal, Type, ports, signed, unsigned},
    isa::{Core, SumStorage},
    numerics::LOG_INTEGER_BITS,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CellKind {
    /// Sums products.
    Plain,
    /// A cell of the first row. It can also scale a product by a power of two, and keep the largest product.
    Vector,
}

impl CellKind {
    /// The widths of the two factors.
    fn factor_bits(self, chip: &Core) -> (u32, u32) {
        match self {
            Self::Plain => (chip.factor_bits(), chip.factor_bits()),
            Self::Vector => chip.vector_bits(),
        }
    }

    pub fn sum_type(self, chip: &Core) -> Type {
        match self {
            Self::Plain => signed(chip.dot_product_bits(chip.factor_bits())),
            Self::Vector => signed(chip.sum_bits()),
        }
    }
}

/// Whether a cell keeps its sum from one product to the next. Otherwise the sum comes in again with every
/// product.
pub fn keeps_sums(chip: &Core) -> bool {
    chip.array.sums != SumStorage::Outside
}

ports! {
    parameters(chip: &Core, kind: CellKind);
    /// The factors are valid, and the product's register loads.
    input multiply: BIT, if chip.gates_idle_logic;
    /// The product counts. While this is low, the product is zero.
    input enable: BIT;
    input factor_a: signed(kind.factor_bits(chip).0);
    input factor_b: signed(kind.factor_bits(chip).1);
    /// Adds the product to the sum.
    input accumulate: BIT, if !chip.array.resumes_sums();
    /// This product starts a new sum.
    input first: BIT, if keeps_sums(chip);
    /// The instruction negates the sum. A new sum then starts at -1, so that write-back need only invert its
    /// bits, since ~(x - 1) = -x.
    input negated: BIT;
    /// A new sum starts from `partial`, which is the earlier part of the same dot product.
    input resume: BIT, if chip.array.resumes_sums();
    input partial: kind.sum_type(chip), if chip.array.resumes_sums();
    /// `factor_b` is the mantissa of a power of two, and the product is shifted left by `octave`.
    input scales: BIT, if kind == CellKind::Vector;
    /// `sum` keeps the largest product, in place of the products' sum.
    input keeps_largest: BIT, if kind == CellKind::Vector;
    /// The exponent of that power of two. It comes with the factors.
    input octave: unsigned(LOG_INTEGER_BITS), if kind == CellKind::Vector;
    output sum: kind.sum_type(chip);
}

pub fn cell(chip: &Core, kind: CellKind) -> Result<Unit, Error> {
    let name = if kind == CellKind::Plain { "mac" } else { "vector_mac" };
    let m = Module::new(
        format!("{}_{name}", chip.name),
        "A multiply-accumulate cell: sum += factor_a * factor_b, with no rounding. The factors and `enable` \
         come first, and the product passes a register. The inputs that steer the addition come one cycle \
         later.",
    );
    let ports = Ports::declare(&m, chip, kind);
    stage("accumulating", ports.accumulate);
    let product = hold("product", ports.multiply, ports.enable.mux(ports.factor_a * ports.factor_b, 0));
    let sum = m.register("sum", kind.sum_type(chip));

    let next_sum = match (ports.scales, ports.keeps_largest, ports.octave) {
        (Some(scales), Some(keeps_largest), Some(octave)) => {
            let scaled = scaled(chip, ports, product, octave).resize(sum.bits());
            let term = m.wire("term", scales.mux(scaled, product.resize(sum.bits())));
            sum_or_largest(ports, sum, product, term, keeps_largest)
        }
        _ => sum_so_far(ports, sum) + product.resize(sum.bits()),
    };
    match ports.accumulate {
        Some(accumulate) => sum.set_when(accumulate, next_sum),
        // The accumulators outside the array take the sum in the cycle after its last product, so it need not
        // hold.
        None => sum.next(next_sum),
    }
    ports.sum.drive(sum);
    ports.finish()
}

/// Whether this product starts a sum. A cell without the input `first` returns its sum after every product,
/// and so starts again with every product.
fn is_first(ports: Ports<'_>) -> Signal<'_> {
    ports.first.unwrap_or(ports.enable.module().high())
}

/// The value of a sum that has no terms yet: 0, or -1 if the sum is to be negated.
fn empty_sum<'m>(ports: Ports<'m>, sum: Signal<'m>) -> Signal<'m> {
    ports.negated.repeat(sum.bits()).as_signed()
}

/// A wire with the sum of the terms before this product.
fn sum_so_far<'m>(ports: Ports<'m>, sum: Signal<'m>) -> Signal<'m> {
    let start = match ports.resume.zip(ports.partial) {
        Some((resume, partial)) => resume.mux(partial, empty_sum(ports, sum)),
        None => empty_sum(ports, sum),
    };
    sum.module().wire("so_far", is_first(ports).mux(start, sum))
}

/// The next value of a vector cell's `sum`. The largest product passes through the same adder as a term of a
/// sum.
fn sum_or_largest<'m>(
    ports: Ports<'m>,
    sum: Signal<'m>,
    product: Signal<'m>,
    term: Signal<'m>,
    keeps_largest: Signal<'m>,
) -> Signal<'m> {
    let m = sum.module();
    let so_far = if ports.resume.is_some() { sum_so_far(ports, sum) } else { sum };
    let is_larger = hold("is_term", ports.multiply, ports.enable) & product.gt(so_far.resize(product.bits()));
    let has_no_earlier_term = is_first(ports) & !ports.resume.unwrap_or(m.low());
    m.comment("An earlier product is still the largest.");
    let stays = m.wire("stays", keeps_largest & !has_no_earlier_term & !is_larger);
    let drops_earlier_terms =
        if ports.resume.is_some() { keeps_largest } else { keeps_largest | is_first(ports) };
    let base = m.wire("base", drops_earlier_terms.mux(empty_sum(ports, sum), so_far));
    stays.mux(so_far, base + term)
}

/// `product * 2^octave`, without the fraction bits that the mantissa from the lookup table of `2^x` brought
/// into the product.
fn scaled<'m>(chip: &Core, ports: Ports<'m>, product: Signal<'m>, octave: Signal<'m>) -> Signal<'m> {
    let m = product.module();
    let mantissa_fraction = chip.tables().exp2_fraction();
    let octave = hold("product_octave", ports.multiply, ports.enable.mux(octave, 0));
    let product_bits = chip.vector_bits().0 + mantissa_fraction + 1;
    let longest_shift = (1 << LOG_INTEGER_BITS) - 1;
    let shifted_bits = product_bits + longest_shift;
    let narrow = m.wire("product_of_mantissa", product.resize(product_bits));
    let shifted = m.wire("shifted", narrow.resize(shifted_bits) << octave);
    shifted.slice(mantissa_fraction, shifted_bits - mantissa_fraction).as_signed()
}
