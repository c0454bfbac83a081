//! Loss over time, for one run or for several side by side.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    axis::Axis,
    page::{Page, row},
    plot::{BLUE, Dot, GREY, ORANGE, PALE_BLUE, PALETTE, Plot, Position, Shape},
};
use crate::{
    config::Config,
    error::refuse,
    text::excerpt,
    train::{LogRow, Record},
};

pub(super) struct Run {
    name: String,
    pub record: Record,
    /// The rows whose loss is finite.
    log: Vec<LogRow>,
}

impl Run {
    pub fn read(folder: &Path) -> Result<Self> {
        let (record, mut log) = (Record::read(folder)?, LogRow::read(folder)?);
        log.retain(|row| row.loss.is_finite());
        Ok(Self { name: excerpt(&folder.to_string_lossy()), record, log })
    }

    fn end(&self) -> f64 {
        self.record.summary.first_step.saturating_add(self.record.summary.steps) as f64
    }

    fn smoothed(&self) -> Vec<Position> {
        let (log, reach) = (&self.log, (self.log.len() / 40).min(100));
        let mean_around = |index: usize| {
            // The window narrows at the start, where the loss falls fast.
            let near = &log[index - reach.min(index)..log.len().min(index + reach.min(index) + 1)];
            (log[index].step as f64, LogRow::mean_loss(near))
        };
        (0..log.len()).map(mean_around).collect()
    }

    fn scores(&self) -> Vec<Dot> {
        let earlier = self.log.iter().filter(|row| (row.step as f64) < self.end());
        let scores = earlier
            .map(|row| (row.step as f64, row.heldout_loss))
            .chain([(self.end(), self.record.summary.heldout_loss)]);
        let scores = scores.filter_map(|(step, loss)| Some((step, loss.filter(|loss| loss.is_finite())?)));
        scores.map(|at| Dot { at, hint: format!("{:.4}", at.1), ..Dot::default() }).collect()
    }
}

pub(super) fn training_plot(run: &Run, config: &Config) -> Plot {
    let raw = Vec::from_iter(run.log.iter().map(|row| (row.step as f64, row.loss)));
    let (guessing, scores) = ((config.model.vocab.unwrap_or(1) as f64).ln(), run.scores());
    let losses = raw.iter().chain(scores.iter().map(|dot| &dot.at)).map(|&(_, loss)| loss).chain([guessing]);
    let mut plot = Plot::new(Axis::linear("step", 0.0, run.end()), Axis::around("loss", losses));
    plot.add("training", PALE_BLUE, Shape::Line(raw, 1))
        .add("smoothed", BLUE, Shape::Line(run.smoothed(), 2))
        .add(
            format!("guessing: {guessing:.3}"),
            GREY,
            Shape::Line(vec![(0.0, guessing), (run.end(), guessing)], 1),
        )
        .add(
            format!("held out: {:.3}", run.record.summary.heldout_loss.unwrap_or(0.0)),
            ORANGE,
            Shape::Dots(scores),
        );
    plot
}

/// A series for each run, on axes that hold all that `positions` gives.
fn side_by_side(
    runs: &[Run],
    title: &str,
    positions: fn(&Run) -> Vec<Position>,
    shape: fn(&Run) -> Shape,
) -> Plot {
    let x = Axis::linear("step", 0.0, runs.iter().map(Run::end).fold(0.0, f64::max));
    let mut plot = Plot::new(x, Axis::around(title, runs.iter().flat_map(positions).map(|(_, loss)| loss)));
    for (run, colour) in runs.iter().zip(PALETTE) {
        plot.add(if runs.len() > 1 { &run.name } else { "" }, colour, shape(run));
    }
    plot
}

pub(super) fn describe_heldout(page: &mut Page, runs: &[Run]) -> Result<()> {
    if runs.iter().all(|run| run.scores().len() <= 1) {
        page.section(
            "Held-out loss over time",
            "It was scored at the end alone. Set train.eval_every to get a curve.",
        );
        return Ok(());
    }
    page.section("Held-out loss over time", "Every train.eval_every steps, and at the end.");
    let positions = |run: &Run| run.scores().iter().map(|dot| dot.at).collect();
    page.plot(
        "heldout",
        &side_by_side(runs, "held-out loss, nats", positions, |run| Shape::Curve(run.scores())),
    )
}

/// The page of several runs.
pub(super) fn compare(page: &mut Page, folders: &[PathBuf]) -> Result<()> {
    if folders.len() > PALETTE.len() {
        refuse!("a plot can tell {} runs apart: give fewer folders, or use `sweep`", PALETTE.len());
    }
    if let Some(folder) = folders.iter().find(|folder| !folder.join(Record::FILE_NAME).exists()) {
        refuse!("{} has no {}: several folders must all be of `train`", folder.display(), Record::FILE_NAME);
    }
    let runs = folders.iter().map(|folder| Run::read(folder)).collect::<Result<Vec<_>>>()?;
    page.title(format!("{} runs", runs.len()));
    if runs.iter().any(|run| run.record.data != runs[0].record.data) {
        page.warning("These runs had different data, so their losses do not compare.");
    }
    // The lines of a config that another run's lacks.
    let differences = |run: &Run| {
        let is_own =
            |line: &&str| runs.iter().any(|other| !other.record.config.lines().any(|known| known == *line));
        excerpt(&Vec::from_iter(run.record.config.lines().filter(is_own)).join(", "))
    };
    let cells = |run: &Run| {
        let summary = &run.record.summary;
        let loss = summary.heldout_loss.map_or(String::new(), |loss| format!("{loss:.4}"));
        row![run.name, summary.engine, loss, summary.verdict, differences(run)]
    };
    let header = row!["run", "engine", "held-out loss", "verdict", "differs in"];
    page.table(None, [header].into_iter().chain(runs.iter().map(cells)).collect());
    page.section("Training loss", "Mean nats for each target, smoothed.");
    page.plot("loss", &side_by_side(&runs, "loss", Run::smoothed, |run| Shape::Line(run.smoothed(), 2)))?;
    describe_heldout(page, &runs)
}
