//! The fields of an E4M3 or an E2M1 element.

use crate::{
    hdl::{Signal, concat},
    numerics::mx::Element,
};

/// The element's magnitude is `significand << shift` units.
#[derive(Clone, Copy)]
pub struct Minifloat<'m> {
    pub significand: Signal<'m>,
    pub shift: Signal<'m>,
}

impl<'m> Minifloat<'m> {
    pub fn of(name: &str, element: Element, code: Signal<'m>) -> Self {
        let m = code.module();
        let fraction_bits = element.precision() - 1;
        let exponent = code.slice(fraction_bits, element.bits() - 1 - fraction_bits);
        let is_normal = m.wire(format!("{name}_is_normal"), exponent.any());
        Self {
            significand: m
                .wire(format!("{name}_significand"), concat(&[is_normal, code.resize(fraction_bits)])),
            shift: m.wire(format!("{name}_shift"), is_normal.mux(exponent - 1, 0)),
        }
    }
}

/// The bits of the largest element's magnitude, in units.
pub fn unit_bits(element: Element) -> u32 {
    element.most_units().ilog2() + 1
}
