//! The configs that a sweep tries, which are its points, and how they are split into shards that run separately.

use std::{fmt, str::FromStr};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{config::key_of, error::refuse, text::excerpt};

const MOST_POINTS: usize = 10_000;
const MOST_TRAININGS: usize = 100_000;

/// A key of the config, and the values to try.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GridAxis {
    pub key: String,
    pub values: Vec<String>,
    /// Whether this axis is tied to the one before it, so that both take their nth values together, as `--with` asks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_tied: bool,
}

impl GridAxis {
    /// Parses `table.key=a,b,c`. A comma between double quotes belongs to its value.
    fn parse(text: &str, is_tied: bool) -> Result<Self> {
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
        Ok(Self { key: key_of(text), values, is_tied })
    }

    /// The key without its TOML table.
    pub fn short_key(&self) -> &str {
        self.key.split_once('.').map_or(&self.key, |(_, key)| key)
    }

    fn changes_training(&self) -> bool {
        !["hardware.", "tapeout."].iter().any(|table| self.key.starts_with(table))
    }
}

fn repeated<T: Ord + Clone>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = std::collections::BTreeSet::new();
    items.find(|item| !seen.insert(item.clone()))
}

/// Every combination of the values of the axes that are not tied. Points count from 0, and the last axis
/// changes fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub axes: Vec<GridAxis>,
    /// Each point trains this many times, with seeds from its `train.seed` on.
    pub seeds: u64,
}

impl Grid {
    /// The keys in each of `groups` vary together.
    pub fn new(groups: &[Vec<String>], seeds: u64) -> Result<Self> {
        let texts = groups.iter().flat_map(|group| group.iter().enumerate());
        let axes = texts.map(|(place, text)| GridAxis::parse(text, place > 0)).collect::<Result<Vec<_>>>()?;
        if let Some(key) = repeated(axes.iter().map(|axis| &axis.key)) {
            refuse!("{} is varied twice: give all of its values in one --vary", excerpt(key));
        }
        let grid = Self { axes, seeds };
        for group in grid.groups() {
            let key = excerpt(&group[0].key);
            let values = &group[0].values;
            if let Some(other) = group.iter().find(|other| other.values.len() != values.len()) {
                refuse!(
                    "{key} has {} values, and {} has {}: give keys that vary together as many each",
                    values.len(),
                    excerpt(&other.key),
                    other.values.len()
                );
            }
            let choice = |place: usize| Vec::from_iter(group.iter().map(|axis| &*axis.values[place]));
            if let Some(twice) = repeated((0..values.len()).map(choice)) {
                refuse!("{key} has {} twice: remove one", excerpt(&twice.join(" with ")));
            }
        }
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
            && self.groups().all(|group| group.iter().all(|axis| axis.values.len() == group[0].values.len()))
            && self.size().saturating_mul(self.seeds as usize) <= MOST_TRAININGS
    }

    pub fn size(&self) -> usize {
        self.groups().fold(1, |size, group| size.saturating_mul(group[0].values.len()))
    }

    /// The groups of axes that vary together. Each is an axis followed by those that are tied to it.
    pub fn groups(&self) -> impl Iterator<Item = &[GridAxis]> {
        self.axes.chunk_by(|_, next| next.is_tied)
    }

    /// Each group of axes, with the index of the value that `point` takes from each axis of the group.
    pub fn places(&self, point: usize) -> impl Iterator<Item = (&[GridAxis], usize)> {
        self.groups().scan(self.size(), move |stride, group| {
            *stride /= group[0].values.len();
            Some((group, point / *stride % group[0].values.len()))
        })
    }

    fn choices(&self, point: usize) -> impl Iterator<Item = (&GridAxis, usize)> {
        self.places(point).flat_map(|(group, place)| group.iter().map(move |axis| (axis, place)))
    }

    pub fn values(&self, point: usize) -> Vec<String> {
        self.choices(point).map(|(axis, choice)| axis.values[choice].clone()).collect()
    }

    /// The point's settings, each as `table.key=value`.
    pub fn settings(&self, point: usize) -> Vec<String> {
        self.choices(point).map(|(axis, choice)| format!("{}={}", axis.key, axis.values[choice])).collect()
    }

    /// The number of the point's training run. Points that differ only in hardware have the same number.
    pub(super) fn training(&self, point: usize) -> usize {
        let places = self.places(point).filter(|(group, _)| group.iter().any(GridAxis::changes_training));
        places.fold(0, |number, (group, place)| number * group[0].values.len() + place)
    }
}

/// One of the `count` parts into which `--shard` splits a sweep. `number` counts from 1.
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

    /// Parses `I/N`. Shard 0 stands for shard N, so that a scheduler's array of jobs may count from 0 or from 1.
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
        let grid = Grid::new(&vary.map(|axis| vec![axis.into()]), 1).unwrap();
        assert_eq!(grid.values(4), ["2", "\"a, b\"", "16"]);
        assert_eq!(Vec::from_iter((0..grid.size()).map(|point| grid.training(point))), [0, 1, 2, 0, 1, 2]);
    }
}
