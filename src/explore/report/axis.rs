//! A plot's axis. One type for all kinds keeps plotters' generic code to one copy.

use std::ops::Range;

use plotters::coord::{
    ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter},
    types::RangedCoordf64,
};

use crate::{explore::rounded, text::excerpt};

const TICKS: usize = 8;
/// The share of a fitted axis that is left free at each end.
const MARGIN: f64 = 0.06;

#[derive(Clone)]
pub(super) struct Axis {
    pub title: String,
    pub start: f64,
    pub end: f64,
    is_logarithmic: bool,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    pub fn linear(title: &str, start: f64, end: f64) -> Self {
        let end = if end > start { end } else { start + 1.0 };
        let ticks = RangedCoordf64::from(start..end).key_points(TICKS);
        Self::with_ticks(title, start, end, ticks.into_iter().map(|tick| (tick, label(tick))).collect())
    }

    pub fn with_ticks(title: &str, start: f64, end: f64, ticks: Vec<(f64, String)>) -> Self {
        Self { title: title.into(), start, end, is_logarithmic: false, ticks }
    }

    /// A row for each name, the first at the top. Row n lies at n.
    pub fn rows(names: impl IntoIterator<Item = String>) -> Self {
        let ticks: Vec<_> = names.into_iter().enumerate().map(|(row, name)| (row as f64, name)).collect();
        Self::with_ticks("", ticks.len() as f64 - 0.4, -0.6, ticks)
    }

    /// Just wide enough for `values`.
    pub fn around(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) = extremes(values);
        let margin =
            MARGIN * if most - least > 1e-6 * most.abs() { most - least } else { most.abs().max(1.0) };
        Self::linear(title, least - margin, most + margin)
    }

    /// The same for positive values, and logarithmic if they span a factor of ten.
    pub fn around_ratios(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) = extremes(values.into_iter().filter(|&value| value > 1e-30));
        if most < 10.0 * least {
            return Self::around(title, [least, most]);
        }
        let margin = (most / least).powf(MARGIN);
        let (start, end) = (least / margin, most * margin);
        let steps: &[f64] = if end / start > 2000.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let decades = start.log10().floor() as i32..=end.log10() as i32;
        let ticks = decades.flat_map(|decade| steps.iter().map(move |step| step * 10f64.powi(decade)));
        let ticks = ticks.filter(|tick| (start..=end).contains(tick)).map(|tick| (tick, label(tick)));
        Self { is_logarithmic: true, ..Self::with_ticks(title, start, end, ticks.collect()) }
    }

    /// For the values of a key, with the position of each: by its size if all are numbers, and otherwise in a row.
    pub fn of_values(title: &str, values: &[String]) -> (Self, Vec<f64>) {
        let number = |value: &String| value.parse().ok().filter(|number: &f64| number.abs() < 1e30);
        let (axis, positions) = match values.iter().map(number).collect::<Option<Vec<f64>>>() {
            Some(numbers) if numbers.iter().all(|&number| number > 1e-30) => {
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

/// Absurd values are left out, so that no damaged file makes an endless axis.
fn extremes(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let values = values.into_iter().filter(|value| value.abs() < 1e30).map(|value| (value, value));
    values.reduce(|(least, most), (value, _)| (least.min(value), most.max(value))).unwrap_or((1.0, 1.0))
}

fn label(tick: f64) -> String {
    let plain = |value: f64| format!("{value:.6}").trim_end_matches('0').trim_end_matches('.').to_string();
    match tick {
        1e6.. => plain(tick / 1e6) + "M",
        1e3.. if tick.fract() == 0.0 => rounded(tick),
        _ => plain(tick + 0.0),
    }
}

impl Ranged for Axis {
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

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|(tick, _)| tick == value).map(|(_, label)| label.clone()).unwrap_or_default()
    }
}
