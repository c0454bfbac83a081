//! The report's page for a training run: its loss, samples, cycles and number ranges.

use std::path::Path;

use anyhow::Result;
use indicatif::HumanCount;

use super::{
    confusion,
    losses::{self, RecordedRun},
    page::{Page, percent},
    profile, ranges,
};
use crate::{
    config::{Config, Task},
    explore::rounded,
    sim::ProfileRow,
    text::significant,
    train::{EngineKind, Record, Summary},
};

pub(super) fn describe(page: &mut Page, folder: &Path) -> Result<()> {
    let run @ RecordedRun { record, .. } = &RecordedRun::read(folder)?;
    let summary = &record.summary;
    let config = Config::parse(&record.config, Record::FILE_NAME, &[])?;
    page.title(format!("Training on {}", record.data));
    page.facts(facts(summary, &config));
    summary.warnings.iter().for_each(|warning| page.warning(warning));

    let unit = match config.model.task {
        Some(Task::Regress) => "The mean squared error, as a share of the labels' variance",
        _ => "Mean nats for each target",
    };
    page.section("Loss", &format!("{unit}. Training examples are scored before their own update."));
    page.plot("loss", &losses::training_plot(run, &config))?;
    losses::describe_heldout(page, std::slice::from_ref(run))?;
    if let Some(confusion) = &record.confusion {
        confusion::describe(page, confusion);
    }
    if !record.samples.is_empty() {
        page.section("Samples", "From the trained weights.");
        page.samples(&record.samples);
    }
    if folder.join(ProfileRow::FILE_NAME).exists() {
        profile::describe(page, &ProfileRow::read(folder)?, &config, summary)?;
    } else {
        page.section(
            "Cycles",
            "No chip ran. Train with --engine rtl to get the cycle profile and the roofline.",
        );
    }
    if config.numerics.is_fixed() {
        ranges::describe(page, record)?;
    }
    page.section("Config", &format!("As tapegrad {} resolved it.", record.tapegrad_version));
    page.listing("Every key", &record.config);
    Ok(())
}

fn facts(summary: &Summary, config: &Config) -> Vec<(&'static str, String)> {
    let mut facts = vec![
        ("Held-out loss", summary.heldout_loss.map_or("overflowed".into(), |loss| format!("{loss:.4}"))),
        ("Verdict", summary.verdict.to_string()),
        ("Weights", HumanCount(summary.parameters).to_string()),
        ("Steps (tokens)", format!("{} ({})", HumanCount(summary.steps), HumanCount(summary.tokens))),
        ("Engine", summary.engine.to_string()),
    ];
    let accuracy = summary.heldout_accuracy.map(|accuracy| ("Held-out accuracy", percent(accuracy)));
    let error = summary.heldout_rmse.map(|error| ("Held-out error (RMSE)", significant(error)));
    facts.splice(0..0, accuracy.into_iter().chain(error));
    if let (Some(cycles), Some(multipliers), Some(utilization)) =
        (summary.cycles, summary.multipliers, summary.utilization)
    {
        facts.push(("Cycles a token", rounded(cycles as f64 / summary.tokens as f64)));
        facts.push(("Multipliers", format!("{multipliers}, {} busy", percent(utilization))));
    }
    facts.extend(summary.bit_exact.map(|is_exact| {
        ("Against the golden model", if is_exact { "bit-exact" } else { "different" }.into())
    }));
    if summary.engine != EngineKind::Float {
        facts.push(("Number format", config.numerics.format.to_string()));
        facts.push(("Saturations", HumanCount(summary.saturations).to_string()));
    }
    facts
}
