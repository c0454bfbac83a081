//! What the host supplies with each example: its tokens and the step's rates.

use crate::config::{Optimizer, Schedule, Train};

/// A rate is `mantissa * 2^(MAX_RATE_EXPONENT - shift)`.
pub const MAX_RATE_EXPONENT: i32 = 4;
pub const MAX_RATE_SHIFT: u32 = 63;

pub(super) const ADAM_EPSILON: f64 = 1e-8;
/// [`Input::Decay`] at the peak of the schedule.
pub(super) const PEAK_DECAY: i32 = 7;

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
}

/// The real numbers of one step. A fixed-point engine quantizes each to its input tensor's format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    /// What the schedule gives.
    pub learning_rate: f64,
    /// With `exponent`, the learning rate times Adam's bias correction. At most 1.
    pub mantissa: f64,
    pub exponent: i32,
    /// Plain SGD puts the mantissa on the loss, so that its update needs only a shift. Otherwise 1.
    pub target_weight: f64,
    /// The base-2 logarithm of the schedule's factor, plus a constant.
    pub decay: f64,
    /// Adam's epsilon, on the scale of the root of the decayed sum of squares.
    pub adam_epsilon: f64,
}

impl Rates {
    /// The rates of the step that has `step` steps before it.
    pub fn new(train: &Train, step: u64) -> Self {
        let factor = schedule_factor(train, step);
        let learning_rate = train.learning_rate * factor;
        // Adam's moments are kept as decayed sums. These are the sums of their weights.
        let total_weight = |beta: f64| (1.0 - beta.powf((step + 1) as f64)) / (1.0 - beta);
        let (rate, adam_epsilon) = if train.optimizer == Optimizer::Adam {
            let root = total_weight(train.beta2).sqrt();
            (learning_rate * root / total_weight(train.beta1), ADAM_EPSILON * root)
        } else {
            (learning_rate, 0.0)
        };
        let lowest = MAX_RATE_EXPONENT - MAX_RATE_SHIFT as i32;
        let exponent = (rate.log2().ceil() as i32).clamp(lowest, MAX_RATE_EXPONENT);
        let mantissa = (rate * 2f64.powi(-exponent)).min(1.0);
        Self {
            learning_rate,
            mantissa,
            exponent,
            target_weight: if train.optimizer == Optimizer::Sgd { mantissa } else { 1.0 },
            decay: factor.log2() + f64::from(PEAK_DECAY),
            adam_epsilon,
        }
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
        Schedule::Cosine => 0.5 * (1.0 + (std::f64::consts::PI * progress).cos()),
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
            let rates = Rates::new(&train, step);
            rates.mantissa * 2f64.powi(rates.exponent)
        };
        assert_eq!(rate(Schedule::Linear, 4), 0.5);
        assert_eq!(rate(Schedule::Linear, 35), 0.75);
        assert_eq!(rate(Schedule::Linear, 110), 0.0);
        assert_eq!(rate(Schedule::Constant, 100), 1.0);
        assert!((rate(Schedule::Cosine, 35) - 0.853_553).abs() < 1e-6);
    }
}
