//! Whether a run has learnt.
//!
//! A target is a token that the model is scored on predicting. A model has learnt if it beats a predictor that knows
//! only how often each target occurs. Guessing is giving every token the same chance. A probe is the loss on the same
//! few examples each time.

mod advice;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

pub use self::advice::{Conclusion, conclude, early_warnings};
use super::{Assessment, LogRow, health::Movement};

/// A loss that is higher by less than this many nats has not risen.
const RISE: f64 = 0.1;
/// A run of fewer steps is too short to be judged by its progress, and its loss may still swing.
const SETTLING_STEPS: u64 = 100;

/// How a run of training ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// On held-out data the model does better than the targets' frequencies alone.
    #[default]
    Learnt,
    /// Nothing went wrong, but the model does no better than those frequencies yet, or the run is too short to judge.
    Undertrained,
    /// The weights hardly changed, or the loss is still that of guessing.
    Stalled,
    /// The training loss rose and stayed up.
    Diverged,
    /// After a whole pass over the data, the held-out loss rose while the training loss did not.
    Overfitted,
}

impl Verdict {
    /// Whether the run failed, so that its command exits with status 1.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Stalled | Self::Diverged)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What a verdict is based on.
pub(super) struct Evidence<'a> {
    pub log: &'a [LogRow],
    pub steps: u64,
    /// Whether the run continued a checkpoint, whose steps `steps` includes.
    pub is_continued: bool,
    pub warmup_steps: u64,
    /// How many passes over the training data were made.
    pub passes: f64,
    /// The loss of giving every token the same chance.
    pub guessing: f64,
    /// The loss on a few training examples, before this run's first step.
    pub loss_before: f64,
    /// The loss on the same examples after the last step.
    pub loss_after: f64,
    pub heldout: Assessment,
    /// The loss on a few held-out examples at several steps, by step.
    pub heldout_probes: BTreeMap<u64, f64>,
    pub movement: Movement,
}

pub(super) struct Finding {
    pub verdict: Verdict,
    /// The fact that led to the verdict, as a clause. It is empty for [`Verdict::Learnt`].
    pub symptom: String,
    /// For an overfitted run, the step after which the held-out loss was lowest, if that is known.
    pub best_step: Option<u64>,
}

impl Evidence<'_> {
    /// Whether the run has too few steps to be judged by its progress, or has not yet reached its full rate.
    pub fn is_short(&self) -> bool {
        self.steps < SETTLING_STEPS.max(self.warmup_steps)
    }

    pub fn judge(&self) -> Finding {
        let finding = |verdict, symptom| Finding { verdict, symptom, best_step: None };
        let diverged = || self.divergence().map(|symptom| finding(Verdict::Diverged, symptom));
        // In a short run, or early in a warm-up, even a sound learning rate may change few weights.
        let stall_verdict = if self.is_short() { Verdict::Undertrained } else { Verdict::Stalled };
        let stalled = || self.stall().map(|symptom| finding(stall_verdict, symptom));
        let undertrained = || self.shortfall().map(|symptom| finding(Verdict::Undertrained, symptom));
        diverged()
            .or_else(stalled)
            .or_else(|| self.overfitting())
            .or_else(undertrained)
            .unwrap_or(finding(Verdict::Learnt, String::new()))
    }

    fn shortfall(&self) -> Option<String> {
        let Assessment { loss, frequency_loss, .. } = self.heldout;
        let comparison = if loss < frequency_loss { "not surely" } else { "no" };
        (!self.heldout.beats_frequencies()).then(|| {
            format!(
                "the held-out loss is {loss:.3}, {comparison} better than the {frequency_loss:.3} that the \
                 targets' frequencies alone give"
            )
        })
    }

    fn divergence(&self) -> Option<String> {
        let Self { loss_before: before, loss_after: after, guessing, .. } = *self;
        if !after.is_finite() || !self.heldout.loss.is_finite() {
            return Some("the loss is no longer a number".into());
        }
        if let Some(rise) = lasting_rise(self.log) {
            return Some(rise);
        }
        let is_settled = !self.is_short();
        // A short run's loss still swings, and a continued run's probes span only its last steps. Either must
        // rise much further to count.
        let allowance = if is_settled && !self.is_continued { RISE } else { 10.0 * RISE };
        if after > before + allowance {
            return Some(format!("the loss rose from {before:.3} to {after:.3}"));
        }
        let is_lost =
            is_settled && self.movement.is_far() && after > guessing + RISE && after > before - RISE;
        is_lost.then(|| format!("the loss is {after:.3}, worse than guessing ({guessing:.3})"))
    }

    fn stall(&self) -> Option<String> {
        /// A loss that is lower by less than this many nats has not fallen.
        const NO_PROGRESS: f64 = 0.01;
        let Self { loss_before: before, loss_after: after, guessing, .. } = *self;
        // The last steps of a schedule are small, so a continued run is judged by its loss alone.
        if !self.is_continued && self.movement.is_none() && after > before - NO_PROGRESS {
            let changed = 100.0 * self.movement.changed_share;
            return Some(format!(
                "the updates round to nothing, and {changed:.1}% of the weights have changed"
            ));
        }
        let is_guessing = !self.is_short() && after > guessing - NO_PROGRESS;
        is_guessing.then(|| format!("the loss is {after:.3}, no better than guessing ({guessing:.3})"))
    }

    fn overfitting(&self) -> Option<Finding> {
        if self.passes < 1.0 {
            return None;
        }
        let best = self.heldout_probes.iter().min_by(|one, other| one.1.total_cmp(other.1));
        let (&best_step, &best) = best?;
        let (_, &last) = self.heldout_probes.last_key_value()?;
        let symptom = if last > best + RISE + self.heldout.noise {
            format!(
                "the training loss fell, but the held-out loss rose by {:.3} after step {best_step}",
                last - best
            )
        } else if self.heldout.loss > self.guessing && !self.is_short() {
            format!(
                "the training loss fell, but the held-out loss is worse than guessing ({:.3})",
                self.guessing
            )
        } else {
            return None;
        };
        let best_step = (best_step > 0 && last > best).then_some(best_step);
        Some(Finding { verdict: Verdict::Overfitted, symptom, best_step })
    }
}

/// A symptom if the loss in the log's last tenth is above that of its best earlier tenth, by more than noise explains.
fn lasting_rise(log: &[LogRow]) -> Option<String> {
    const STANDARD_ERRORS: f64 = 4.0;
    let window = log.len() / 10;
    /// The noise cannot be estimated from fewer rows than this.
    const FEWEST_ROWS: usize = 5;
    if window < FEWEST_ROWS {
        return None;
    }
    let (earlier, recent) = log.split_at(log.len() - window);
    let windows = earlier.windows(window).step_by(window / 4);
    let best = windows.min_by(|one, other| LogRow::mean_loss(one).total_cmp(&LogRow::mean_loss(other)))?;
    // The noise is estimated from the differences between neighbouring rows, which a trend hardly affects.
    let variance_of_mean = |rows: &[LogRow]| {
        let squares: f64 = rows.windows(2).map(|pair| (pair[1].loss - pair[0].loss).powi(2)).sum();
        squares / (2 * (window - 1) * window) as f64
    };
    let noise = (variance_of_mean(best) + variance_of_mean(recent)).sqrt();
    let lowest = LogRow::mean_loss(best);
    let last = LogRow::mean_loss(recent);
    (last > lowest + RISE.max(STANDARD_ERRORS * noise)).then(|| {
        format!(
            "the loss rose from {lowest:.3} around step {} to {last:.3}, and stayed up",
            best[window / 2].step
        )
    })
}
