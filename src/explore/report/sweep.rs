//! A sweep's page: loss against each cost, and every point.

use std::path::Path;

use anyhow::Result;

use super::{
    axis::Axis,
    page::{Page, row},
    plot::{BLUE, Dot, GREY, ORANGE, Plot, Shape},
};
use crate::explore::{Point, Shard, Status, Sweep, rounded};

/// What loss is traded against.
struct Cost {
    file: &'static str,
    heading: &'static str,
    axis: &'static str,
    of: fn(&Point) -> Option<f64>,
    more_is_better: bool,
}

const COSTS: [Cost; 3] = [
    Cost {
        file: "area",
        heading: "Loss against area",
        axis: "logic area, µm²",
        of: |point| point.area_um2,
        more_is_better: false,
    },
    Cost {
        file: "speed",
        heading: "Loss against speed",
        axis: "trained tokens a second",
        of: |point| point.tokens_per_second,
        more_is_better: true,
    },
    Cost {
        file: "energy",
        heading: "Loss against energy",
        axis: "nJ a token, without memory",
        of: |point| point.energy_nj_per_token,
        more_is_better: false,
    },
];

pub(super) fn describe(page: &mut Page, folder: &Path) -> Result<()> {
    let sweep = Sweep::read(folder)?;
    let (grid, points) = (&sweep.plan.grid, &sweep.points);
    let keys: Vec<&str> = grid.axes.iter().map(|axis| axis.key.as_str()).collect();
    page.title(format!("Sweep of {}", if keys.is_empty() { "one config".into() } else { keys.join(", ") }));
    let (mut sound, unsound): (Vec<_>, Vec<_>) = points.iter().partition(|point| point.status == Status::Ok);
    sound.sort_by(|a, b| loss(a).total_cmp(&loss(b)));
    let front: Vec<_> = sound.iter().copied().filter(|point| point.pareto).collect();
    page.facts(vec![
        ("Points × seeds", format!("{} × {}", points.len(), grid.seeds)),
        ("On the Pareto front", front.len().to_string()),
        ("Invalid, diverged or failed", unsound.len().to_string()),
        (
            "Lowest loss",
            front.first().map_or("none".into(), |best| format!("{:.3} (point {})", loss(best), best.point)),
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
    for cost in &COSTS {
        page.section(cost.heading, "Numbers name points. Rest the pointer on a dot to see its settings.");
        page.plot(cost.file, &plot(&sweep, &sound, cost))?;
    }

    page.section("All points", "A point's config is the one below, with its settings given to --set.");
    page.table((points.len() > 40).then_some("The table"), sweep_table(&sweep, &Vec::from_iter(points)));
    page.listing("The config that the points change", &sweep.plan.config);
    if let Some(chip) = &sweep.plan.chip {
        page.listing("The chip that every point runs on, given to --chip", chip);
    }
    let reasons = points.iter().filter(|point| !point.reason.is_empty());
    let reasons: Vec<_> = reasons.map(|point| row![point.point, point.status.name(), point.reason]).collect();
    if !reasons.is_empty() {
        page.section("Problems", "Only points that are ok appear in the plots.");
        page.table(None, [vec![row!["point", "status", "reason"]], reasons].concat());
    }
    Ok(())
}

fn loss(point: &Point) -> f64 {
    point.heldout_loss.unwrap_or(f64::NAN)
}

fn plot(sweep: &Sweep, sound: &[&Point], cost: &Cost) -> Plot {
    let mut placed: Vec<_> =
        sound.iter().filter_map(|&point| Some((point, ((cost.of)(point)?, point.heldout_loss?)))).collect();
    let dots = |on_front: bool| {
        let dot = |&(point, at): &(&Point, (f64, f64))| Dot {
            at,
            label: if on_front { point.point.to_string() } else { String::new() },
            hint: format!("point {}\n{}", point.point, sweep.plan.grid.settings(point.point).join("\n")),
        };
        Shape::Dots(placed.iter().filter(|(point, _)| point.pareto == on_front).map(dot).collect())
    };
    let (others, front) = (dots(false), dots(true));

    placed.sort_by(
        |(_, a), (_, b)| if cost.more_is_better { b.0.total_cmp(&a.0) } else { a.0.total_cmp(&b.0) },
    );
    let mut steps: Vec<(f64, f64)> = Vec::new();
    for &(_, (x, loss)) in &placed {
        match steps.last() {
            Some(&(_, best)) if loss < best => steps.extend([(x, best), (x, loss)]),
            Some(_) => {}
            None => steps.push((x, loss)),
        }
    }
    let x = Axis::around_ratios(cost.axis, placed.iter().map(|(_, at)| at.0));
    steps.extend(steps.last().map(|&(_, best)| (if cost.more_is_better { x.start } else { x.end }, best)));
    let mut plot = Plot::new(x, Axis::around("held-out loss", placed.iter().map(|(_, at)| at.1)));
    plot.add("the best loss for this cost alone", ORANGE, Shape::Line(steps, 1))
        .add("beaten", GREY, others)
        .add("on the front", BLUE, front);
    plot
}

/// A header, and a row for each of `points`. Columns with nothing in them are left out.
pub fn sweep_table(sweep: &Sweep, points: &[&Point]) -> Vec<Vec<String>> {
    let grid = &sweep.plan.grid;
    let mut header = row![
        "point",
        "loss",
        "±",
        "area um^2",
        "RAM kbit",
        "tiles",
        "cycles/token",
        "nJ/token",
        "RTL cycles",
        "synth um^2",
        "status",
    ];
    header.splice(
        1..1,
        grid.axes.iter().map(|axis| axis.key.split_once('.').map_or(&*axis.key, |(_, key)| key).into()),
    );
    let cells = |point: &&Point| {
        let [loss, deviation] =
            [point.heldout_loss, point.loss_deviation].map(|loss| loss.map(|loss| format!("{loss:.3}")));
        let ram_kilobits = point.ram_bits.filter(|&bits| bits > 0).map(|bits| bits as f64 / 1000.0);
        let costs = [
            point.cycles_per_token,
            point.energy_nj_per_token,
            point.rtl_cycles_per_token,
            point.synth_area_um2,
        ];
        let figures =
            [loss, deviation, point.area_um2.map(rounded), ram_kilobits.map(rounded), point.tiles.clone()];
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
