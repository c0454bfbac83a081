//! The arithmetic of one result, in integers too wide to overflow. `graph::node` describes it: a result is a sum of
//! *terms*, such as `a * b`, over a loop called the *depth*. *Guard bits* are kept below a result's last bit until
//! it is rounded.

use crate::{
    graph::{Power, Term},
    numerics::{Format, GUARD_BITS, Rounding, SCALE_FRACTION_BITS, Tables, noise},
};

/// One term of a sum. `index` gives the row, column and depth.
pub fn term(term: Term, a: i32, b: i32, b_format: Format, index: [usize; 3], tables: &Tables) -> i128 {
    let a = i128::from(a);
    let b = i128::from(b);
    let log_format = tables.log_format();
    let from_gelu_table = |table: &[i32]| {
        let format = tables.gelu_index;
        let index = shift_left(b, format.fraction - b_format.fraction)
            .clamp(format.min().into(), format.max().into());
        i128::from(table[(index as i64 - format.min()) as usize])
    };
    match term {
        Term::Product | Term::Max => a * b,
        Term::OneHot(axis) if a == index[axis as usize] as i128 => b,
        Term::OneHot(_) => 0,
        Term::Scale => scale(a, b, tables),
        Term::Exp if a + b < log_format.min().into() => 0,
        Term::Exp => scale(1, (a + b).min(log_format.max().into()), tables),
        Term::Gelu => a * from_gelu_table(&tables.gelu_gate),
        Term::GeluSlope => a * from_gelu_table(&tables.gelu_slope),
        _ => unreachable!("fixed point has no such term"),
    }
}

/// `a * 2^logarithm`, with `SCALE_FRACTION_BITS` more fraction bits than `a` has.
fn scale(a: i128, logarithm: i128, tables: &Tables) -> i128 {
    let raised = (logarithm + (i128::from(SCALE_FRACTION_BITS) << tables.log_fraction)) as usize;
    let mantissa = i128::from(tables.exp2[raised % tables.exp2.len()]);
    (a * mantissa) << (raised >> tables.log_fraction) >> tables.exp2_fraction()
}

/// `floor(value * 2^shift)`. A result beyond 2^120 is clamped to that, which still saturates every format.
pub fn shift_left(value: i128, shift: i32) -> i128 {
    const HUGE_BITS: u32 = 120;
    if shift <= 0 {
        return value >> shift.unsigned_abs().min(HUGE_BITS);
    }
    let shift = shift.unsigned_abs().min(HUGE_BITS);
    let limit = 1 << (HUGE_BITS - shift);
    value.clamp(-limit, limit) << shift
}

/// What is added to the guard bits of the result at `row` and `column`.
pub fn rounding_offset(rounding: Rounding, key: u16, salt: u16, row: usize, column: usize) -> i128 {
    match rounding {
        Rounding::Floor => 0,
        Rounding::Nearest => 1 << (GUARD_BITS - 1),
        Rounding::Stochastic => {
            let mut x = column as u16 ^ key;
            let mut y = row as u16 ^ salt;
            for _ in 0..noise::ROUNDS {
                x = x.rotate_right(noise::RIGHT).wrapping_add(y) ^ key;
                y = y.rotate_left(noise::LEFT) ^ x;
            }
            (x >> (noise::BITS - GUARD_BITS)).into()
        }
    }
}

/// Clamps a total, which still has its guard bits, to the range of `format`.
pub fn saturate(total: i128, format: Format) -> i64 {
    let limit = 1 << (format.bits + GUARD_BITS - 1);
    total.clamp(-limit, limit - 1) as i64
}

/// The result of `Finish::Log`, where `offset` is `Node::log_offset`.
pub fn logarithm(total: i64, power: Power, offset: i32, tables: &Tables) -> i32 {
    let index_bits = tables.log_fraction + 1;
    let format = tables.log_format();
    let factor = if power == Power::One { 2 } else { 1 };
    let total = total.max(1);
    let top = total.ilog2();
    let next = (total << index_bits >> top) as usize % (1 << index_bits);
    let log = (i64::from(top) << index_bits) + i64::from(tables.log2[next]);
    ((i64::from(offset) - factor * log) >> 2).clamp(format.min(), format.max()) as i32
}
