//! A run's page: its loss, samples, cycles and number ranges.

use std::path::Path;

use anyhow::Result;
use indicatif::HumanCount;

use super::{
    axis::Axis,
    family,
    page::{Page, percent, row},
    plot::{BLUE, Dot, GREY, ORANGE, PALE_BLUE, Plot, RED, Shape},
    profile,
};
use crate::{
    config::Config,
    explore::rounded,
    sim::ProfileRow,
    train::{EngineKind, LogRow, Record, Summary, TensorRange},
};

pub(super) fn describe(page: &mut Page, folder: &Path) -> Result<()> {
    let (record, log) = (Record::read(folder)?, LogRow::read(folder)?);
    let (summary, config) = (&record.summary, Config::parse(&record.config, Record::FILE_NAME, &[])?);
    page.title(format!("Training on {}", record.data));
    page.facts(facts(summary));
    summary.warnings.iter().for_each(|warning| page.warning(warning));

    page.section("Loss", "Mean nats for each target. Training examples are scored before their own update.");
    page.plot("loss", &loss_plot(&log, summary, &config))?;
    page.section("Samples", "From the trained weights.");
    page.samples(&record.samples);
    if folder.join(ProfileRow::FILE_NAME).exists() {
        profile::describe(page, &ProfileRow::read(folder)?, &config, summary)?;
    } else {
        page.section(
            "Cycles",
            "No chip ran. Train with --engine rtl to get the cycle profile and the roofline.",
        );
    }
    describe_ranges(page, &record)?;
    page.section("Config", &format!("As tapegrad {} resolved it.", record.tapegrad_version));
    page.listing("Every key", &record.config);
    Ok(())
}

fn facts(summary: &Summary) -> Vec<(&'static str, String)> {
    let mut facts = vec![
        ("Held-out loss", summary.heldout_loss.map_or("overflowed".into(), |loss| format!("{loss:.4}"))),
        ("Verdict", summary.verdict.to_string()),
        ("Weights", HumanCount(summary.parameters).to_string()),
        ("Steps (tokens)", format!("{} ({})", HumanCount(summary.steps), HumanCount(summary.tokens))),
        ("Engine", summary.engine.to_string()),
    ];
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
        facts.push(("Saturations", HumanCount(summary.saturations).to_string()));
    }
    facts
}

fn loss_plot(log: &[LogRow], summary: &Summary, config: &Config) -> Plot {
    let log: Vec<_> = log.iter().filter(|row| row.loss.is_finite()).cloned().collect();
    let raw: Vec<_> = log.iter().map(|row| (row.step as f64, row.loss)).collect();
    let reach = (log.len() / 40).min(100);
    let mean_around = |index: usize| {
        // The window narrows at the start, where the loss falls fast.
        let near = &log[index - reach.min(index)..log.len().min(index + reach.min(index) + 1)];
        (raw[index].0, LogRow::mean_loss(near))
    };
    let smooth: Vec<_> = (0..log.len()).map(mean_around).collect();
    let end = summary.first_step.saturating_add(summary.steps) as f64;
    let guessing = (config.model.vocab.unwrap_or(1) as f64).ln();
    let on_the_way = log
        .iter()
        .filter_map(|row| Some((row.step as f64, row.heldout_loss.filter(|loss| loss.is_finite())?)));
    let scores: Vec<_> = on_the_way.chain(summary.heldout_loss.map(|loss| (end, loss))).collect();
    let losses = raw.iter().chain(&scores).map(|&(_, loss)| loss).chain([guessing]);
    let heldout = |&at: &(f64, f64)| Dot { at, label: String::new(), hint: format!("{:.4}", at.1) };

    let mut plot = Plot::new(Axis::linear("step", 0.0, end), Axis::around("loss", losses));
    plot.add("training", PALE_BLUE, Shape::Line(raw, 1))
        .add("smoothed", BLUE, Shape::Line(smooth, 2))
        .add(format!("guessing: {guessing:.3}"), GREY, Shape::Line(vec![(0.0, guessing), (end, guessing)], 1))
        .add(
            format!("held out: {:.3}", summary.heldout_loss.unwrap_or(0.0)),
            ORANGE,
            Shape::Dots(scores.iter().map(heldout).collect()),
        );
    plot
}

fn describe_ranges(page: &mut Page, record: &Record) -> Result<()> {
    let mut families: Vec<TensorRange> = Vec::new();
    for range in &record.ranges {
        let name = family(&range.name);
        match families.iter_mut().find(|known| known.name == name && known.format == range.format) {
            Some(known) => {
                known.largest = known.largest.max(range.largest);
                known.saturations = known.saturations.saturating_add(range.saturations);
            }
            None => families.push(TensorRange { name, ..*range }),
        }
    }
    // In powers of two: a format's unit, and its limit.
    let span = |range: &TensorRange| [-range.format.fraction, range.format.integer() - 1];
    let powers = families
        .iter()
        .flat_map(|range| span(range).into_iter().chain([range.largest.max(1.0).log2() as i32]));
    let (least, most) = powers.fold((0, 0), |(least, most), power| (least.min(power), most.max(power)));
    let ticks = (least..=most).filter(|power| power % 4 == 0).map(|power| match power {
        0..=30 => (power.into(), HumanCount(1 << power).to_string()),
        -30..0 => (power.into(), format!("1/{}", HumanCount(1 << -power))),
        _ => (power.into(), format!("2^{power}")),
    });
    let x = Axis::with_ticks("magnitude", f64::from(least - 1), f64::from(most + 1), ticks.collect());

    let rows = || families.iter().enumerate();
    let bars = rows().map(|(row, range)| (row, span(range)[0].into(), span(range)[1].into()));
    let dots = |has_saturated: bool| {
        let chosen =
            rows().filter(|(_, range)| range.largest > 0.0 && (range.saturations > 0) == has_saturated);
        let dot = |(row, range): (usize, &TensorRange)| Dot {
            at: (range.largest.log2(), row as f64),
            label: String::new(),
            hint: format!(
                "{}: {}, with {} saturations",
                range.name,
                rounded(range.largest),
                range.saturations
            ),
        };
        Shape::Dots(chosen.map(dot).collect())
    };
    let mut plot =
        Plot::of_rows(x, rows().map(|(_, range)| format!("{}  {}", range.name, range.format)).collect());
    plot.add("what the format holds", PALE_BLUE, Shape::Bars(bars.collect()))
        .add("largest value", BLUE, dots(false))
        .add("largest value, saturated during the run", RED, dots(true));
    page.section(
        "Ranges",
        "Each bar runs from a format's smallest step to its limit. A dot far from the right end leaves bits unused. \
         Values are from a few steps on the trained weights; * stands for every layer or head.",
    );
    page.plot("ranges", &plot)?;
    let cells = |range: &TensorRange| {
        row![range.name, range.format, rounded(range.largest), HumanCount(range.saturations)]
    };
    let header = row!["tensor", "format", "largest", "saturations"];
    page.table(Some("Every tensor"), [header].into_iter().chain(record.ranges.iter().map(cells)).collect());
    Ok(())
}
