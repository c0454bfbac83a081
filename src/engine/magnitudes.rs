//! A histogram of the magnitudes of a tensor's values, with four bins for each power of two.

/// The histogram runs from `2^-REACH` to `2^REACH`. No format holds a value outside that range.
const REACH: u64 = 48;
/// Each power of two is divided into `2^BIN_BITS` bins.
const BIN_BITS: u32 = 2;
const BINS: usize = (2 * REACH as usize) << BIN_BITS;
/// Shifting an `f64` right by this leaves its exponent and the top of its mantissa, which number its bin.
const SHIFT: u32 = f64::MANTISSA_DIGITS - 1 - BIN_BITS;
/// The number that the shift gives for `2^-REACH`.
const FIRST_BIN: u64 = (f64::MAX_EXP as u64 - 1 - REACH) << BIN_BITS;

/// Zeros are not counted, since any format holds them.
#[derive(Clone, Debug, Default)]
pub struct Magnitudes {
    /// Empty until a value is added.
    counts: Vec<u64>,
}

impl Magnitudes {
    pub fn add(&mut self, value: f64) {
        if value != 0.0 {
            self.counts.resize(BINS, 0);
            let bin = (value.abs().to_bits() >> SHIFT).saturating_sub(FIRST_BIN);
            self.counts[(bin as usize).min(BINS - 1)] += 1;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.counts.resize(self.counts.len().max(other.counts.len()), 0);
        self.counts.iter_mut().zip(&other.counts).for_each(|(count, more)| *count += more);
    }

    /// The least bin edge that at most `share` of the values reach. Zero if the histogram is empty.
    pub fn bound_of_all_but(&self, share: f64) -> f64 {
        let allowed = (share * self.counts.iter().sum::<u64>() as f64) as u64;
        let mut above = 0;
        let highest = self.counts.iter().rposition(|count| {
            above += count;
            above > allowed
        });
        highest.map_or(0.0, |bin| f64::from_bits((FIRST_BIN + bin as u64 + 1) << SHIFT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_of_outliers_can_be_given_up() {
        let mut magnitudes = Magnitudes::default();
        assert_eq!(magnitudes.bound_of_all_but(0.0), 0.0);
        [0.0, 0.0, 0.1, 0.3, -0.49, -4.0].into_iter().for_each(|value| magnitudes.add(value));
        assert_eq!(magnitudes.bound_of_all_but(0.0), 5.0);
        assert_eq!(magnitudes.bound_of_all_but(0.25), 0.5);
    }
}
