//! The limits on a model's size that differ between the two arithmetics.

use super::{MAX_DIMENSION, Numerics};

#[derive(Clone, Copy)]
pub struct SizeLimits {
    /// The largest vocabulary.
    pub tokens: usize,
    pub parameters: u64,
    /// The activations of one example, roughly counted.
    pub activations: u64,
}

impl SizeLimits {
    const FIXED_POINT: Self =
        Self { tokens: MAX_DIMENSION, parameters: 200_000_000, activations: 250_000_000 };
    /// A frozen weight takes a byte here, and a token's id has four bytes of its own.
    pub(super) const MX: Self =
        Self { tokens: 1 << 18, parameters: 1_000_000_000, activations: 1_000_000_000 };

    pub fn of(numerics: &Numerics) -> Self {
        if numerics.is_fixed() { Self::FIXED_POINT } else { Self::MX }
    }
}
