//! What a model with a head must remember of its training data, to read other data alike and to name its answers.

use serde::{Deserialize, Serialize};

use super::Standardizer;
use crate::config::{Model, Task};

/// A checkpoint stores this as JSON. It is empty for a model that predicts tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schema {
    /// A classifier's classes, in the order of its logits.
    pub classes: Vec<String>,
    /// The standardiser of a regression's label.
    pub label: Option<Standardizer>,
    /// The standardiser of each channel of readings.
    pub channels: Vec<Standardizer>,
    /// The names of the columns that the model read, in order. Empty if the file did not name them all.
    pub columns: Vec<String>,
    /// The name of the labels' column, if it had one.
    pub label_column: Option<String>,
    /// The numbers in each row, if the data was a table in memory, whose columns may have no names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row_length: Option<usize>,
    /// NumPy's name for the type that the classes had, if they were given in memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_type: Option<String>,
}

impl Schema {
    /// For a regression with this mean `loss`, the root of the mean squared error in the label's own unit.
    pub fn root_mean_square_error(&self, loss: f64) -> Option<f64> {
        Some(self.label?.deviation() * loss.sqrt()).filter(|error| error.is_finite())
    }

    /// The numbers that a row of a table must have: as many as in training, or else those of a series that fills the
    /// `context`. The columns of a log, which has a row for each moment, are no example. `None` without channels.
    pub fn row_length(&self, context: usize, is_log: bool) -> Option<usize> {
        let channels = Some(self.channels.len()).filter(|&channels| channels > 0)?;
        let named =
            Some(self.columns.len()).filter(|&count| count > 0 && count.is_multiple_of(channels) && !is_log);
        Some(self.row_length.or(named).unwrap_or(context * channels))
    }

    /// Whether the model has learnt series of one channel, and no table. Any row of numbers is such a series.
    pub fn takes_rows_of_any_length(&self) -> bool {
        self.channels.len() == 1 && self.row_length.is_none() && self.columns.len() <= 1
    }

    /// Whether it has all that `model` needs, and nothing else.
    pub fn suits(&self, model: &Model) -> bool {
        let classes = if model.task == Some(Task::Classify) { model.logit_count() } else { 0 };
        self.classes.len() == classes
            && self.label.is_some() == (model.task == Some(Task::Regress))
            && self.channels.len() == model.inputs.unwrap_or(0)
            && self.channels.iter().chain(&self.label).all(Standardizer::is_sound)
    }
}
