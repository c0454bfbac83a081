//! The rates of each step, from the `[train]` table's schedule and optimizer.

use crate::{
    config::{Optimizer, Reduction, Schedule, Train},
    graph::{MAX_RATE_EXPONENT, PEAK_DECAY, Rates, SHARE_OFFSET, Training},
    numerics::MAX_RATE_SHIFT,
};

/// PyTorch's default.
const ADAM_EPSILON: f64 = 1e-8;

impl Rates {
    /// The rates of the step that has `step` steps before it, and `targets` targets in its examples.
    pub fn new(train: &Train, step: u64, targets: usize) -> Self {
        let factor = schedule_factor(train, step);
        let learning_rate = train.learning_rate * factor;
        let divisor = if train.reduction == Reduction::Mean { targets.max(1) as f64 } else { 1.0 };
        let scale = Training::from(train).gradient_scale();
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
