//! Applies a function to a lane's `b`. It follows the four steps of `numerics/mx/function.rs`.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::{index_of, leading_zeros, wrapped},
            fields::{is_variant, variant_name},
            float::{self, BIAS, EXPONENT, FLOAT},
            stages::{Carried, Stages},
        },
    },
    table,
};
use crate::{
    hdl::{BIT, Error, Signal, Type, concat, ports, signed},
    isa::dense::timing::FUNCTION,
    numerics::mx::{FACTOR_BITS, Function},
};

const POSITION_BITS: u32 = Function::POSITION_BITS;
const OCTAVES: Type = signed(EXPONENT.bits());
/// The integer bits of the magnitude of `Exp2`'s argument.
const EXP2_BITS: u32 = Function::EXP2_OCTAVES.ilog2();

ports! {
    parameters();
    /// The function is applied to `argument`.
    input applies: BIT;
    /// All of `argument` goes on to `value`, unchanged.
    input passes: BIT;
    input kind: index_of(Function::ALL.len());
    input argument: FLOAT;
    output value: FLOAT;
}

/// An argument's place in its function's table.
struct Located<'m> {
    position: Signal<'m>,
    octaves: Signal<'m>,
    /// The result is zero.
    underflows: Signal<'m>,
}

pub fn function_unit(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "function_unit",
        format!(
            "Gives a function of a number's leading {FACTOR_BITS} bits, to as many bits, in {FUNCTION} cycles. It \
             finds the number's position in a table, and follows a straight line between two of the table's knots."
        ),
    );
    let ports = Ports::declare(&m);
    let mut bypass = Stages::new("passes", ports.passes);
    let unchanged = bypass.carry("unchanged", ports.argument);
    bypass.advance_to(FUNCTION - 1);

    let mut stages = Stages::new("applies", ports.applies);
    let kind = stages.carry("kind", ports.kind);
    let is_logarithm = stages.carry("is_logarithm", is_variant!(ports.kind, "function", Function::Log2));
    let located = locate(&mut stages, &kind, ports.argument);
    let octaves = stages.carry("octaves", located.octaves);
    let underflows = stages.carry("underflows", located.underflows);
    let between = stages.carry("between", located.position.resize(Function::BETWEEN_BITS));
    let segment = located.position.slice(Function::BETWEEN_BITS, POSITION_BITS - Function::BETWEEN_BITS);
    let inputs = table::Inputs { read: stages.valid(), address: concat(&[stages.take(&kind), segment]) };
    let table = table::table(plan)?.place(&m, "segments").connect(inputs);
    stages.advance();

    let knot = stages.register("knot", table.knot);
    let rise = stages.register("rise", table.rise);
    stages.advance();

    m.comment("A logarithm adds the octaves to its value. Any other function adds them to its exponent.");
    let between = stages.take(&between).resize(Function::BETWEEN_BITS + 1).as_signed();
    let climb = stages.register("climb", rise * between);
    let is_logarithm = stages.take(&is_logarithm);
    let octaves = stages.take(&octaves);
    let value_bits = OCTAVES.bits() + Function::KNOT_FRACTION_BITS + 1;
    let added = m
        .wire("added_octaves", is_logarithm.mux(octaves, 0))
        .shifted_up(Function::KNOT_FRACTION_BITS)
        .resize(value_bits);
    let start = stages.register("start", knot.resize(value_bits) + added);
    let top_bit = (value_bits - 2 - Function::KNOT_FRACTION_BITS) as i32;
    let scale = is_logarithm.mux(0, octaves).as_unsigned();
    let top_exponent = stages.carry("top_exponent", scale + wrapped(scale, BIAS + top_bit));
    stages.advance();

    m.comment(
        "Half of the last place stands below `start`, so that dropping the low bits rounds to nearest.",
    );
    let half = m.constant(index_of(1 << Function::BETWEEN_BITS), 1 << (Function::BETWEEN_BITS - 1));
    let finer =
        m.wire("finer", concat(&[start, half]) + climb.resize(value_bits + half.bits()).as_unsigned());
    let value = m.wire("interpolated", finer.slice(half.bits(), value_bits));
    let sign = stages.carry("sign", value.msb());
    let magnitude = stages.carry("magnitude", float::magnitude(value));
    stages.advance();

    let zeros = stages.register("zeros", leading_zeros("zeros", stages.take(&magnitude)));
    let is_zero = stages.register("is_zero", stages.take(&underflows) | stages.take(&magnitude).eq(0));
    stages.advance();

    let normal = m.wire("normal", stages.take(&magnitude) << zeros);
    let exponent = stages.take(&top_exponent) - zeros.resize(EXPONENT.bits());
    let result = float::assembled(
        stages.take(&sign),
        exponent,
        normal.slice(normal.bits() - FACTOR_BITS, FACTOR_BITS),
    );
    let value = m.delay_when("value", stages.valid(), is_zero.mux(0, result));
    value.set_when(bypass.valid(), bypass.take(&unchanged));
    assert_eq!(stages.stage(), bypass.stage());
    ports.value.drive(value);
    ports.finish()
}

/// The integer bits and the fraction bits with which a function reads its argument as a fixed-point number. The
/// functions of a magnitude read its exponent and its fraction instead, so for them these do not matter.
fn fixed_format(function: Function) -> (i32, i32) {
    match function.range_exponent() {
        Some(range) => (range, POSITION_BITS as i32 - 1 - range),
        None => (EXP2_BITS as i32, POSITION_BITS as i32),
    }
}

fn locate<'m>(stages: &mut Stages<'m>, kind: &Carried<Signal<'m>>, argument: Signal<'m>) -> Located<'m> {
    let m = argument.module();
    let exponent = m.wire("argument_exponent", float::exponent(argument));
    // The significand is moved up by `EXP2_BITS` first, so that every shift goes down.
    let widened_bits = (FACTOR_BITS - 1 + EXP2_BITS) as i32;
    let formats = Function::ALL.map(fixed_format);
    let first_kind = stages.take(kind);
    m.comment("The exponents at which the argument is beyond the table, and at which it needs no shift.");
    let ceiling = first_kind.lookup("ceiling", EXPONENT, &formats.map(|(integer, _)| BIAS + integer));
    let unshifted = first_kind.lookup(
        "unshifted",
        EXPONENT,
        &formats.map(|(_, fraction)| BIAS + widened_bits - fraction),
    );
    let shift = stages.register("shift", unshifted - exponent);
    let is_beyond = stages.carry("is_beyond", exponent.ge(ceiling));
    let is_negative = stages.carry("is_negative", argument.msb());
    let significand = stages.register("significand", float::significand(argument, FACTOR_BITS));
    let is_floored = stages.register("is_floored", exponent.lt(BIAS + Function::FLOOR_EXPONENT));
    let power = stages.register("power", (exponent - BIAS).as_signed());
    stages.advance();

    let fixed = stages.register("fixed", significand.shifted_up(EXP2_BITS) >> shift);
    let power = stages.register("power", is_floored.mux(Function::FLOOR_EXPONENT, power));
    let fraction = stages.register("fraction", is_floored.mux(0, significand.resize(FACTOR_BITS - 1)));
    stages.advance();

    let kind = stages.take(kind);
    let is = |function: Function| is_variant!(kind, "function", function);
    let is_negative = stages.take(&is_negative);
    let is_beyond = stages.take(&is_beyond);
    let fixed = fixed.resize(fixed.bits() + 1);
    let with_sign = m.wire("with_sign", is_negative.mux(-fixed, fixed));
    m.comment(
        "An activation's table has zero in its middle. An argument beyond a table falls on its nearer end.",
    );
    let from_start = concat(&[
        with_sign.bit(POSITION_BITS - 1) ^ !is(Function::Exp2),
        with_sign.resize(POSITION_BITS - 1),
    ]);
    let fixed_position =
        m.wire("fixed_position", is_beyond.mux((!is_negative).repeat(POSITION_BITS), from_start));
    let whole = with_sign.slice(POSITION_BITS, EXP2_BITS + 1).as_signed().resize(OCTAVES.bits());
    let choices = [
        (Function::Exp2, fixed_position, is_beyond.mux(Function::EXP2_OCTAVES - 1, whole)),
        (Function::Log2, fraction.shifted_up(1), power),
        (Function::Reciprocal, fraction.shifted_up(1), -power),
        (Function::InverseRoot, concat(&[power.bit(0), fraction]), -m.wire("half_power", power >> 1)),
    ];
    let mut position = fixed_position;
    let mut octaves = m.constant(OCTAVES, 0);
    for (function, own_position, own_octaves) in choices {
        position = is(function).mux(own_position, position);
        octaves = m.wire(variant_name("octaves_up_to", &function), is(function).mux(own_octaves, octaves));
    }
    let located = Located {
        position: stages.register("position", position),
        octaves: stages.register("own_octaves", octaves),
        underflows: stages.register("is_too_small", is(Function::Exp2) & is_beyond & is_negative),
    };
    stages.advance();
    located
}
