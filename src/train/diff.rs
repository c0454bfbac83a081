//! Takes a few steps on the RTL and on the golden model, and compares every tensor that the chip stores.
//!
//! The golden model is the fixed-point software that defines the bits which a chip must give.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use serde::Serialize;

use super::{EngineKind, Job, Observer, Stage};
use crate::{
    data::Example,
    engine::Engine,
    error::Failure,
    machine::compile,
    sim::{Coverage, Mismatch, Options, PlainEngine, ProfileRow, Session, plain_engine},
};

/// How a chip compared with the golden model. It serialises as `tapegrad diff --json` prints.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Diff {
    pub bit_exact: bool,
    /// The steps that were asked for.
    pub steps: u64,
    /// This count and the next three are complete only if the run is bit-exact.
    pub tokens: u64,
    pub cycles: u64,
    pub elements_compared: u64,
    pub saturations: u64,
    #[serde(flatten)]
    pub mismatch: Option<Mismatch>,
    /// What went wrong, for people: the mismatch, or a hang, a fault or a breach of the memory's rules.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// The coverage of each Verilog file, for a bit-exact run that measured coverage.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub coverage: BTreeMap<String, Coverage>,
    #[serde(skip)]
    pub(crate) profile: Vec<ProfileRow>,
    /// Whether a waveform was written.
    #[serde(skip)]
    pub has_wave: bool,
}

impl Diff {
    /// Fails unless the run was bit-exact.
    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |failure| Err(Failure::Check(failure).into()))
    }
}

/// What a diff compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compared {
    /// Each result as the chip stores it, with the plain engine's. The first difference names its op.
    EveryResult,
    /// The weights and the optimizer's state after the steps, with the fast engine's.
    Weights,
}

/// [`diff_observed`] of every result, with no observer.
#[cfg(test)]
pub fn diff(job: &Job, steps: u64, options: Options, wave: Option<&Path>) -> Result<Diff> {
    diff_observed(job, steps, Compared::EveryResult, options, wave, &mut super::unobserved)
}

/// Takes the job's next `steps` steps on its chip and on the golden model, and tells `observer` of its progress.
///
/// A chip that fails is no error here: see [`Diff::check`]. The waveform is written to `wave` either way.
pub fn diff_observed(
    job: &Job,
    steps: u64,
    compared: Compared,
    options: Options,
    wave: Option<&Path>,
    observer: &mut Observer<'_>,
) -> Result<Diff> {
    let Job { config, dataset, graph, tensors, first_step, chip, .. } = job;
    let program = compile(config, graph, chip.as_ref())?;
    let mut golden = match compared {
        Compared::EveryResult => Reference::Plain(plain_engine(graph, &config.train)),
        Compared::Weights => Reference::Fast(EngineKind::Golden.in_software(graph, config)),
    };
    golden.engine().load(tensors)?;
    let options = Options { wave: wave.is_some(), examples: steps * config.train.batch as u64, ..options };
    let mut session = Session::new(config, graph, program, &options)?;

    let mut diff = Diff { steps, ..Diff::default() };
    let mut compare = || -> Result<()> {
        session.load(tensors)?;
        let end = first_step + steps;
        for first in (*first_step..end).step_by(session.steps_in_a_run()) {
            Stage::Comparing.report(first - first_step, steps, observer)?;
            let batches =
                dataset.batches(&config.train, first..end.min(first + session.steps_in_a_run() as u64));
            diff.tokens += batches.iter().flatten().map(|example| example.length() as u64).sum::<u64>();
            diff.elements_compared += golden.compare(&mut session, first, &batches)?;
        }
        diff.cycles = session.cycles;
        diff.saturations = session.saturations;
        diff.profile = session.profile()?;
        Ok(())
    };
    match compare() {
        Ok(()) => diff.bit_exact = true,
        Err(error) if error.is::<Mismatch>() || matches!(error.downcast_ref(), Some(Failure::Check(_))) => {
            diff.failure = Some(error.to_string());
            diff.mismatch = error.downcast().ok();
        }
        Err(error) => return Err(error),
    }
    if options.coverage && diff.bit_exact {
        diff.coverage = session.coverage()?;
    }
    if let Some(path) = wave {
        diff.has_wave = session
            .save_wave(path)
            .with_context(|| format!("cannot write the waveform {}", path.display()))?;
    }
    Ok(diff)
}

/// The engine that the chip is compared with.
enum Reference {
    Plain(Box<dyn PlainEngine>),
    Fast(Box<dyn Engine>),
}

impl Reference {
    fn engine(&mut self) -> &mut dyn Engine {
        match self {
            Self::Plain(engine) => &mut **engine,
            Self::Fast(engine) => &mut **engine,
        }
    }

    /// Takes these steps here and on the chip, and gives the number of elements that were compared.
    fn compare(&mut self, session: &mut Session, first: u64, batches: &[Vec<Example>]) -> Result<u64> {
        match self {
            Self::Plain(engine) => session.lock_step(&mut **engine, first, batches),
            Self::Fast(engine) => {
                engine.steps(first, batches)?;
                session.steps(first, batches)?;
                session.compare_read_back(&mut **engine, first + batches.len() as u64 - 1)?;
                let graph = engine.graph();
                Ok(graph.persistent().map(|id| graph[id].len() as u64).sum())
            }
        }
    }
}
