//! Runs of a job that only answer a question about it: which points it needs, or why it failed.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{EngineKind, Job, Monitor, Verdict, monitor::heldout_sample_loss};
use crate::{
    data::Example,
    engine::{Elastic, Engine, Golden, Usage},
};

/// Two runs are compared on about this many held-out targets.
pub const COMPARED_TARGETS: usize = 20_000;
/// A trial that should take less than this is never shortened.
const AFFORDABLE_SECONDS: f64 = 5.0;

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    /// On [`COMPARED_TARGETS`] targets.
    pub heldout_loss: f64,
}

/// All the job's steps if they are cheap, and otherwise at least one in `parts`.
pub fn affordable_steps(job: &Job, parts: u64) -> u64 {
    let fewest = if job.is_large() { 4 } else { 16 };
    let cheap = (AFFORDABLE_SECONDS / job.seconds_per_step(EngineKind::Golden)) as u64;
    cheap.max(job.steps_left() / parts).max(fewest).min(job.steps_left())
}

/// The job as float would run it, with how large each tensor got.
pub fn in_wide_formats(job: &Job, on_step: impl FnMut()) -> Result<(Outcome, BTreeMap<String, Usage>)> {
    let mut elastic = elastic(job)?;
    Ok((run(job, &mut elastic, on_step)?, elastic.into_usage()?))
}

/// How large each tensor got, with no time spent on judging the run.
pub fn usage(job: &Job, mut on_step: impl FnMut()) -> Result<BTreeMap<String, Usage>> {
    let (train, mut elastic) = (&job.config.train, elastic(job)?);
    for step in job.first_step..train.steps {
        elastic.steps(step, &job.dataset.batches(train, step..step + 1))?;
        on_step();
    }
    elastic.into_usage()
}

fn elastic(job: &Job) -> Result<Elastic> {
    let first = job.dataset.batches(&job.config.train, job.first_step..job.first_step + 1);
    Elastic::new(&job.config, &job.tensors, job.first_step, &first[0])
}

pub fn in_own_formats(job: &Job) -> Result<Outcome> {
    let mut golden = Golden::new(&job.graph, &job.config.train);
    golden.load(&job.tensors)?;
    run(job, &mut golden, || {})
}

fn run(job: &Job, engine: &mut dyn Engine, mut on_step: impl FnMut()) -> Result<Outcome> {
    let (train, mut monitor) = (&job.config.train, Monitor::new(job));
    let mut batch = vec![Example::default(); train.batch];
    for step in job.first_step..train.steps {
        job.dataset.fill_batch(train.seed, step, &mut batch);
        monitor.step(job, engine, &batch)?;
        on_step();
    }
    let heldout_loss = heldout_sample_loss(job, engine, COMPARED_TARGETS)?;
    Ok(Outcome { verdict: monitor.evidence(job, engine, heldout_loss)?.judge().verdict, heldout_loss })
}
