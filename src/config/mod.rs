//! The TOML config: its keys, presets, reading and checking.

mod check;
mod data;
mod declare;
mod families;
mod head;
mod learning;
mod limits;
mod numerics;
mod parameters;
mod presets;
mod rate;
mod read;
mod retired;
mod schema;
mod shape;
mod suggest;
mod value;
mod write;

pub use check::{MAX_CORES, MAX_DIMENSION, MAX_INSTRUCTIONS, MAX_OPERAND_BITS, MAX_RATE, MAX_STEPS, TILES};
pub use data::*;
pub use families::{FAMILIES, FamilyName, ModelFamily, PoolerActivation};
pub use head::{Task, TaskHead};
pub use learning::{Adapter, Projection, TokenRow, is_lora_target};
pub use limits::SizeLimits;
pub use numerics::{NumberFormat, Numerics, Precision};
pub use parameters::{Component, Sublayer};
#[cfg(test)]
pub use presets::PRESETS;
pub use presets::{edited_preset, preset_names, preset_text};
pub use read::{key_of, replaces_numerics};
pub use schema::*;
pub use value::nearest;
