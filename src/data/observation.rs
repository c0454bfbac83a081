//! What a model with a head reads and predicts, as a file has it: before any token or standardisation.
//!
//! A reading is one number of one channel. A log is a table with a row for each moment.

use anyhow::Result;
use serde::Serialize;

use super::{
    Corpus, Schema, Vocabulary,
    records::{read_labelled, table_advice},
    selection::Selection,
    ts_file,
};
use crate::{
    config::{Config, Data, Records, Task},
    error::refuse,
};

/// What a model with a head reads.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Observation {
    Text(String),
    /// A series of readings in their own units: all channels of the first position, then of the second, and so on.
    Readings(Vec<f64>),
}

/// What a model with a head predicts. It serialises as its text or its number.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Label {
    Class(String),
    Number(f64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InputKind {
    Text,
    Readings,
}

/// What is known before a file is read.
pub(super) struct ReadingPlan<'a> {
    pub data: &'a Data,
    pub task: Task,
    pub context: usize,
    /// The model's vocabulary, if it has one already.
    pub vocabulary: Option<&'a Vocabulary>,
    /// The model's schema, which is empty before it is first trained.
    pub schema: &'a Schema,
    /// If not, the file need have no column of labels.
    pub needs_labels: bool,
}

impl ReadingPlan<'_> {
    /// The numbers at each position, if the config or the model says.
    pub fn channels(&self) -> Option<usize> {
        self.data.channels.or(Some(self.schema.channels.len()).filter(|&count| count > 0))
    }

    /// `None` if only the file can tell.
    pub fn input_kind(&self) -> Option<InputKind> {
        if self.vocabulary.is_some() && self.schema.channels.is_empty() {
            return Some(InputKind::Text);
        }
        self.channels().map(|_| InputKind::Readings)
    }
}

pub(super) struct LabelledRecord {
    /// The line of the file on which it starts. In memory it is the record's number, from 1.
    pub line: usize,
    pub observation: Observation,
    pub label: Option<Label>,
}

#[derive(Default)]
pub(super) struct LabelledFile {
    /// What messages call the file.
    pub name: String,
    pub records: Vec<LabelledRecord>,
    /// The numbers at each position, or zero for texts.
    pub channels: usize,
    /// Whether each row was a moment, and not an example.
    pub is_log: bool,
    /// Whether the records are from no file, so that no message may advise on its columns.
    pub is_in_memory: bool,
    /// These four are as in [`Schema`].
    pub columns: Vec<String>,
    pub label_column: Option<String>,
    pub row_length: Option<usize>,
    pub class_type: Option<String>,
    /// The classes that the file's header lists, if it does.
    pub declared_classes: Vec<String>,
    pub notices: Vec<String>,
}

impl LabelledFile {
    /// If the plan needs labels, each of the records has one, and there is at least one record.
    pub fn read(corpus: &Corpus, plan: &ReadingPlan<'_>) -> Result<Self> {
        if let Some(data) = &corpus.in_memory {
            let file = data.as_labelled(plan)?;
            return file.check_kind(plan).map(|()| file);
        }
        let name = &corpus.name;
        if corpus.text.trim().is_empty() {
            refuse!("{name} is empty: it needs a row for each example");
        }
        let mut file = match corpus.kind(plan.data.records) {
            _ if ts_file::is_ts_file(corpus, plan.data) => ts_file::read(corpus, plan)?,
            Records::None if plan.input_kind() == Some(InputKind::Text) && !plan.needs_labels => {
                let lines =
                    (1..).zip(corpus.text.lines().map(str::trim)).filter(|(_, text)| !text.is_empty());
                let unlabelled = |(line, text): (usize, &str)| LabelledRecord {
                    line,
                    observation: Observation::Text(text.into()),
                    label: None,
                };
                Self { name: name.clone(), records: lines.map(unlabelled).collect(), ..Self::default() }
            }
            Records::None => refuse!(
                "a head needs a table, JSON or a .ts file, but {name} is read as plain text. If it is {}",
                if table_advice(corpus).is_some() {
                    "one, add --set data.records=csv or --set data.records=json"
                } else {
                    "text, make it a CSV file with a column of labels"
                }
            ),
            kind => read_labelled(corpus, kind, plan)?,
        };
        file.check_kind(plan)?;
        if file.is_log {
            file.join_rows(plan);
        }
        if plan.needs_labels {
            file.leave_out_unlabelled()?;
        }
        Ok(file)
    }

    /// The file's texts, for a survey of their symbols.
    pub fn selection(&self, config: &Config) -> Selection {
        let texts = self.records.iter().filter_map(|record| match &record.observation {
            Observation::Text(text) => Some((record.line, text.as_str())),
            Observation::Readings(_) => None,
        });
        Selection::of_texts(&self.name, &config.data, texts)
    }

    /// Refuses readings for a model of text, or with other channels than the config's or the model's.
    fn check_kind(&self, plan: &ReadingPlan<'_>) -> Result<()> {
        let Self { name, channels, .. } = self;
        if plan.input_kind() == Some(InputKind::Text) && *channels > 0 {
            refuse!("the model reads text, but {name} holds readings");
        }
        let trained = plan.schema.channels.len();
        if trained > 0 && trained != *channels {
            refuse!("the model reads {trained} channels, but {name} is read as {channels}");
        }
        if let Some(stated) = plan.data.channels.filter(|stated| stated != channels) {
            refuse!(
                "data.channels is {stated}, but {name} has {channels} numbers at each position: leave the key out"
            );
        }
        Ok(())
    }

    /// Joins the rows of a log into windows of at most the context. A classifier's window ends where the class
    /// changes. A regression's is labelled with the number of its last row.
    fn join_rows(&mut self, plan: &ReadingPlan<'_>) {
        let mut windows: Vec<LabelledRecord> = Vec::new();
        for row in std::mem::take(&mut self.records) {
            if let Some(LabelledRecord { observation: Observation::Readings(window), label, .. }) =
                windows.last_mut()
                && let Observation::Readings(readings) = &row.observation
                && window.len() < plan.context * self.channels
                && (plan.task == Task::Regress || *label == row.label)
            {
                window.extend(readings);
                *label = row.label;
            } else {
                windows.push(row);
            }
        }
        self.records = windows;
    }

    fn leave_out_unlabelled(&mut self) -> Result<()> {
        let count = self.records.len();
        let Some(first) = self.records.iter().find(|record| record.label.is_none()).map(|record| record.line)
        else {
            return Ok(());
        };
        self.records.retain(|record| record.label.is_some());
        if self.records.is_empty() {
            refuse!(
                "{} has no labels: give their column in data.label_column. `tapegrad predict` needs none",
                self.name
            );
        }
        let left_out = count - self.records.len();
        self.notices.push(format!(
            "{}:{first}: the example has no label, so it is left out. Such examples: {left_out}",
            self.name
        ));
        Ok(())
    }
}

/// The values of `channels`, position after position. A channel that is shorter than another has missing values.
pub(super) fn interleaved(channels: &[Vec<Option<f64>>]) -> Vec<Option<f64>> {
    let positions = channels.iter().map(Vec::len).max().unwrap_or(0);
    let at = |position: usize| channels.iter().map(move |channel| channel.get(position).copied().flatten());
    (0..positions).flat_map(at).collect()
}

/// The readings without the positions at the end that have no values. An error is the index of a missing value in the
/// positions that remain, of which there is at least one.
pub(super) fn without_padding(values: Vec<Option<f64>>, channels: usize) -> Result<Vec<f64>, usize> {
    let last = values.iter().rposition(Option::is_some).unwrap_or(0);
    (0..(last + 1).next_multiple_of(channels))
        .map(|index| values.get(index).copied().flatten().ok_or(index))
        .collect()
}
