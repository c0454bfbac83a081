//! Turns a TOML file into a chip that trains a transformer.
//!
//! Load a [`Config`], and give it to a [`Trainer`] or a [`Chip`]. A trainer gives back a [`Model`], which can be
//! saved, exported, evaluated and sampled, or with a head predict labels.
//! For a model or an op of your own, see [`graph`] and [`Network`]. To describe hardware of your own, see [`hdl`].
//!
//! ```
//! use tapegrad::{Chip, Config, Start, Trainer, unobserved};
//!
//! let config = Config::load("microgpt", &["train.steps=200"])?;
//! let (model, summary) = Trainer::new(&config, Start::Random, None)?.run(unobserved)?.finished()?;
//! assert!(summary.heldout_loss.is_some_and(|loss| loss < 2.7));
//! assert_eq!(model.weights_sha256(), summary.weights_sha256);
//!
//! let folder = tempfile::tempdir()?;
//! Chip::new(&config, Start::Random, None)?.generate(folder.path())?;
//! assert!(folder.path().join("rtl/tapegrad_top.v").is_file());
//! # Ok::<(), anyhow::Error>(())
//! ```
//!
//! A long call takes an observer: a function that is given each [`Progress`], and that cancels the call by returning
//! [`ControlFlow::Break`](std::ops::ControlFlow::Break). The library never prints. Its notices go to the `log` crate.
//!
//! Bad input, a failed check, a broken tool and a cancelled call each give an error that downcasts to a [`Failure`].

mod api;
mod asic;
mod checkpoint;
mod chip;
mod cli;
mod compiler;
mod config;
mod data;
mod engine;
mod error;
mod explore;
mod files;
mod fpga;
pub mod graph;
pub mod hdl;
mod host;
mod hub;
mod isa;
mod machine;
mod model;
mod numerics;
mod process;
mod sim;
mod text;
mod tools;
mod train;

use std::path::Path;

use anyhow::Result;
pub use api::{
    Chip, DiffOptions, Evaluation, Export, GeneratedChip, Learner, Model, ModelOptions, Network,
    NetworkExample, NetworkTrainer, Predictions, Predictor, RunInputs, SampleOptions, Samples, Start,
    Trained, Trainer, WeightTensor,
};
#[doc(hidden)]
pub use cli::{main, run_command};
pub use config::{Config, Task};
pub use data::{InMemoryData, Label, Observation};
pub use error::Failure;
pub use explore::Estimate;
pub use fpga::Resources;
pub use sim::Simulator;
pub use train::{Diff, EngineKind, Image, Progress, Stage, Summary, Verdict, unobserved};

/// Writes what `tapegrad generate` does into `folder`. It is short for [`Chip::generate`].
pub fn generate(config: &Config, folder: impl AsRef<Path>) -> Result<()> {
    Chip::new(config, Start::Random, None)?.generate(folder).map(drop)
}

/// Trains from random weights on the config's data, and scores the held-out part. It writes no results.
/// [`Trainer`] also gives the model.
pub fn train(config: &Config, engine: EngineKind) -> Result<Summary> {
    match Trainer::new(config, Start::Random, None)?.engine(engine).run(unobserved)? {
        Trained::Overflowed { summary } => Ok(*summary),
        trained => trained.finished().map(|(_, summary)| summary),
    }
}
