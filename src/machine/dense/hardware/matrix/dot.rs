//! The exact sum of the products of two blocks' elements. Only this part of a cell knows the element's format.

use super::{
    super::{
        Blueprint,
        parts::{minifloat::Minifloat, stages::Stages},
    },
    CutBlock, block_sum,
};
use crate::{
    hdl::{BIT, Error, Signal, ports, signed, unsigned},
    isa::dense::DenseCore,
    numerics::mx::{BLOCK_LENGTH, Element},
};

pub const DOT_STAGES: usize = 7;

ports! {
    parameters(core: &DenseCore);
    input valid: BIT;
    inputs a: CutBlock(core), prefix "a_";
    inputs b: CutBlock(core), prefix "b_";
    /// In units of an element, squared.
    output sum: block_sum(core.element);
}

pub fn dot(plan: Blueprint) -> Result<Unit, Error> {
    let element = plan.core.element;
    let method = match element {
        Element::Int8 => {
            "It is Winograd's inner product, which takes one multiplier for two terms: (a0 + b1)(a1 + b0) is \
             a0 b0 + a1 b1, plus a0 a1 and b0 b1. The cutter has summed those last two over each block."
        }
        Element::Fp8 | Element::Fp4 => {
            "Each term is the product of two small significands, shifted into place."
        }
    };
    let m = plan
        .module("dot", format!("The exact inner product of two blocks, in {DOT_STAGES} cycles. {method}"));
    let ports = Ports::declare(&m, plan.core);
    let Ports { a, b, .. } = ports;
    [a.top, b.top].into_iter().for_each(|input| m.leave_unread(input));
    let mut stages = Stages::new("valid", ports.valid);
    let sum = match a.correction.zip(b.correction) {
        Some((of_a, of_b)) => {
            let correction = stages.carry("correction", of_a + of_b);
            let products = winograd_products(&mut stages, a.codes, b.codes);
            let total = add_up(&mut stages, element, products);
            let sum = stages.register("corrected", total - stages.take(&correction));
            stages.advance();
            sum
        }
        None => {
            let products = minifloat_products(&mut stages, element, a.codes, b.codes);
            add_up(&mut stages, element, products)
        }
    };
    assert_eq!(stages.stage(), DOT_STAGES);
    ports.sum.drive(sum);
    ports.finish()
}

/// A tree of adders. A partial sum may wrap, since the whole sum fits its type.
fn add_up<'m>(stages: &mut Stages<'m>, element: Element, terms: Vec<Signal<'m>>) -> Signal<'m> {
    let widened = |value: Signal<'m>| value.resize((value.bits() + 1).min(block_sum(element).bits()));
    stages.reduce("sum", terms, |left, right| widened(left) + widened(right))
}

fn winograd_products<'m>(stages: &mut Stages<'m>, a: Signal<'m>, b: Signal<'m>) -> Vec<Signal<'m>> {
    let code = signed(Element::Int8.bits());
    let a = a.parts(code);
    let b = b.parts(code);
    let factor = |place: usize| a[place].resize(code.bits() + 1) + b[place ^ 1].resize(code.bits() + 1);
    let factors = Vec::from_iter(
        (0..BLOCK_LENGTH).map(|place| stages.register(&format!("factor{place}"), factor(place))),
    );
    stages.advance();
    let pairs = factors.chunks(2).enumerate();
    let products =
        pairs.map(|(pair, two)| stages.register(&format!("product{pair}"), two[0] * two[1])).collect();
    stages.advance();
    products
}

fn minifloat_products<'m>(
    stages: &mut Stages<'m>,
    element: Element,
    a: Signal<'m>,
    b: Signal<'m>,
) -> Vec<Signal<'m>> {
    let m = a.module();
    let code = unsigned(element.bits());
    let term = signed(block_sum(element).bits() - BLOCK_LENGTH.ilog2());
    let is_multiplying = stages.valid();
    stages.advance();
    let is_shifting = stages.valid();
    stages.advance();
    let terms = m.generate("places", "place", BLOCK_LENGTH, |each| {
        let a_code = m.wire("a_code", each.part(a, code));
        let b_code = m.wire("b_code", each.part(b, code));
        let a = Minifloat::of("a", element, a_code);
        let b = Minifloat::of("b", element, b_code);
        m.comment("The product is written as a sum, so that synthesis spends no DSP on it.");
        let bits = 2 * element.precision();
        let rows = (0..element.precision())
            .map(|bit| b.significand.bit(bit).mux(a.significand.resize(bits) << bit, 0));
        let product = rows.reduce(|sum, row| sum + row).expect("a significand has bits");
        let product = m.delay_when("product", is_multiplying, product);
        let shift_bits = a.shift.bits() + 1;
        let shift =
            m.delay_when("shift", is_multiplying, a.shift.resize(shift_bits) + b.shift.resize(shift_bits));
        let is_negative = m.delay_when("is_negative", is_multiplying, a_code.msb() ^ b_code.msb());
        let product = product.resize(bits + 1);
        let with_sign = m.wire("with_sign", is_negative.mux(-product, product).as_signed());
        each.gather("terms", m.delay_when("term", is_shifting, with_sign.resize(term.bits()) << shift))
    });
    terms.parts(term)
}
