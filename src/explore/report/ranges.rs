//! A run's tensors: how much of its fixed-point format's range each used, and when it first saturated.

use anyhow::Result;
use indicatif::HumanCount;

use super::{
    axis::PlotAxis,
    family,
    page::{Page, row},
    plot::{BLUE, Dot, PALE_BLUE, Plot, RED, SeriesShape},
};
use crate::{
    explore::rounded,
    train::{Record, TensorRange},
};

pub(super) fn describe(page: &mut Page, record: &Record) -> Result<()> {
    let mut families: Vec<TensorRange> = Vec::new();
    for range in &record.ranges {
        let name = family(&range.name);
        match families.iter_mut().find(|known| known.name == name && known.format == range.format) {
            Some(known) => {
                known.largest = known.largest.max(range.largest);
                known.saturations = known.saturations.saturating_add(range.saturations);
                known.first_saturated = known.first_saturated.into_iter().chain(range.first_saturated).min();
            }
            None => families.push(TensorRange { name, ..*range }),
        }
    }
    // The base-2 logarithms of a format's smallest positive value and of its limit.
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
    let x = PlotAxis::with_ticks("magnitude", f64::from(least - 1), f64::from(most + 1), ticks.collect());

    let rows = || families.iter().enumerate();
    let bars = rows().map(|(row, range)| (row, span(range)[0].into(), span(range)[1].into()));
    let dots = |has_saturated: bool| {
        let chosen =
            rows().filter(|(_, range)| range.largest > 0.0 && (range.saturations > 0) == has_saturated);
        let dot = |(row, range): (usize, &TensorRange)| Dot {
            at: (range.largest.log2(), row as f64),
            hint: format!(
                "{}: {}, with {} saturations",
                range.name,
                rounded(range.largest),
                range.saturations
            ),
            ..Dot::default()
        };
        SeriesShape::Dots(chosen.map(dot).collect())
    };
    let mut plot =
        Plot::of_rows(x, rows().map(|(_, range)| format!("{}  {}", range.name, range.format)).collect());
    plot.add("what the format holds", PALE_BLUE, SeriesShape::Bars(bars.collect()))
        .add("largest value", BLUE, dots(false))
        .add("largest value, saturated during the run", RED, dots(true));
    page.section(
        "Ranges",
        "Each bar runs from a format's smallest step to its limit. A dot far from the right end leaves bits unused. \
         Values are from a few steps on the trained weights; * stands for every layer or head.",
    );
    page.plot("ranges", &plot)?;
    let cells = |range: &TensorRange| {
        row![
            range.name,
            range.format,
            rounded(range.largest),
            HumanCount(range.saturations),
            range.first_saturated.map_or(String::new(), |step| HumanCount(step).to_string())
        ]
    };
    let header = row!["tensor", "format", "largest", "saturations", "first, by step"];
    page.table(Some("Every tensor"), [header].into_iter().chain(record.ranges.iter().map(cells)).collect());
    describe_onsets(page, record, families)
}

fn describe_onsets(page: &mut Page, record: &Record, families: Vec<TensorRange>) -> Result<()> {
    let mut begun = Vec::from_iter(families.iter().filter_map(|range| Some((range.first_saturated?, range))));
    if begun.is_empty() {
        return Ok(());
    }
    begun.sort_by_key(|&(step, _)| step);
    let end = record.summary.first_step.saturating_add(record.summary.steps) as f64;
    let names = begun.iter().map(|(_, range)| format!("{}  ({})", range.name, HumanCount(range.saturations)));
    let mut plot = Plot::of_rows(PlotAxis::linear("step", 0.0, end), names.collect());
    let bars = begun.iter().enumerate().map(|(row, &(step, _))| (row, step as f64 - 1.0, end));
    plot.add("from its first saturation on", RED, SeriesShape::Bars(bars.collect()));
    page.section(
        "When each tensor first saturated",
        "To within a row of the log, with the count over the whole run in brackets. A few do no harm.",
    );
    page.plot("saturation", &plot)
}
