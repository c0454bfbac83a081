//! Constant matrices that follow from a model's shape.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    /// Positions by features: the cosine of the angle by which each pair of features turns.
    Cosines { head_width: usize, theta: f64 },
    /// Likewise its sine, negated in the first half of each head.
    Sines { head_width: usize, theta: f64 },
    /// Features by features: changes the places of the two halves of each head.
    Swap { head_width: usize },
    /// Features of all heads by those of the shared heads: repeats each shared head `group` times.
    Repeat { head_width: usize, group: usize },
}

impl Pattern {
    pub fn value(self, row: usize, column: usize) -> f64 {
        let angle = |head_width: usize, theta: f64| {
            row as f64 * libm::pow(theta, -2.0 * (column % (head_width / 2)) as f64 / head_width as f64)
        };
        match self {
            Self::Cosines { head_width, theta } => libm::cos(angle(head_width, theta)),
            Self::Sines { head_width, theta } => {
                let sign = if column % head_width < head_width / 2 { -1.0 } else { 1.0 };
                sign * libm::sin(angle(head_width, theta))
            }
            Self::Swap { head_width } => {
                f64::from(column == row - row % head_width + (row + head_width / 2) % head_width)
            }
            Self::Repeat { head_width, group } => {
                f64::from(column == row / head_width / group * head_width + row % head_width)
            }
        }
    }
}
