//! A sweep's page: loss against each cost, and every point. A sweep trains a grid of configs, and a point is one of
//! them.

use std::path::Path;

use anyhow::Result;

use super::{
    page::{Page, row},
    trade_offs::{COSTS, against_cost, against_key},
};
use crate::explore::{Point, Shard, Status, Sweep, rounded};

/// A table with more rows starts collapsed.
const MOST_OPEN_ROWS: usize = 40;
/// Keeps the name of a plot's file within the limit of file systems.
const MOST_NAME_BYTES: usize = 100;

pub(super) fn describe(page: &mut Page, folder: &Path) -> Result<()> {
    let sweep = Sweep::read(folder)?;
    let grid = &sweep.plan.grid;
    let points = &sweep.points;
    let keys: Vec<&str> = grid.axes.iter().map(|axis| axis.key.as_str()).collect();
    page.title(format!("Sweep of {}", if keys.is_empty() { "one config".into() } else { keys.join(", ") }));
    let (mut sound, unsound): (Vec<_>, Vec<_>) = points.iter().partition(|point| point.status == Status::Ok);
    sound.sort_by(|a, b| loss(a).total_cmp(&loss(b)));
    let front: Vec<_> = sound.iter().copied().filter(|point| point.pareto).collect();
    page.facts(vec![
        ("Points × seeds", format!("{} × {}", points.len(), grid.seeds)),
        ("On the Pareto front", front.len().to_string()),
        ("Not ok", unsound.len().to_string()),
        (
            "Lowest loss",
            sound.first().map_or("none".into(), |best| format!("{:.3} (point {})", loss(best), best.point)),
        ),
    ]);
    if sweep.shard != Shard::WHOLE {
        page.warning(&format!("This is shard {} alone, and the front is that of its points.", sweep.shard));
    }

    page.section(
        "The front",
        "No other point is as good as one of these in all of loss, area, on-chip RAM, speed and energy, and better in \
         one. Losses are from the golden engine, and costs are estimates.",
    );
    page.table(None, sweep_table(&sweep, &front));
    let bars = if grid.seeds > 1 {
        format!("Bars are one standard deviation over {} seeds. ", grid.seeds)
    } else {
        String::new()
    };
    let legend = bars + "A cross on the top edge has a loss above it, or none.";
    for (number, group) in grid.groups().enumerate().filter(|(_, group)| group[0].values.len() > 1) {
        page.section(&format!("Loss against {}", group[0].key), &legend);
        // The varied config key becomes part of a file's name, and a user may have typed anything in it.
        let name = group[0].key.replace(|symbol: char| !symbol.is_ascii_alphanumeric() && symbol != '_', "-");
        page.plot(&format!("by-{}", &name[..name.len().min(MOST_NAME_BYTES)]), &against_key(&sweep, number))?;
    }
    let has_costs = points.iter().any(|point| point.area_um2.is_some());
    for cost in COSTS.iter().filter(|_| has_costs) {
        page.section(cost.heading, &format!("{legend} Rest the pointer on a dot to see its settings."));
        page.plot(cost.file, &against_cost(&sweep, cost))?;
    }

    page.section("All points", "A point's config is the one below, with its settings given to --set.");
    page.table(
        (points.len() > MOST_OPEN_ROWS).then_some("The table"),
        sweep_table(&sweep, &Vec::from_iter(points)),
    );
    page.listing("The config that the points change", &sweep.plan.config);
    if let Some(chip) = &sweep.plan.chip {
        page.listing("The chip that every point runs on, given to --chip", chip);
    }
    let reasons = points.iter().filter(|point| !point.reason.is_empty());
    let reasons: Vec<_> = reasons.map(|point| row![point.point, point.status.name(), point.reason]).collect();
    if !reasons.is_empty() {
        page.section("Problems", "A point that is not ok is a cross in the plots, and never on the front.");
        page.table(None, [vec![row!["point", "status", "reason"]], reasons].concat());
    }
    Ok(())
}

fn loss(point: &Point) -> f64 {
    point.heldout_loss.unwrap_or(f64::NAN)
}

/// A header, and a row for each of `points`. Columns with nothing in them are left out.
pub fn sweep_table(sweep: &Sweep, points: &[&Point]) -> Vec<Vec<String>> {
    let grid = &sweep.plan.grid;
    let mut header = row![
        "point",
        "loss",
        "±",
        "float",
        "accuracy",
        "area um^2",
        "RAM kbit",
        "tiles",
        "cycles/token",
        "nJ/token",
        "RTL cycles",
        "synth um^2",
        "status",
    ];
    header.splice(1..1, grid.axes.iter().map(|axis| axis.short_key().into()));
    let cells = |point: &&Point| {
        let [loss, deviation, float] = [point.heldout_loss, point.loss_deviation, point.float_loss]
            .map(|loss| loss.map(|loss| format!("{loss:.3}")));
        let ram_kilobits = point.ram_bits.filter(|&bits| bits > 0).map(|bits| bits as f64 / 1000.0);
        let costs = [
            point.cycles_per_token,
            point.energy_nj_per_token,
            point.rtl_cycles_per_token,
            point.synth_area_um2,
        ];
        let figures = [
            loss,
            deviation,
            float,
            point.heldout_accuracy.map(super::page::percent),
            point.area_um2.map(rounded),
            ram_kilobits.map(rounded),
            point.tiles.clone(),
        ];
        let figures = figures.into_iter().chain(costs.map(|cost| cost.map(rounded)));
        let mut cells = row![format!("{}{}", if point.pareto { "* " } else { "" }, point.point)];
        cells.extend(grid.values(point.point).into_iter().chain(figures.map(Option::unwrap_or_default)));
        cells.push(if point.status == Status::Ok { String::new() } else { point.status.name() });
        cells
    };
    let rows: Vec<Vec<String>> = points.iter().map(cells).collect();
    let used: Vec<_> = (0..header.len())
        .filter(|&column| column == 0 || rows.iter().any(|row| !row[column].is_empty()))
        .collect();
    [&header]
        .into_iter()
        .chain(&rows)
        .map(|row| used.iter().map(|&column| row[column].clone()).collect())
        .collect()
}
