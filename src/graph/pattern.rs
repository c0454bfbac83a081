//! Constant matrices whose elements follow from a formula, so that no checkpoint needs to hold them.

use std::f64::consts::TAU;

/// A head is `head_width` neighbouring features. Rotary positions pair each feature in the first half of a
/// head with the feature at the same place in the second half.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    /// `[positions, features]`: the cosine of the angle by which the feature's pair turns at that position.
    Cosines(RotaryFrequencies),
    /// `[positions, features]`: the sine of that angle, negated in the first half of each head.
    Sines(RotaryFrequencies),
    /// `[features, features]`: 1 where the row and the column are a pair, and otherwise 0. A product with it
    /// swaps the two halves of each head.
    Swap { head_width: usize },
    /// `[features of all heads, features of the shared heads]`: 1 where the row is a copy of the column, and
    /// otherwise 0. A product with it repeats each shared head `group` times.
    Repeat { head_width: usize, group: usize },
    /// `[rows, 1]`: 1 in the row at `index`, and otherwise 0.
    OneHot { index: usize },
}

/// How fast rotary positions turn each pair of a head's features.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RotaryFrequencies {
    pub head_width: usize,
    /// The base of the wavelengths, which Hugging Face calls `rope_theta`.
    pub theta: f64,
    pub scaling: Option<FrequencyScaling>,
}

/// Llama 3's way to a longer context. A pair that makes fewer than `few_turns` whole turns in `original_context`
/// positions turns `factor` times more slowly, and one that makes more than `many_turns` keeps its speed. The
/// speeds of the pairs between are interpolated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FrequencyScaling {
    pub factor: f64,
    pub few_turns: f64,
    pub many_turns: f64,
    pub original_context: usize,
}

impl Pattern {
    pub fn value(self, row: usize, column: usize) -> f64 {
        match self {
            Self::Cosines(frequencies) => libm::cos(row as f64 * frequencies.of(column)),
            Self::Sines(frequencies) => {
                let head_width = frequencies.head_width;
                let sign = if column % head_width < head_width / 2 { -1.0 } else { 1.0 };
                sign * libm::sin(row as f64 * frequencies.of(column))
            }
            Self::Swap { head_width } => {
                let head_start = row - row % head_width;
                let partner = head_start + (row + head_width / 2) % head_width;
                f64::from(column == partner)
            }
            Self::Repeat { head_width, group } => {
                let shared_head = row / head_width / group;
                f64::from(column == shared_head * head_width + row % head_width)
            }
            Self::OneHot { index } => f64::from(row == index),
        }
    }
}

impl RotaryFrequencies {
    /// The radians that the pair of `feature` turns by at each position. Unscaled, that is 1 for the first pair of a
    /// head, and little more than `1 / theta` for the last.
    fn of(self, feature: usize) -> f64 {
        let pair = feature % (self.head_width / 2);
        let frequency = libm::pow(self.theta, -2.0 * pair as f64 / self.head_width as f64);
        self.scaling.map_or(frequency, |scaling| scaling.apply(frequency))
    }
}

impl FrequencyScaling {
    fn apply(self, frequency: f64) -> f64 {
        let turns = self.original_context as f64 * frequency / TAU;
        let unscaled_share = ((turns - self.few_turns) / (self.many_turns - self.few_turns)).clamp(0.0, 1.0);
        frequency * (unscaled_share + (1.0 - unscaled_share) / self.factor)
    }
}
