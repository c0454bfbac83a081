//! The kinds of engine, and the runner that has a simulated chip repeat the golden model's training steps.
//!
//! An engine does the model's arithmetic: in f64 (float), in the chip's formats in software (golden) or on a simulated
//! chip (rtl). The golden model is the software that defines the bits which a chip must give.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    checkpoint::Checkpoint,
    config::Config,
    data::Example,
    engine::{Engine, Float, Golden, Tensors, mx},
    error::Failure,
    graph::Graph,
    machine::{Chip, compile},
    sim::{Mismatch, Options, Session},
};

/// Between comparisons, the chip trains for this many cycles for each of its weights. Reading the weights back then
/// adds about 2% to the simulation.
const CYCLES_FOR_A_WEIGHT: u64 = 250;

/// What does the arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EngineKind {
    /// The generated Verilog in Verilator, checked against the golden model as it runs
    Rtl,
    /// The chip's arithmetic in software: the same bits, and much faster
    Golden,
    /// f64, to show what the chip's number formats cost
    Float,
}

impl EngineKind {
    /// The engine in software that computes what a checkpoint was trained with.
    pub(crate) fn of(checkpoint: &Checkpoint) -> Self {
        if checkpoint.engine == Self::Float.to_string() { Self::Float } else { Self::Golden }
    }

    pub(super) fn in_software(self, graph: &Graph, config: &Config) -> Box<dyn Engine> {
        match self {
            Self::Float => Box::new(Float::new(graph, &config.train)),
            Self::Rtl | Self::Golden if graph.arithmetic.is_fixed() => {
                Box::new(Golden::new(graph, &config.train))
            }
            Self::Rtl | Self::Golden => Box::new(mx::Fast::new(graph, &config.train)),
        }
    }
}

impl fmt::Display for EngineKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// An engine with its weights loaded. For `rtl`, it is the chip and the golden model side by side. It serves calls
/// that come one at a time. A whole run's steps are known beforehand, so `simulators/` shares those among the cores.
pub struct Runner {
    pub software: Box<dyn Engine>,
    pub rtl: Option<Session>,
    /// The chip's last step, if its weights have not been compared since.
    unchecked_step: Option<u64>,
    /// The chip's count of cycles at the last comparison.
    checked_cycles: u64,
}

impl Runner {
    pub fn new(
        kind: EngineKind,
        config: &Config,
        graph: &Graph,
        chip: Option<&Chip>,
        tensors: &Tensors,
    ) -> Result<Self> {
        // Software needs no program, but a model that the given chip cannot run is still refused.
        let program =
            (kind == EngineKind::Rtl || chip.is_some()).then(|| compile(config, graph, chip)).transpose()?;
        let software = loaded_engine(kind, config, graph, tensors)?;
        let mut rtl = None;
        if let (EngineKind::Rtl, Some(program)) = (kind, program) {
            rtl.insert(Session::new(config, graph, program, &training_options(config))?).load(tensors)?;
        }
        Ok(Self { software, rtl, unchecked_step: None, checked_cycles: 0 })
    }

    /// Has the chip, if there is one, take the steps that `software` has just taken. The weights of the two
    /// are compared every so often, and before each [`Self::read`].
    pub fn follow(&mut self, first: u64, batches: &[Vec<Example>]) -> Result<()> {
        if let Some(rtl) = &mut self.rtl {
            rtl.steps(first, batches)?;
            self.unchecked_step = Some(first + batches.len() as u64 - 1);
            if rtl.cycles - self.checked_cycles
                >= CYCLES_FOR_A_WEIGHT * self.software.graph().parameter_count() as u64
            {
                self.check()?;
            }
        }
        Ok(())
    }

    /// The trained tensors. A chip's are first compared with the golden model's.
    pub fn read(&mut self) -> Result<Tensors> {
        self.check()?;
        self.software.read()
    }

    fn check(&mut self) -> Result<()> {
        let (Some(rtl), Some(step)) = (&mut self.rtl, self.unchecked_step) else { return Ok(()) };
        rtl.compare_read_back(&mut *self.software, step).map_err(with_advice)?;
        self.unchecked_step = None;
        self.checked_cycles = rtl.cycles;
        Ok(())
    }

    /// The row of [`Self::forward`] for one position.
    pub fn logits_at(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f64>> {
        let expected = self.software.logits_at(tokens, position)?;
        self.rtl.as_mut().map_or(Ok(()), |rtl| check_logits(&rtl.logits_at(tokens, position)?, &expected))?;
        Ok(expected)
    }

    /// The logits of `example`. A chip's must equal the golden model's.
    pub fn forward(&mut self, example: &Example) -> Result<Vec<f64>> {
        let expected = self.software.forward(example)?;
        self.rtl.as_mut().map_or(Ok(()), |rtl| check_logits(&rtl.forward(example)?, &expected))?;
        Ok(expected)
    }
}

/// The engine in software for `kind`, with `tensors` loaded.
pub(super) fn loaded_engine(
    kind: EngineKind,
    config: &Config,
    graph: &Graph,
    tensors: &Tensors,
) -> Result<Box<dyn Engine>> {
    super::footprint::require_to_run(graph, kind)?;
    let mut engine = kind.in_software(graph, config);
    engine.load(tensors)?;
    Ok(engine)
}

/// How a chip is simulated for the config's run.
pub fn training_options(config: &Config) -> Options {
    Options {
        return_delay_ns: Options::TYPICAL_RETURN_DELAY_NS,
        examples: config.train.steps.saturating_mul(config.train.batch as u64),
        ..Options::default()
    }
}

/// Turns a [`Mismatch`] of trained weights into a failed check that says how to find its op.
pub(super) fn with_advice(error: anyhow::Error) -> anyhow::Error {
    let Some(mismatch) = error.downcast_ref::<Mismatch>() else { return error };
    let advice =
        format!("`tapegrad diff --steps {}` finds the first op that differs", mismatch.place.step + 1);
    Failure::Check(format!("{mismatch}\n{advice}")).into()
}

fn check_logits(of_chip: &[f64], expected: &[f64]) -> Result<()> {
    if of_chip != expected {
        let message = "the RTL's logits differ from the golden model's: `tapegrad diff` finds the op";
        return Err(Failure::Check(message.into()).into());
    }
    Ok(())
}
