//! A training run's progress, on stderr: a bar in a terminal, and anywhere a line for each tenth.

use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{console::note, run::Training};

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

    pub fn update(&mut self, training: &mut Training<'_>) -> Result<()> {
        /// A shorter run gets its warnings at the end alone.
        const WORTH_STOPPING: Duration = Duration::from_secs(60);
        let step = training.step();
        self.bar.set_position(step);
        let loss = training.recent_loss();
        self.bar.set_message(format!("loss {loss:.3}"));
        let tenth = step * 10 / self.steps;
        if self.tenth.replace(tenth) == Some(tenth) {
            return Ok(());
        }
        let width = self.steps.to_string().len();
        self.bar.suspend(|| note!("step {step:>width$}/{}  loss {loss:.3}", self.steps));
        if !self.has_warned && self.bar.elapsed() + self.bar.eta() > WORTH_STOPPING {
            let (warnings, _) = training.warnings(loss)?;
            self.bar.suspend(|| warnings.iter().for_each(|warning| note!("warning: {warning}")));
            self.has_warned = !warnings.is_empty();
        }
        Ok(())
    }
}
