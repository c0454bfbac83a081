//! What the commands do with a model: train it, score it and sample from it.

mod diff;
mod engines;
#[cfg(test)]
mod fuzz;
mod generate;
mod health;
mod job;
mod monitor;
mod points;
mod record;
mod sample;
mod score;
mod soc;
mod training;
mod trial;
mod verdict;

pub use diff::{Diff, diff};
pub use engines::{EngineKind, Runner};
pub use generate::{Generated, generate};
pub use health::{Work, clipping_notice, heavy_saturations};
pub use job::Job;
pub use monitor::Monitor;
pub use points::{PointSource, Proposal, for_reading, propose};
pub use record::{LogRow, Record, Summary, TensorRange};
pub use sample::{Sampler, Sampling};
pub use score::{Score, score};
pub use training::{Training, train_quietly};
pub use verdict::{Conclusion, Verdict, conclude};
