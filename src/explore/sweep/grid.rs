//! The points of a sweep, and how shards share them.

use std::{fmt, str::FromStr};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{config::key_of, error::refuse, text::excerpt};

const MOST_POINTS: usize = 10_000;
const MOST_TRAININGS: usize = 100_000;

/// A key, and the values to try.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    pub key: String,
    pub values: Vec<String>,
}

impl Axis {
    /// From `table.key=a,b,c`. A comma between double quotes belongs to its value.
    fn parse(text: &str) -> Result<Self> {
        let Some((_, list)) = text.split_once('=') else {
            refuse!("`{}`: write --vary table.key=a,b,c, such as model.width=8,16,32", excerpt(text));
        };
        let mut is_quoted = false;
        let is_separator = |symbol| {
            is_quoted ^= symbol == '"';
            symbol == ',' && !is_quoted
        };
        let values: Vec<String> = list.split(is_separator).map(|value| value.trim().into()).collect();
        if values.iter().any(String::is_empty) {
            refuse!("`{}` has an empty value: give values with one comma between them", excerpt(text));
        }
        if let Some(value) = repeated(values.iter()) {
            refuse!("`{}` has {} twice: remove one", excerpt(text), excerpt(value));
        }
        Ok(Self { key: key_of(text), values })
    }

    fn changes_training(&self) -> bool {
        !["hardware.", "tapeout."].iter().any(|table| self.key.starts_with(table))
    }
}

fn repeated<'a>(mut texts: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = std::collections::BTreeSet::new();
    texts.find(|text| !seen.insert(*text))
}

/// Every combination of the axes' values. Points count from 0, and the last axis changes fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub axes: Vec<Axis>,
    /// Each point trains this many times, with seeds from its `train.seed` on.
    pub seeds: u64,
}

impl Grid {
    pub fn new(vary: &[String], seeds: u64) -> Result<Self> {
        let axes = vary.iter().map(|text| Axis::parse(text)).collect::<Result<Vec<_>>>()?;
        if let Some(key) = repeated(axes.iter().map(|axis| &axis.key)) {
            refuse!("{} is varied twice: give all of its values in one --vary", excerpt(key));
        }
        let grid = Self { axes, seeds };
        if !grid.is_within_limits() {
            refuse!(
                "this sweep has {} points and {seeds} seeds for each. The limits are {MOST_POINTS} points and \
                 {MOST_TRAININGS} trainings: vary fewer keys at once, or try fewer values",
                grid.size()
            );
        }
        Ok(grid)
    }

    pub(super) fn is_within_limits(&self) -> bool {
        (1..=MOST_POINTS).contains(&self.size())
            && self.size().saturating_mul(self.seeds as usize) <= MOST_TRAININGS
    }

    pub fn size(&self) -> usize {
        self.axes.iter().fold(1, |size, axis| size.saturating_mul(axis.values.len()))
    }

    /// Each axis, with the position of the point's value in it.
    fn choices(&self, point: usize) -> impl Iterator<Item = (&Axis, usize)> {
        self.axes.iter().scan(self.size(), move |stride, axis| {
            *stride /= axis.values.len();
            Some((axis, point / *stride % axis.values.len()))
        })
    }

    pub fn values(&self, point: usize) -> Vec<String> {
        self.choices(point).map(|(axis, choice)| axis.values[choice].clone()).collect()
    }

    /// As `--set` takes them.
    pub fn settings(&self, point: usize) -> Vec<String> {
        self.choices(point).map(|(axis, choice)| format!("{}={}", axis.key, axis.values[choice])).collect()
    }

    /// A number that is the same for the points that share their training.
    pub(super) fn training(&self, point: usize) -> usize {
        let choices = self.choices(point).filter(|(axis, _)| axis.changes_training());
        choices.fold(0, |number, (axis, choice)| number * axis.values.len() + choice)
    }
}

/// Part `number` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub number: usize,
    pub count: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { number: 1, count: 1 };

    pub(super) fn takes(self, task: usize) -> bool {
        task % self.count + 1 == self.number
    }
}

impl FromStr for Shard {
    type Err = String;

    /// 0/N is N/N, so that an array of jobs may count from 0 or from 1.
    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/').map(|(number, count)| (number.parse(), count.parse())) {
            Some((Ok(number), Ok(count @ 1..=MOST_POINTS))) if number <= count => {
                Ok(Self { number: if number == 0 { count } else { number }, count })
            }
            _ => Err(format!("write I/N, such as 2/8, with I at most N and N from 1 to {MOST_POINTS}")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.number, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_that_differ_in_hardware_alone_share_a_training() {
        let vary = ["hardware.multipliers=1,2", "tapeout.title=\"a, b\"", "model.width=8, 16,32"];
        let grid = Grid::new(&vary.map(String::from), 1).unwrap();
        assert_eq!(grid.values(4), ["2", "\"a, b\"", "16"]);
        assert_eq!(Vec::from_iter((0..grid.size()).map(|point| grid.training(point))), [0, 1, 2, 0, 1, 2]);
    }
}
