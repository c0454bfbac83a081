//! Constant matrices whose elements follow from a formula, so that no checkpoint needs to hold them.

/// A head is `head_width` neighbouring features. Rotary positions pair each feature in the first half of a
/// head with the feature at the same place in the second half.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    /// `[positions, features]`: the cosine of the angle by which the feature's pair turns at that position.
    Cosines { head_width: usize, theta: f64 },
    /// `[positions, features]`: the sine of that angle, negated in the first half of each head.
    Sines { head_width: usize, theta: f64 },
    /// `[features, features]`: 1 where the row and the column are a pair, and otherwise 0. A product with it
    /// swaps the two halves of each head.
    Swap { head_width: usize },
    /// `[features of all heads, features of the shared heads]`: 1 where the row is a copy of the column, and
    /// otherwise 0. A product with it repeats each shared head `group` times.
    Repeat { head_width: usize, group: usize },
    /// `[rows, 1]`: 1 in the row at `index`, and otherwise 0.
    OneHot { index: usize },
}

impl Pattern {
    pub fn value(self, row: usize, column: usize) -> f64 {
        match self {
            Self::Cosines { head_width, theta } => libm::cos(rotary_angle(row, column, head_width, theta)),
            Self::Sines { head_width, theta } => {
                let sign = if column % head_width < head_width / 2 { -1.0 } else { 1.0 };
                sign * libm::sin(rotary_angle(row, column, head_width, theta))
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

/// The first pair of a head turns by one radian a position, and the last pair by little more than `1 / theta`.
fn rotary_angle(position: usize, feature: usize, head_width: usize, theta: f64) -> f64 {
    let pair = feature % (head_width / 2);
    position as f64 * libm::pow(theta, -2.0 * pair as f64 / head_width as f64)
}
