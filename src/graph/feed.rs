//! What the host supplies with each example: its tokens and the step's rates.

use crate::{
    config::{Optimizer, Reduction, Schedule, Train},
    numerics::MAX_RATE_SHIFT,
};

/// A rate is `mantissa * 2^(MAX_RATE_EXPONENT - shift)`.
pub const MAX_RATE_EXPONENT: i32 = 4;

pub(super) const ADAM_EPSILON: f64 = 1e-8;
/// [`Input::Decay`] at the peak of the schedule.
pub(super) const PEAK_DECAY: i32 = 7;
/// Added to [`Rates::share`], so that the log format holds it for any context.
pub(super) const SHARE_OFFSET: i32 = 3;

/// What momentum and Adam hold for a gradient of 1. A mean is held as if each example had sixteen targets,
/// so that formats which suit a sum suit it too.
pub(super) fn gradient_scale(train: &Train) -> f64 {
    if train.reduction == Reduction::Mean { 16.0 * train.batch as f64 } else { 1.0 }
}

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
    /// The rates of the step that has `step` steps before it, and `targets` targets in its examples.
    pub fn new(train: &Train, step: u64, targets: usize) -> Self {
        let factor = schedule_factor(train, step);
        let learning_rate = train.learning_rate * factor;
        let divisor = if train.reduction == Reduction::Mean { targets.max(1) as f64 } else { 1.0 };
        let scale = gradient_scale(train);
        // Adam's moments are kept as decayed sums. These are the sums of their weights.
        let total_weight = |beta: f64| (1.0 - libm::pow(beta, (step + 1) as f64)) / (1.0 - beta);
        let (rate, adam_epsilon) = match train.optimizer {
            Optimizer::Sgd => (learning_rate / divisor, 0.0),
            Optimizer::Momentum => (learning_rate / scale, 0.0),
            Optimizer::Adam => {
                let root = total_weight(train.beta2).sqrt();
                (learning_rate * root / total_weight(train.beta1), ADAM_EPSILON * root * scale)
            }
        };
        let lowest = MAX_RATE_EXPONENT - MAX_RATE_SHIFT as i32;
        let exponent = (libm::log2(rate).ceil() as i32).clamp(lowest, MAX_RATE_EXPONENT);
        let mantissa = libm::scalbn(rate, -exponent).min(1.0);
        Self {
            mantissa,
            exponent,
            target_weight: if train.optimizer == Optimizer::Sgd { mantissa } else { 1.0 },
            decay: libm::log2(factor) + f64::from(PEAK_DECAY),
            share: libm::log2(scale / divisor) + f64::from(SHARE_OFFSET),
            adam_epsilon,
        }
    }

    /// What the schedule gives.
    pub fn learning_rate(train: &Train, step: u64) -> f64 {
        train.learning_rate * schedule_factor(train, step)
    }

    /// For a pass that changes no weight.
    pub fn unused(train: &Train) -> Self {
        Self::new(train, 0, 1)
    }

    /// The right shift that the chip applies for `exponent`.
    pub fn shift(&self) -> u32 {
        (MAX_RATE_EXPONENT - self.exponent) as u32
    }
}

fn schedule_factor(train: &Train, step: u64) -> f64 {
    if step < train.warmup_steps {
        return (step + 1) as f64 / train.warmup_steps as f64;
    }
    let decaying_steps = train.steps.saturating_sub(train.warmup_steps).max(1);
    let progress = ((step - train.warmup_steps) as f64 / decaying_steps as f64).min(1.0);
    match train.schedule {
        Schedule::Constant => 1.0,
        Schedule::Linear => 1.0 - progress,
        Schedule::Cosine => 0.5 * (1.0 + libm::cos(std::f64::consts::PI * progress)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_warms_up_and_then_follows_its_schedule() {
        let rate = |schedule, step| {
            let train =
                Train { steps: 110, warmup_steps: 10, learning_rate: 1.0, schedule, ..Train::default() };
            let rates = Rates::new(&train, step, 1);
            rates.mantissa * 2f64.powi(rates.exponent)
        };
        assert_eq!(rate(Schedule::Linear, 4), 0.5);
        assert_eq!(rate(Schedule::Linear, 35), 0.75);
        assert_eq!(rate(Schedule::Linear, 110), 0.0);
        assert_eq!(rate(Schedule::Constant, 100), 1.0);
        assert!((rate(Schedule::Cosine, 35) - 0.853_553).abs() < 1e-6);
    }
}
