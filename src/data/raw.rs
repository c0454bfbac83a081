//! Examples as a device meets them, for firmware that standardises its readings itself.
//!
//! A *raw* number is the number in the file times 10 to the power of its channel's decimals, rounded to a whole one.

use anyhow::Result;

use super::{
    Corpus, Dataset, Example, Label, Observation, Schema, Vocabulary,
    observation::{LabelledFile, ReadingPlan},
};
use crate::config::Config;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawExample {
    /// The count of its positions.
    pub length: usize,
    /// A class's number, or a raw number. It is zero if the example has no label.
    pub label: i64,
    /// The tokens, or the raw readings, position after position.
    pub values: Vec<i64>,
    /// For a model without a head, the token to predict at each position, if any.
    pub targets: Vec<Option<u32>>,
}

impl RawExample {
    /// An example for the forward pass of a model without a head.
    pub fn unscored(tokens: &[u32]) -> Self {
        Self::of_text(&Example::unscored(tokens))
    }

    /// All examples of a corpus for a trained model, in the file's order, with the dataset that has their notices.
    /// Only a model with a head can do without labels.
    pub fn read_all(
        corpus: &Corpus,
        config: &Config,
        vocabulary: &Vocabulary,
        schema: &Schema,
        needs_labels: bool,
    ) -> Result<(Vec<Self>, Dataset)> {
        let Some(task) = config.model.task else {
            let dataset = Dataset::new(corpus, config, vocabulary.clone())?;
            let examples = dataset.all().map(|example| Self::of_text(&example)).collect();
            return Ok((examples, dataset));
        };
        let prepare = if needs_labels { Dataset::labelled } else { Dataset::unlabelled };
        let dataset = prepare(corpus, config, vocabulary, schema)?;
        // The dataset has checked and shortened each record, but keeps only its standardised numbers.
        let context = config.model.context;
        let plan = ReadingPlan {
            data: &config.data,
            task,
            context,
            vocabulary: Some(vocabulary),
            schema,
            needs_labels,
        };
        let records = LabelledFile::read(corpus, &plan)?.records;
        let examples = dataset.all().zip(records).map(|(example, record)| {
            let label = match (record.label, schema.label) {
                (Some(Label::Number(number)), Some(standardizer)) => standardizer.raw(number),
                _ => example.target(0).unwrap_or(0).into(),
            };
            let values = match record.observation {
                Observation::Text(_) => example.tokens.iter().map(|&token| token.into()).collect(),
                Observation::Readings(values) => {
                    let pairs = values.into_iter().zip(schema.channels.iter().cycle());
                    pairs
                        .take(example.readings.values.len())
                        .map(|(value, channel)| channel.raw(value))
                        .collect()
                }
            };
            Self { length: example.length(), label, values, targets: Vec::new() }
        });
        Ok((examples.collect(), dataset))
    }

    fn of_text(example: &Example) -> Self {
        let length = example.length();
        Self {
            length,
            label: 0,
            values: example.tokens.iter().map(|&token| token.into()).collect(),
            targets: (0..length).map(|row| example.target(row)).collect(),
        }
    }
}
