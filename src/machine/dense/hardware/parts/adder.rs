//! The binary32 adder of a cell and of a lane.

use std::ops::Range;

use super::{
    super::Blueprint,
    bits::leading_zeros,
    float::{self, EXPONENT, FLOAT, FRACTION_BITS},
    stages::Stages,
};
use crate::{
    hdl::{BIT, Error, Signal, concat, ports, unsigned},
    isa::dense::timing::{CELL_ADDER, LANE_ADDER},
};

/// The bits below a significand that decide its rounding. A third, the sticky bit, stands for all that lie lower.
const GUARD_BITS: u32 = 2;
/// A shift by the largest number of this many bits leaves only the sticky bit.
const SHIFT_BITS: u32 = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum AdderUse {
    /// It has more stages, and so shorter paths.
    Cell,
    /// It has few stages, since a sum loops through it, and it can take a maximum.
    Lane,
}

ports! {
    parameters(used: AdderUse);
    input valid: BIT;
    input x: FLOAT;
    input y: FLOAT;
    /// The result is the greater of the two, and not their sum.
    input is_max: BIT, if used == AdderUse::Lane;
    output total: FLOAT;
}

pub fn adder(plan: Blueprint, used: AdderUse) -> Result<Unit, Error> {
    // So many low bits of the normalising shift are left to the last stage, to even out the stages.
    let (role, latency, late_bits) = match used {
        AdderUse::Cell => ("cell_adder", CELL_ADDER, 0),
        AdderUse::Lane => ("lane_adder", LANE_ADDER, 3),
    };
    let m = plan.module(
        role,
        format!(
            "Adds two binary32 numbers in {latency} cycles, to nearest with ties to even. It knows no subnormal \
             number, infinity or NaN. A zero result is +0."
        ),
    );
    let ports = Ports::declare(&m, used);
    let Ports { x, y, .. } = ports;
    let mut stages = Stages::new("valid", ports.valid);

    m.comment("The operand of the larger magnitude leads. For a maximum the greater one leads, and the other is dropped.");
    let is_y_larger = m.wire("is_y_larger", x.resize(31).lt(y.resize(31)));
    let differs = m.wire("differs", x.msb() ^ y.msb());
    let is_max = ports.is_max.unwrap_or(m.low());
    let y_leads = m.wire("y_leads", is_max.mux(x.msb() ^ (is_y_larger & !differs), is_y_larger));
    let full_significand =
        |number| concat(&[!float::is_zero(number), float::fraction(number, FRACTION_BITS)]);
    let x_significand = m.wire("x_significand", full_significand(x));
    let y_significand = m.wire("y_significand", full_significand(y));
    let sign = stages.carry("sign", y_leads.mux(y.msb(), x.msb()));
    let exponent = stages.carry("exponent", y_leads.mux(float::exponent(y), float::exponent(x)));
    let leader = stages.carry("leader", y_leads.mux(y_significand, x_significand));
    let subtracts = stages.carry("subtracts", differs);
    m.comment("An odd distance is known at once, so the follower moves by that one place already.");
    let is_odd = m.wire("is_odd_distance", float::exponent(x).bit(0) ^ float::exponent(y).bit(0));
    let x_follower = m.wire("x_follower", x_significand.shifted_up(GUARD_BITS) >> is_odd);
    let y_follower = m.wire("y_follower", y_significand.shifted_up(GUARD_BITS) >> is_odd);
    let follower = stages.register("follower", is_max.mux(0, y_leads.mux(x_follower, y_follower)));
    let is_y_higher = m.wire("is_y_higher", float::exponent(x).lt(float::exponent(y)));
    let shift = is_y_higher.mux(half_distance("y_above_x", y, x), half_distance("x_above_y", x, y));
    let shift = stages.register("half_shift", shift).shifted_up(1);
    stages.advance();

    m.comment(
        "The follower is aligned, and added or subtracted. A bit below both sides brings the carry in.",
    );
    let is_inexact = m.wire("is_inexact", (follower & !(!m.constant(follower.ty(), 0) << shift)).any());
    let aligned = stages.carry("aligned", m.wire("aligned", concat(&[follower >> shift, is_inexact])));
    if used == AdderUse::Cell {
        stages.advance();
    }
    let subtracts = stages.take(&subtracts);
    let aligned = stages.take(&aligned);
    let bits = aligned.bits() + 1;
    let augend = concat(&[stages.take(&leader).shifted_up(GUARD_BITS + 1).resize(bits), m.high()]);
    let addend = concat(&[aligned.resize(bits) ^ subtracts.repeat(bits), subtracts]);
    let sum = stages.carry("sum", m.wire("with_carry", augend + addend).slice(1, bits));
    let top_exponent = stages.carry("top_exponent", stages.take(&exponent) + 1);
    stages.advance();

    let zeros = stages.carry("zeros", leading_zeros("zeros", stages.take(&sum)));
    if used == AdderUse::Cell {
        stages.advance();
    }
    let shifted = shifted_left(stages.take(&sum), stages.take(&zeros), late_bits..SHIFT_BITS);
    let shifted = stages.register("shifted", shifted);
    stages.advance();

    let normal = shifted_left(shifted, stages.take(&zeros), 0..late_bits);

    let exponent =
        m.wire("new_exponent", stages.take(&top_exponent) - stages.take(&zeros).resize(EXPONENT.bits()));
    let total = normal.msb().mux(float::assembled(stages.take(&sign), exponent, normal), 0);
    ports.total.drive(m.delay_when("total", stages.valid(), total));
    assert_eq!(stages.stage() + 1, latency);
    ports.finish()
}

/// `value` shifted by some `bits` of `amount`. The highest goes first, since a count of zeros gives it first.
fn shifted_left<'m>(value: Signal<'m>, amount: Signal<'m>, bits: Range<u32>) -> Signal<'m> {
    bits.rev().fold(value, |value, bit| {
        let places = 1u32 << bit;
        value.module().wire(format!("after_shift_{places}"), amount.bit(bit).mux(value << places, value))
    })
}

/// Half of how far `lower` must be shifted to align it with `upper`, rounded down.
fn half_distance<'m>(name: &str, upper: Signal<'m>, lower: Signal<'m>) -> Signal<'m> {
    let m = upper.module();
    let difference = m.wire(name, float::exponent(upper) - float::exponent(lower));
    let is_far = difference.slice(SHIFT_BITS, EXPONENT.bits() - SHIFT_BITS).any();
    is_far.mux(!m.constant(unsigned(SHIFT_BITS - 1), 0), difference.slice(1, SHIFT_BITS - 1))
}
