//! A plot's axis. Linear, logarithmic and labelled axes are one type, so that plotters' generic code is compiled
//! only once.

use std::ops::Range;

use plotters::coord::{
    ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter},
    types::RangedCoordf64,
};

use crate::{explore::rounded, text::excerpt};

const TICKS: usize = 8;
/// The share of a fitted axis that is left free at each end.
const MARGIN: f64 = 0.06;
/// A value beyond this, or on a logarithmic axis below its reciprocal, can only come from a damaged file.
const HUGE: f64 = 1e30;
/// Values that differ by less than this share of their size are drawn as equal.
const NEGLIGIBLE_SPREAD: f64 = 1e-6;
/// A logarithmic axis that spans more than this ratio has ticks only at the powers of ten.
const MOST_RATIO_WITH_FINE_TICKS: f64 = 2000.0;
/// On an axis of named rows, the space above the first row and below the last, in rows.
const ROW_MARGIN: f64 = 0.6;

#[derive(Clone)]
pub(super) struct PlotAxis {
    pub title: String,
    pub start: f64,
    pub end: f64,
    is_logarithmic: bool,
    ticks: Vec<(f64, String)>,
}

impl PlotAxis {
    pub fn linear(title: &str, start: f64, end: f64) -> Self {
        let end = if end > start { end } else { start + 1.0 };
        let ticks = RangedCoordf64::from(start..end).key_points(TICKS);
        Self::with_ticks(title, start, end, ticks.into_iter().map(|tick| (tick, label(tick))).collect())
    }

    pub fn with_ticks(title: &str, start: f64, end: f64, ticks: Vec<(f64, String)>) -> Self {
        Self { title: title.into(), start, end, is_logarithmic: false, ticks }
    }

    /// A vertical axis with a row for each name, the first at the top. Row n has the coordinate n.
    pub fn rows(names: impl IntoIterator<Item = String>) -> Self {
        let ticks: Vec<_> = names.into_iter().enumerate().map(|(row, name)| (row as f64, name)).collect();
        Self::with_ticks("", ticks.len() as f64 - 1.0 + ROW_MARGIN, -ROW_MARGIN, ticks)
    }

    /// A linear axis that holds all of `values`, with a margin at each end.
    pub fn around(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) = extremes(values);
        let margin = MARGIN
            * if most - least > NEGLIGIBLE_SPREAD * most.abs() { most - least } else { most.abs().max(1.0) };
        Self::linear(title, least - margin, most + margin)
    }

    /// An axis that holds the positive ones of `values`. It is logarithmic if they span a factor of ten or more.
    pub fn around_ratios(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) = extremes(values.into_iter().filter(|&value| value > 1.0 / HUGE));
        if most < 10.0 * least {
            return Self::around(title, [least, most]);
        }
        let margin = (most / least).powf(MARGIN);
        let start = least / margin;
        let end = most * margin;
        let steps: &[f64] = if end / start > MOST_RATIO_WITH_FINE_TICKS { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let decades = start.log10().floor() as i32..=end.log10() as i32;
        let ticks = decades.flat_map(|decade| steps.iter().map(move |step| step * 10f64.powi(decade)));
        let ticks = ticks.filter(|tick| (start..=end).contains(tick)).map(|tick| (tick, label(tick)));
        Self { is_logarithmic: true, ..Self::with_ticks(title, start, end, ticks.collect()) }
    }

    /// An axis for the values of a config's key, and each value's coordinate. Numbers lie at their own value. If
    /// any value is not a number, all are evenly spaced.
    pub fn of_values(title: &str, values: &[String]) -> (Self, Vec<f64>) {
        let number = |value: &String| value.parse().ok().filter(|number: &f64| number.abs() < HUGE);
        let (axis, positions) = match values.iter().map(number).collect::<Option<Vec<f64>>>() {
            Some(numbers) if numbers.iter().all(|&number| number > 1.0 / HUGE) => {
                (Self::around_ratios(title, numbers.clone()), numbers)
            }
            Some(numbers) => (Self::around(title, numbers.clone()), numbers),
            None => (
                Self::linear(title, -0.5, values.len() as f64 - 0.5),
                (0..values.len()).map(|place| place as f64).collect(),
            ),
        };
        let ticks = positions.iter().copied().zip(values.iter().map(|value| excerpt(value)));
        (if values.len() <= 2 * TICKS { Self { ticks: ticks.collect(), ..axis } } else { axis }, positions)
    }

    pub fn longest_label(&self) -> usize {
        self.ticks.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0)
    }
}

/// The least and the greatest value. Huge ones are left out, so that a damaged file cannot ask for endless ticks.
fn extremes(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let values = values.into_iter().filter(|value| value.abs() < HUGE).map(|value| (value, value));
    values.reduce(|(least, most), (value, _)| (least.min(value), most.max(value))).unwrap_or((1.0, 1.0))
}

fn label(tick: f64) -> String {
    let plain = |value: f64| format!("{value:.6}").trim_end_matches('0').trim_end_matches('.').to_string();
    match tick {
        1e6.. => plain(tick / 1e6) + "M",
        1e3.. if tick.fract() == 0.0 => rounded(tick),
        // Adding zero turns -0 into 0.
        _ => plain(tick + 0.0),
    }
}

impl Ranged for PlotAxis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let [value, start, end] =
            [*value, self.start, self.end].map(|x| if self.is_logarithmic { x.ln() } else { x });
        first + (((value - start) / (end - start)).clamp(0.0, 1.0) * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks.iter().map(|&(tick, _)| tick).filter(|_| !hint.weight().allow_light_points()).collect()
    }

    fn range(&self) -> Range<f64> {
        self.start..self.end
    }
}

impl ValueFormatter<f64> for PlotAxis {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|(tick, _)| tick == value).map(|(_, label)| label.clone()).unwrap_or_default()
    }
}
