//! The library's public types: a [`Model`], a [`Trainer`], a [`Learner`] and a [`Chip`]. The command line and the
//! Python package are callers of them.
//!
//! Nothing here prints. Progress goes to a callback that the caller gives, and notices for the user go to the `log`
//! crate.

mod board;
mod bytes;
mod chip;
mod diff;
mod evaluate;
mod inputs;
mod learner;
mod model;
mod network;
pub(crate) mod notices;
mod predict;
mod reading;
mod sample;
mod trainer;

pub(crate) use board::{BoardAccess, BoardLesson};
pub use chip::{Chip, GeneratedChip};
pub use diff::DiffOptions;
pub use evaluate::Evaluation;
pub(crate) use inputs::read_chip_file;
pub use inputs::{RunInputs, Start};
pub use learner::Learner;
pub use model::{Export, Model, ModelOptions, WeightTensor};
pub use network::{Network, NetworkExample, NetworkTrainer};
pub use predict::{Predictions, Predictor};
pub use sample::{SampleOptions, Samples};
pub use trainer::{Trained, Trainer};
