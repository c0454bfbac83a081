//! `sweep`: a grid of configs, with the loss from the golden engine and the costs from the estimate.
//!
//! The golden engine trains in software, with the chip's exact arithmetic. A point is one config of the grid, and a
//! candidate is a valid point. A shard is a part of the grid that runs separately. A task is one training, RTL
//! simulation or synthesis, and the journal is the file that records finished tasks.

mod budget;
mod candidate;
mod grid;
mod journal;
mod results;
mod setback;

use std::collections::BTreeMap;

use anyhow::Result;
use rayon::prelude::*;

pub use self::{
    budget::Budget,
    grid::{Grid, Shard},
    results::{Point, Status, Sweep},
};
use self::{
    candidate::{Candidate, Corpora, TrainedPoint},
    journal::{Journal, OnProgress},
    results::SweepPlan,
    setback::{Setback, isolated},
};
use super::Estimator;
use crate::{
    config::Config,
    error::refuse,
    files::OutputDir,
    machine::Chip,
    train::{EngineKind, Verdict},
};

pub struct Request {
    pub config: Config,
    /// An existing chip to run every point on, in place of each config's `[hardware]`.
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

/// Runs the tasks that the journal in `out` lacks, and writes the results there. Also returns how many trainings ran.
pub fn sweep(request: &Request, out: &OutputDir, on_progress: OnProgress) -> Result<(Sweep, usize)> {
    let Request { config, chip, grid, shard, cosim, synth, float } = request;
    check_folder(out, *shard)?;
    let corpora = Corpora::default();
    let plan = SweepPlan {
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
    // The outside tools come first, so that a missing one is found before any training.
    if *synth {
        synthesise(&mut candidates, &journal, out)?;
    }
    if *cosim {
        cosimulate(&mut candidates, &journal)?;
    }
    let engines = [EngineKind::Golden, EngineKind::Float].into_iter().take(1 + usize::from(*float));
    let runs = Vec::from_iter(engines.flat_map(|engine| (0..grid.seeds).map(move |seed| (engine, seed))));
    let trainings = candidates.iter().flat_map(|candidate| runs.iter().map(move |&run| (candidate, run)));
    let tasks: BTreeMap<_, _> =
        trainings.map(|(candidate, run)| (candidate.training_key(run), (candidate, run))).collect();
    let (trained, count) = journal.complete("Trainings", tasks, |(candidate, run)| candidate.train(run))?;

    let finish = |candidate: &Candidate| {
        let mut point = candidate.point.clone();
        let outcomes = runs.iter().map(|&run| trained[&candidate.training_key(run)].as_ref());
        match outcomes.collect::<Result<Vec<_>, _>>() {
            Ok(runs) => {
                let (golden, float) = runs.split_at(grid.seeds as usize);
                [point.float_loss, point.float_deviation] = mean_and_deviation(float);
                with_loss(point, golden)
            }
            Err(setback) => {
                setback.mark(&mut point);
                point
            }
        }
    };
    let sweep = Sweep::new(plan, *shard, candidates.iter().map(finish).chain(invalid).collect());
    sweep.write(out)?;
    Ok((sweep, count))
}

/// Fills in each candidate's area after synthesis. Candidates with the same chip share one synthesis.
fn synthesise(candidates: &mut [Candidate], journal: &Journal, out: &OutputDir) -> Result<()> {
    /// A synthesis's folder is named by the start of its hash in the journal.
    const FOLDER_DIGITS: usize = 12;
    let keys = candidates.iter().map(Candidate::synthesis_key).collect::<Result<Vec<_>>>()?;
    let tasks =
        keys.iter().zip(&*candidates).map(|(key, candidate)| (key.clone(), (key, candidate))).collect();
    let (areas, _) = journal.complete("Syntheses", tasks, |(key, candidate)| {
        candidate.synthesise(&OutputDir::new(out.path().join("synth").join(&key[..FOLDER_DIGITS]), "synth"))
    })?;
    for (key, candidate) in keys.iter().zip(candidates) {
        match &areas[key] {
            Ok(area) => candidate.point.synth_area_um2 = Some(*area),
            Err(setback) => setback.mark(&mut candidate.point),
        }
    }
    Ok(())
}

/// Trains each candidate on its RTL, and fills in the cycles that it took.
fn cosimulate(candidates: &mut [Candidate], journal: &Journal) -> Result<()> {
    let tasks = candidates.iter().map(|candidate| (candidate.cosimulation_key(), candidate)).collect();
    let (outcomes, _) = journal.complete("Co-simulations", tasks, Candidate::cosimulate)?;
    for candidate in candidates {
        match &outcomes[&candidate.cosimulation_key()] {
            Ok(Ok(cycles)) => candidate.point.rtl_cycles_per_token = Some(*cycles),
            Ok(Err(mismatch)) => {
                candidate.point.status = Status::Failed;
                candidate.point.reason = mismatch.clone();
            }
            Err(setback) => setback.mark(&mut candidate.point),
        }
    }
    Ok(())
}

/// Refuses a folder that cannot be written, or that holds another shard of the same sweep.
fn check_folder(out: &OutputDir, shard: Shard) -> Result<()> {
    out.check([Sweep::FILE_NAME, Sweep::TABLE_NAME])?;
    match Sweep::read(out.path()) {
        Ok(old) if old.shard != shard && old.shard.count == shard.count => {
            refuse!("{} holds shard {}. Give each shard an --out of its own", out.path().display(), old.shard)
        }
        _ => Ok(()),
    }
}

/// Splits the shard's points into those to train, with their estimates, and those that are invalid.
fn prepare<'a>(request: &'a Request, corpora: &Corpora) -> Result<(Vec<Candidate<'a>>, Vec<Point>)> {
    let Request { grid, shard, cosim, synth, .. } = request;
    let estimator = Estimator::default();
    let candidate = |point| isolated(|| Candidate::new(point, request, corpora, &estimator));
    // A misspelt config key makes every point invalid. All shards look at the whole grid, so that they all refuse it.
    if let Err(setback) = candidate(0)
        && setback.status == Status::Invalid
        && !(1..grid.size()).any(|point| candidate(point).is_ok())
    {
        refuse!("no point of this sweep is valid. In the first, {}", setback.reason);
    }
    // Points that share a training go to the same shard, so that it runs once. With an outside tool, which takes
    // far longer than training, the points are spread evenly instead.
    let task = |point| if *cosim || *synth { point } else { grid.training(point) };
    let points = (0..grid.size()).into_par_iter().filter(|&point| shard.takes(task(point)));
    Ok(points.partition_map(|point| match candidate(point) {
        Ok(candidate) => rayon::iter::Either::Left(candidate),
        Err(Setback { status, reason, .. }) => {
            rayon::iter::Either::Right(Point { point, status, reason, ..Point::default() })
        }
    }))
}

/// The mean and the sample standard deviation of the held-out losses. Both are `None` if a run has no loss.
fn mean_and_deviation(runs: &[&TrainedPoint]) -> [Option<f64>; 2] {
    let losses: Vec<f64> = runs.iter().map(|run| run.heldout_loss).collect::<Option<_>>().unwrap_or_default();
    let count = losses.len() as f64;
    let mean = losses.iter().sum::<f64>() / count;
    let squares: f64 = losses.iter().map(|loss| (loss - mean).powi(2)).sum();
    [(count > 0.0).then_some(mean), (count > 1.0).then(|| (squares / (count - 1.0)).sqrt())]
}

/// Fills in the point's loss from its `runs`, one for each seed, and its status from the run that ended worst.
fn with_loss(mut point: Point, runs: &[&TrainedPoint]) -> Point {
    [point.heldout_loss, point.loss_deviation] = mean_and_deviation(runs);
    let accuracies: Option<f64> = runs.iter().map(|run| run.heldout_accuracy).sum();
    point.heldout_accuracy = accuracies.filter(|_| !runs.is_empty()).map(|total| total / runs.len() as f64);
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
