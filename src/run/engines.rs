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
    graph::Graph,
    isa::Chip,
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
        if chip.is_some() {
            compile(config, graph, chip)?;
        }
        if kind == EngineKind::Rtl {
            crate::error::refuse!("this build has no rtl engine: use --engine golden");
        }
        let mut software = kind.in_software(graph, config);
        software.load(tensors)?;
        Ok(Self { software })
    }

    pub fn steps(&mut self, first: u64, batches: &[Vec<Example>]) -> Result<Vec<f64>> {
        self.software.steps(first, batches)
    }

    pub fn read(&mut self) -> Result<Tensors> {
        self.software.read()
    }

    pub fn logits(&mut self, tokens: &[u32]) -> Result<Vec<f64>> {
        self.software.logits(tokens)
    }
}
