//! What the host supplies with each example: its tokens and the step's rates.

/// A rate is `mantissa * 2^(MAX_RATE_EXPONENT - shift)`.
pub const MAX_RATE_EXPONENT: i32 = 4;

/// [`Input::Decay`] at the peak of the schedule.
pub const PEAK_DECAY: i32 = 7;
/// Added to [`Rates::share`], so that the log format holds it for any context.
pub const SHARE_OFFSET: i32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The token at each position. Ids are unsigned, whatever the tensor's format says.
    Tokens,
    /// The target at each position, or zero where there is none.
    Targets,
    /// [`Rates::target_weight`] at each position with a target, and zero elsewhere.
    TargetWeights,
    /// [`Rates::mantissa`].
    Rate,
    /// [`Rates::decay`].
    Decay,
    /// [`Rates::decay`] and then [`Rates::share`], since the two have one line of the queue between them.
    Share,
}

/// The real numbers of one step. A fixed-point engine quantizes each to its input tensor's format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    /// With `exponent`, the learning rate times Adam's bias correction. At most 1.
    pub mantissa: f64,
    pub exponent: i32,
    /// Plain SGD puts the mantissa on the loss, so that its update needs only a shift. Otherwise 1.
    pub target_weight: f64,
    /// The base-2 logarithm of the schedule's factor, plus a constant.
    pub decay: f64,
    /// The base-2 logarithm of what a summed gradient is multiplied by to give a mean, plus a constant.
    pub share: f64,
    /// Adam's epsilon, on the scale of the root of the decayed sum of squares.
    pub adam_epsilon: f64,
}

impl Rates {
    /// The right shift that the chip applies for `exponent`.
    pub fn shift(&self) -> u32 {
        (MAX_RATE_EXPONENT - self.exponent) as u32
    }
}
