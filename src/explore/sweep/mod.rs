//! `sweep`: a grid of configs, with the loss from the golden engine and the costs from the estimate.

mod budget;
mod candidate;
mod grid;
mod journal;
mod results;

use std::collections::BTreeMap;

use anyhow::Result;
use rayon::prelude::*;

pub use self::{
    budget::Budget,
    grid::{Grid, Shard},
    results::{Point, Status, Sweep},
};
use self::{
    candidate::{Candidate, Corpora, Trained},
    journal::{Journal, OnProgress},
    results::Plan,
};
use super::Estimator;
use crate::{
    config::Config,
    error::refuse,
    files::OutputDir,
    isa::Chip,
    train::{EngineKind, Verdict},
};

pub struct Request {
    pub config: Config,
    /// A chip that exists, for every point.
    pub chip: Option<Chip>,
    pub grid: Grid,
    pub shard: Shard,
    /// Also train each point on its RTL.
    pub cosim: bool,
    /// Also synthesise each chip.
    pub synth: bool,
    /// Also train each point in float.
    pub float: bool,
}

/// Runs what `out` does not yet hold and writes the results there. Also gives the number of trainings run.
pub fn sweep(request: &Request, out: &OutputDir, on_progress: OnProgress) -> Result<(Sweep, usize)> {
    let Request { config, chip, grid, shard, cosim, synth, float } = request;
    check_folder(out, *shard)?;
    let corpora = Corpora::default();
    let plan = Plan {
        tapegrad_version: env!("CARGO_PKG_VERSION").into(),
        config: config.to_toml(),
        chip: chip.as_ref().map(crate::machine::to_toml).transpose()?,
        data_sha256: corpora.of(config)?.sha256(),
        grid: grid.clone(),
        cosim: *cosim,
        synth: *synth,
        float: *float,
    };
    let (mut candidates, invalid) = prepare(request, &corpora)?;
    let journal = Journal::open(out, on_progress)?;
    // These come first, so that a missing tool is found before any training.
    if *synth {
        let keys = candidates.iter().map(Candidate::synthesis_key).collect::<Result<Vec<_>>>()?;
        let tasks =
            keys.iter().zip(&candidates).map(|(key, candidate)| (key.clone(), (key, candidate))).collect();
        let (areas, _) = journal.complete("Syntheses", tasks, |(key, candidate)| {
            candidate.synthesise(&OutputDir::new(out.path().join("synth").join(&key[..12]), "synth"))
        })?;
        for (key, candidate) in keys.iter().zip(&mut candidates) {
            candidate.point.synth_area_um2 = Some(areas[key]);
        }
    }
    if *cosim {
        let tasks = candidates.iter().map(|candidate| (candidate.cosimulation_key(), candidate)).collect();
        let (outcomes, _) = journal.complete("Co-simulations", tasks, Candidate::cosimulate)?;
        for candidate in &mut candidates {
            match outcomes[&candidate.cosimulation_key()].clone() {
                Ok(cycles) => candidate.point.rtl_cycles_per_token = Some(cycles),
                Err(reason) => (candidate.point.status, candidate.point.reason) = (Status::Failed, reason),
            }
        }
    }
    let engines = [EngineKind::Golden, EngineKind::Float].into_iter().take(1 + usize::from(*float));
    let runs = Vec::from_iter(engines.flat_map(|engine| (0..grid.seeds).map(move |seed| (engine, seed))));
    let trainings = candidates.iter().flat_map(|candidate| runs.iter().map(move |&run| (candidate, run)));
    let tasks: BTreeMap<_, _> = trainings.map(|task| (task.0.training_key(task.1), task)).collect();
    let (trained, count) = journal.complete("Trainings", tasks, |(candidate, run)| candidate.train(run))?;

    let finish = |candidate: &Candidate| {
        let runs = Vec::from_iter(runs.iter().map(|&run| &trained[&candidate.training_key(run)]));
        let (golden, float) = runs.split_at(grid.seeds as usize);
        let [float_loss, float_deviation] = mean_and_deviation(float);
        Point { float_loss, float_deviation, ..with_loss(candidate.point.clone(), golden) }
    };
    let sweep = Sweep::new(plan, *shard, candidates.iter().map(finish).chain(invalid).collect());
    sweep.write(out)?;
    Ok((sweep, count))
}

fn check_folder(out: &OutputDir, shard: Shard) -> Result<()> {
    out.check([Sweep::FILE_NAME, Sweep::TABLE_NAME])?;
    match Sweep::read(out.path()) {
        Ok(old) if old.shard != shard && old.shard.count == shard.count => {
            refuse!("{} holds shard {}. Give each shard an --out of its own", out.path().display(), old.shard)
        }
        _ => Ok(()),
    }
}

/// The shard's points: those to train, with their estimates, and those that were refused.
fn prepare<'a>(request: &'a Request, corpora: &Corpora) -> Result<(Vec<Candidate<'a>>, Vec<Point>)> {
    let Request { grid, shard, cosim, synth, .. } = request;
    let estimator = Estimator::default();
    let candidate = |point| Candidate::new(point, request, corpora, &estimator);
    // A misspelt key spoils every point, in every shard.
    if let Err(error) = candidate(0)
        && !(1..grid.size()).any(|point| candidate(point).is_ok())
    {
        refuse!("no point of this sweep is valid. In the first, {error:#}");
    }
    // Points that share a training stay together, unless an outside tool takes most of the time.
    let task = |point| if *cosim || *synth { point } else { grid.training(point) };
    let points = (0..grid.size()).into_par_iter().filter(|&point| shard.takes(task(point)));
    Ok(points.partition_map(|point| match candidate(point) {
        Ok(candidate) => rayon::iter::Either::Left(candidate),
        Err(error) => {
            let reason = format!("{error:#}");
            rayon::iter::Either::Right(Point { point, status: Status::Invalid, reason, ..Point::default() })
        }
    }))
}

fn mean_and_deviation(runs: &[&Trained]) -> [Option<f64>; 2] {
    let losses: Vec<f64> = runs.iter().map(|run| run.heldout_loss).collect::<Option<_>>().unwrap_or_default();
    let count = losses.len() as f64;
    let mean = losses.iter().sum::<f64>() / count;
    let squares: f64 = losses.iter().map(|loss| (loss - mean).powi(2)).sum();
    [(count > 0.0).then_some(mean), (count > 1.0).then(|| (squares / (count - 1.0)).sqrt())]
}

fn with_loss(mut point: Point, runs: &[&Trained]) -> Point {
    [point.heldout_loss, point.loss_deviation] = mean_and_deviation(runs);
    let gravest = [Verdict::Diverged, Verdict::Stalled, Verdict::Overfitted]
        .into_iter()
        .find_map(|verdict| runs.iter().find(|run| run.verdict == verdict));
    if point.status == Status::Ok
        && let Some(run) = gravest.or_else(|| runs.iter().find(|run| !run.warning.is_empty()))
    {
        point.status = run.verdict.into();
        point.reason = format!("seed {}: {}", run.seed, run.warning);
    }
    point
}
