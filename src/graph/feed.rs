//! What the host, which is the computer that drives the chip, supplies with each example: its tokens or readings, its
//! targets, and its step's rates. A reading is one number of one of a sensor's channels.

use serde::{Deserialize, Serialize};

/// The largest exponent of a learning rate. The chip multiplies an update by
/// `mantissa * 2^(MAX_RATE_EXPONENT - shift)`.
pub const MAX_RATE_EXPONENT: i32 = 4;

/// The value of [`Rates::decay`] at the peak of the learning rate's schedule. The logarithm of the schedule's
/// factor is never positive, so this offset lets it use the upper half of the logarithms' format too.
pub const PEAK_DECAY: i32 = 7;
/// The constant in [`Rates::share`]. It keeps the share within the logarithms' format for any context.
pub const SHARE_OFFSET: i32 = 3;

/// What an input tensor of a graph holds. Each is a vector, except as [`Input::Readings`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The token at each position. Tokens are unsigned, although the tensor's format is signed.
    Tokens,
    /// All of the standardised readings, position after position. In block-scaled arithmetic they are a matrix of
    /// positions by channels. Fixed point has this input only for a context of one position.
    Readings,
    /// One channel's standardised reading at each position, in fixed point.
    Channel(usize),
    /// The weight of each position in the pooled vector. The weights of an example add up to 1.
    Pooling(Pooling),
    /// The standardised number that a regression is to predict.
    Number,
    /// The target at each position, or zero where there is none.
    Targets,
    /// [`Rates::target_weight`] at each position with a target, and zero elsewhere.
    TargetWeights,
    /// [`Rates::mantissa`].
    Rate,
    /// [`Rates::decay`].
    Decay,
    /// Two elements: [`Rates::decay`], and then [`Rates::share`]. The two lie in one row of the example's record in
    /// the chip's memory, and a tensor must start at the start of a row.
    Share,
    /// 1 at each position with a target, and zero elsewhere. In block-scaled arithmetic, this and the next variant
    /// take the place of the four before them.
    Scored,
    Factor(StepFactor),
}

/// How the vectors at an example's positions become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Pooling {
    Mean,
    First,
    Last,
}

impl Pooling {
    /// The weight of `position` in an example of `length` positions.
    pub(crate) fn weight(self, position: usize, length: usize) -> f64 {
        match self {
            Self::Mean => 1.0 / length as f64,
            Self::First => f64::from(position == 0),
            Self::Last => f64::from(position + 1 == length),
        }
    }

    /// [`Pooling::weight`] in a fixed-point format that stores 1 as the integer `one`.
    ///
    /// Rounding each weight of a mean would scale the result, and in a long example would give zero. So the mean
    /// shares out `one` as evenly as whole numbers allow.
    pub(crate) fn weight_in_units(self, position: usize, length: usize, one: i32) -> i32 {
        let total_before = |position: usize| (one as usize * position / length) as i32;
        match self {
            Self::Mean => total_before(position + 1) - total_before(position),
            Self::First | Self::Last => one * self.weight(position, length) as i32,
        }
    }
}

/// A number by which a step in block-scaled arithmetic multiplies. It needs neither a shift nor a logarithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StepFactor {
    /// What the optimizer's update is multiplied by.
    Rate,
    /// [`Rates::decay_factor`].
    Decay,
    /// [`Rates::mean_factor`].
    Mean,
}

/// The real numbers of one step. A fixed-point engine rounds each to the format of its input tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    /// The optimizer's update is multiplied by `mantissa * 2^exponent`. The mantissa is at most 1.
    pub mantissa: f64,
    pub exponent: i32,
    /// What each target's loss is multiplied by. Plain SGD uses the mantissa here, so that its update needs only a
    /// shift. For the other optimizers it is 1.
    pub target_weight: f64,
    /// For weight decay: the base-2 logarithm of the schedule's factor, plus [`PEAK_DECAY`].
    pub decay: f64,
    /// The base-2 logarithm of the factor that turns the step's summed gradient into a scaled mean, plus
    /// [`SHARE_OFFSET`].
    pub share: f64,
    /// The share of each matrix that weight decay takes in this step.
    pub decay_factor: f64,
    /// The factor of which `share` is the logarithm.
    pub mean_factor: f64,
    /// Adam's epsilon, scaled so that it can be added to the root of the decayed sum of squared gradients.
    pub adam_epsilon: f64,
}

impl Rates {
    pub fn factor(&self, factor: StepFactor) -> f64 {
        match factor {
            StepFactor::Rate => libm::scalbn(self.mantissa, self.exponent),
            StepFactor::Decay => self.decay_factor,
            StepFactor::Mean => self.mean_factor,
        }
    }

    /// The right shift that the chip applies for `exponent`.
    pub fn shift(&self) -> u32 {
        (MAX_RATE_EXPONENT - self.exponent) as u32
    }
}
