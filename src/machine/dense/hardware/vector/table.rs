//! The knots of all functions, in one ROM.

use super::super::{Blueprint, parts::bits::index_of};
use crate::{
    hdl::{BIT, Error, Type, ports, signed, unsigned},
    numerics::mx::Function,
};

/// Every knot that starts a segment is below 2, and every rise within a segment is below an eighth.
pub const KNOT: Type = signed(Function::KNOT_FRACTION_BITS + 2);
pub const RISE: Type = signed(Function::KNOT_FRACTION_BITS - 2);

ports! {
    parameters();
    input read: BIT;
    /// The function's number, and below it the segment's.
    input address: index_of(Function::ALL.len() * Function::SEGMENTS);
    /// The value at the segment's start, and what it rises by up to the segment's end.
    output knot: KNOT;
    output rise: RISE;
}

pub fn table(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "function_table",
        format!(
            "The straight segments of {} functions, with {} fraction bits. A read takes one cycle.",
            Function::ALL.len(),
            Function::KNOT_FRACTION_BITS
        ),
    );
    let ports = Ports::declare(&m);
    let segments = Function::ALL.into_iter().flat_map(|function| function.knots().windows(2));
    let words = Vec::from_iter(
        segments.map(|ends| bits_of(ends[1] - ends[0], RISE) << KNOT.bits() | bits_of(ends[0], KNOT)),
    );
    let word = ports.address.lookup("segment", unsigned(KNOT.bits() + RISE.bits()), &words);
    let word = m.delay_when("word", ports.read, word);
    ports.knot.drive(word.resize(KNOT.bits()).as_signed());
    ports.rise.drive(word.slice(KNOT.bits(), RISE.bits()).as_signed());
    ports.finish()
}

/// The two's complement of `value` in a signed type.
fn bits_of(value: i32, ty: Type) -> i32 {
    assert!(value.abs() < 1 << (ty.bits() - 1), "{value} does not fit {ty}");
    value.rem_euclid(1 << ty.bits())
}
