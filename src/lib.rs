//! Turns a TOML file into a chip that trains a transformer.

mod config;
mod error;
pub mod hdl;
mod graph;
mod numerics;
