//! What to tell the user at the end of a run. Advice on a rate or a format is tried before it is given.

use anyhow::Result;

use super::{Finding, SETTLING_STEPS, Verdict, lasting_rise};
use crate::{
    config::{Config, MAX_OPERAND_BITS, MAX_RATE, Train},
    engine::Engine,
    train::{
        EngineKind, Job, Monitor, PointSource,
        health::{first_to_saturate, saturation_warnings},
        monitor::heldout_sample_loss,
        trial::{self, COMPARED_TARGETS, Outcome},
    },
};

/// Narrow formats that cost more nats than this are worth a warning.
const NOTABLE_COST: f64 = 0.035;
/// The trials for one piece of advice take about as long as this share of a costly run, each.
const TRIAL_PARTS: u64 = 20;
const MOST_RATES_TRIED: usize = 8;

pub struct Conclusion {
    pub verdict: Verdict,
    /// The gravest comes last.
    pub warnings: Vec<String>,
}

/// Judges the steps that `monitor` has taken on `engine`, which is of `kind` and scores `heldout_loss`.
pub fn conclude(
    job: &Job,
    monitor: &Monitor,
    (kind, engine): (EngineKind, &mut dyn Engine),
    heldout_loss: f64,
) -> Result<Conclusion> {
    let evidence = monitor.evidence(job, engine, heldout_loss)?;
    let Finding { verdict, symptom, best_step } = evidence.judge();
    let mut warnings = match job.points {
        PointSource::Rehearsal { loss: Some(wide_loss) } if verdict != Verdict::Diverged => Vec::from_iter(
            cost_of_widths(job, heldout_sample_loss(job, engine, COMPARED_TARGETS)? - wide_loss),
        ),
        _ => saturation_warnings(job, &engine.saturations(), monitor.work),
    };
    warnings.extend(match verdict {
        Verdict::Learnt => (heldout_loss > evidence.guessing && evidence.steps >= SETTLING_STEPS).then(|| {
            "the training loss fell, but the held-out loss is worse than guessing: the held-out data is unlike \
             the rest"
                .into()
        }),
        Verdict::Overfitted => {
            let steps = best_step.map_or("lower train.steps".into(), |step| format!("set train.steps={step}"));
            Some(format!("the model has overfitted: {symptom}. Give it more data, or {steps}"))
        }
        Verdict::Stalled => Some(format!("training stalled: {symptom}. {}", remedy(job, kind, verdict)?)),
        Verdict::Diverged => {
            let first = first_to_saturate(&job.graph, &engine.saturations(), &monitor.onsets, monitor.work);
            let first = first.map(|first| format!(" {first}.")).unwrap_or_default();
            Some(format!("training diverged: {symptom}.{first} {}", remedy(job, kind, verdict)?))
        }
    });
    Ok(Conclusion { verdict, warnings })
}

/// What already shows in a run that is under way, at no cost.
pub fn early_warnings(job: &Job, monitor: &Monitor, engine: &dyn Engine) -> Vec<String> {
    let rise = lasting_rise(&monitor.log).map(|symptom| format!("training seems to diverge: {symptom}"));
    let is_planned = job.points != PointSource::Config && rise.is_none();
    let saturations = saturation_warnings(job, &engine.saturations(), monitor.work);
    saturations.into_iter().filter(|_| !is_planned).chain(rise).collect()
}

fn cost_of_widths(job: &Job, cost: f64) -> Option<String> {
    (cost > NOTABLE_COST).then(|| {
        format!("the loss is {cost:.3} higher than in a rehearsal on wide formats. {}", better_formats(job))
    })
}

/// Automatic points where there were none, and otherwise more bits.
fn better_formats(job: &Job) -> String {
    let bits = job.config.numerics.operand_bits();
    match job.points {
        PointSource::Config => {
            format!("Set numerics.bits={bits}, which chooses every binary point and rounding")
        }
        PointSource::Rehearsal { .. } => {
            format!("Set numerics.bits={}", (bits + 4).next_multiple_of(4).min(MAX_OPERAND_BITS))
        }
    }
}

/// Tells a rate that no format could take from a format that is too tight.
fn remedy(job: &Job, kind: EngineKind, verdict: Verdict) -> Result<String> {
    if job.is_large() {
        let way = if verdict == Verdict::Diverged { "lower" } else { "higher" };
        return Ok(format!(
            "The model is too large to try remedies on. The usual one is a {way} train.learning_rate"
        ));
    }
    let (trial, rate) =
        (job.shortened(trial::affordable_steps(job, TRIAL_PARTS))?, job.config.train.learning_rate);
    let is_float = kind == EngineKind::Float;
    let best = best_rate(&trial, verdict, is_float)?;
    let cause = if verdict == Verdict::Diverged { "too high" } else { "too low" };
    Ok(match best {
        Some(best) if best == rate => {
            format!("The rate is sound, since the run learns in wide formats. {}", better_formats(job))
        }
        Some(best) => {
            let has_formats = !is_float && job.points == PointSource::Config;
            let needs_formats = has_formats && !has_learnt(trial::in_own_formats(&at_rate(&trial, best)?)?);
            let formats = if needs_formats { format!(". {}", better_formats(job)) } else { String::new() };
            format!(
                "The rate ({rate}) is {cause} for any format, float too. Set train.learning_rate={best}{formats}"
            )
        }
        None => {
            "No other train.learning_rate learns either, in any format: check the data, or raise train.steps"
                .into()
        }
    })
}

/// The job's own rate if that learns in wide formats. Otherwise the best of those that lie the other way.
fn best_rate(job: &Job, verdict: Verdict, has_own_rate_failed: bool) -> Result<Option<f64>> {
    const LEAST_RAISED: f64 = 1e-5;
    let mut rate = job.config.train.learning_rate;
    let in_wide_formats =
        |rate| Ok::<_, anyhow::Error>(trial::in_wide_formats(&at_rate(job, rate)?, || {})?.0);
    if !has_own_rate_failed && has_learnt(in_wide_formats(rate)?) {
        return Ok(Some(rate));
    }
    let mut best: Option<(f64, f64)> = None;
    for _ in 0..MOST_RATES_TRIED {
        let next = if verdict == Verdict::Diverged {
            rate / 4.0
        } else {
            (4.0 * rate).clamp(LEAST_RAISED, MAX_RATE)
        };
        rate = format!("{next:.0e}").parse()?;
        let outcome = in_wide_formats(rate.min(MAX_RATE))?;
        if has_learnt(outcome) && best.is_none_or(|(_, loss)| outcome.heldout_loss < loss) {
            best = Some((rate.min(MAX_RATE), outcome.heldout_loss));
        } else if best.is_some() {
            break;
        }
    }
    Ok(best.map(|(rate, _)| rate))
}

fn at_rate(job: &Job, learning_rate: f64) -> Result<Job> {
    job.with_config(Config {
        train: Train { learning_rate, ..job.config.train.clone() },
        ..job.config.clone()
    })
}

fn has_learnt(outcome: Outcome) -> bool {
    matches!(outcome.verdict, Verdict::Learnt | Verdict::Overfitted)
}
