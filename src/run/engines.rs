//! Chooses an engine.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    checkpoint::Checkpoint,
    compiler::compile,
    config::Config,
    data::Example,
    engine::{Engine, Float, Golden, Tensors},
    error::Failure,
    graph::Graph,
    isa::Chip,
    sim::{Mismatch, Options, Session},
};

/// What does the arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EngineKind {
    /// The generated Verilog in Verilator, checked against the golden model as it runs
    Rtl,
    /// Fixed point in software: the same bits as the chip, and much faster
    Golden,
    /// f64, to show what fixed point costs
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
            Self::Rtl | Self::Golden => Box::new(Golden::new(graph, &config.train)),
        }
    }
}

impl fmt::Display for EngineKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// An engine with its weights loaded. For `rtl`, it is the chip and the golden model side by side.
pub struct Runner {
    pub software: Box<dyn Engine>,
    pub rtl: Option<Session>,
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
        let mut software = kind.in_software(graph, config);
        software.load(tensors)?;
        let mut rtl = None;
        if let (EngineKind::Rtl, Some(program)) = (kind, program) {
            let options = Options {
                return_delay_ns: Options::TYPICAL_RETURN_DELAY_NS,
                examples: config.train.steps.saturating_mul(config.train.batch as u64),
                ..Options::default()
            };
            rtl.insert(Session::new(config, graph, program, &options)?).load(tensors)?;
        }
        Ok(Self { software, rtl })
    }

    /// The chip takes these steps unattended and keeps only its last loss, so the losses are the golden
    /// model's. Afterwards every weight of the two must be equal.
    pub fn steps(&mut self, first: u64, batches: &[Vec<Example>]) -> Result<Vec<f64>> {
        let losses = self.software.steps(first, batches)?;
        if let Some(rtl) = &mut self.rtl {
            rtl.steps(first, batches)?;
            let last = first + batches.len() as u64 - 1;
            rtl.compare_read_back(&mut *self.software, last).map_err(|error| {
                match error.downcast::<Mismatch>() {
                    Ok(mismatch) => {
                        let advice =
                            format!("`tapegrad diff --steps {}` finds the first op that differs", last + 1);
                        Failure::Check(format!("{mismatch}\n{advice}")).into()
                    }
                    Err(error) => error,
                }
            })?;
        }
        Ok(losses)
    }

    pub fn read(&mut self) -> Result<Tensors> {
        self.rtl.as_mut().map_or_else(|| self.software.read(), Session::read)
    }

    pub fn logits(&mut self, tokens: &[u32]) -> Result<Vec<f64>> {
        let expected = self.software.logits(tokens)?;
        let Some(rtl) = &mut self.rtl else { return Ok(expected) };
        let logits = rtl.logits(tokens)?;
        if logits != expected {
            let message = "the RTL's logits differ from the golden model's: `tapegrad diff` finds the op";
            return Err(Failure::Check(message.into()).into());
        }
        Ok(logits)
    }
}
