//! Takes a run's steps on an engine in software, and keeps the run's log and the evidence for its verdict, which says
//! whether the run has learnt. A target is a token that the model is scored on predicting.
//!
//! A probe is the loss on the same few examples each time, so that a change in it comes from the weights alone.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    Assessment, Job, LogRow,
    health::{Onsets, Work, movement},
    score,
    verdict::Evidence,
};
use crate::{data::Example, engine::Engine, graph::Rates};

/// In a run of more steps than this, each row of the log covers several steps.
const MAX_LOG_ROWS: u64 = 1000;
/// How many times the held-out examples are probed in a run that repeats its data, and so may overfit.
const HELDOUT_PROBES: u64 = 8;

/// Every method must be given the same job that the monitor was made for.
pub struct Monitor {
    /// The steps taken, by this run and before it.
    pub steps_taken: u64,
    pub work: Work,
    pub log: Vec<LogRow>,
    /// How many targets the log's last row covers, or zero if that row is complete.
    open_targets: usize,
    /// Whether a step has had a loss that is NaN or infinite.
    pub has_overflowed: bool,
    /// The time spent on scoring between steps, which is not counted as training time.
    pub scoring: Duration,
    /// The probe of the training examples before the first step.
    first_probe: f64,
    /// Each probe of the held-out examples, by the count of steps taken before it.
    heldout_probes: BTreeMap<u64, f64>,
    pub(super) onsets: Onsets,
}

impl Monitor {
    pub fn new(job: &Job) -> Self {
        Self {
            steps_taken: job.first_step,
            work: Work::default(),
            log: job.earlier_log.clone(),
            open_targets: 0,
            has_overflowed: false,
            scoring: Duration::ZERO,
            first_probe: f64::NAN,
            heldout_probes: BTreeMap::new(),
            onsets: Onsets::default(),
        }
    }

    /// Takes the next step.
    pub fn step(&mut self, job: &Job, engine: &mut dyn Engine, batch: &[Example]) -> Result<()> {
        let step = self.steps_taken;
        let train = &job.config.train;
        self.probe(job, engine)?;
        let loss = engine.step(step, batch)?;
        self.has_overflowed |= !loss.is_finite();

        let lengths = batch.iter().map(Example::length);
        let tokens = lengths.clone().sum::<usize>() as u64;
        self.steps_taken += 1;
        self.work.steps += 1;
        self.work.examples += batch.len() as u64;
        self.work.tokens += tokens;
        self.work.multiply_adds += lengths.map(|length| job.graph.useful_multiply_adds(length)).sum::<u64>();

        // If the last row of the log is not complete, this step is merged into it.
        let open = self.log.pop_if(|_| self.open_targets > 0).unwrap_or_default();
        let targets = self.open_targets + batch.iter().map(Example::target_count).sum::<usize>();
        let is_scored = train.eval_every.is_some_and(|every| (step + 1).is_multiple_of(every));
        let heldout_loss = is_scored.then(|| self.timed(|| heldout_sample_loss(job, engine, usize::MAX)));
        self.log.push(LogRow {
            step: step + 1,
            loss: (open.loss * self.open_targets as f64 + loss) / targets as f64,
            learning_rate: Rates::learning_rate(train, step),
            tokens: open.tokens + tokens,
            heldout_loss: heldout_loss.transpose()?,
        });
        let ends_row = (step + 1).is_multiple_of(train.steps.div_ceil(MAX_LOG_ROWS));
        self.open_targets = if ends_row || is_scored { 0 } else { targets };
        if ends_row {
            self.onsets.update(engine.graph(), engine.saturations(), self.work, step + 1);
        }
        Ok(())
    }

    /// Takes the probes that are due before the next step.
    fn probe(&mut self, job: &Job, engine: &mut dyn Engine) -> Result<()> {
        let step = self.steps_taken;
        if self.work.steps == 0 {
            self.first_probe = self.timed(|| training_probe(job, engine))?;
        }
        let is_due =
            self.work.steps == 0 || step.is_multiple_of(job.config.train.steps.div_ceil(HELDOUT_PROBES));
        if is_due && job.passes(job.config.train.steps) >= 1.0 {
            let loss = self.timed(|| heldout_sample_loss(job, engine, probe_targets(job)))?;
            self.heldout_probes.insert(step, loss);
        }
        Ok(())
    }

    fn timed<T>(&mut self, scoring: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = scoring();
        self.scoring += start.elapsed();
        result
    }

    /// The mean training loss over the latest steps, as many as make a twentieth of the whole run.
    pub fn recent_loss(&self, job: &Job) -> f64 {
        let rows = job.config.train.steps.min(MAX_LOG_ROWS).div_ceil(20) as usize;
        LogRow::mean_loss(&self.log[self.log.len().saturating_sub(rows)..])
    }

    /// The log, if a rise in its loss would mean that the run is failing. A model with a head that learns in the file's
    /// order may just have met new classes.
    pub(super) fn log_to_judge(&self, job: &Job) -> &[LogRow] {
        if job.config.model.task.is_some() && !job.config.data.shuffle { &[] } else { &self.log }
    }

    /// The evidence for a verdict on the steps so far. `engine` took those steps, and `heldout` is its score.
    pub(super) fn evidence(
        &self,
        job: &Job,
        engine: &mut dyn Engine,
        heldout: Assessment,
    ) -> Result<Evidence<'_>> {
        let steps = self.steps_taken;
        let mut heldout_probes = self.heldout_probes.clone();
        if !heldout_probes.is_empty() {
            heldout_probes.insert(steps, heldout_sample_loss(job, engine, probe_targets(job))?);
        }
        let tensors = engine.read()?;
        Ok(Evidence {
            log: self.log_to_judge(job),
            steps,
            is_continued: job.first_step > 0,
            warmup_steps: job.config.train.warmup_steps,
            passes: job.passes(steps),
            guessing: job.guessing_loss(),
            loss_before: self.first_probe,
            loss_after: training_probe(job, engine)?,
            heldout,
            heldout_probes,
            movement: movement(engine.graph(), &job.tensors, &tensors),
        })
    }
}

/// The loss on the first held-out examples, as many as have about `targets` targets.
pub(super) fn heldout_sample_loss(job: &Job, engine: &mut dyn Engine, targets: usize) -> Result<f64> {
    loss_on_first(engine, job.dataset.heldout(), targets)
}

/// About how many targets a probe scores. A large model gets fewer, since it is slow. So does a model with a head,
/// whose examples have one target each.
fn probe_targets(job: &Job) -> usize {
    let targets = if job.is_large() { 250 } else { 1000 };
    if job.config.model.task.is_some() { targets / 5 } else { targets }
}

fn training_probe(job: &Job, engine: &mut dyn Engine) -> Result<f64> {
    // A head's data may be sorted by class, so its probe is spread over all of it.
    let stride =
        job.config.model.task.map_or(1, |_| (job.dataset.training_count() / probe_targets(job)).max(1));
    let examples = (0..).step_by(stride).map(|number| {
        let mut example = Example::default();
        job.dataset.fill_training(job.config.train.seed, number, &mut example);
        example
    });
    loss_on_first(engine, examples.take(probe_targets(job)), probe_targets(job))
}

fn loss_on_first(
    engine: &mut dyn Engine,
    examples: impl Iterator<Item = Example>,
    targets: usize,
) -> Result<f64> {
    Ok(score(|example| engine.forward(example), first_examples(examples, targets))?.loss)
}

/// The fewest of the first `examples` that have `targets` targets between them.
pub(super) fn first_examples(
    examples: impl Iterator<Item = Example>,
    targets: usize,
) -> impl Iterator<Item = Example> {
    let mut taken = 0;
    examples.take_while(move |example| {
        let is_needed = taken < targets;
        taken += example.target_count();
        is_needed
    })
}
