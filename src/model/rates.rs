//! The rates of each training step, which are its learning rate and related factors, from the `[train]` table's
//! schedule and optimizer.

use super::RateRecipe;
use crate::{
    config::{Schedule, Train},
    graph::Rates,
};

impl Rates {
    /// The rates of the step that has `step` steps before it, and `targets` targets in its examples.
    pub fn new(train: &Train, step: u64, targets: usize) -> Self {
        RateRecipe::new(train).rates(schedule_factor(train, step), step, targets)
    }

    /// The learning rate that the schedule gives this step.
    pub fn learning_rate(train: &Train, step: u64) -> f64 {
        train.peak_rate() * schedule_factor(train, step)
    }

    /// Rates for a forward pass, which changes no weight and so reads none of them.
    pub fn unused(train: &Train) -> Self {
        Self::new(train, 0, 1)
    }
}

/// The step's learning rate, as a share of the peak.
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
            let train = Train {
                steps: 110,
                warmup_steps: 10,
                learning_rate: Some(1.0),
                schedule,
                ..Train::default()
            };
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
