//! The library's public types: a [`Model`], a [`Trainer`] and a [`Chip`]. The command line is one caller of them.
//!
//! Nothing here prints. Progress goes to a callback that the caller gives, and notices for the user go to the `log`
//! crate.

mod chip;
mod diff;
mod evaluate;
mod inputs;
mod model;
pub(crate) mod notices;
mod predict;
mod reading;
mod sample;
mod trainer;

pub use chip::{Chip, GeneratedChip};
pub use diff::DiffOptions;
pub use evaluate::Evaluation;
pub use inputs::Start;
pub(crate) use inputs::{RunInputs, read_chip_file};
pub use model::{Export, Model, ModelOptions, WeightTensor};
pub use predict::{Predictions, Predictor};
pub use sample::{SampleOptions, Samples};
pub use trainer::{Trained, Trainer};
