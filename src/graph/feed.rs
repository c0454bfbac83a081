//! What the host, which is the computer that drives the chip, supplies with each example: its tokens, its targets,
//! and its step's rates.

/// The largest exponent of a learning rate. The chip multiplies an update by
/// `mantissa * 2^(MAX_RATE_EXPONENT - shift)`.
pub const MAX_RATE_EXPONENT: i32 = 4;

/// The value of [`Rates::decay`] at the peak of the learning rate's schedule. The logarithm of the schedule's
/// factor is never positive, so this offset lets it use the upper half of the logarithms' format too.
pub const PEAK_DECAY: i32 = 7;
/// The constant in [`Rates::share`]. It keeps the share within the logarithms' format for any context.
pub const SHARE_OFFSET: i32 = 3;

/// What an input tensor of a graph holds. Each is a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The token at each position. Tokens are unsigned, although the tensor's format is signed.
    Tokens,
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
