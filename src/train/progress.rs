//! Progress reports from a long call to its caller, who can cancel the call.
//!
//! The golden model is the fixed-point software that defines the bits which a chip must give.

use std::ops::ControlFlow;

use anyhow::Result;

use crate::error::Failure;

/// A part of a long call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Training in software first, to choose binary points. Counts steps.
    Rehearsing,
    /// Counts steps. A continued run starts from the steps that its checkpoint has taken.
    Training,
    /// Scoring examples that are not trained on. Counts examples.
    Scoring,
    /// Training again after a failed run, to find a setting that mends it. Counts the steps with one setting.
    TryingRemedy,
    /// Generating text. Counts samples.
    Sampling,
    /// Comparing the RTL with the golden model. Counts steps.
    Comparing,
}

/// How far a stage has got.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    pub stage: Stage,
    /// How many of the stage's items are finished. [`Stage`] says what an item is.
    pub done: u64,
    pub total: u64,
    /// The recent training loss, once a trainer has taken a step.
    pub loss: Option<f64>,
    /// The most tokens in an example, or 1 if that is not known. It tells a long scoring from a short one.
    pub(crate) context: usize,
}

impl Progress {
    pub(crate) fn new(stage: Stage, done: u64, total: u64) -> Self {
        Self { stage, done, total, loss: None, context: 1 }
    }
}

/// A function that is given each report of progress. It cancels the work by returning [`ControlFlow::Break`].
pub type Observer<'a> = dyn FnMut(Progress) -> ControlFlow<()> + 'a;

/// An observer that shows nothing and never cancels.
pub fn unobserved(_: Progress) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

impl Stage {
    /// Tells `observer` that `done` of `total` items are finished. Fails if the observer cancels.
    pub(crate) fn report(self, done: u64, total: u64, observer: &mut Observer<'_>) -> Result<()> {
        if observer(Progress::new(self, done, total)).is_continue() {
            return Ok(());
        }
        Err(self.interruption().into())
    }

    /// The error of a call that was cancelled in this stage.
    pub(crate) fn interruption(self) -> Failure {
        Failure::Interrupted(format!("interrupted while {}", self.activity()))
    }

    /// What the call is doing, such as "training".
    pub fn activity(self) -> &'static str {
        match self {
            Self::Rehearsing => "rehearsing",
            Self::Training => "training",
            Self::Scoring => "scoring",
            Self::TryingRemedy => "looking for a remedy",
            Self::Sampling => "sampling",
            Self::Comparing => "comparing",
        }
    }
}
