//! Where an RTL run's cycles went, and its roofline.
//!
//! An op here is one node of the training step's graph, which computes one matrix of results.

use std::collections::BTreeMap;

use anyhow::Result;
use indicatif::HumanCount;

use super::{
    axis::PlotAxis,
    family,
    page::{Page, row},
    plot::{BLUE, Colour, Dot, GREEN, GREY, ORANGE, PURPLE, Plot, RED, SeriesShape},
};
use crate::{config::Config, explore::rounded, machine, sim::ProfileRow, train::Summary};

const MOST_BARS: usize = 30;
/// A little over the square root of ten. Both axes of the roofline span at least this factor squared, which makes them
/// logarithmic.
const HALF_DECADE: f64 = 3.2;
/// What the multiplier array may be doing in a cycle, in the order of `by_cause`.
const CAUSES: [(&str, Colour); 6] = [
    ("working", BLUE),
    ("vector unit alone", PURPLE),
    ("wait: memory", ORANGE),
    ("wait: results", RED),
    ("wait: write-back", GREEN),
    ("wait: instruction", GREY),
];

/// What one op, or several together, cost for each trained token.
#[derive(Clone, Copy, Default)]
struct OpCost {
    by_cause: [f64; CAUSES.len()],
    multiply_adds: f64,
    bytes: f64,
}

impl OpCost {
    fn of<'a>(rows: impl IntoIterator<Item = &'a ProfileRow>, tokens: u64) -> Self {
        let mut cost = Self::default();
        let each = |count: u64| count as f64 / tokens.max(1) as f64;
        for row in rows {
            cost.by_cause.iter_mut().zip(by_cause(row)).for_each(|(sum, cycles)| *sum += each(cycles));
            cost.multiply_adds += each(row.multiply_adds);
            cost.bytes += each(row.bytes_moved);
        }
        cost
    }

    fn cycles(&self) -> f64 {
        self.by_cause.iter().sum()
    }
}

fn by_cause(row: &ProfileRow) -> [u64; CAUSES.len()] {
    [
        row.working,
        row.vector_working,
        row.waiting_for_memory,
        row.waiting_for_results,
        row.waiting_for_write_back,
        row.waiting_for_instruction,
    ]
}

pub(super) fn describe(
    page: &mut Page,
    rows: &[ProfileRow],
    config: &Config,
    summary: &Summary,
) -> Result<()> {
    let mut families = BTreeMap::<String, Vec<&ProfileRow>>::new();
    rows.iter().for_each(|row| families.entry(family(&row.op)).or_default().push(row));
    let cost = |rows: &[&ProfileRow]| OpCost::of(rows.iter().copied(), summary.tokens);
    let mut families = Vec::from_iter(families);
    families.sort_by(|a, b| cost(&b.1).cycles().total_cmp(&cost(&a.1).cycles()));
    let ops: Vec<_> = families.iter().map(|(name, rows)| (name.clone(), cost(rows))).collect();

    let mut bars = ops.clone();
    if bars.len() > MOST_BARS {
        let rest: Vec<_> = families[MOST_BARS..].iter().flat_map(|(_, rows)| rows.clone()).collect();
        bars.splice(MOST_BARS.., [(format!("{} other ops", ops.len() - MOST_BARS), cost(&rest))]);
    }
    page.section(
        "Cycles",
        "What the multiplier array did during each op, counted in the RTL; * stands for every layer or head.",
    );
    page.plot("profile", &cycles_plot(&bars))?;
    let mut header = row!["op", "cycles", "multiply-adds", "bytes moved"];
    header.extend(CAUSES.map(|(cause, _)| cause.into()));
    let cells = |row: &ProfileRow| {
        let counts = [row.cycles, row.multiply_adds, row.bytes_moved].into_iter().chain(by_cause(row));
        [row.op.clone()].into_iter().chain(counts.map(|count| HumanCount(count).to_string())).collect()
    };
    page.table(
        Some("Every op, over the whole run"),
        [header].into_iter().chain(rows.iter().map(cells)).collect(),
    );

    page.section(
        "Roofline",
        "Each dot is a matrix product: rest the pointer on it for its name. The slope is what the \
         memory can feed, and the flat part what the multipliers can do. \
         Under the slope, more multipliers will not help. The whole step also pays for norms and softmax.",
    );
    // A run with --chip may have had another chip than its config describes.
    let chip = machine::describe(config).ok().filter(|chip| Some(chip.multipliers()) == summary.multipliers);
    let peak = summary.multipliers.unwrap_or(1) as f64;
    page.plot(
        "roofline",
        &roofline(&ops, OpCost::of(rows, summary.tokens), peak, chip.map(|chip| chip.peak_bytes_per_cycle())),
    )
}

fn cycles_plot(ops: &[(String, OpCost)]) -> Plot {
    let longest = ops.iter().map(|(_, cost)| cost.cycles()).fold(0.0, f64::max);
    let names = ops.iter().map(|(name, _)| name.clone()).collect();
    let mut plot = Plot::of_rows(PlotAxis::linear("cycles a token", 0.0, longest), names);
    for (cause, (name, colour)) in CAUSES.into_iter().enumerate() {
        let bar = |(row, (_, cost)): (usize, &(String, OpCost))| {
            let start: f64 = cost.by_cause[..cause].iter().sum();
            (row, start, start + cost.by_cause[cause])
        };
        if ops.iter().any(|(_, cost)| cost.by_cause[cause] > 0.0) {
            plot.add(name, colour, SeriesShape::Bars(ops.iter().enumerate().map(bar).collect()));
        }
    }
    plot
}

fn roofline(ops: &[(String, OpCost)], whole: OpCost, multipliers: f64, bytes_per_cycle: Option<f64>) -> Plot {
    let dot = |name: &str, cost: &OpCost| {
        let at = (cost.multiply_adds / cost.bytes, cost.multiply_adds / cost.cycles());
        let hint = format!("{name}: {} multiply-adds a byte, {} a cycle", rounded(at.0), rounded(at.1));
        [at.0, at.1].iter().all(|value| value.is_normal()).then(|| Dot { at, hint, ..Dot::default() })
    };
    let products: Vec<_> = ops.iter().filter_map(|(name, cost)| dot(name, cost)).collect();
    let whole = Vec::from_iter(dot("the whole step", &whole));
    let positions = || products.iter().chain(&whole).map(|dot| dot.at);
    // The ridge is where the memory's limit meets the multipliers'.
    let ridge = bytes_per_cycle.map(|bytes| multipliers / bytes);
    let x = positions().map(|(x, _)| x).chain(ridge).flat_map(|x| [x / HALF_DECADE, x * HALF_DECADE]);
    let x = PlotAxis::around_ratios("multiply-adds for each byte moved", x);
    let y = PlotAxis::around_ratios(
        "multiply-adds a cycle",
        positions().map(|(_, y)| y).chain([multipliers, multipliers / HALF_DECADE.powi(2)]),
    );

    let mut roof = vec![(ridge.unwrap_or(x.start), multipliers), (x.end, multipliers)];
    if let Some(bytes) = bytes_per_cycle {
        let first = x.start.max(y.start / bytes);
        roof.insert(0, (first, first * bytes));
    }
    let mut plot = Plot::new(x, y);
    plot.add("the chip's limit", GREY, SeriesShape::Line(roof, 2))
        .add("products", BLUE, SeriesShape::Dots(products))
        .add("the whole step", ORANGE, SeriesShape::Dots(whole));
    plot
}
