//! [`Function::apply`] for many values, from tables of its results. A table is filled when it is first needed.

use std::sync::OnceLock;

use super::{
    layout::ElementWidth,
    simd::{BF16_SHIFT, Bits8, FRACTION_BITS, Simd8},
};
use crate::numerics::mx::{FACTOR_BITS, Function, factor, limited, power_of_two};

const BF16_COUNT: usize = 1 << u16::BITS;
/// The number of factors from 1 up to 4.
const TWO_OCTAVES: usize = 1 << FACTOR_BITS;
/// The place of a factor's last bit in an `f32`.
const FACTOR_SHIFT: u32 = f32::MANTISSA_DIGITS - FACTOR_BITS;
const ONE: u32 = 1f32.to_bits();
const FLOOR: u32 = (power_of_two(Function::FLOOR_EXPONENT) as f32).to_bits();

/// Replaces each `f32` in `vectors` by the function of its factor. `width` is that of the tensor they came from.
#[inline(always)]
pub fn apply<S: Simd8>(simd: S, function: Function, width: ElementWidth, vectors: &mut [Bits8]) {
    match (width, function) {
        (ElementWidth::Full, Function::InverseRoot) => apply_power(simd, function, 1, vectors),
        (ElementWidth::Full, Function::Reciprocal) => apply_power(simd, function, 2, vectors),
        (ElementWidth::Full, _) => {
            vectors.iter_mut().flatten().for_each(|value| *value = result(function, *value))
        }
        // Every value of a block is a BF16 too.
        _ => apply_to_bf16(function, vectors),
    }
}

/// A lane that is not in use may hold any bits, which `limited` turns into a number.
fn result(function: Function, bits: u32) -> u32 {
    function.apply(factor(limited(f32::from_bits(bits)))).to_bits()
}

fn table<const LENGTH: usize>(function: Function, argument: fn(u32) -> u32) -> Box<[u32; LENGTH]> {
    let results = Vec::from_iter((0..LENGTH as u32).map(|index| result(function, argument(index))));
    results.try_into().expect("there is a result for each index")
}

fn apply_to_bf16(function: Function, vectors: &mut [Bits8]) {
    static TABLES: [OnceLock<Box<[u32; BF16_COUNT]>>; Function::ALL.len()] = [const { OnceLock::new() }; _];
    let table = &**TABLES[function as usize].get_or_init(|| table(function, |index| index << BF16_SHIFT));
    for vector in vectors {
        for value in vector {
            *value = table[(*value >> BF16_SHIFT) as usize];
        }
    }
}

/// For a function whose result falls by so many `octaves` whenever its argument grows fourfold.
#[inline(always)]
fn apply_power<S: Simd8>(simd: S, function: Function, octaves: u32, vectors: &mut [Bits8]) {
    let table = bytemuck::cast_slice(power_table(function));
    for vector in vectors {
        let above_one = simd.vector(*vector).magnitude().max(FLOOR) - ONE;
        let fourfolds = above_one.shift_right_signed(FRACTION_BITS + 1);
        *vector =
            (simd.look_up(table, above_one >> FACTOR_SHIFT) - fourfolds * (octaves << FRACTION_BITS)).bits();
    }
}

fn power_table(function: Function) -> &'static [u32; TWO_OCTAVES] {
    static TABLES: [OnceLock<Box<[u32; TWO_OCTAVES]>>; Function::ALL.len()] = [const { OnceLock::new() }; _];
    TABLES[function as usize].get_or_init(|| table(function, |index| ONE + (index << FACTOR_SHIFT)))
}
