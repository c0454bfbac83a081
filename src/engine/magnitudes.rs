//! A histogram of the sizes of a tensor's values.

/// Octaves counted on each side of 1. No format reaches further.
const REACH: i32 = 48;

#[derive(Clone, Debug)]
pub(super) struct Magnitudes {
    peak: f64,
    /// Entry `REACH + n` counts the magnitudes from `2^(n - 1)` up to `2^n`.
    octaves: [u64; 2 * REACH as usize + 1],
}

impl Default for Magnitudes {
    fn default() -> Self {
        Self { peak: 0.0, octaves: [0; 2 * REACH as usize + 1] }
    }
}

impl Magnitudes {
    pub fn add(&mut self, value: f64) {
        let biased_exponent = (value.abs().to_bits() >> (f64::MANTISSA_DIGITS - 1)) as i32;
        let octave = biased_exponent - (f64::MAX_EXP - 2);
        self.octaves[(octave.clamp(-REACH, REACH) + REACH) as usize] += 1;
        self.peak = self.peak.max(value.abs());
    }

    pub fn merge(&mut self, other: &Self) {
        self.octaves.iter_mut().zip(other.octaves).for_each(|(count, more)| *count += more);
        self.peak = self.peak.max(other.peak);
    }

    pub fn peak(&self) -> f64 {
        self.peak
    }

    /// The least `n` for which at most `share` of the values reach `2^n`.
    pub fn octave_above_all_but(&self, share: f64) -> i32 {
        let allowed = (share * self.octaves.iter().sum::<u64>() as f64) as u64;
        let reaching = |octave: i32| self.octaves[(octave + REACH + 1) as usize..].iter().sum::<u64>();
        (-REACH..REACH).find(|&octave| reaching(octave) <= allowed).unwrap_or(REACH)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_of_outliers_can_be_given_up() {
        let mut magnitudes = Magnitudes::default();
        [0.0, 0.3, -0.49, -4.0].into_iter().for_each(|value| magnitudes.add(value));
        assert_eq!(magnitudes.peak(), 4.0);
        assert_eq!(magnitudes.octave_above_all_but(0.0), 3);
        assert_eq!(magnitudes.octave_above_all_but(0.25), -1);
    }
}
