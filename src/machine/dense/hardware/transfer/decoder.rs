//! Turns one element of a stored block into BF16.

use super::super::{
    Blueprint,
    parts::{
        bits::{leading_zeros, wrapped},
        float::{self, EXPONENT, HALFWORD},
        minifloat::Minifloat,
        stages::Stages,
    },
};
use crate::{
    chip::ports::BYTE,
    hdl::{BIT, Error, ports},
    numerics::mx::{Element, SCALE_BIAS},
};

pub const DECODER_STAGES: usize = 2;

ports! {
    parameters();
    input valid: BIT;
    input code: BYTE;
    /// The block's scale, as memory holds it.
    input scale: EXPONENT;
    /// It is ready to be registered two cycles after its inputs.
    output value: HALFWORD;
}

pub fn decoder(plan: Blueprint) -> Result<Unit, Error> {
    let element = plan.core.element;
    let m = plan
        .module("element_decoder", "Turns an element of a block into the BF16 number that holds it exactly.");
    let ports = Ports::declare(&m);
    let mut stages = Stages::new("valid", ports.valid);
    let code = ports.code.resize(element.bits());
    let (magnitude, shift) = match element {
        Element::Int8 => (code.msb().mux(-code, code), m.constant(EXPONENT, 0)),
        Element::Fp8 | Element::Fp4 => {
            let parts = Minifloat::of("code", element, code);
            (parts.significand, parts.shift.resize(EXPONENT.bits()))
        }
    };
    let top_bit = magnitude.bits() as i32 - 1;
    let offset = wrapped(ports.scale, float::BIAS - SCALE_BIAS + element.unit_exponent() + top_bit);
    let sign = stages.carry("sign", code.msb());
    let top_exponent = stages.register("top_exponent", ports.scale + offset + shift);
    let magnitude = stages.register("magnitude", magnitude);
    stages.advance();

    let zeros = leading_zeros("zeros", magnitude);
    let normal = stages.register("normal", magnitude << zeros);
    let exponent = stages.register("exponent", top_exponent - zeros.resize(EXPONENT.bits()));
    stages.advance_to(DECODER_STAGES);

    let number = float::assembled(stages.take(&sign), exponent, normal);
    ports.value.drive(normal.msb().mux(float::upper_half(number), 0));
    ports.finish()
}
