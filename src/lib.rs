//! Turns a TOML file into a chip that trains a transformer.

mod asic;
mod checkpoint;
mod chip;
mod cli;
mod compiler;
mod config;
mod console;
mod data;
mod engine;
mod error;
mod files;
mod graph;
pub mod hdl;
mod isa;
mod numerics;
mod run;
mod sim;
mod text;
mod tools;

#[doc(hidden)]
pub use cli::main;
pub use config::Config;
pub use error::Failure;
