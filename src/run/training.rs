//! The training loop. It prints nothing and writes nothing: its caller does, between stretches of steps.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{
    EngineKind, Job, LogRow, Record, Runner, Sampler, Sampling, Summary, TensorRange,
    health::{Trouble, Work, have_moved, saturation_warnings},
    score,
};
use crate::{
    checkpoint::{Checkpoint, weights_sha256},
    config::{Config, Memory},
    data::Example,
    graph::{Rates, useful_multiply_adds},
    sim::{ProfileRow, Session},
};

/// A longer run gives each row of its log several steps.
const MAX_LOG_ROWS: u64 = 1000;

/// Runs the whole job, with no progress shown and no file written.
pub fn train_quietly(job: &Job, engine: EngineKind) -> Result<Summary> {
    let mut training = Training::new(job, engine)?;
    while !training.is_done() {
        training.advance()?;
    }
    training.summary()
}

pub struct Training<'a> {
    job: &'a Job,
    engine: EngineKind,
    runner: Runner,
    /// The examples of one stretch, reused.
    batches: Vec<Vec<Example>>,
    work: Work,
    elapsed: Duration,
    pub log: Vec<LogRow>,
    /// The targets in the last row of the log, while it takes more steps.
    open_targets: usize,
    overflowed: bool,
}

impl<'a> Training<'a> {
    pub fn new(job: &'a Job, engine: EngineKind) -> Result<Self> {
        const STRETCHES: [usize; 5] = [50, 25, 10, 5, 2];
        const STRETCH_SECONDS: f64 = 0.2;
        // It follows from the job and not from the clock, so that a run's cycles are repeatable.
        let stretch = (STRETCH_SECONDS / seconds_per_step(job, engine)) as usize;
        let stretch = STRETCHES.into_iter().find(|&round| round <= stretch).unwrap_or(1);
        Ok(Self {
            job,
            engine,
            runner: Runner::new(engine, &job.config, &job.graph, job.chip.as_ref(), &job.tensors)?,
            batches: vec![vec![Example::default(); job.config.train.batch]; stretch],
            work: Work::default(),
            elapsed: Duration::ZERO,
            log: Vec::new(),
            open_targets: 0,
            overflowed: false,
        })
    }

    /// A rough guess, good for telling minutes from hours before anything is built.
    pub fn expected_seconds(job: &Job, engine: EngineKind) -> f64 {
        seconds_per_step(job, engine) * (job.config.train.steps - job.first_step) as f64
    }

    /// The steps taken, by this run and before it.
    pub fn step(&self) -> u64 {
        self.job.first_step + self.work.steps
    }

    pub fn is_done(&self) -> bool {
        self.step() >= self.job.config.train.steps || self.overflowed
    }

    /// Takes a stretch of steps: a fraction of a second's worth, or one.
    pub fn advance(&mut self) -> Result<()> {
        let (start, first) = (Instant::now(), self.step());
        let Config { model, train, .. } = &self.job.config;
        self.batches.truncate((train.steps - first) as usize);
        for (step, batch) in (first..).zip(&mut self.batches) {
            self.job.dataset.fill_batch(train.seed, step, batch);
        }
        let losses = self.runner.steps(first, &self.batches)?;
        self.elapsed += start.elapsed();

        let steps_per_row = train.steps.div_ceil(MAX_LOG_ROWS);
        for ((step, batch), loss) in (first..).zip(&self.batches).zip(losses) {
            let lengths = batch.iter().map(|example| example.tokens.len());
            let tokens = lengths.clone().sum::<usize>() as u64;
            self.work.steps += 1;
            self.work.examples += batch.len() as u64;
            self.work.tokens += tokens;
            self.work.multiply_adds += lengths.map(|length| useful_multiply_adds(model, length)).sum::<u64>();
            self.overflowed |= !loss.is_finite();

            let open = self.log.pop_if(|_| self.open_targets > 0).unwrap_or_default();
            let targets = self.open_targets + batch.iter().map(Example::target_count).sum::<usize>();
            self.log.push(LogRow {
                step: step + 1,
                loss: (open.loss * self.open_targets as f64 + loss) / targets as f64,
                learning_rate: Rates::new(train, step).learning_rate,
                tokens: open.tokens + tokens,
            });
            self.open_targets = if (step + 1) % steps_per_row == 0 { 0 } else { targets };
        }
        Ok(())
    }

    /// The training loss over the last twentieth of a run.
    pub fn recent_loss(&self) -> f64 {
        let rows = self.job.config.train.steps.min(MAX_LOG_ROWS).div_ceil(20) as usize;
        let recent = &self.log[self.log.len().saturating_sub(rows)..];
        let tokens: f64 = recent.iter().map(|row| row.tokens as f64).sum();
        recent.iter().map(|row| row.loss * row.tokens as f64).sum::<f64>() / tokens
    }

    /// What has gone wrong so far, judging by `loss`. The flag says whether training has diverged.
    pub fn warnings(&mut self, loss: f64) -> Result<(Vec<String>, bool)> {
        let Job { config, graph, tensors, .. } = self.job;
        let saturations = self.runner.software.saturations();
        let mut warnings = saturation_warnings(graph, &saturations, self.work);
        if !Trouble::shows_in(config, self.step(), loss) {
            return Ok((warnings, false));
        }
        let weights_have_moved = have_moved(graph, tensors, &self.runner.software.read()?);
        let trouble = Trouble::of(config, loss, self.recent_loss(), weights_have_moved);
        warnings.push(trouble.warning(config, &saturations, loss));
        Ok((warnings, trouble == Trouble::Diverged))
    }

    pub fn checkpoint(&mut self) -> Result<Checkpoint> {
        Ok(self.job.checkpoint(self.step(), &self.engine.to_string(), self.runner.read()?))
    }

    /// Scores the held-out examples, in software.
    pub fn summary(&mut self) -> Result<Summary> {
        let weights_sha256 = weights_sha256(&self.runner.read()?);
        let loss = score(|tokens| self.runner.software.logits(tokens), self.job.dataset.heldout())?.loss;
        let (warnings, diverged) = self.warnings(loss)?;
        let rtl = self.runner.rtl.as_ref();
        Ok(Summary {
            engine: self.engine,
            first_step: self.job.first_step,
            steps: self.work.steps,
            tokens: self.work.tokens,
            parameters: self.job.config.model.parameters(),
            heldout_loss: loss.is_finite().then_some(loss),
            weights_sha256,
            train_seconds: self.elapsed.as_secs_f64(),
            saturations: self.runner.software.saturations().total,
            diverged,
            warnings,
            bit_exact: rtl.map(|_| true),
            cycles: rtl.map(|rtl| rtl.cycles),
            multipliers: rtl.map(Session::multipliers),
            utilization: rtl
                .map(|rtl| self.work.multiply_adds as f64 / (rtl.cycles as f64 * rtl.multipliers() as f64)),
        })
    }

    /// Where the chip's cycles went, if a chip ran.
    pub fn profile(&mut self) -> Result<Option<Vec<ProfileRow>>> {
        self.runner.rtl.as_mut().map(Session::profile).transpose()
    }

    /// The summary, with samples and each tensor's range.
    pub fn record(&mut self) -> Result<Record> {
        let Job { config, dataset, .. } = self.job;
        let sampling = Sampling { seed: config.train.seed, ..Sampling::DEFAULT };
        let mut sampler = Sampler::new(config, &dataset.vocabulary, sampling);
        Ok(Record {
            format_version: Record::FORMAT_VERSION,
            tapegrad_version: env!("CARGO_PKG_VERSION").into(),
            summary: self.summary()?,
            config: config.to_toml(),
            data: dataset.name.clone(),
            samples: sampler
                .showcase(&mut |tokens| self.runner.software.logits(tokens), dataset.heldout())?,
            ranges: self.ranges()?,
        })
    }

    /// Repeats the last stretch on a copy, since tracking ranges would slow the run itself.
    fn ranges(&mut self) -> Result<Vec<TensorRange>> {
        const MOST_STEPS: usize = 16;
        let Job { config, graph, .. } = self.job;
        let mut copy = self.engine.in_software(graph, config);
        copy.load(&self.runner.software.read()?)?;
        copy.track_ranges();
        let batches = &self.batches[..self.batches.len().min(MOST_STEPS)];
        copy.steps(self.step() - batches.len() as u64, batches)?;
        let (magnitudes, saturations) = (copy.ranges(), self.runner.software.saturations().by_tensor);
        let ranges = graph.tensors.iter().filter_map(|tensor| {
            Some(TensorRange {
                name: tensor.name.clone(),
                format: tensor.format,
                largest: *magnitudes.get(&tensor.name).filter(|largest| largest.is_finite())?,
                saturations: saturations.get(&tensor.name).copied().unwrap_or(0),
            })
        });
        Ok(ranges.collect())
    }
}

fn seconds_per_step(job: &Job, engine: EngineKind) -> f64 {
    const EXAMPLES: u64 = 16;
    const SECONDS_PER_EXAMPLE: f64 = 1.5e-5;
    let memory = job.chip.as_ref().map_or(job.config.hardware.memory, |chip| chip.memory);
    let multiply_adds_per_second = match (engine, memory) {
        (EngineKind::Golden, _) => 2e10,
        (EngineKind::Float, _) => 5e8,
        (EngineKind::Rtl, Memory::Sram) => 1.5e7,
        (EngineKind::Rtl, Memory::Psram) => 1e6,
    };
    let mut example = Example::default();
    let multiply_adds = (0..EXAMPLES).map(|number| {
        job.dataset.fill_training(0, number, &mut example);
        useful_multiply_adds(&job.config.model, example.tokens.len()) as f64
    });
    let multiply_adds = multiply_adds.sum::<f64>() / EXAMPLES as f64;
    job.config.train.batch as f64 * (SECONDS_PER_EXAMPLE + multiply_adds / multiply_adds_per_second)
}
