//! Data that the caller holds in memory, in place of a file.
//!
//! An observation is a text or a series of readings. A reading is one number of one channel, and a position has a
//! reading for each channel.

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::{
    Label, Observation,
    observation::{LabelledFile, LabelledRecord, ReadingPlan},
};
use crate::{
    config::{DataFormat, Task},
    error::refuse,
    files, text,
};

/// Texts or readings to learn from, to score or to predict, with any labels. A run holds none of it out.
///
/// It gives the same examples as a file with the same contents. It is checked when it is used.
///
/// ```
/// use tapegrad::{Config, InMemoryData, Label, RunInputs, Trainer, unobserved};
///
/// let rows = vec![vec![0.1, 0.2], vec![3.0, 2.5], vec![0.2, 0.1]];
/// let labels = ["rest", "shake", "rest"].map(|class| Label::Class(class.into()));
/// let data = InMemoryData::rows(rows).with_labels(labels.into());
/// let inputs = RunInputs::from(Config::load("sensor", &["train.steps=5"])?).with_data(data);
/// let (model, _) = Trainer::of(&inputs)?.run(unobserved)?.finished()?;
/// assert_eq!(model.classes(), ["rest", "shake"]);
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct InMemoryData {
    /// What messages call the data.
    pub(super) name: String,
    form: DataForm,
    observations: Vec<Observation>,
    labels: Option<Vec<Label>>,
    classes: Vec<String>,
    class_type: Option<String>,
    columns: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
enum DataForm {
    /// Texts, or series whose channels are left to the config or the model.
    Observations,
    /// Series with this many channels.
    Series(usize),
    /// The rows of a table of numbers.
    Rows,
    /// The contents of a text file. There are no observations.
    Text(String),
    /// The contents of a file of JSON Lines. There are no observations.
    JsonLines(String),
}

impl InMemoryData {
    /// Texts, or series of the channels that the config or the model has. Without either, a series has one channel.
    ///
    /// To a model that predicts tokens each text is a line, which may hold line breaks.
    pub fn new(observations: impl IntoIterator<Item = Observation>) -> Self {
        let normal = |observation| match observation {
            Observation::Text(text) => Observation::Text(text::normal(text)),
            readings => readings,
        };
        Self {
            name: "the data".into(),
            form: DataForm::Observations,
            observations: observations.into_iter().map(normal).collect(),
            labels: None,
            classes: Vec::new(),
            class_type: None,
            columns: Vec::new(),
        }
    }

    /// Series that each have all `channels` of the first position, then those of the second, and so on.
    pub fn series(series: Vec<Vec<f64>>, channels: usize) -> Self {
        Self { form: DataForm::Series(channels), ..Self::new(series.into_iter().map(Observation::Readings)) }
    }

    /// A table with a row for each example, which is read `data.channels` numbers at a time. Without that key a row
    /// is one position. A model that has learnt from a table takes only rows of the same length.
    pub fn rows(rows: Vec<Vec<f64>>) -> Self {
        Self { form: DataForm::Rows, ..Self::new(rows.into_iter().map(Observation::Readings)) }
    }

    /// What a text file would hold, for a model that predicts tokens.
    pub fn text(text: String) -> Self {
        Self { form: DataForm::Text(text::normal(text)), ..Self::new([]) }
    }

    /// What a file of JSON Lines would hold, such as prompts or chats, for a model that predicts tokens.
    pub fn json_lines(text: String) -> Self {
        Self { form: DataForm::JsonLines(text::normal(text)), ..Self::new([]) }
    }

    /// Gives each example its label. As `data.label_column` does, labels make a classifier of a new model whose
    /// config states no task.
    pub fn with_labels(self, labels: Vec<Label>) -> Self {
        Self { labels: Some(labels), ..self }
    }

    /// Lists all the classes, where the labels do not have them all yet.
    pub fn with_classes(self, classes: Vec<String>) -> Self {
        Self { classes, ..self }
    }

    /// Names the type that the caller's classes had before they became text, as NumPy would, such as `int64`. The
    /// model only keeps it, for [`Model::class_type`](crate::Model::class_type).
    pub fn with_class_type(self, class_type: Option<String>) -> Self {
        Self { class_type, ..self }
    }

    /// Names the columns of a table. The model then finds them by name in a file.
    pub fn with_columns(self, columns: Vec<String>) -> Self {
        Self { columns, ..self }
    }

    /// Sets what messages call the data.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub(crate) fn has_labels(&self) -> bool {
        self.labels.is_some()
    }

    pub(super) fn is_json_lines(&self) -> bool {
        matches!(self.form, DataForm::JsonLines(_))
    }

    /// Each text that is not blank, trimmed, with its number from 1. `None` for the contents of a file.
    pub(super) fn numbered_texts(&self) -> Option<impl Iterator<Item = (usize, &str)>> {
        let texts = (1..).zip(&self.observations).filter_map(|(number, observation)| match observation {
            Observation::Text(text) if !text.trim().is_empty() => Some((number, text.trim())),
            _ => None,
        });
        (self.form == DataForm::Observations).then_some(texts)
    }

    /// The data as the file that a model without a head would read.
    pub(super) fn as_file(&self) -> Result<String> {
        let name = &self.name;
        if self.has_labels() {
            refuse!("the model has no head, and predicts only tokens: give it no labels, or set model.task");
        }
        if let DataForm::Text(text) | DataForm::JsonLines(text) = &self.form {
            if text.bytes().any(text::is_binary) {
                refuse!("{name} has a control code that no text has: remove it");
            }
            return Ok(text.clone());
        }
        let mut file = String::new();
        for (index, observation) in self.observations.iter().enumerate() {
            let Observation::Text(text) = observation else {
                refuse!("{name} holds numbers, which only a model with a head reads: give their labels too");
            };
            self.check_observation(index, 0)?;
            file.push_str(text);
            if self.observations.len() > 1 && !text.ends_with('\n') {
                file.push('\n');
            }
        }
        Ok(file)
    }

    /// The data as the records that a model with a head reads.
    pub(super) fn as_labelled(&self, plan: &ReadingPlan<'_>) -> Result<LabelledFile> {
        let channels = self.channels(plan)?;
        let labels = plan.needs_labels.then(|| self.checked_labels(plan.task)).transpose()?;
        let mut records = Vec::with_capacity(self.observations.len());
        for (index, observation) in self.observations.iter().enumerate() {
            self.check_observation(index, channels)?;
            let observation = match observation {
                Observation::Text(text) => Observation::Text(text.trim().into()),
                readings => readings.clone(),
            };
            let label = labels.map(|labels| labels[index].clone());
            records.push(LabelledRecord { line: index + 1, observation, label });
        }
        Ok(LabelledFile {
            name: self.name.clone(),
            records,
            channels,
            is_in_memory: true,
            columns: self.columns.clone(),
            row_length: self.row_length(),
            declared_classes: self.classes.clone(),
            class_type: self.class_type.clone(),
            ..LabelledFile::default()
        })
    }

    /// A hash of the observations and their labels.
    pub(super) fn sha256(&self) -> String {
        let mut hash = Sha256::new();
        for observation in &self.observations {
            let bytes = match observation {
                Observation::Text(text) => text.as_bytes().to_vec(),
                Observation::Readings(values) => {
                    values.iter().flat_map(|value| value.to_le_bytes()).collect()
                }
            };
            hash.update((bytes.len() as u64).to_le_bytes());
            hash.update(bytes);
        }
        hash.update(serde_json::json!(self.labels).to_string());
        files::hex(&hash.finalize())
    }

    /// For a table, the numbers in its first row.
    fn row_length(&self) -> Option<usize> {
        match self.observations.first() {
            Some(Observation::Readings(row)) if self.form == DataForm::Rows => Some(row.len()),
            _ => None,
        }
    }

    /// The numbers at each position, or zero for texts.
    fn channels(&self, plan: &ReadingPlan<'_>) -> Result<usize> {
        let name = &self.name;
        let channels = match (&self.form, self.observations.first()) {
            (DataForm::Text(_) | DataForm::JsonLines(_), _) => {
                refuse!("a model with a head needs separate examples, but {name} is the text of a file")
            }
            (_, None) => return Ok(plan.channels().unwrap_or(0)),
            (_, Some(Observation::Text(_))) if plan.channels().is_some() => {
                refuse!("the model reads numbers, but {name} holds texts")
            }
            (_, Some(Observation::Text(_))) => return Ok(0),
            (DataForm::Series(channels), _) => *channels,
            (DataForm::Observations, _) => plan.channels().unwrap_or(1),
            (DataForm::Rows, Some(Observation::Readings(row))) => {
                self.check_row_length(row.len(), plan)?;
                plan.channels().unwrap_or(row.len())
            }
        };
        if channels == 0 {
            refuse!("{name} has no readings: each example needs one number or more");
        }
        Ok(channels)
    }

    /// Refuses a table that a trained model would misread, such as one series whose positions are taken for examples.
    fn check_row_length(&self, length: usize, plan: &ReadingPlan<'_>) -> Result<()> {
        let name = &self.name;
        let is_log = plan.data.format == DataFormat::Stream;
        let Some(expected) = plan.schema.row_length(plan.context, is_log) else {
            if is_log && plan.vocabulary.is_none() {
                refuse!(
                    "data.format = \"stream\" cuts only a file's log into windows. Give {name} as examples by \
                     positions by channels, or if each row is an example set data.format = \"lines\""
                );
            }
            return Ok(());
        };
        if length != expected && !plan.schema.takes_rows_of_any_length() {
            refuse!(
                "{name} has {length} features, but Model is expecting {expected} features as input. Give it a row for \
                 each example, or examples by positions by {} channels",
                plan.schema.channels.len()
            );
        }
        Ok(())
    }

    /// Refuses the observation at `index` unless it has whole positions of `channels`, or for zero is a text.
    fn check_observation(&self, index: usize, channels: usize) -> Result<()> {
        let problem = match &self.observations[index] {
            Observation::Text(_) if channels > 0 => "is a text, but the first is readings".into(),
            Observation::Text(text) if text.bytes().any(text::is_binary) => {
                "has a control code that no text has: remove it".into()
            }
            Observation::Readings(_) if channels == 0 => "is readings, but the first is a text".into(),
            Observation::Readings(values) if values.is_empty() => "has no readings".into(),
            Observation::Readings(values) if !values.len().is_multiple_of(channels) => {
                format!("has {} readings, which are not whole positions of {channels} channels", values.len())
            }
            Observation::Readings(values) if self.row_length().is_some_and(|first| first != values.len()) => {
                "is a row of another length than the first".into()
            }
            Observation::Readings(values) if !values.iter().all(|value| value.is_finite()) => {
                "has a reading that is NaN or infinite: fill it in, or leave the example out".to_string()
            }
            _ => return Ok(()),
        };
        refuse!("the example at index {index} of {} {problem}", self.name)
    }

    /// The labels, if there is at least one example, and each has a label that suits `task`.
    fn checked_labels(&self, task: Task) -> Result<&[Label]> {
        let name = &self.name;
        let count = self.observations.len();
        if count == 0 {
            refuse!("{name} is empty: it needs one example or more");
        }
        let labels = self.labels.as_deref().unwrap_or_default();
        if labels.len() != count {
            refuse!("{name} has {count} examples and {} labels: give one label for each", labels.len());
        }
        for (index, label) in labels.iter().enumerate() {
            let problem = match (label, task) {
                (Label::Class(class), Task::Classify) if class.is_empty() => "is empty",
                (Label::Number(number), Task::Regress) if !number.is_finite() => "is NaN or infinite",
                (Label::Class(_), Task::Regress) => "is a class, but model.task is \"regress\"",
                (Label::Number(_), Task::Classify) => {
                    "is a number to predict, but model.task is not \"regress\""
                }
                _ => continue,
            };
            refuse!("the label at index {index} {problem}");
        }
        Ok(labels)
    }
}
