//! What the commands do with a model: train it, score it and sample from it.

mod diff;
mod engines;
#[cfg(test)]
mod fuzz;
mod generate;
mod health;
mod job;
mod record;
mod sample;
mod score;
mod soc;
mod training;

pub use diff::{Diff, diff};
pub use engines::{EngineKind, Runner};
pub use generate::{Generated, generate};
pub use health::clipping_notice;
pub use job::Job;
pub use record::{LogRow, Record, Summary, TensorRange};
pub use sample::{Sampler, Sampling};
pub use score::{Score, score};
pub use training::{Training, train_quietly};
