//! The training loop. It takes steps in stretches, and calls its caller back after each. It writes no file.
//!
//! A stretch is a few training steps, which take a fraction of a second together, or one step if steps are slow.

use std::{
    ops::ControlFlow,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    Assessment, Confusion, EngineKind, Job, LogRow, Monitor, Observer, Record, Sampler, Sampling, Stage,
    Summary, TensorRange, Verdict,
    engines::loaded_engine,
    score,
    simulators::Simulators,
    unobserved,
    verdict::{Conclusion, conclude, early_warnings},
};
use crate::{
    checkpoint::{Checkpoint, weights_sha256},
    data::Example,
    engine::{Engine, Tensors},
    machine::compile,
    sim::ProfileRow,
};

/// The counts of steps that a stretch may have, largest first. They are round, so that progress shows round steps.
const STRETCH_LENGTHS: [usize; 5] = [50, 25, 10, 5, 2];
/// The most time that a stretch of several steps should take, so that cancelling feels prompt.
const STRETCH_SECONDS: f64 = 0.2;

/// Runs the whole job, with no progress shown and no file written. It uses at most one simulator, since a sweep runs
/// such a job on each core.
pub fn train_quietly(job: Job, engine: EngineKind) -> Result<Summary> {
    let job = if engine == EngineKind::Float { job } else { job.with_points(&mut unobserved)? };
    let mut trainer = TrainingLoop::with_simulators(job, engine, 1)?;
    trainer.run(|_| Ok(ControlFlow::Continue(())))?;
    trainer.summary(&mut unobserved)
}

pub struct TrainingLoop {
    job: Job,
    engine: EngineKind,
    software: Box<dyn Engine>,
    /// For the `rtl` engine: the chips that repeat the steps of `software`.
    simulators: Option<Simulators>,
    /// A batch for each step of a stretch. Every stretch refills these buffers.
    batches: Vec<Vec<Example>>,
    monitor: Monitor,
    elapsed: Duration,
    /// What a classifier predicted when the held-out examples were last scored.
    confusion: Option<Confusion>,
}

impl TrainingLoop {
    pub fn new(job: Job, engine: EngineKind) -> Result<Self> {
        Self::with_simulators(job, engine, rayon::current_num_threads())
    }

    /// The `rtl` engine uses at most `most_simulators`. Their number changes no result.
    pub(super) fn with_simulators(job: Job, engine: EngineKind, most_simulators: usize) -> Result<Self> {
        super::footprint::require_to_train(&job.graph, &job.dataset, engine, &job.tensors)?;
        // The stretch's length comes from an estimate and not from a timer, so that a simulated chip's count of cycles
        // is repeatable.
        let most_steps = (STRETCH_SECONDS / job.seconds_per_step(engine)) as usize;
        let stretch = STRETCH_LENGTHS.into_iter().find(|&length| length <= most_steps).unwrap_or(1);
        let is_rtl = engine == EngineKind::Rtl;
        // Software needs no program, but a model that the given chip cannot run is still refused.
        if !is_rtl && job.chip.is_some() {
            compile(&job.config, &job.graph, job.chip.as_ref())?;
        }
        Ok(Self {
            engine,
            software: loaded_engine(engine, &job.config, &job.graph, &job.tensors)?,
            simulators: is_rtl.then(|| Simulators::new(&job, stretch as u64, most_simulators)).transpose()?,
            batches: vec![vec![Example::default(); job.config.train.batch]; stretch],
            monitor: Monitor::new(&job),
            elapsed: Duration::ZERO,
            confusion: None,
            job,
        })
    }

    /// The steps taken, by this run and before it.
    pub fn step(&self) -> u64 {
        self.monitor.steps_taken
    }

    pub fn is_done(&self) -> bool {
        self.step() >= self.job.config.train.steps || self.monitor.has_overflowed
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Trains until the job is done or `on_progress` breaks. `on_progress` is called after each stretch.
    pub fn run(&mut self, mut on_progress: impl FnMut(&mut Self) -> Result<ControlFlow<()>>) -> Result<()> {
        while !self.is_done() {
            self.advance()?;
            if on_progress(self)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Takes one stretch of steps in software, and waits for the chip if there is one.
    fn advance(&mut self) -> Result<()> {
        let start = Instant::now();
        let first = self.step();
        let train = &self.job.config.train;
        self.batches.truncate((train.steps - first) as usize);
        for (step, batch) in (first..).zip(&mut self.batches) {
            self.job.dataset.fill_batch(train.seed, step, batch);
            self.monitor.step(&self.job, &mut *self.software, batch)?;
        }
        if let Some(simulators) = &mut self.simulators {
            simulators.follow(&mut *self.software)?;
        }
        self.elapsed += start.elapsed();
        Ok(())
    }

    pub fn log(&self) -> &[LogRow] {
        &self.monitor.log
    }

    pub fn recent_loss(&self) -> f64 {
        self.monitor.recent_loss(&self.job)
    }

    /// Warnings about what has gone wrong so far, in a run that is under way.
    pub fn warnings(&self) -> Vec<String> {
        early_warnings(&self.job, &self.monitor, &*self.software)
    }

    pub fn checkpoint(&mut self) -> Result<Checkpoint> {
        let trained = self.read()?;
        Ok(self.job.checkpoint(self.step(), &self.engine.to_string(), trained))
    }

    /// The trained tensors. A chip's are first compared with the golden model's.
    fn read(&mut self) -> Result<Tensors> {
        self.simulators.as_mut().map_or(Ok(()), Simulators::check)?;
        self.software.read()
    }

    /// Scores the held-out examples in software, and judges the run.
    pub fn summary(&mut self, observer: &mut Observer<'_>) -> Result<Summary> {
        let weights_sha256 = weights_sha256(&self.read()?);
        let job = &self.job;
        let monitor = &self.monitor;
        let work = monitor.work;
        let software = &mut *self.software;
        let heldout;
        (heldout, self.confusion) = Assessment::of_heldout(job, software, observer)?;
        let count = job.dataset.heldout().len() as u64;
        let mut logits = |example: &Example| {
            Stage::Scoring.report(count, count, observer)?;
            software.forward(example)
        };
        let unseen = job.dataset.unseen().map(|examples| score(&mut logits, examples)).transpose()?;
        let Conclusion { verdict, warnings } =
            conclude(job, monitor, self.engine, software, heldout, observer)?;
        let rtl = self.simulators.as_ref();
        Ok(Summary {
            engine: self.engine,
            first_step: self.job.first_step,
            steps: work.steps,
            tokens: work.tokens,
            parameters: self.job.config.model.parameter_count(),
            learning_rate: self.job.config.train.learning_rate,
            heldout_loss: heldout.loss.is_finite().then_some(heldout.loss),
            frequency_loss: Some(heldout.frequency_loss),
            heldout_accuracy: heldout.accuracy.map(|accuracy| accuracy.of_model),
            commonest_accuracy: heldout.accuracy.map(|accuracy| accuracy.of_commonest),
            heldout_rmse: job.dataset.schema.root_mean_square_error(heldout.loss),
            unseen_loss: unseen.map(|score| score.loss).filter(|loss| loss.is_finite()),
            verdict,
            weights_sha256,
            train_seconds: self.elapsed.saturating_sub(self.monitor.scoring).as_secs_f64(),
            saturations: self.software.saturations().total,
            diverged: verdict == Verdict::Diverged,
            warnings,
            bit_exact: rtl.map(|_| true),
            cycles: rtl.map(|rtl| rtl.cycles),
            multipliers: rtl.map(|rtl| rtl.multipliers),
            utilization: rtl
                .map(|rtl| work.multiply_adds as f64 / (rtl.cycles as f64 * rtl.multipliers as f64)),
        })
    }

    /// Where the chip's cycles went, if a chip ran. Call it after the last step.
    pub fn profile(&mut self) -> Result<Option<Vec<ProfileRow>>> {
        self.simulators.as_mut().map(Simulators::profile).transpose()
    }

    /// The run's record: `summary`, some samples and each tensor's range. Call this last, since measuring the ranges
    /// adds to the engine's count of saturations.
    pub fn record(&mut self, summary: Summary) -> Result<Record> {
        let Job { config, dataset, .. } = &self.job;
        Ok(Record {
            format_version: Record::FORMAT_VERSION,
            tapegrad_version: env!("CARGO_PKG_VERSION").into(),
            summary,
            // People publish records and the reports made from them, so neither has a local path.
            config: config.without_folders().to_toml(),
            data: Path::new(&dataset.name).file_name().unwrap_or_default().to_string_lossy().into(),
            confusion: self.confusion.clone(),
            samples: self.samples()?,
            ranges: self.ranges()?,
        })
    }

    /// A few texts from the trained model. A model with a head writes none.
    fn samples(&mut self) -> Result<Vec<String>> {
        /// This many subwords make about as much text as a sample of characters has.
        const SUBWORDS: usize = 40;
        let Job { config, dataset, .. } = &self.job;
        if config.model.task.is_some() {
            return Ok(Vec::new());
        }
        if self.job.is_large() {
            let ranges = if config.numerics.is_fixed() { ", and measuring each tensor's range" } else { "" };
            log::info!("Drawing a sample{ranges}");
        }
        let length = dataset.vocabulary.subwords().map(|_| SUBWORDS);
        let sampling = Sampling { seed: config.train.seed, length, ..Sampling::DEFAULT };
        Sampler::new(config, &dataset.vocabulary, sampling)
            .showcase(&mut |tokens, position| self.software.logits_at(tokens, position), dataset.heldout())
    }

    /// Measures each tensor's range by repeating the last stretch, and then restores the trained weights. Tracking
    /// ranges all along would slow the run. A block-scaled format has no binary points to compare them with, and gives
    /// none.
    fn ranges(&mut self) -> Result<Vec<TensorRange>> {
        const MOST_STEPS: usize = 16;
        if !self.job.graph.arithmetic.is_fixed() {
            return Ok(Vec::new());
        }
        let batches = &self.batches[..self.batches.len().min(MOST_STEPS)];
        let step = self.step();
        let graph = &self.job.graph;
        let software = &mut self.software;
        let trained = software.read()?;
        let saturations = software.saturations().by_tensor;
        software.track_ranges();
        software.steps(step - batches.len() as u64, batches)?;
        software.load(&trained)?;
        let magnitudes = software.ranges();
        let ranges = graph.tensors.iter().filter_map(|tensor| {
            Some(TensorRange {
                name: tensor.name.clone(),
                largest: *magnitudes.get(&tensor.name).filter(|largest| largest.is_finite())?,
                format: tensor.format(),
                saturations: saturations.get(&tensor.name).copied().unwrap_or(0),
                first_saturated: saturations
                    .contains_key(&tensor.name)
                    .then(|| self.monitor.onsets.first_steps.get(&tensor.name).copied().unwrap_or(step)),
            })
        });
        Ok(ranges.collect())
    }
}
