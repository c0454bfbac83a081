//! A training run's progress, on stderr: a bar in a terminal, and anywhere a line for each tenth.

use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use crate::{
    cli::console::note,
    config::{Config, Precision},
    train::{Job, Trainer, clipping_notice},
};

pub struct Progress {
    bar: ProgressBar,
    steps: u64,
    /// The tenth of the run in which the last line was printed.
    tenth: Option<u64>,
    has_warned: bool,
}

impl Progress {
    pub fn new(first_step: u64, steps: u64) -> Result<Self> {
        let style = ProgressStyle::with_template("{bar:30} {human_pos}/{human_len}  {msg}  {eta} left")?;
        let bar = ProgressBar::new(steps).with_style(style).with_position(first_step);
        let bar = bar.with_finish(ProgressFinish::AndClear);
        bar.reset_eta();
        Ok(Self { bar, steps, tenth: None, has_warned: false })
    }

    pub fn update(&mut self, trainer: &Trainer) {
        /// A shorter run gets its warnings at the end alone.
        const WORTH_STOPPING: Duration = Duration::from_secs(60);
        let step = trainer.step();
        self.bar.set_position(step);
        let loss = trainer.recent_loss();
        self.bar.set_message(format!("loss {loss:.3}"));
        let tenth = step * 10 / self.steps;
        if self.tenth.replace(tenth) == Some(tenth) {
            return;
        }
        let width = self.steps.to_string().len();
        self.bar.suspend(|| note!("step {step:>width$}/{}  loss {loss:.3}", self.steps));
        if !self.has_warned && self.bar.elapsed() + self.bar.eta() > WORTH_STOPPING {
            let warnings = trainer.warnings();
            self.bar.suspend(|| warnings.iter().for_each(|warning| note!("warning: {warning}")));
            self.has_warned = !warnings.is_empty();
        }
    }
}

/// A bar with the time left, which only a terminal shows.
pub fn bar(length: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:30} {human_pos}/{human_len}  {eta} left")?;
    Ok(ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear))
}

/// The job ready for fixed point, after a rehearsal if it has bare widths.
pub fn with_points(job: Job) -> Result<Job> {
    let steps = job.rehearsal_steps(Precision::is_bare);
    if steps > 0 {
        note!("Choosing binary points from a rehearsal of {} steps", HumanCount(steps));
    }
    let mut count = Count::new(steps, ["rehearsed", "steps"], false)?;
    let job = job.with_points(move || count.update())?;
    clipping_notice(&job.graph, &job.tensors).inspect(|notice| note!("note: {notice}"));
    Ok(job)
}

/// Progress through like items: a bar in a terminal, and anywhere a line for each tenth if they are many or slow.
pub struct Count {
    bar: ProgressBar,
    all: u64,
    /// What is done, and to what.
    words: [&'static str; 2],
    is_large: bool,
    /// The tenth in which the last line was printed.
    tenth: Option<u64>,
}

impl Count {
    fn new(all: u64, words: [&'static str; 2], is_large: bool) -> Result<Self> {
        Ok(Self { bar: bar(all)?, all, words, is_large, tenth: None })
    }

    pub fn scoring(examples: usize, config: &Config) -> Result<Self> {
        const MANY_TOKENS: usize = 1_000_000;
        Self::new(examples as u64, ["scored", "examples"], examples * config.model.context >= MANY_TOKENS)
    }

    /// Comes once for each item.
    pub fn update(&mut self) {
        const LONG_SILENCE: Duration = Duration::from_secs(2);
        let (done, [verb, items]) = (self.bar.position(), self.words);
        let tenth = Some(done * 10 / self.all);
        if tenth != self.tenth && done < self.all && (self.is_large || self.bar.elapsed() > LONG_SILENCE) {
            self.tenth = tenth;
            self.bar.suspend(|| note!("{verb} {} of {} {items}", HumanCount(done), HumanCount(self.all)));
        }
        self.bar.inc(1);
    }
}
