//! What to tell the user at the end of a run. Advice on a learning rate or a number format is tried before it is
//! given.
//!
//! A trial is a shortened copy of the run with one such setting changed. Automatic points are binary points that were
//! chosen by a rehearsal, which is training in software on wide formats before the run.

use anyhow::Result;

use super::{Finding, Verdict, lasting_rise};
use crate::{
    config::{MAX_OPERAND_BITS, MAX_RATE},
    engine::Engine,
    train::{
        Assessment, EngineKind, Job, Monitor, Observer, PointSource,
        health::{first_to_saturate, saturation_warnings},
        monitor::heldout_sample_loss,
        trial::{self, COMPARED_TARGETS, TrialResult, WIDEST_MX},
    },
};

/// Narrow formats that cost more nats than this are worth a warning.
const NOTABLE_COST: f64 = 0.035;
/// A trial takes as many of the run's steps as fit in this time.
const TRIAL_SECONDS: f64 = 5.0;
/// However long that takes, a trial has at least one step for every so many of the run's.
const TRIAL_DIVISOR: u64 = 20;
const FEWEST_TRIAL_STEPS: u64 = 16;
const MOST_RATES_TRIED: usize = 8;
/// Each rate that is tried is this many times higher or lower than the last.
const RATE_FACTOR: f64 = 4.0;

pub struct Conclusion {
    pub verdict: Verdict,
    /// The gravest warning comes last.
    pub warnings: Vec<String>,
}

/// Judges the steps that `monitor` has taken on `engine`, which is of `kind`. `heldout` is the engine's score.
pub fn conclude(
    job: &Job,
    monitor: &Monitor,
    kind: EngineKind,
    engine: &mut dyn Engine,
    heldout: Assessment,
    observer: &mut Observer<'_>,
) -> Result<Conclusion> {
    let evidence = monitor.evidence(job, engine, heldout)?;
    let Finding { verdict, symptom, best_step } = evidence.judge();
    let mut warnings = match job.points {
        PointSource::Rehearsal { loss: Some(wide_loss), .. } if verdict != Verdict::Diverged => {
            let cost = heldout_sample_loss(job, engine, COMPARED_TARGETS)? - wide_loss;
            Vec::from_iter(cost_of_widths(job, cost))
        }
        _ => saturation_warnings(job, &engine.saturations(), monitor.work),
    };
    warnings.extend(match verdict {
        Verdict::Learnt => None,
        // Whoever asks for a few steps does not expect a trained model.
        Verdict::Undertrained if evidence.is_short() => None,
        Verdict::Undertrained if heldout.loss > evidence.guessing => Some(
            "the training loss fell, but the held-out loss is worse than guessing: the held-out data is unlike \
             the rest"
                .into(),
        ),
        Verdict::Undertrained => Some(format!(
            "the model is undertrained: {symptom}. Raise train.steps, or check that the data has something to learn"
        )),
        Verdict::Overfitted => {
            let steps = best_step.map_or("lower train.steps".into(), |step| format!("set train.steps={step}"));
            Some(format!("the model has overfitted: {symptom}. Give it more data, or {steps}"))
        }
        Verdict::Stalled => {
            Some(format!("training stalled: {symptom}. {}", remedy(job, kind, verdict, observer)?))
        }
        Verdict::Diverged => {
            let first = first_to_saturate(&job.graph, &engine.saturations(), &monitor.onsets, monitor.work);
            let first = first.map(|first| format!(" {first}.")).unwrap_or_default();
            Some(format!("training diverged: {symptom}.{first} {}", remedy(job, kind, verdict, observer)?))
        }
    });
    Ok(Conclusion { verdict, warnings })
}

/// The warnings that the log and the saturation counts already give, in a run that is under way.
pub fn early_warnings(job: &Job, monitor: &Monitor, engine: &dyn Engine) -> Vec<String> {
    let rise = lasting_rise(monitor.log_to_judge(job))
        .map(|symptom| format!("training seems to diverge: {symptom}"));
    // Automatic points let a few values saturate on purpose, which matters only if the loss rises.
    let is_planned = !job.points.has_stated_points() && rise.is_none();
    let saturations = saturation_warnings(job, &engine.saturations(), monitor.work);
    saturations.into_iter().filter(|_| !is_planned).chain(rise).collect()
}

/// A warning if the run's loss is notably above its rehearsal's. `cost` is the difference, in nats.
fn cost_of_widths(job: &Job, cost: f64) -> Option<String> {
    (cost > NOTABLE_COST).then(|| {
        format!("the loss is {cost:.3} higher than in a rehearsal on wide formats. {}", better_formats(job))
    })
}

/// Advises the widest block-scaled format in place of another. In fixed point, advises automatic points if the config
/// set any by hand, and otherwise more bits.
fn better_formats(job: &Job) -> String {
    /// An advised width is a multiple of this many bits.
    const WIDTH_STEP: u32 = 4;
    if !job.config.numerics.is_fixed() {
        return format!("Set numerics.format={WIDEST_MX}");
    }
    let bits = job.config.numerics.operand_bits();
    if job.points.has_stated_points() {
        format!("Set numerics.bits={bits} in place of the formats that are set by hand")
    } else {
        format!(
            "Set numerics.bits={}",
            (bits + WIDTH_STEP).next_multiple_of(WIDTH_STEP).min(MAX_OPERAND_BITS)
        )
    }
}

/// Finds out by trials whether the rate or the formats made the run fail, and says what to set.
fn remedy(job: &Job, kind: EngineKind, verdict: Verdict, observer: &mut Observer<'_>) -> Result<String> {
    if job.is_large() {
        let way = if verdict == Verdict::Diverged { "lower" } else { "higher" };
        return Ok(format!(
            "The model is too large to try remedies on. The usual one is a {way} train.learning_rate"
        ));
    }
    let trial = job.shortened(trial_steps(job));
    let rate = job.config.train.peak_rate();
    let has_wider_formats = kind != EngineKind::Float && job.config.numerics.format != WIDEST_MX;
    if has_wider_formats && is_mended(verdict, trial::in_wide_formats(&trial, observer)?) {
        return Ok(format!(
            "The rate is sound, since the run learns in wide formats. {}",
            better_formats(job)
        ));
    }
    let Some(best) = best_rate(&trial, verdict, observer)? else {
        return Ok(
            "No other train.learning_rate learns either, in any format: check the data, or raise train.steps"
                .into(),
        );
    };
    let cause = if verdict == Verdict::Diverged { "too high" } else { "too low" };
    let mut advice =
        format!("The rate ({rate}) is {cause} for any format, float too. Set train.learning_rate={best}");
    // Automatic points will be chosen anew for the new rate. Any other formats may fail at that rate too.
    let keeps_its_formats = has_wider_formats && job.points == PointSource::Config;
    if keeps_its_formats && !is_mended(verdict, trial::in_own_formats(&trial.at_rate(best)?, observer)?) {
        advice += &format!(". {}", better_formats(job));
    }
    Ok(advice)
}

fn trial_steps(job: &Job) -> u64 {
    let affordable = (TRIAL_SECONDS / job.seconds_per_step(EngineKind::Golden)) as u64;
    affordable.max(job.steps_left() / TRIAL_DIVISOR).max(FEWEST_TRIAL_STEPS).min(job.steps_left())
}

/// Tries lower rates after a divergence and higher ones after a stall, until the loss stops improving.
fn best_rate(job: &Job, failure: Verdict, observer: &mut Observer<'_>) -> Result<Option<f64>> {
    /// A rate of zero cannot be multiplied up, so the search starts no lower than this.
    const LOWEST_RAISED_RATE: f64 = 1e-5;
    let mut rate = job.config.train.peak_rate();
    let mut best_rate = None;
    let mut best_loss = f64::INFINITY;
    for _ in 0..MOST_RATES_TRIED {
        let next = match failure {
            Verdict::Diverged => rate / RATE_FACTOR,
            _ => (rate * RATE_FACTOR).max(LOWEST_RAISED_RATE),
        };
        // One significant digit is easier to read and to type.
        rate = format!("{next:.0e}").parse::<f64>()?.min(MAX_RATE);
        let outcome = trial::in_wide_formats(&job.at_rate(rate)?, observer)?;
        if is_mended(failure, outcome) && outcome.heldout_loss < best_loss {
            best_rate = Some(rate);
            best_loss = outcome.heldout_loss;
        } else if best_rate.is_some() {
            break;
        }
    }
    Ok(best_rate)
}

/// Whether a trial is free of the `failure`. A short trial cannot show a stall, so a stall counts as
/// mended only if the trial has learnt.
fn is_mended(failure: Verdict, trial: TrialResult) -> bool {
    match trial.verdict {
        Verdict::Learnt | Verdict::Overfitted => true,
        Verdict::Undertrained => failure == Verdict::Diverged && trial.is_short,
        Verdict::Stalled | Verdict::Diverged => false,
    }
}
