//! Extra runs of a job, whose weights are thrown away. A job is the model to train, with its data and first weights. A
//! rehearsal shows which binary points the job needs, and a trial shows whether another setting mends a run that
//! failed.
//!
//! A target is a token that the model is scored on predicting. Guessing is giving every token the same chance.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    Assessment, EngineKind, Job, Monitor, Observer, Stage, Verdict,
    monitor::{first_examples, heldout_sample_loss},
};
use crate::{
    config::{Config, NumberFormat, Numerics},
    data::{Example, ScoredRecord},
    engine::{Elastic, Engine, Fidelity, Usage},
};

/// A rehearsal and its run are compared on about this many held-out targets.
pub const COMPARED_TARGETS: usize = 20_000;
/// The trial of a remedy is judged on about this many held-out targets.
const JUDGED_TARGETS: usize = 2_000;
/// A rehearsal has blown up if its last steps' loss is this many nats above that of guessing.
const BLOWN_UP_NATS: f64 = 1.0;

/// What a rehearsal showed.
pub struct Rehearsal {
    /// How large each tensor got, by its name.
    pub usage: BTreeMap<String, Usage>,
    /// Whether the loss blew up. `usage` then has the sizes of a failed run, and not those that a sound run needs.
    pub has_blown_up: bool,
    /// The loss on [`COMPARED_TARGETS`] held-out targets. Only a rehearsal of a small model at `Fidelity::Faithful` has
    /// one.
    pub heldout_loss: Option<f64>,
}

/// Trains the job on wide formats whose binary points move as their tensors grow and shrink.
pub fn rehearse(job: &Job, fidelity: Fidelity, observer: &mut Observer<'_>) -> Result<Rehearsal> {
    let train = &job.config.train;
    let steps = job.steps_left();
    let mut engine = elastic(job, fidelity)?;
    let mut batch = vec![Example::default(); train.batch];
    // The loss that counts as sound is that of guessing, or the first step's if the model starts worse than that.
    let mut sound_loss = job.guessing_loss();
    let mut late_loss = 0.0;
    let mut late_targets = 0.0;
    for done in 0..steps {
        Stage::Rehearsing.report(done, steps, observer)?;
        job.dataset.fill_batch(train.seed, job.first_step + done, &mut batch);
        let loss = engine.step(job.first_step + done, &batch)?;
        let targets = batch.iter().map(Example::target_count).sum::<usize>() as f64;
        if done == 0 {
            sound_loss = sound_loss.max(loss / targets);
        }
        if done >= steps / 2 {
            late_loss += loss;
            late_targets += targets;
        }
    }
    // On a large model the score would take longer than the steps.
    let is_scored = fidelity == Fidelity::Faithful && !job.is_large();
    let heldout_loss = is_scored.then(|| heldout_sample_loss(job, &mut engine, COMPARED_TARGETS));
    Ok(Rehearsal {
        has_blown_up: late_loss / late_targets > sound_loss + BLOWN_UP_NATS,
        heldout_loss: heldout_loss.transpose()?,
        usage: engine.into_usage()?,
    })
}

/// How the trial of a remedy ended.
#[derive(Clone, Copy, Debug)]
pub struct TrialResult {
    pub verdict: Verdict,
    /// The loss on [`JUDGED_TARGETS`] held-out targets.
    pub heldout_loss: f64,
    /// Whether the trial had too few steps to be expected to learn.
    pub is_short: bool,
}

/// The block-scaled format that learns as float does.
pub const WIDEST_MX: NumberFormat = NumberFormat::MxInt8;

/// Trains the job on formats of its arithmetic that are wide enough to learn as float does.
pub fn in_wide_formats(job: &Job, observer: &mut Observer<'_>) -> Result<TrialResult> {
    if job.config.numerics.is_fixed() {
        return judged_run(job, &mut elastic(job, Fidelity::Faithful)?, observer);
    }
    let config = Config { numerics: Numerics::of(WIDEST_MX), ..job.config.clone() };
    in_own_formats(&job.with_config(config)?, observer)
}

/// Trains the job on the formats of its config.
pub fn in_own_formats(job: &Job, observer: &mut Observer<'_>) -> Result<TrialResult> {
    let mut golden = EngineKind::Golden.in_software(&job.graph, &job.config);
    golden.load(&job.tensors)?;
    judged_run(job, &mut *golden, observer)
}

fn elastic(job: &Job, fidelity: Fidelity) -> Result<Elastic> {
    let first = job.dataset.batches(&job.config.train, job.first_step..job.first_step + 1);
    Elastic::new(&job.config, fidelity, &job.tensors, job.first_step, &first[0])
}

fn judged_run(job: &Job, engine: &mut dyn Engine, observer: &mut Observer<'_>) -> Result<TrialResult> {
    let train = &job.config.train;
    let steps = job.steps_left();
    let mut monitor = Monitor::new(job);
    let mut batch = vec![Example::default(); train.batch];
    for done in 0..steps {
        Stage::TryingRemedy.report(done, steps, observer)?;
        job.dataset.fill_batch(train.seed, job.first_step + done, &mut batch);
        monitor.step(job, engine, &batch)?;
    }
    let examples = first_examples(job.dataset.heldout(), JUDGED_TARGETS);
    let logits = |example: &Example| {
        Stage::TryingRemedy.report(steps, steps, observer)?;
        engine.forward(example)
    };
    let heldout = Assessment::new(job, logits, examples.map(ScoredRecord::from))?;
    let evidence = monitor.evidence(job, engine, heldout)?;
    Ok(TrialResult {
        verdict: evidence.judge().verdict,
        heldout_loss: heldout.loss,
        is_short: evidence.is_short(),
    })
}
