//! The learning rate that `train.learning_rate = "auto"` stands for.
//!
//! The constants are fitted to runs of many shapes at many rates. `make check-rates` tests them on other runs.

use libm::pow;

use super::{Config, Optimizer, Reduction, Schedule, Task, Train};

/// Stands in for an automatic rate while a chip is described without data. No run trains with it.
const RATE_WITHOUT_DATA: f64 = 0.03125;

/// The rates below are for a model of this width and one layer, as the default preset, microgpt, is.
const REFERENCE_WIDTH: f64 = 16.0;
/// The rate falls as these powers of the width and of the number of layers.
const WIDTH_EXPONENT: f64 = 0.8;
const DEPTH_EXPONENT: f64 = 0.1;
/// A model that is narrower than the reference gains little from a higher rate, and may diverge.
const MOST_WIDTH_FACTOR: f64 = 1.4;
/// The targets in a step of microgpt on the built-in list of names.
const REFERENCE_TARGETS: f64 = 7.0;

/// SGD's rate on the mean loss, in steps with very many targets.
const SGD_MEAN_RATE: f64 = 1.16;
/// The gradient of a step with few targets is mostly noise. At this many targets SGD takes half the rate above.
const SGD_NOISY_TARGETS: f64 = 30.0;
/// A run of more steps than this gets a lower SGD rate. Its loss becomes more sharply curved as the model
/// grows sure of its answers, and a rate that was sound at first then diverges.
const SHORT_RUN_STEPS: f64 = 3000.0;
const LENGTH_EXPONENT: f64 = 0.3;
/// Momentum enlarges an update by `1 / (1 - momentum)`, and its smoothing allows an update this much larger than
/// SGD's.
const MOMENTUM_ALLOWANCE: f64 = 1.4;

/// A squared error is more sharply curved than a cross-entropy, so SGD and momentum take this share of their rate.
const REGRESSION_SHARE: f64 = 0.25;

/// Adam's rate in steps of [`REFERENCE_TARGETS`], and the power of the targets by which it rises.
const ADAM_RATE: f64 = 0.0064;
const ADAM_TARGETS_EXPONENT: f64 = 0.15;

/// A constant schedule gets the mean rate of one that falls to zero.
const CONSTANT_SCHEDULE_SHARE: f64 = 0.5;

impl Train {
    /// The learning rate at the top of the schedule.
    pub fn peak_rate(&self) -> f64 {
        self.learning_rate.unwrap_or(RATE_WITHOUT_DATA)
    }
}

impl Config {
    /// A rate for this model and optimizer, on examples that have so many targets on average.
    pub(crate) fn automatic_rate(&self, targets_in_an_example: f64) -> f64 {
        let train = &self.train;
        let targets = targets_in_an_example * train.batch as f64;
        let reference_rate = match train.optimizer {
            Optimizer::Sgd => sgd_rate(train, targets),
            Optimizer::Momentum => {
                sgd_rate(train, targets) * (MOMENTUM_ALLOWANCE * (1.0 - train.momentum)).min(1.0)
            }
            Optimizer::Adam => ADAM_RATE * pow(targets / REFERENCE_TARGETS, ADAM_TARGETS_EXPONENT),
        };
        let width_factor =
            pow(REFERENCE_WIDTH / self.model.width as f64, WIDTH_EXPONENT).min(MOST_WIDTH_FACTOR);
        let depth_factor = pow(self.model.layers as f64, -DEPTH_EXPONENT);
        let schedule_factor =
            if train.schedule == Schedule::Constant { CONSTANT_SCHEDULE_SHARE } else { 1.0 };
        let is_sharp = self.model.task == Some(Task::Regress) && train.optimizer != Optimizer::Adam;
        let loss_factor = if is_sharp { REGRESSION_SHARE } else { 1.0 };
        with_two_digits(reference_rate * width_factor * depth_factor * schedule_factor * loss_factor)
    }
}

/// The reference model's SGD rate, for steps of so many `targets`.
fn sgd_rate(train: &Train, targets: f64) -> f64 {
    let mean_rate = SGD_MEAN_RATE * targets / (targets + SGD_NOISY_TARGETS);
    // A model that gets very few targets a step, as an encoder does, takes far more steps to grow sure.
    let length = train.steps as f64 * (targets / REFERENCE_TARGETS).min(1.0).powi(2);
    let length_factor = pow(SHORT_RUN_STEPS / length, LENGTH_EXPONENT).min(1.0);
    let summed_targets = if train.reduction == Reduction::Sum { targets } else { 1.0 };
    mean_rate * length_factor / summed_targets
}

/// A rate with two significant digits is as good, and is easier to read and to type.
fn with_two_digits(rate: f64) -> f64 {
    format!("{rate:.1e}").parse().expect("a formatted number can be read")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(settings: &[&str]) -> f64 {
        Config::load("microgpt", settings).unwrap().automatic_rate(REFERENCE_TARGETS)
    }

    #[test]
    fn whatever_lengthens_a_step_or_sharpens_the_loss_lowers_the_rate() {
        for setting in [
            "train.batch=16",
            "train.optimizer=momentum",
            "train.steps=100000",
            "train.schedule=constant",
            "model.width=64",
            "model.layers=4",
        ] {
            assert!(rate(&[setting]) < rate(&[]), "{setting}");
        }
    }

    #[test]
    fn a_sum_and_a_mean_take_the_same_step() {
        let ratio = rate(&["train.reduction=mean"]) / rate(&[]);
        assert!((ratio / REFERENCE_TARGETS - 1.0).abs() < 0.05, "{ratio}");
    }
}
