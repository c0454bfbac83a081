//! A block: 32 elements that share one power of two, which is called the block's scale.

use super::{Dither, Element, power_of_two};

pub const BLOCK_LENGTH: usize = 32;
/// A scale is stored as one byte, E8M0: its exponent plus this bias.
pub const SCALE_BIAS: i32 = 127;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub element: Element,
    /// The scale is 2 to this power, from -127 to 127.
    pub exponent: i32,
    /// Each element, as a whole number of its format's unit.
    pub units: [i32; BLOCK_LENGTH],
}

impl Block {
    /// The block that is nearest to `values`, of which there are up to 32. Zeros fill a shorter one.
    pub fn cut(element: Element, values: &[f32]) -> Self {
        Self::with_scale(element, Self::exponent_for(element, values), values)
    }

    /// [`Self::cut`], but rounded with noise. `dither` is the phase of the first value.
    pub fn dithered(element: Element, values: &[f32], dither: Dither) -> Self {
        let exponent = Self::exponent_for(element, values);
        let mut units = [0; BLOCK_LENGTH];
        for (depth, (units, &value)) in units.iter_mut().zip(values).enumerate() {
            *units = element
                .dithered_units(f64::from(value) * power_of_two(-exponent), dither.at(0, depth).noise());
        }
        Self { element, exponent, units }
    }

    /// The exponent of the smallest scale at which none of `values` is beyond the largest element.
    ///
    /// The specification suggests rounding the scale down instead, but that clips the largest values, and training
    /// can then diverge.
    fn exponent_for(element: Element, values: &[f32]) -> i32 {
        let peak = f64::from(values.iter().fold(0.0f32, |peak, value| peak.max(value.abs())));
        if peak == 0.0 {
            return -SCALE_BIAS;
        }
        let octaves = libm::ilogb(peak) - libm::ilogb(element.largest());
        let would_clip = peak > element.largest() * power_of_two(octaves);
        (octaves + i32::from(would_clip)).clamp(-SCALE_BIAS, SCALE_BIAS)
    }

    /// The block with the scale `2^exponent` whose elements are nearest to `values`.
    pub fn with_scale(element: Element, exponent: i32, values: &[f32]) -> Self {
        let mut units = [0; BLOCK_LENGTH];
        for (units, &value) in units.iter_mut().zip(values) {
            *units = element.nearest_units(f64::from(value) * power_of_two(-exponent));
        }
        Self { element, exponent, units }
    }

    /// The real value of one unit of an element, with the block's scale applied.
    pub fn unit(&self) -> f64 {
        power_of_two(self.exponent + self.element.unit_exponent())
    }

    /// The real value of an element.
    pub fn value(&self, index: usize) -> f32 {
        (f64::from(self.units[index]) * self.unit()) as f32
    }

    /// The sum of the products of matching elements. It is computed exactly, and then rounded to an `f32`, which
    /// changes it only for E4M3.
    pub fn dot(&self, other: &Self) -> f32 {
        let products = self.units.iter().zip(&other.units).map(|(&a, &b)| i64::from(a) * i64::from(b));
        (products.sum::<i64>() as f64 * self.unit() * other.unit()) as f32
    }
}
