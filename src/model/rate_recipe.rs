//! How a step's learning rate becomes the numbers that the chip gets with each example.
//!
//! A host, which is the computer that drives the chip, works those numbers out for each step, so the recipe is
//! data. The software engines and the simulator's host call [`RateRecipe::rates`], the Python driver reads the
//! recipe from `image.json`, and the C driver is generated from its rules and constants. Neither driver knows an
//! optimizer by name.

use serde::Serialize;

use crate::{
    config::{Optimizer, Reduction, Train},
    graph::{MAX_RATE_EXPONENT, PEAK_DECAY, Rates, SHARE_OFFSET, Training},
    numerics::MAX_RATE_SHIFT,
};

/// PyTorch's default.
const ADAM_EPSILON: f64 = 1e-8;

/// What an optimizer does to the learning rate, to give the rate that the chip multiplies an update by.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RateRule {
    /// The rate is multiplied by Adam's bias correction. The chip keeps each moment as a decayed sum, so the
    /// correction is the root of the second moment's total weight, divided by the first moment's.
    pub corrects_bias: bool,
    /// The rate is divided by the step's targets if the loss is a mean. Plain SGD stores no gradient that the chip
    /// could divide.
    pub divides_by_targets: bool,
    /// The rate is divided by [`RateRecipe::gradient_scale`]. Adam needs no such division, since the scale
    /// cancels between its two moments.
    pub divides_by_gradient_scale: bool,
    /// Each target's weight is the rate's mantissa, and not 1. The update then needs only the rate's shift.
    pub scales_loss: bool,
}

impl RateRule {
    pub fn of(optimizer: Optimizer) -> Self {
        Self {
            corrects_bias: optimizer == Optimizer::Adam,
            divides_by_targets: optimizer == Optimizer::Sgd,
            divides_by_gradient_scale: optimizer == Optimizer::Momentum,
            scales_loss: optimizer == Optimizer::Sgd,
        }
    }
}

/// All that a host needs to work out a step's [`Rates`], apart from the schedule.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RateRecipe {
    #[serde(flatten)]
    pub rule: RateRule,
    /// The learning rate at the top of the schedule.
    pub peak_rate: f64,
    pub weight_decay: f64,
    pub beta1: f64,
    pub beta2: f64,
    /// Whether a step's loss is the mean over its targets, and not the sum.
    pub is_mean: bool,
    /// The factor by which momentum and Adam store a gradient larger than it is.
    pub gradient_scale: f64,
    /// A rate is `mantissa * 2^(max_exponent - shift)`, with a shift from 0 to `max_shift`.
    pub max_exponent: i32,
    pub max_shift: i32,
    /// The constants that are added to [`Rates::decay`] and to [`Rates::share`].
    pub decay_offset: i32,
    pub share_offset: i32,
}

impl RateRecipe {
    pub fn new(train: &Train) -> Self {
        Self {
            rule: RateRule::of(train.optimizer),
            peak_rate: train.peak_rate(),
            weight_decay: train.weight_decay,
            beta1: train.beta1,
            beta2: train.beta2,
            is_mean: train.reduction == Reduction::Mean,
            gradient_scale: Training::from(train).gradient_scale(),
            max_exponent: MAX_RATE_EXPONENT,
            max_shift: MAX_RATE_SHIFT as i32,
            decay_offset: PEAK_DECAY,
            share_offset: SHARE_OFFSET,
        }
    }

    /// The rates of the step that has `step` steps before it and `targets` targets in its examples. Its learning
    /// rate is `schedule_factor` times the peak.
    pub fn rates(&self, schedule_factor: f64, step: u64, targets: usize) -> Rates {
        let divisor = if self.is_mean { targets.max(1) as f64 } else { 1.0 };
        let mut rate = self.peak_rate * schedule_factor;
        let mut adam_epsilon = 0.0;
        if self.rule.corrects_bias {
            let total_weight = |beta: f64| (1.0 - libm::pow(beta, (step + 1) as f64)) / (1.0 - beta);
            let root = total_weight(self.beta2).sqrt();
            rate = rate * root / total_weight(self.beta1);
            adam_epsilon = ADAM_EPSILON * root * self.gradient_scale;
        }
        if self.rule.divides_by_targets {
            rate /= divisor;
        }
        if self.rule.divides_by_gradient_scale {
            rate /= self.gradient_scale;
        }
        let lowest_exponent = self.max_exponent - self.max_shift;
        let exponent = (libm::log2(rate).ceil() as i32).clamp(lowest_exponent, self.max_exponent);
        let mantissa = libm::scalbn(rate, -exponent).min(1.0);
        let mean_factor = self.gradient_scale / divisor;
        Rates {
            mantissa,
            exponent,
            target_weight: if self.rule.scales_loss { mantissa } else { 1.0 },
            decay: libm::log2(schedule_factor) + f64::from(self.decay_offset),
            share: libm::log2(mean_factor) + f64::from(self.share_offset),
            decay_factor: self.peak_rate * schedule_factor * self.weight_decay,
            mean_factor,
            adam_epsilon,
        }
    }
}
