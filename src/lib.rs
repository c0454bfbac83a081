//! Turns a TOML file into a chip that trains a transformer.

mod config;
mod error;
mod graph;
mod numerics;
