//! A training run's progress, on stderr: a bar in a terminal, and anywhere a line for each tenth.

use std::{ops::ControlFlow, time::Duration};

use anyhow::Result;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use crate::{
    cli::console::note,
    config::Config,
    train::{self, Job, Stage, Trainer, clipping_notice},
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
    let steps = job.rehearsal_steps();
    if steps > 0 {
        note!("Choosing binary points from a rehearsal of {} steps", HumanCount(steps));
    }
    let job = job.with_points(&mut shown())?;
    clipping_notice(&job.graph, &job.tensors).inspect(|notice| note!("note: {notice}"));
    Ok(job)
}

/// An observer that shows each stage of a run as a [`Count`], and never cancels.
pub fn shown() -> impl FnMut(train::Progress) -> ControlFlow<()> {
    shown_for_context(1)
}

/// The same for examples of up to `context` tokens, so that a long scoring is announced from its start.
pub fn shown_for_context(context: usize) -> impl FnMut(train::Progress) -> ControlFlow<()> {
    let mut current: Option<(Stage, Count)> = None;
    let mut has_announced_trials = false;
    move |progress| {
        // Each trial of a remedy counts from zero again.
        current.take_if(|(stage, count)| *stage != progress.stage || count.bar.position() > progress.done);
        if progress.stage == Stage::TryingRemedy && !std::mem::replace(&mut has_announced_trials, true) {
            note!("The run failed. Trying other rates and formats, to say what mends it. Ctrl-C skips this");
        }
        let start = || (progress.stage, Count::new(progress.stage, progress.total, context));
        current.get_or_insert_with(start).1.show(progress.done);
        ControlFlow::Continue(())
    }
}

/// Progress through one stage: a bar in a terminal, and anywhere a line for each tenth if the stage is long.
pub struct Count {
    bar: ProgressBar,
    stage: Stage,
    total: u64,
    /// Whether lines are printed from the start, and not only once the stage has turned out slow.
    is_long: bool,
    /// The tenth in which the last line was printed.
    tenth: Option<u64>,
}

impl Count {
    fn new(stage: Stage, total: u64, context: usize) -> Self {
        const MANY_TOKENS: u64 = 1_000_000;
        let is_long = stage == Stage::Scoring && total * context as u64 >= MANY_TOKENS;
        Self { bar: bar(total).expect("the bar's template is valid"), stage, total, is_long, tenth: None }
    }

    pub fn scoring(examples: usize, config: &Config) -> Result<Self> {
        Ok(Self::new(Stage::Scoring, examples as u64, config.model.context))
    }

    /// Comes once before each item.
    pub fn update(&mut self) {
        self.show(self.bar.position());
        self.bar.inc(1);
    }

    fn show(&mut self, done: u64) {
        const LONG_SILENCE: Duration = Duration::from_secs(2);
        self.bar.set_position(done);
        let tenth = Some(done * 10 / self.total);
        if tenth == self.tenth || done >= self.total || !(self.is_long || self.bar.elapsed() > LONG_SILENCE) {
            return;
        }
        self.tenth = tenth;
        let (verb, items) = match self.stage {
            Stage::Rehearsing => ("rehearsed", "steps"),
            Stage::Training => ("trained", "steps"),
            Stage::Scoring => ("scored", "examples"),
            Stage::TryingRemedy => ("tried", "steps"),
        };
        self.bar.suspend(|| note!("{verb} {} of {} {items}", HumanCount(done), HumanCount(self.total)));
    }
}
