//! One lane of the vector unit: a term, an addition and the finish. `graph/node.rs` defines that arithmetic.

use super::{
    super::{
        Blueprint,
        parts::{
            adder::{self, AdderUse},
            fields::is_variant,
            float::{self, BIAS, EXPONENT, FLOAT, HALFWORD},
            stages::Stages,
        },
    },
    turn::{INDEX, LaneSettings, TermCode},
};
use crate::{
    hdl::{BIT, Error, Signal, concat, ports},
    isa::dense::{
        Precision,
        timing::{LANE, LANE_ADDER},
    },
    numerics::mx::{FACTOR_BITS, LARGEST, LIMIT_EXPONENT},
};

ports! {
    parameters();
    input valid: BIT;
    inputs settings: LaneSettings(), prefix "settings_";
    /// The point has a term.
    input is_kept: BIT;
    /// The term joins the total of four beats earlier, and not `c`.
    input continues: BIT;
    /// What `a` must equal for `b` to be selected.
    input index: INDEX;
    input a: FLOAT;
    input b: FLOAT;
    input c: FLOAT;
    /// An accumulator's sum, which may take the place of `b`.
    input sum: FLOAT;
    /// A BF16 result is the upper half.
    output value: FLOAT;
    output saturates: BIT;
}

pub fn lane(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "lane",
        format!(
            "Computes finish(term(a, b) + c) in {LANE} cycles. The term is the exact product of the leading \
             {FACTOR_BITS} bits of each factor, or else all of `b`."
        ),
    );
    let ports = Ports::declare(&m);
    let Ports { settings, a, b, c, .. } = ports;
    m.leave_unread(settings.function);
    let mut stages = Stages::new("valid", ports.valid);
    let is_selected = m.wire("is_selected", is_variant!(settings.term, "term", TermCode::Select));
    let copies = m.wire("copies", is_selected | is_variant!(settings.term, "term", TermCode::Copy));
    let has_zero_factor = m.wire("has_zero_factor", !copies & (float::is_zero(a) | float::is_zero(b)));
    let is_passed_over = m.wire("is_passed_over", is_selected & a.ne(ports.index.resize(a.bits())));
    let is_masked = m.wire("is_masked", settings.is_masked_by_c & float::is_zero(c));
    let is_zero = stages.register("is_zero", !ports.is_kept | has_zero_factor | is_passed_over | is_masked);
    let is_lowest = stages.register("is_lowest", settings.is_max & !ports.is_kept);
    let product = float::significand(a, FACTOR_BITS) * float::significand(b, FACTOR_BITS);
    let product = stages.register("product", product);
    let exponent = stages.register("exponent", float::exponent(a) + float::exponent(b) - BIAS);
    let sign = stages.register("sign", a.msb() ^ b.msb());
    let copy = stages.register("copy", settings.takes_sums.mux(ports.sum, b));
    let copies = stages.register("copies", copies);
    let negates = stages.register("negates", settings.negates);
    let addend = stages.carry("addend", settings.is_masked_by_c.mux(0, c));
    let continues = stages.carry("continues", ports.continues);
    let is_max = stages.carry("is_max", settings.is_max);
    let has_relu = stages.carry("has_relu", settings.has_relu);
    let precision = stages.carry("precision", settings.precision);
    stages.advance();

    let normal = m.wire("normal", product.msb().mux(product, product << 1));
    let product = float::assembled(sign, exponent + product.msb().resize(EXPONENT.bits()), normal);
    let term = m.wire("unsigned_term", copies.mux(copy, product));
    let term = concat(&[term.msb() ^ negates, term.resize(FLOAT.bits() - 1)]);
    m.comment(
        "A point with no term must change no total. For a maximum, that takes the lowest of all numbers.",
    );
    let lowest = m.parameter("lowest", FLOAT, f32::MIN.to_bits());
    let term = stages.register("term", is_lowest.mux(lowest, is_zero.mux(0, term)));
    stages.advance();

    let adder = adder::adder(plan, AdderUse::Lane)?.place(&m, "adder");
    let y = m.wire("so_far", stages.take(&continues).mux(adder.total, stages.take(&addend)));
    adder.connect(adder::Inputs { valid: stages.valid(), x: term, y, is_max: Some(stages.take(&is_max)) });
    stages.advance_to(stages.stage() + LANE_ADDER);

    let (value, saturates) = finish(adder.total, stages.take(&has_relu), stages.take(&precision));
    ports.value.drive(m.delay_when("value", stages.valid(), value));
    ports.saturates.drive(m.delay_when("saturates", stages.valid(), saturates));
    assert_eq!(stages.stage() + 1, LANE);
    ports.finish()
}

/// The value that is stored for `total`, and whether it has saturated.
fn finish<'m>(total: Signal<'m>, has_relu: Signal<'m>, precision: Signal<'m>) -> (Signal<'m>, Signal<'m>) {
    let m = total.module();
    let is_limited = m.wire("is_limited", !is_variant!(precision, "precision", Precision::Partial));
    let is_small = m.wire("is_small", is_limited & float::exponent(total).lt(BIAS - LIMIT_EXPONENT));
    let is_large = m.wire("is_large", is_limited & float::exponent(total).ge(BIAS + LIMIT_EXPONENT));
    let is_cut_off = m.wire("is_cut_off", has_relu & total.msb());
    let magnitude = total.resize(FLOAT.bits() - 1);
    let narrow = m.wire("narrow", float::rounded(magnitude, HALFWORD.bits() - 1));
    let is_narrow = is_variant!(precision, "precision", Precision::Bf16);
    let magnitude = is_narrow.mux(concat(&[narrow, total.resize(HALFWORD.bits())]), magnitude);
    let largest = m.parameter("largest", magnitude.ty(), LARGEST.to_bits());
    let value = m.wire("limited", concat(&[total.msb(), is_large.mux(largest, magnitude)]));
    ((is_small | is_cut_off).mux(0, value), is_large & !is_cut_off)
}
