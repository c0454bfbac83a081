//! A classifier's confusion matrix, and its commonest mistakes.

use std::cmp::Reverse;

use minijinja::context;

use super::page::{Page, percent, row};
use crate::{text::excerpt, train::Confusion};

/// A matrix of more classes than this would be too large to read.
const MOST_CLASSES: usize = 100;
/// With more classes than this, the matrix's cells are too small for their counts.
const MOST_CLASSES_WITH_COUNTS: usize = 24;
const MOST_MISTAKES: usize = 10;
/// The opacity of a cell with very few examples, so that a rare mistake still shows.
const FAINTEST: f64 = 0.15;

pub(super) fn describe(page: &mut Page, confusion: &Confusion) {
    let classes = Vec::from_iter(confusion.classes.iter().map(|class| excerpt(class)));
    if classes.len() <= MOST_CLASSES {
        page.section(
            "Confusion matrix",
            "The held-out examples. A row is a true class, and a column a predicted one. Blue is right and red is \
             wrong, and the larger a cell's share of its row, the darker it is.",
        );
        let rows = classes.iter().zip(&confusion.counts).enumerate().map(|(class, (name, counts))| {
            let total: u64 = counts.values().sum();
            let count_of = |predicted| counts.get(&predicted).copied().unwrap_or(0);
            let cells = classes.iter().enumerate().map(|(predicted, name)| {
                let count = count_of(predicted);
                let opacity = FAINTEST + (1.0 - FAINTEST) * count as f64 / total.max(1) as f64;
                context! { name, count, is_right => predicted == class, opacity => format!("{opacity:.2}"), is_dark => opacity > 0.6 }
            });
            let recall = if total == 0 { String::new() } else { percent(count_of(class) as f64 / total as f64) };
            context! { name, recall, cells => Vec::from_iter(cells) }
        });
        let rows = Vec::from_iter(rows);
        page.matrix(context! { rows, is_dense => classes.len() > MOST_CLASSES_WITH_COUNTS });
    }

    let mut mistakes = Vec::new();
    for (class, (name, counts)) in classes.iter().zip(&confusion.counts).enumerate() {
        let wrong = counts.iter().filter(|&(&predicted, _)| predicted != class);
        mistakes
            .extend(wrong.filter_map(|(&predicted, &count)| Some((count, name, classes.get(predicted)?))));
    }
    mistakes.sort_by_key(|&(count, ..)| Reverse(count));
    if !mistakes.is_empty() {
        page.section("Commonest mistakes", "Among the held-out examples.");
        let rows = mistakes
            .into_iter()
            .take(MOST_MISTAKES)
            .map(|(count, class, predicted)| row![class, predicted, count]);
        page.table(None, [row!["true class", "predicted", "examples"]].into_iter().chain(rows).collect());
    }
}
