//! Turns a TOML file into a chip that trains a transformer.
//!
//! The `tapegrad` program does everything. The library offers its core: load a [`Config`], [`generate`] its
//! Verilog, [`train`] it, and describe units of your own in [`hdl`].
//!
//! ```
//! use tapegrad::{Config, EngineKind};
//!
//! let config = Config::load("microgpt", &["train.steps=200"])?;
//! let summary = tapegrad::train(&config, EngineKind::Golden)?;
//! assert!(summary.heldout_loss.is_some_and(|loss| loss < 2.7));
//!
//! let folder = tempfile::tempdir()?;
//! tapegrad::generate(&config, folder.path())?;
//! assert!(folder.path().join("rtl/tapegrad_top.v").is_file());
//! # Ok::<(), anyhow::Error>(())
//! ```
//!
//! An error that is the user's to mend, a failed check or a broken tool downcasts to a [`Failure`].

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
mod graph;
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

#[doc(hidden)]
pub use cli::main;
pub use config::Config;
pub use error::Failure;
pub use train::{EngineKind, Summary, Verdict};

/// Writes what `tapegrad generate` does into `folder`. It replaces no file that tapegrad did not write.
pub fn generate(config: &Config, folder: impl AsRef<std::path::Path>) -> anyhow::Result<()> {
    let out = files::OutputDir::new(folder.as_ref(), "generate");
    host::generate(train::Job::load(config.clone(), None)?.workload(), &out).map(drop)
}

/// Trains from random weights on the config's data, and scores the held-out part. It writes no results.
pub fn train(config: &Config, engine: EngineKind) -> anyhow::Result<Summary> {
    let mut config = config.clone();
    let dataset = data::Dataset::load(&mut config)?;
    train::train_quietly(train::Job::fresh(config, dataset)?, engine)
}
