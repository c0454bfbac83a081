//! How a tensor's values are stored in block-scaled arithmetic. An `f32` holds each of them exactly.

use half::bf16;

use super::{BLOCK_LENGTH, Block, Element, power_of_two};

/// A stored magnitude is zero, or from `2^-LIMIT_EXPONENT` to `2^LIMIT_EXPONENT`.
///
/// A product of two factors is then a multiple of 2^-122 and at most 2^100. So no sum of fewer than 2^27 products
/// is ever subnormal, infinite or NaN, and neither an engine nor a chip needs any logic for those.
pub const LIMIT_EXPONENT: i32 = 50;
pub const SMALLEST: f32 = power_of_two(-LIMIT_EXPONENT) as f32;
pub const LARGEST: f32 = power_of_two(LIMIT_EXPONENT) as f32;

/// The significant bits of a factor outside a matrix product. Two such factors have an exact product in an `f32`.
pub const FACTOR_BITS: u32 = f32::MANTISSA_DIGITS / 2;
/// The low bits of an `f32` that a factor lacks.
const DROPPED_BITS: u32 = f32::MANTISSA_DIGITS - FACTOR_BITS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// Two bytes, with 8 significant bits.
    Bf16,
    /// Four bytes, with 24 significant bits.
    Float32,
    /// A `Float32` that the host rounds to [`FACTOR_BITS`], so that a product reads all of it. No node writes one.
    Factor,
    /// Each row is cut into blocks, so a value takes a byte. No node writes one.
    Blocks(Element),
    /// A token or a class, as an unsigned integer of four bytes. No node writes one.
    Id,
}

impl Storage {
    /// The stored values that stand for a matrix of real `values`, which has `columns` of them in each row.
    pub fn round_all(self, values: impl Iterator<Item = f64>, columns: usize) -> Vec<f32> {
        let Self::Blocks(element) = self else { return values.map(|value| self.round(value)).collect() };
        let mut stored = Vec::from_iter(values.map(|value| limited(value as f32)));
        for values in stored.chunks_mut(columns).flat_map(|row| row.chunks_mut(BLOCK_LENGTH)) {
            let block = Block::cut(element, values);
            values.iter_mut().enumerate().for_each(|(index, value)| *value = block.value(index));
        }
        stored
    }

    /// The stored value that stands for a real one. A value of `Blocks` depends on its neighbours, and needs
    /// [`Self::round_all`].
    pub fn round(self, value: f64) -> f32 {
        let value = limited(value as f32);
        match self {
            Self::Bf16 => bf16::from_f32(value).to_f32(),
            Self::Float32 | Self::Id => value,
            // Half of the last place is added to the magnitude first, so this rounds to nearest, and ties away from 0.
            Self::Factor => factor(f32::from_bits(value.to_bits() + (1 << (DROPPED_BITS - 1)))),
            Self::Blocks(_) => unreachable!("a block is rounded as a whole"),
        }
    }
}

/// `value` within the limits. A magnitude below [`SMALLEST`] becomes +0, and one above [`LARGEST`] saturates.
#[inline(always)]
pub fn limited(value: f32) -> f32 {
    if value.abs() >= SMALLEST { value.clamp(-LARGEST, LARGEST) } else { 0.0 }
}

/// The leading [`FACTOR_BITS`] of `value`. Only a `Float32` has more.
#[inline(always)]
pub fn factor(value: f32) -> f32 {
    f32::from_bits(value.to_bits() >> DROPPED_BITS << DROPPED_BITS)
}
