//! The TOML config: its keys, presets, reading and checking.

mod schema;

pub use schema::*;
