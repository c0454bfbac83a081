//! Loss over time, for one run or for several side by side.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    axis::PlotAxis,
    page::{Page, row},
    plot::{BLUE, Dot, GREY, ORANGE, PALE_BLUE, PALETTE, Plot, Position, SeriesShape},
};
use crate::{
    config::Config,
    error::refuse,
    text::excerpt,
    train::{LogRow, Record},
};

pub(super) struct RecordedRun {
    name: String,
    pub record: Record,
    /// The rows of the run's log whose loss is finite.
    log: Vec<LogRow>,
}

impl RecordedRun {
    pub fn read(folder: &Path) -> Result<Self> {
        let record = Record::read(folder)?;
        let mut log = LogRow::read(folder)?;
        log.retain(|row| row.loss.is_finite());
        Ok(Self { name: excerpt(&folder.to_string_lossy()), record, log })
    }

    fn end(&self) -> f64 {
        self.record.summary.first_step.saturating_add(self.record.summary.steps) as f64
    }

    /// The training loss as a moving average, whose window is about a twentieth of the log.
    fn smoothed(&self) -> Vec<Position> {
        /// For every this many rows in the log, the window reaches one row further to each side, up to `MOST_REACH`
        /// rows.
        const ROWS_PER_REACH: usize = 40;
        const MOST_REACH: usize = 100;
        let log = &self.log;
        let reach = (self.log.len() / ROWS_PER_REACH).min(MOST_REACH);
        let mean_around = |index: usize| {
            // The window narrows at the start, where the loss falls fast.
            let near = &log[index - reach.min(index)..log.len().min(index + reach.min(index) + 1)];
            (log[index].step as f64, LogRow::mean_loss(near))
        };
        (0..log.len()).map(mean_around).collect()
    }

    /// Each held-out loss that the run measured, at its step.
    fn scores(&self) -> Vec<Dot> {
        let earlier = self.log.iter().filter(|row| (row.step as f64) < self.end());
        let scores = earlier
            .map(|row| (row.step as f64, row.heldout_loss))
            .chain([(self.end(), self.record.summary.heldout_loss)]);
        let scores = scores.filter_map(|(step, loss)| Some((step, loss.filter(|loss| loss.is_finite())?)));
        scores.map(|at| Dot { at, hint: format!("{:.4}", at.1), ..Dot::default() }).collect()
    }
}

pub(super) fn training_plot(run: &RecordedRun, config: &Config) -> Plot {
    let raw = Vec::from_iter(run.log.iter().map(|row| (row.step as f64, row.loss)));
    let guessing = config.model.guessing_loss();
    let scores = run.scores();
    let losses = raw.iter().chain(scores.iter().map(|dot| &dot.at)).map(|&(_, loss)| loss).chain([guessing]);
    let mut plot = Plot::new(PlotAxis::linear("step", 0.0, run.end()), PlotAxis::around("loss", losses));
    plot.add("training", PALE_BLUE, SeriesShape::Line(raw, 1))
        .add("smoothed", BLUE, SeriesShape::Line(run.smoothed(), 2))
        .add(
            format!("guessing: {guessing:.3}"),
            GREY,
            SeriesShape::Line(vec![(0.0, guessing), (run.end(), guessing)], 1),
        )
        .add(
            format!("held out: {:.3}", run.record.summary.heldout_loss.unwrap_or(0.0)),
            ORANGE,
            SeriesShape::Dots(scores),
        );
    plot
}

/// A plot with one series for each run. `positions` gives the points that the axes must hold, and `shape` draws
/// them.
fn side_by_side(
    runs: &[RecordedRun],
    title: &str,
    positions: fn(&RecordedRun) -> Vec<Position>,
    shape: fn(&RecordedRun) -> SeriesShape,
) -> Plot {
    let x = PlotAxis::linear("step", 0.0, runs.iter().map(RecordedRun::end).fold(0.0, f64::max));
    let mut plot =
        Plot::new(x, PlotAxis::around(title, runs.iter().flat_map(positions).map(|(_, loss)| loss)));
    for (run, colour) in runs.iter().zip(PALETTE) {
        plot.add(if runs.len() > 1 { &run.name } else { "" }, colour, shape(run));
    }
    plot
}

pub(super) fn describe_heldout(page: &mut Page, runs: &[RecordedRun]) -> Result<()> {
    if runs.iter().all(|run| run.scores().len() <= 1) {
        page.section(
            "Held-out loss over time",
            "It was scored at the end alone. Set train.eval_every to get a curve.",
        );
        return Ok(());
    }
    page.section("Held-out loss over time", "Every train.eval_every steps, and at the end.");
    let positions = |run: &RecordedRun| run.scores().iter().map(|dot| dot.at).collect();
    page.plot(
        "heldout",
        &side_by_side(runs, "held-out loss, nats", positions, |run| SeriesShape::Curve(run.scores())),
    )
}

/// Fills in the page that compares several runs.
pub(super) fn compare(page: &mut Page, folders: &[PathBuf]) -> Result<()> {
    if folders.len() > PALETTE.len() {
        refuse!("a plot can tell {} runs apart: give fewer folders, or use `sweep`", PALETTE.len());
    }
    if let Some(folder) = folders.iter().find(|folder| !folder.join(Record::FILE_NAME).exists()) {
        refuse!("{} has no {}: several folders must all be of `train`", folder.display(), Record::FILE_NAME);
    }
    let runs = folders.iter().map(|folder| RecordedRun::read(folder)).collect::<Result<Vec<_>>>()?;
    page.title(format!("{} runs", runs.len()));
    if runs.iter().any(|run| run.record.data != runs[0].record.data) {
        page.warning("These runs had different data, so their losses do not compare.");
    }
    // The lines of this run's config that some other run's config lacks.
    let differences = |run: &RecordedRun| {
        let is_own =
            |line: &&str| runs.iter().any(|other| !other.record.config.lines().any(|known| known == *line));
        excerpt(&Vec::from_iter(run.record.config.lines().filter(is_own)).join(", "))
    };
    let cells = |run: &RecordedRun| {
        let summary = &run.record.summary;
        let loss = summary.heldout_loss.map_or(String::new(), |loss| format!("{loss:.4}"));
        row![run.name, summary.engine, loss, summary.verdict, differences(run)]
    };
    let header = row!["run", "engine", "held-out loss", "verdict", "differs in"];
    page.table(None, [header].into_iter().chain(runs.iter().map(cells)).collect());
    page.section("Training loss", "Mean nats for each target, smoothed.");
    page.plot(
        "loss",
        &side_by_side(&runs, "loss", RecordedRun::smoothed, |run| SeriesShape::Line(run.smoothed(), 2)),
    )?;
    describe_heldout(page, &runs)
}
