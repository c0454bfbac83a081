//! The vectors of the block-scaled kernels, which have eight *lanes* on every processor, and the fields of the `f32`
//! in each lane.

pub use crate::engine::fast::{
    instructions::{Bits8, OCTET as LANES, Simd8},
    vector::SimdVector,
};

pub const SIGN: u32 = 1 << 31;
pub const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;
pub const EXPONENT: u32 = 0xff << FRACTION_BITS;
/// The low bits of an `f32` that a BF16 lacks.
pub const BF16_SHIFT: u32 = 16;

pub const LANE_NUMBERS: Bits8 = [0, 1, 2, 3, 4, 5, 6, 7];
