//! The parts of a run: its job, the training loop, scoring, sampling and the verdict. `api` puts them together.
//!
//! A job is the model to train, with its data and first weights. The verdict says whether the run has learnt.

mod assessment;
mod choice;
mod confusion;
mod diff;
mod engines;
mod folder;
mod footprint;
mod frequencies;
mod gradients;
mod health;
mod image;
mod job;
mod monitor;
mod points;
mod progress;
mod prompt;
mod record;
mod sample;
mod score;
mod simulators;
mod start;
#[cfg(test)]
mod tests;
mod trainer;
mod trial;
mod verdict;

pub use assessment::Assessment;
pub use choice::{Choice, likeliest};
pub use confusion::Confusion;
#[cfg(test)]
pub use diff::diff;
pub use diff::{Compared, Diff, diff_observed};
pub use engines::{EngineKind, Runner, training_options};
pub use folder::{Ending, RunFolder};
pub use gradients::{GradientProbe, check_gradients};
pub use health::{Work, clipping_notice, heavy_saturations};
pub use image::{Image, write_image};
pub use job::Job;
pub use monitor::Monitor;
pub use points::{PointSource, Proposal, for_reading, propose, random_examples, without_overruled_points};
pub use progress::{Observer, Progress, Stage, unobserved};
pub use prompt::Prompt;
pub use record::{LogRow, Record, Summary, TensorRange};
pub use sample::{Sampler, Sampling};
pub use score::{Writer, score, score_records};
pub use trainer::{TrainingLoop, train_quietly};
pub use verdict::{Conclusion, Verdict, conclude};
