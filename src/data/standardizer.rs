//! Standardises one channel's numbers: takes off their mean, and divides by their deviation.
//!
//! It is defined in integers, so that firmware with no floating point gets the same bits. A *raw* reading is the
//! number in the file times `10^decimals`, which is a whole number.

use serde::{Deserialize, Serialize};

/// A standardised number has this many fraction bits in an `i32`, and so reaches 32,768 deviations.
const FRACTION_BITS: i32 = 16;
/// The multiplier is from half of this power of two up to it.
const MULTIPLIER_BITS: i32 = 20;
/// A raw reading's distance from the origin is limited to this, so that its product with the multiplier fits an `i64`.
const MOST_DISTANCE: i64 = 1 << 42;
/// Decimals are given up until the raw deviation is below this, so that `MOST_DISTANCE` is over 32,768 deviations.
const MOST_RAW_DEVIATION: f64 = 1e7;
/// A channel that hardly ever changes counts as having this raw deviation, which needs a shift of zero.
const LEAST_RAW_DEVIATION: f64 = 1.0 / (1 << (MULTIPLIER_BITS - FRACTION_BITS)) as f64;
/// Decimals are also given up until each raw reading is below this, so that an `f64` holds it exactly.
const MOST_RAW_MAGNITUDE: f64 = 1e15;
/// Keeps `10^decimals` within an `f64`.
const MOST_DECIMALS: i32 = 300;
/// The share of a raw reading that parsing and scaling in `f64` may get wrong.
const FLOAT_ERROR: f64 = 4.0 * f64::EPSILON;

/// `standardised = ((raw - origin) * multiplier + bias) >> shift`, saturated to an `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standardizer {
    /// The decimal places of the training data, which are 0 for a converter's counts. Negative for huge numbers.
    pub decimals: i32,
    /// The raw reading that is nearest to the mean.
    pub origin: i64,
    pub multiplier: i32,
    /// Takes off the rest of the mean.
    pub bias: i32,
    pub shift: u32,
}

impl Standardizer {
    /// The two constants of [`Self::of_raw`] that a driver needs.
    pub const FRACTION_BITS: i32 = FRACTION_BITS;
    pub const MOST_DISTANCE: i64 = MOST_DISTANCE;

    /// For these finite numbers, of which there is at least one. If all are equal, their size is the deviation.
    pub fn fit(values: impl Iterator<Item = f64> + Clone) -> Self {
        let peak = values.clone().map(f64::abs).fold(0.0, f64::max);
        let peak = if peak < power_of_ten(-MOST_DECIMALS) { 1.0 } else { peak };
        // The moments are taken in units of the peak, so that no square overflows, and around the first value, so
        // that a large offset costs no precision.
        let first = values.clone().next().unwrap_or(0.0);
        let offsets = values.clone().map(|value| value / peak - first / peak);
        let count = values.clone().count() as f64;
        let mean_offset = offsets.clone().sum::<f64>() / count;
        let variance =
            offsets.map(|offset| (offset - mean_offset) * (offset - mean_offset)).sum::<f64>() / count;
        let deviation = if variance > 0.0 { peak * variance.sqrt() } else { peak };

        let room = (MOST_RAW_DEVIATION / deviation).min(MOST_RAW_MAGNITUDE / peak);
        let most_decimals = (libm::log10(room).floor() as i32).clamp(-MOST_DECIMALS, MOST_DECIMALS);
        let holds_all = |&decimals: &i32| {
            let scale = power_of_ten(decimals);
            values.clone().all(|value| split(value * scale).1 == 0.0)
        };
        let decimals = (0..most_decimals).find(holds_all).unwrap_or(most_decimals);

        let scale = power_of_ten(decimals);
        let raw_mean = first * scale + mean_offset * (peak * scale);
        let factor = libm::scalbn(1.0 / (deviation * scale).max(LEAST_RAW_DEVIATION), FRACTION_BITS);
        let shift = (MULTIPLIER_BITS - 1 - libm::ilogb(factor)).max(0);
        let multiplier = libm::scalbn(factor, shift).round();
        Self {
            decimals,
            origin: raw_mean.round() as i64,
            multiplier: multiplier as i32,
            bias: ((raw_mean.round() - raw_mean) * multiplier).round() as i32,
            shift: shift as u32,
        }
    }

    /// Whether the arithmetic can use these fields, which may come from a file.
    pub fn is_sound(&self) -> bool {
        (1..=1 << MULTIPLIER_BITS).contains(&self.multiplier)
            && self.shift < i64::BITS
            && (-MOST_DECIMALS..=MOST_DECIMALS).contains(&self.decimals)
    }

    /// The definition, which a driver repeats.
    pub fn of_raw(&self, raw: i64) -> i32 {
        let distance = raw.saturating_sub(self.origin).clamp(-MOST_DISTANCE, MOST_DISTANCE);
        let standardized = (distance * i64::from(self.multiplier) + i64::from(self.bias)) >> self.shift;
        standardized.clamp(i32::MIN.into(), i32::MAX.into()) as i32
    }

    /// [`Self::of_raw`] for a number as a file has it. Decimals that the training data lacked still count.
    pub fn of_value(&self, value: f64) -> i32 {
        let (raw, rest) = split(value * power_of_ten(self.decimals));
        let rest = libm::scalbn(rest * f64::from(self.multiplier), -(self.shift as i32));
        self.of_raw(raw as i64).saturating_add(rest as i32)
    }

    /// The raw number that is nearest to a number as a file has it.
    pub fn raw(&self, value: f64) -> i64 {
        (value * power_of_ten(self.decimals)).round() as i64
    }

    /// A raw number, which may have a fraction, in the file's unit.
    pub fn value_of_raw(&self, raw: f64) -> f64 {
        raw / power_of_ten(self.decimals)
    }

    /// The real value of a standardised number, in deviations from the mean.
    pub fn real(standardized: i32) -> f64 {
        f64::from(standardized) / f64::from(1 << FRACTION_BITS)
    }

    /// In the file's unit.
    pub fn deviation(&self) -> f64 {
        let raw = libm::scalbn(1.0 / f64::from(self.multiplier), FRACTION_BITS + self.shift as i32);
        raw / power_of_ten(self.decimals)
    }

    /// The number in the file's unit that lies so many `deviations` from the mean.
    pub fn restored(&self, deviations: f64) -> f64 {
        let raw_mean = self.origin as f64 - f64::from(self.bias) / f64::from(self.multiplier);
        raw_mean / power_of_ten(self.decimals) + deviations * self.deviation()
    }
}

fn power_of_ten(exponent: i32) -> f64 {
    libm::pow(10.0, exponent.into())
}

/// The nearest whole number and the rest. A rest that is only the error of floating point is zero.
fn split(value: f64) -> (f64, f64) {
    let whole = value.round();
    let rest = value - whole;
    (whole, if rest.abs() > FLOAT_ERROR * value.abs() { rest } else { 0.0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_unit_and_offset_give_the_same_standardised_numbers() {
        // The mean is 4.25.
        let counts = [1.0, 2.0, 5.0, 9.0];
        let deviation = 9.6875f64.sqrt();
        for (unit, offset) in
            [(1.0, 0.0), (0.01, 1e9), (1e-20, 0.0), (1e200, -1e203), (1.0 / 3.0, 5.0), (3.0, 1.7e12)]
        {
            let standardizer = Standardizer::fit(counts.iter().map(|count| offset + unit * count));
            assert!(standardizer.is_sound());
            // The last two are finer than the training data, and a hundred times as large.
            for count in [1.0, 9.0, 2.5, 900.0] {
                let expected = (count - 4.25) / deviation;
                let found = Standardizer::real(standardizer.of_value(offset + unit * count));
                assert!((found - expected).abs() < 1e-4 * expected.abs().max(1.0), "{unit} {count}: {found}");
                let restored = (standardizer.restored(expected) - offset) / unit;
                assert!((restored - count).abs() < 1e-4 * count, "{unit} {count}: {restored}");
            }
        }
    }

    #[test]
    fn a_number_with_the_files_decimals_gives_the_bits_of_its_raw_integer() {
        let standardizer = Standardizer::fit([0.07, -1.1, 35.29].into_iter());
        assert_eq!(standardizer.decimals, 2);
        for raw in -5000..5000 {
            assert_eq!(standardizer.of_value(format!("{raw}e-2").parse().unwrap()), standardizer.of_raw(raw));
        }
        assert_eq!([i64::MIN, i64::MAX].map(|raw| standardizer.of_raw(raw)), [i32::MIN, i32::MAX]);
        assert_eq!(standardizer.of_value(1e308), i32::MAX);
    }

    #[test]
    fn a_constant_becomes_zero() {
        for constant in [0.0, 9.81, -1e-30] {
            assert_eq!(Standardizer::fit([constant; 3].into_iter()).of_value(constant), 0);
        }
    }
}
