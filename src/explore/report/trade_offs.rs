//! A sweep's plots: loss against each varied key, and against each cost.
//!
//! A sweep trains a grid of configs, and a point is one of them. The grid's axes are the config keys that vary, and a
//! group is the axes that vary together.

use std::collections::BTreeMap;

use super::{
    axis::PlotAxis,
    plot::{BLUE, Dot, GREY, INK, ORANGE, PALETTE, Plot, RED, SeriesShape},
};
use crate::{
    explore::{Point, Status, Sweep},
    text::excerpt,
};

/// A cost that the report plots the loss against.
pub(super) struct PlottedCost {
    pub file: &'static str,
    pub heading: &'static str,
    axis: &'static str,
    of: fn(&Point) -> Option<f64>,
    more_is_better: bool,
}

pub(super) const COSTS: [PlottedCost; 3] = [
    PlottedCost {
        file: "area",
        heading: "Loss against area",
        axis: "logic area, µm²",
        of: |point| point.area_um2,
        more_is_better: false,
    },
    PlottedCost {
        file: "speed",
        heading: "Loss against speed",
        axis: "trained tokens a second",
        of: |point| point.tokens_per_second,
        more_is_better: true,
    },
    PlottedCost {
        file: "energy",
        heading: "Loss against energy",
        axis: "nJ a token, without memory",
        of: |point| point.energy_nj_per_token,
        more_is_better: false,
    },
];

/// In a sweep of more points than this, only the points of the Pareto front are labelled.
const MOST_LABELS: usize = 16;

fn is_sound(point: &Point) -> bool {
    point.status == Status::Ok && point.heldout_loss.is_some()
}

/// A plot's axis that holds the losses of the `ok` points and their float baselines. A run that diverged is left out,
/// since its loss would flatten the rest.
fn loss_axis(sweep: &Sweep) -> PlotAxis {
    let has_sound = sweep.points.iter().any(is_sound);
    let shown = sweep.points.iter().filter(|point| is_sound(point) || !has_sound);
    let losses = shown.flat_map(|point| {
        [(point.heldout_loss, point.loss_deviation), (point.float_loss, point.float_deviation)]
    });
    let ends = losses.filter_map(|(loss, spread)| Some((loss?, spread.unwrap_or(0.0))));
    PlotAxis::around("held-out loss, nats", ends.flat_map(|(loss, spread)| [loss - spread, loss + spread]))
}

/// The point's settings, each as `key=value` without the key's TOML table. The group of axes whose index is `skipped`
/// is left out.
fn label(sweep: &Sweep, point: &Point, skipped: Option<usize>) -> String {
    let places =
        sweep.plan.grid.places(point.point).enumerate().filter(|&(number, _)| Some(number) != skipped);
    let settings =
        places.map(|(_, (group, place))| format!("{}={}", group[0].short_key(), group[0].values[place]));
    excerpt(&Vec::from_iter(settings).join(", "))
}

fn dot(sweep: &Sweep, point: &Point, x: f64, label: String) -> Dot {
    let settings = sweep.plan.grid.settings(point.point).join("\n");
    Dot {
        at: (x, point.heldout_loss.unwrap_or(f64::MAX)),
        spread: point.loss_deviation.filter(|_| is_sound(point)).unwrap_or(0.0),
        label,
        hint: format!("point {}: {}\n{settings}", point.point, point.status.name()),
    }
}

/// Plots the loss against the group of axes whose index is `number`. Each combination of the other keys gets a
/// curve. If there are more combinations than colours, all points are plain dots.
pub(super) fn against_key(sweep: &Sweep, number: usize) -> Plot {
    let grid = &sweep.plan.grid;
    let group = grid.groups().nth(number).expect("the grid has this group");
    let title = Vec::from_iter(group.iter().map(|axis| &*axis.key)).join(", with ");
    let (x, positions) = PlotAxis::of_values(&excerpt(&title), &group[0].values);
    let x_of =
        |point: &Point| grid.places(point.point).nth(number).map_or(0.0, |(_, place)| positions[place]);
    let mut curves = BTreeMap::<Vec<usize>, Vec<&Point>>::new();
    for point in &sweep.points {
        let mut others = Vec::from_iter(grid.places(point.point).map(|(_, place)| place));
        others.remove(number);
        curves.entry(others).or_default().push(point);
    }

    let mut plot = Plot::new(x, loss_axis(sweep));
    let has_colours = curves.len() <= PALETTE.len();
    for (index, points) in curves.values_mut().enumerate() {
        points.sort_by(|one, other| x_of(one).total_cmp(&x_of(other)));
        let floats = Vec::from_iter(points.iter().filter_map(|point| Some((x_of(point), point.float_loss?))));
        let sound = points.iter().filter(|point| is_sound(point));
        let dots = sound.map(|point| dot(sweep, point, x_of(point), String::new())).collect();
        let [golden, float] = ["golden engine", "float"].map(|name| if index == 0 { name } else { "" });
        match PALETTE.get(index).filter(|_| has_colours) {
            Some(&colour) => {
                let name = Some(label(sweep, points[0], Some(number))).filter(|name| !name.is_empty());
                plot.add(float, if name.is_some() { colour } else { INK }, SeriesShape::Dashes(floats));
                plot.add(name.unwrap_or(golden.into()), colour, SeriesShape::Curve(dots))
            }
            None => {
                plot.add(float, GREY, SeriesShape::Dashes(floats)).add(golden, BLUE, SeriesShape::Dots(dots))
            }
        };
    }
    let failed = sweep.points.iter().filter(|point| !is_sound(point));
    plot.add(
        "not ok",
        RED,
        SeriesShape::Crosses(
            failed.map(|point| dot(sweep, point, x_of(point), point.status.name())).collect(),
        ),
    );
    plot
}

/// Plots the loss against a cost, with a staircase line at the best loss that each cost can buy.
pub(super) fn against_cost(sweep: &Sweep, cost: &PlottedCost) -> Plot {
    let mut placed = Vec::from_iter(sweep.points.iter().filter_map(|point| Some((point, (cost.of)(point)?))));
    placed.sort_by(|(_, a), (_, b)| if cost.more_is_better { b.total_cmp(a) } else { a.total_cmp(b) });
    let dots = |is_chosen: fn(&Point) -> bool| {
        let chosen = placed.iter().filter(|(point, _)| is_chosen(point));
        Vec::from_iter(chosen.map(|&(point, x)| {
            let name = match label(sweep, point, None) {
                _ if !point.pareto && placed.len() > MOST_LABELS => String::new(),
                name if is_sound(point) => name,
                name => format!("{name}: {}", point.status.name()),
            };
            dot(sweep, point, x, name)
        }))
    };

    let mut steps: Vec<(f64, f64)> = Vec::new();
    for Dot { at: (x, loss), .. } in dots(is_sound) {
        match steps.last() {
            Some(&(_, best)) if loss < best => steps.extend([(x, best), (x, loss)]),
            Some(_) => {}
            None => steps.push((x, loss)),
        }
    }
    let x = PlotAxis::around_ratios(cost.axis, placed.iter().map(|&(_, x)| x));
    steps.extend(steps.last().map(|&(_, best)| (if cost.more_is_better { x.start } else { x.end }, best)));
    let float = sweep.points.iter().filter_map(|point| point.float_loss).reduce(f64::min);
    let baseline = float.into_iter().flat_map(|loss| [(x.start, loss), (x.end, loss)]).collect();
    let mut plot = Plot::new(x, loss_axis(sweep));
    plot.add(format!("float at its best: {:.3}", float.unwrap_or(0.0)), INK, SeriesShape::Dashes(baseline))
        .add("the best loss for this cost", ORANGE, SeriesShape::Line(steps, 1))
        .add("on the front", BLUE, SeriesShape::Dots(dots(|point| point.pareto)))
        .add("beaten", GREY, SeriesShape::Dots(dots(|point| is_sound(point) && !point.pareto)))
        .add("not ok", RED, SeriesShape::Crosses(dots(|point| !is_sound(point))));
    plot
}
