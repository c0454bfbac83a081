//! What a run leaves beside its checkpoint: `log.csv` and `run.json`.
//!
//! The record is `run.json`. A target is a token that the model is scored on predicting.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Confusion, EngineKind, Verdict};
use crate::{
    error::{Failure, refuse},
    files,
    numerics::Format,
};

const MAX_RECORD_BYTES: u64 = 64 << 20;

/// The outcome of training. It serialises as `tapegrad train --json` prints, without the samples and the path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    pub engine: EngineKind,
    /// The steps taken before this run, by the checkpoint that it continued.
    pub first_step: u64,
    /// The steps of this run, which `tokens`, `train_seconds`, `saturations` and `cycles` also cover.
    pub steps: u64,
    pub tokens: u64,
    pub parameters: u64,
    /// The learning rate at the top of the schedule. A record from an earlier release lacks it.
    #[serde(default)]
    pub learning_rate: Option<f64>,
    /// The mean loss on the held-out data, in nats per target. For a regression it is the mean squared error as a
    /// share of the labels' variance. `None` if the float engine overflowed, or if nothing was held out.
    pub heldout_loss: Option<f64>,
    /// The loss on those held-out examples that are not also in the training data. Given only if many are in both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unseen_loss: Option<f64>,
    /// The held-out loss of a predictor that knows only how often each target occurs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frequency_loss: Option<f64>,
    /// The share of the held-out examples whose class is right, or with prompts whose whole answer is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heldout_accuracy: Option<f64>,
    /// The accuracy of always giving the answer that is commonest in training.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commonest_accuracy: Option<f64>,
    /// For a regression, the root of the held-out mean squared error, in the label's own unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heldout_rmse: Option<f64>,
    #[serde(default)]
    pub verdict: Verdict,
    pub weights_sha256: String,
    /// The time that the steps took, without the scoring, and without the rehearsal that chose the binary points.
    pub train_seconds: f64,
    /// How many computed values did not fit their format.
    pub saturations: u64,
    /// Whether `verdict` is [`Verdict::Diverged`].
    pub diverged: bool,
    pub warnings: Vec<String>,
    /// Whether the simulated chip gave the same bits as the software. A mismatch is an error, so this is never false.
    /// Only the `rtl` engine gives this field and the three below it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bit_exact: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub multipliers: Option<usize>,
    /// Useful multiply-adds over `cycles * multipliers`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub utilization: Option<f64>,
}

impl Summary {
    /// The error of a float run whose weights became NaN or infinite.
    pub(crate) fn overflow(&self) -> Failure {
        Failure::Check(format!(
            "after step {} the weights are no longer numbers, so they are not saved\n{}",
            self.first_step + self.steps,
            self.warnings.join("\n")
        ))
    }
}

/// A row of `log.csv`. It covers the steps since the row before, up to and including `step`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogRow {
    pub step: u64,
    /// Mean nats per target, on the training examples before their update.
    pub loss: f64,
    /// The learning rate of the last of these steps.
    pub learning_rate: f64,
    pub tokens: u64,
    /// The held-out loss after `step`, if `train.eval_every` asks for it.
    #[serde(default)]
    pub heldout_loss: Option<f64>,
}

impl LogRow {
    pub const FILE_NAME: &str = "log.csv";

    /// The mean of the rows' losses, each weighted by its tokens.
    pub fn mean_loss(rows: &[Self]) -> f64 {
        let tokens: f64 = rows.iter().map(|row| row.tokens as f64).sum();
        rows.iter().map(|row| row.loss * row.tokens as f64).sum::<f64>() / tokens
    }

    /// Reads the log in a run's folder.
    pub fn read(folder: &Path) -> Result<Vec<Self>> {
        files::read_csv(&folder.join(Self::FILE_NAME), MAX_RECORD_BYTES, "log")
    }
}

/// A tensor's largest magnitude, measured over a few extra steps that start from the trained weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorRange {
    pub name: String,
    pub format: Format,
    pub largest: f64,
    /// How many of the tensor's results saturated in the whole run.
    pub saturations: u64,
    /// The step by which the tensor first saturated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_saturated: Option<u64>,
}

/// The contents of `run.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub format_version: u32,
    pub tapegrad_version: String,
    pub summary: Summary,
    /// The run's config as TOML, with what the run chose filled in.
    pub config: String,
    /// The data's name.
    pub data: String,
    /// A classifier's predictions on the held-out examples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confusion: Option<Confusion>,
    pub samples: Vec<String>,
    /// Empty for a block-scaled format.
    pub ranges: Vec<TensorRange>,
}

impl Record {
    pub const FILE_NAME: &str = "run.json";
    pub const FORMAT_VERSION: u32 = 1;

    /// Reads the record in a run's folder.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(Self::FILE_NAME);
        let damaged = |error| Failure::Input(format!("{} is damaged: {error}", path.display()));
        let value: serde_json::Value =
            serde_json::from_slice(&files::read(&path, MAX_RECORD_BYTES, "run record")?).map_err(damaged)?;
        if value["format_version"] != Self::FORMAT_VERSION {
            refuse!("{} is not of format {}, which this release reads", path.display(), Self::FORMAT_VERSION);
        }
        let has_verdict = value["summary"].get("verdict").is_some();
        let mut record: Self = serde_json::from_value(value).map_err(damaged)?;
        if !has_verdict {
            record.summary.verdict = verdict_in_warnings(&record.summary);
        }
        Ok(record)
    }
}

/// The verdict of a record from release 0.1, which has no such field. It follows from how the last warning starts.
fn verdict_in_warnings(summary: &Summary) -> Verdict {
    match summary.warnings.last() {
        _ if summary.diverged => Verdict::Diverged,
        Some(warning) if warning.starts_with("the model has not learnt") => Verdict::Stalled,
        Some(warning) if warning.starts_with("the training loss fell") => Verdict::Overfitted,
        _ => Verdict::Learnt,
    }
}
