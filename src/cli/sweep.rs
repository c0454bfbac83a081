//! `tapegrad sweep`: trains and estimates a grid of configs, and prints the table.
//!
//! A point is one config of the grid.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use serde_json::json;

use super::flags::{ChipFlag, ConfigFlags, JsonFlag, OutFlag};
use crate::{
    api::{
        notices::{note_if_stale, note_unused_rates},
        read_chip_file,
    },
    cli::console::{note, say},
    config::{key_of, replaces_numerics},
    error::Failure,
    explore::{Budget, Grid, Point, Request, Shard, Status, Sweep, sweep, sweep_table},
    text::{excerpt, shell_word},
};

/// Try every combination of some keys' values: loss from the golden engine, costs from the estimate
#[derive(clap::Args)]
#[command(override_usage = "tapegrad sweep [OPTIONS] <CONFIG> [--vary <TABLE.KEY=A,B,C>]...\n       \
                            tapegrad sweep --merge <DIR>... [--out <DIR>]")]
pub struct Arguments {
    #[command(flatten)]
    config: Option<ConfigFlags>,
    #[command(flatten)]
    chip: ChipFlag,
    /// A key and the values to try; may be repeated, up to 10,000 combinations
    #[arg(long, value_name = "TABLE.KEY=A,B,C", num_args = 1)]
    vary: Vec<String>,
    /// A key that changes in step with the first --vary, and has as many values; may be repeated
    #[arg(long, value_name = "TABLE.KEY=A,B,C", num_args = 1, requires = "vary")]
    with: Vec<String>,
    /// Also train each point in float, as a baseline
    #[arg(long)]
    float: bool,
    /// Name the point with the lowest loss within tiles=N, area=UM2 or cycles=N; may be repeated
    #[arg(long, value_name = "COST=MOST")]
    budget: Vec<Budget>,
    /// Train each point with this many seeds, from train.seed on, and give the mean loss
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    seeds: u32,
    /// Also train each point on its RTL in Verilator, checked against the golden model
    #[arg(long)]
    cosim: bool,
    /// Also synthesise each chip
    #[arg(long, conflicts_with = "chip")]
    synth: bool,
    /// Run only part I of N
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Join the folders of all shards into the whole sweep
    #[arg(long, value_name = "DIR", num_args = 1..,
          conflicts_with_all = ["config", "set", "data", "chip", "vary", "with", "float", "seeds", "cosim", "synth", "shard"])]
    merge: Vec<PathBuf>,
    #[command(flatten)]
    out: OutFlag,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { config, chip, vary, with, float, budget, seeds, cosim, synth, shard, merge, out, json } =
        arguments;
    let (out, (sweep, trainings)) = if let Some(flags) = config {
        let name =
            shard.map_or("sweep".into(), |Shard { number, count }| format!("sweep-{number}-of-{count}"));
        let out = out.folder("sweep", flags.name().join(name));
        let shard = shard.unwrap_or(Shard::WHOLE);
        // The keys of a group change together. Each --vary starts a group, and every --with joins the first.
        let mut groups = Vec::from_iter(vary.into_iter().map(|axis| vec![axis]));
        groups.iter_mut().take(1).for_each(|first| first.extend_from_slice(&with));
        let config = flags.config()?;
        let grid = Grid::new(&groups, seeds.into())?;
        let vary = groups.concat();
        let varies_optimizer = vary.iter().any(|axis| key_of(axis) == "train.optimizer");
        note_replaced_numerics(&flags.set, &vary);
        let settings = [flags.set, vary].concat();
        if !varies_optimizer {
            note_unused_rates(&config, &settings);
        }
        let chip = read_chip_file(chip.chip.as_deref(), &settings)?;
        let request = Request { config, chip, grid, shard, cosim, synth, float };
        let bar = super::progress::bar(0);
        let results = sweep(&request, &out, &|done, count| {
            bar.set_length(count as u64);
            bar.set_position(done as u64);
            if done == 0 {
                bar.reset();
            }
            if done == count {
                bar.finish_and_clear();
            }
        })?;
        (out, results)
    } else {
        let out = out.folder("sweep --merge", "sweep");
        let merged = Sweep::merge(&merge)?;
        merged.write(&out)?;
        (out, (merged, 0))
    };
    note_if_stale(&out);

    let count = |status| sweep.points.iter().filter(|point| point.status == status).count();
    let [invalid, diverged, stalled, overfitted, failed] =
        [Status::Invalid, Status::Diverged, Status::Stalled, Status::Overfitted, Status::Failed].map(count);
    let front: Vec<usize> =
        sweep.points.iter().filter(|point| point.pareto).map(|point| point.point).collect();
    let points = sweep.points.len();
    let table = out.path().join(Sweep::TABLE_NAME).display().to_string();
    let best = Budget::best(&budget, &sweep.points);
    let result = json!({
        "table": table, "points": points, "trainings": trainings,
        "invalid": invalid, "diverged": diverged, "stalled": stalled, "overfitted": overfitted,
        "failed": failed, "pareto": front, "best": best.map(|best| best.point),
    });
    json.print(&result, || {
        print_points(&sweep);
        say!(
            "Points     {points}: {} on the Pareto front (*), {invalid} invalid, {diverged} diverged, \
             {stalled} stalled, {overfitted} overfitted, {failed} failed",
            front.len()
        );
        if !budget.is_empty() {
            print_best(&sweep, &budget, best);
        }
        say!("Table      {table}");
        match sweep.shard {
            Shard::WHOLE => say!("Plots      tapegrad report {}", shell_word(&out.path().to_string_lossy())),
            shard => say!("Shard      {shard}. Join them all with: tapegrad sweep --merge DIR..."),
        }
    })?;
    match sweep.points.iter().find(|point| point.status == Status::Failed) {
        Some(point) => Err(Failure::Check(format!("point {} failed: {}", point.point, point.reason)).into()),
        None => Ok(()),
    }
}

/// Gives a notice for each `--set` of `[numerics]` that is lost because a `--vary` replaces that table.
fn note_replaced_numerics(set: &[String], vary: &[String]) {
    let Some(varied) = vary.iter().map(|axis| key_of(axis)).find(|key| replaces_numerics(key)) else {
        return;
    };
    for setting in set.iter().filter(|setting| key_of(setting).starts_with("numerics.")) {
        note!(
            "note: `{}` has no effect, since --vary {varied} replaces the [numerics] table. Give it to a later --vary",
            excerpt(setting)
        );
    }
}

fn print_best(sweep: &Sweep, budgets: &[Budget], best: Option<&Point>) {
    let limits = Vec::from_iter(budgets.iter().map(Budget::to_string)).join(" and ");
    match best {
        Some(&Point { point, .. }) => {
            let flags =
                sweep.plan.grid.settings(point).into_iter().map(|key| format!(" --set {}", shell_word(&key)));
            say!("Best       point {point}, within {limits}:{}", String::from_iter(flags));
        }
        None => say!("Best       no point that is ok lies within {limits}"),
    }
}

/// Prints every point of a small sweep. Of a large one, it prints the points of the Pareto front with the lowest
/// loss. A point that has no chip, and so no costs, competes by its loss alone.
fn print_points(sweep: &Sweep) {
    const MOST_ROWS: usize = 24;
    let mut points = Vec::from_iter(&sweep.points);
    if points.len() > MOST_ROWS {
        points.retain(|point| point.pareto || point.lacks_chip());
        points.sort_by(|a, b| a.heldout_loss.unwrap_or(0.0).total_cmp(&b.heldout_loss.unwrap_or(0.0)));
        points.truncate(MOST_ROWS);
        say!("The {} points of the front with the lowest loss:", points.len());
    }
    let mut rows = sweep_table(sweep, &points);
    rows.iter_mut().flatten().for_each(|cell| *cell = excerpt(cell));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    for row in &rows {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:>0$}", width(column)));
        say!("{}", Vec::from_iter(cells).join("  ").trim_end());
    }
    say!("");
    let mut told = BTreeSet::new();
    for point in points.iter().filter(|point| !point.reason.is_empty() && told.insert(&point.reason)) {
        say!("Point {:<4} {}", point.point, point.reason);
    }
}
