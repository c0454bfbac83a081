//! A valid point of a sweep, and the work that can be done on it.
//!
//! A point is one of the configs that the sweep tries. The journal is the file that keeps finished results, each under
//! a key that hashes its inputs.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Point, Request, journal::key};
use crate::{
    asic::{Design, synthesise},
    config::{Config, NumberFormat, Numerics, Task},
    data::{Corpus, Dataset},
    error::Failure,
    explore::{Estimate, Estimator},
    files::OutputDir,
    machine::{Chip, require_arithmetic},
    sim::Mismatch,
    train::{EngineKind, Job, Summary, Verdict, train_quietly},
};

/// A cache of the data files, so that each is read once for all points.
#[derive(Default)]
pub(super) struct Corpora(Mutex<HashMap<CorpusKey, Arc<Corpus>>>);

/// The data's path, and the task, on which the built-in data depends.
type CorpusKey = (Option<PathBuf>, Option<Task>);

impl Corpora {
    pub fn of(&self, config: &Config) -> Result<Arc<Corpus>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (config.data.path.clone(), config.model.task);
        if !known.contains_key(&key) {
            known.insert(key.clone(), Corpus::of(config)?.into());
        }
        Ok(known[&key].clone())
    }
}

pub(super) struct Candidate<'a> {
    /// The point's row of results. The estimated costs are filled in from the start.
    pub point: Point,
    config: Config,
    chip: Option<&'a Chip>,
    corpus: Arc<Corpus>,
    data_sha256: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TrainedPoint {
    pub seed: u64,
    pub heldout_loss: Option<f64>,
    pub heldout_accuracy: Option<f64>,
    pub verdict: Verdict,
    /// The run's most serious warning, or empty.
    pub warning: String,
}

impl<'a> Candidate<'a> {
    pub fn new(point: usize, request: &'a Request, corpora: &Corpora, estimator: &Estimator) -> Result<Self> {
        let settings = request.grid.settings(point);
        let chip = request.chip.as_ref();
        let mut config = request.config.with(&Vec::from_iter(settings.iter().map(String::as_str)))?;
        let corpus = corpora.of(&config)?;
        let dataset = Dataset::for_training(&corpus, &mut config, None)?;
        let needs_chip = chip.is_some() || request.cosim || request.synth;
        let point = match require_arithmetic(&config, chip) {
            // The config's memory suits only one arithmetic, but a sweep can still compare the losses of both.
            Err(refusal) if !needs_chip => Point {
                point,
                parameters: Some(config.model.parameter_count()),
                reason: format!("it has no costs, since {refusal}"),
                ..Point::default()
            },
            _ => Point { point, ..costs_of(estimator.estimate(&config, &dataset, chip)?) },
        };
        Ok(Self { point, config, chip, corpus, data_sha256: dataset.fingerprint() })
    }

    /// The journal's key for training this point with `engine`, at its `train.seed` plus `seed_offset`. It leaves out
    /// the hardware, on which the trained weights do not depend. For the float engine it also leaves out `[numerics]`.
    pub fn training_key(&self, (engine, seed_offset): (EngineKind, u64)) -> String {
        let mut config =
            Config { hardware: Default::default(), tapeout: Default::default(), ..self.config(engine) };
        let seed = std::mem::take(&mut config.train.seed) + seed_offset;
        config.data.path = None;
        let kind = if engine == EngineKind::Float { "float training" } else { "training" };
        key(kind, &format!("{} {seed} {}", self.data_sha256, config.to_toml()))
    }

    /// The float engine ignores `[numerics]`, so points that differ only there get one config and share its run.
    fn config(&self, engine: EngineKind) -> Config {
        if engine != EngineKind::Float {
            return self.config.clone();
        }
        let in_format = |format| Config { numerics: Numerics::of(format), ..self.config.clone() };
        // The model may be past fixed point's limits.
        in_format(NumberFormat::Fixed).with(&[]).unwrap_or_else(|_| in_format(NumberFormat::MxInt8))
    }

    pub fn train(&self, (engine, seed_offset): (EngineKind, u64)) -> Result<TrainedPoint> {
        let seed = self.config.train.seed + seed_offset;
        let Summary { heldout_loss, heldout_accuracy, verdict, warnings, .. } = self.run(seed, engine)?;
        Ok(TrainedPoint {
            seed,
            heldout_loss,
            heldout_accuracy,
            verdict,
            warning: warnings.last().cloned().unwrap_or_default(),
        })
    }

    pub fn cosimulation_key(&self) -> String {
        let chip = self.chip.map_or(String::new(), |chip| format!("{chip:?}"));
        key("co-simulation", &format!("{} {}{chip}", self.data_sha256, self.config.to_toml()))
    }

    /// Trains on the RTL. The inner result is the cycles for a token, or a description of the mismatch.
    pub fn cosimulate(&self) -> Result<Result<f64, String>> {
        match self.run(self.config.train.seed, EngineKind::Rtl) {
            Ok(summary) => Ok(Ok(summary.cycles.unwrap_or(0) as f64 / summary.tokens as f64)),
            Err(error)
                if error.is::<Mismatch>() || matches!(error.downcast_ref(), Some(Failure::Check(_))) =>
            {
                Ok(Err(format!("{error:#}")))
            }
            Err(error) => Err(error),
        }
    }

    pub fn synthesis_key(&self) -> Result<String> {
        let design = Design::new(&self.config)?;
        Ok(key("synthesis", &format!("{} {}", design.verilog_sha256(), design.chip.clock_mhz())))
    }

    /// Synthesises the chip, and returns its area in µm².
    pub fn synthesise(&self, out: &OutputDir) -> Result<f64> {
        Ok(synthesise(&Design::new(&self.config)?, out, None)?.area_um2)
    }

    /// Trains the point. The data is tokenized again for each run, since thousands of points could not all keep
    /// their tokens in memory.
    fn run(&self, seed: u64, engine: EngineKind) -> Result<Summary> {
        let mut config = self.config(engine);
        config.train.seed = seed;
        let dataset = Dataset::for_training(&self.corpus, &mut config, None)?;
        train_quietly(Job { chip: self.chip.cloned(), ..Job::fresh(config, dataset)? }, engine)
    }
}

/// A row of results with the estimated costs alone.
fn costs_of(estimate: Estimate) -> Point {
    Point {
        parameters: Some(estimate.parameters),
        memory_bytes: Some(estimate.memory_bytes),
        cycles_per_token: Some(estimate.cycles_per_token),
        tokens_per_second: Some(estimate.tokens_per_second),
        area_um2: Some(estimate.area_um2),
        ram_bits: Some(estimate.ram_bits),
        energy_nj_per_token: Some(estimate.energy_nj_per_token),
        tiles: estimate.tiles,
        price_eur: estimate.price_eur,
        ..Point::default()
    }
}
