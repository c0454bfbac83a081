//! Shows the library's progress on stderr: a bar in a terminal, and a line of text for each tenth of the work in a
//! terminal or a file.
//!
//! A stage is one part of a long call, such as training or scoring.

use std::{ops::ControlFlow, time::Duration};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use super::console::{BARS, note};
use crate::train::{Progress, Stage};

const TIME_LEFT: &str = "{bar:30} {human_pos}/{human_len}  {eta} left";
const LOSS_AND_TIME_LEFT: &str = "{bar:30} {human_pos}/{human_len}  {msg}  {eta} left";

/// A bar with the time left, which only a terminal shows.
pub fn bar(length: u64) -> ProgressBar {
    styled_bar(length, TIME_LEFT)
}

fn styled_bar(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the bar's template is valid");
    BARS.add(ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear))
}

/// A callback for the library that shows each stage, and never cancels.
pub fn shown() -> impl FnMut(Progress) -> ControlFlow<()> {
    let mut current: Option<StageBar> = None;
    let mut has_announced_trials = false;
    move |progress| {
        // After a failed run, each other setting that is tried counts from zero again, and gets a new bar.
        current.take_if(|shown| shown.stage != progress.stage || shown.bar.position() > progress.done);
        if progress.stage == Stage::TryingRemedy && !has_announced_trials {
            has_announced_trials = true;
            note!("The run failed. Trying other rates and formats, to say what mends it. Ctrl-C stops");
        }
        // `diff` has said what it is doing, and takes only a few steps.
        if progress.stage != Stage::Comparing {
            current.get_or_insert_with(|| StageBar::new(progress)).show(progress);
        }
        ControlFlow::Continue(())
    }
}

/// Shows the progress through one stage.
struct StageBar {
    bar: ProgressBar,
    stage: Stage,
    /// The tenth of the stage in which the last line was printed.
    printed_tenth: Option<u64>,
}

impl StageBar {
    fn new(first: Progress) -> Self {
        let template = if first.stage == Stage::Training { LOSS_AND_TIME_LEFT } else { TIME_LEFT };
        let bar = styled_bar(first.total, template).with_position(first.done);
        // A continued run starts with steps done, which must not count towards its speed.
        bar.reset_eta();
        Self { bar, stage: first.stage, printed_tenth: None }
    }

    fn show(&mut self, progress: Progress) {
        let Progress { done, total, loss, .. } = progress;
        self.bar.set_position(done);
        if let Some(loss) = loss {
            self.bar.set_message(format!("loss {loss:.3}"));
        }
        let tenth = (done * 10).checked_div(total);
        if tenth != self.printed_tenth
            && let Some(line) = self.line(progress)
        {
            self.printed_tenth = tenth;
            self.bar.suspend(|| note!("{line}"));
        }
        if done >= total {
            self.bar.finish_and_clear();
        }
    }

    /// The line to print for `progress`. A stage with no loss gets lines only if it is large or turns out slow.
    fn line(&self, Progress { stage, done, total, loss, context }: Progress) -> Option<String> {
        /// Scoring this many tokens takes long enough to be shown from its start.
        const MANY_TOKENS: u64 = 1_000_000;
        const LONG_SILENCE: Duration = Duration::from_secs(2);
        if let Some(loss) = loss {
            let width = total.to_string().len();
            return Some(format!("step {done:>width$}/{total}  loss {loss:.3}"));
        }
        let is_large = stage == Stage::Scoring && total * context as u64 >= MANY_TOKENS;
        if done >= total || !(is_large || self.bar.elapsed() > LONG_SILENCE) {
            return None;
        }
        let (verb, items) = match stage {
            Stage::Rehearsing => ("rehearsed", "steps"),
            Stage::Training => ("trained", "steps"),
            Stage::Scoring => ("scored", "examples"),
            Stage::TryingRemedy => ("tried", "steps"),
            Stage::Sampling => ("drew", "samples"),
            Stage::Comparing => ("compared", "steps"),
        };
        Some(format!("{verb} {} of {} {items}", HumanCount(done), HumanCount(total)))
    }
}
