//! The examples of a model with a head: texts or series of readings, each with a class or a number.
//!
//! The schema is what the model remembers of its training data: its classes, and each channel's mean and deviation.

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::{Dataset, Examples};
use crate::{
    config::{Config, DataFormat, MAX_DIMENSION, Task},
    data::{
        Corpus, Example, Label, Observation, Readings, Schema, Standardizer, Vocabulary,
        choice::{choose_vocabulary, given_vocabulary},
        classes::{choose_classes, twin_notice},
        observation::{LabelledFile, LabelledRecord, ReadingPlan},
        part::{HOLD_OUT, judged_count, spread},
        survey::Survey,
    },
    error::refuse,
    text::excerpt,
};

/// With an automatic context, a log's windows have at most this many rows.
const AUTOMATIC_WINDOW: usize = 32;

#[derive(Clone, Debug, Default)]
pub(super) struct LabelledExamples {
    /// The examples that are not held out, in the file's order.
    pub kept: Vec<Example>,
    /// The held-out examples that are to be scored.
    pub heldout: Vec<Example>,
}

impl Dataset {
    /// The most tokens of a text that an automatic context holds.
    pub const LONGEST_AUTOMATIC_TEXT: usize = 512;

    /// The part of [`Self::for_training`] that is particular to a model with a head.
    pub(super) fn of_training_labels(
        corpus: &Corpus,
        config: &mut Config,
        trained: Option<(&Vocabulary, &Schema)>,
    ) -> Result<Self> {
        let is_automatic = config.has_automatic_context;
        let given = given_vocabulary(config, trained.map(|(vocabulary, _)| vocabulary))?;
        let trained_schema = trained.map(|(_, schema)| schema.clone()).unwrap_or_default();
        let window = if is_automatic { AUTOMATIC_WINDOW } else { config.model.context };
        let plan =
            ReadingPlan { context: window, vocabulary: given.as_ref(), ..plan_for(config, &trained_schema) };
        let mut file = LabelledFile::read(corpus, &plan)?;

        let is_held_out = held_out(&file, config)?;
        let schema = fit_schema(&mut file, &is_held_out, config, &trained_schema)?;
        let validation = config.data.validation.as_deref().map(Corpus::validation).transpose()?;
        // An empty vocabulary has the validation file read as text, if the data was.
        let no_symbols = Vocabulary::default();
        let plan =
            ReadingPlan { context: window, vocabulary: Some(&no_symbols), ..plan_for(config, &schema) };
        let validation_file =
            validation.as_ref().map(|corpus| LabelledFile::read(corpus, &plan)).transpose()?;

        let mut vocabulary = Vocabulary::default();
        if file.channels == 0 {
            let validation = validation_file.as_ref().map(|file| file.selection(config));
            let notices;
            (vocabulary, notices) =
                choose_vocabulary(&file.selection(config), validation.as_ref(), config, given)?;
            file.notices.extend(notices);
        }
        take_sizes(config, &file, &schema)?;

        let longest = if file.channels == 0 { Self::LONGEST_AUTOMATIC_TEXT } else { MAX_DIMENSION };
        let context = if is_automatic { longest } else { config.model.context };
        let mut dataset = Self::without_examples(&corpus.name, vocabulary, schema, config);
        let mut examples = LabelledExamples::default();
        for (example, is_held_out) in dataset.encode(file, context)?.into_iter().zip(is_held_out) {
            (if is_held_out { &mut examples.heldout } else { &mut examples.kept }).push(example);
        }
        if let Some(file) = validation_file {
            examples.heldout = dataset.encode(file, context)?;
        } else if corpus.is_in_memory() {
            dataset.holds_nothing_out = true;
            let count = examples.kept.len();
            examples.heldout =
                spread(count, judged_count(count)).map(|number| examples.kept[number].clone()).collect();
        }
        if is_automatic {
            config.model.context =
                examples.kept.iter().chain(&examples.heldout).map(Example::length).max().unwrap_or(1);
        }
        if let Some(wanted) = config.data.heldout_tokens {
            examples.heldout = spread(examples.heldout.len(), wanted)
                .map(|number| examples.heldout[number].clone())
                .collect();
        }
        Ok(Self {
            sha256: corpus.sha256(),
            validation_sha256: validation.as_ref().map(Corpus::sha256),
            examples: Examples::Labelled(examples),
            ..dataset
        })
    }

    /// Prepares a corpus for scoring by a trained model with a head. It has at least one example.
    pub fn labelled(
        corpus: &Corpus,
        config: &Config,
        vocabulary: &Vocabulary,
        schema: &Schema,
    ) -> Result<Self> {
        let plan = ReadingPlan { vocabulary: Some(vocabulary), ..plan_for(config, schema) };
        Self::for_reading(LabelledFile::read(corpus, &plan)?, config, vocabulary, schema)
    }

    /// Prepares a corpus for such a model to predict its labels. Its examples have no targets.
    pub fn unlabelled(
        corpus: &Corpus,
        config: &Config,
        vocabulary: &Vocabulary,
        schema: &Schema,
    ) -> Result<Self> {
        let plan =
            ReadingPlan { vocabulary: Some(vocabulary), needs_labels: false, ..plan_for(config, schema) };
        let mut file = LabelledFile::read(corpus, &plan)?;
        file.records.iter_mut().for_each(|record| record.label = None);
        Self::for_reading(file, config, vocabulary, schema)
    }

    /// A dataset of `examples` that are already tokens or standardised readings. It holds nothing out.
    pub fn of_examples(
        name: &str,
        examples: Vec<Example>,
        config: &Config,
        vocabulary: &Vocabulary,
        schema: &Schema,
    ) -> Self {
        Self {
            holds_nothing_out: true,
            examples: Examples::Labelled(LabelledExamples { heldout: examples.clone(), kept: examples }),
            ..Self::without_examples(name, vocabulary.clone(), schema.clone(), config)
        }
    }

    fn for_reading(
        file: LabelledFile,
        config: &Config,
        vocabulary: &Vocabulary,
        schema: &Schema,
    ) -> Result<Self> {
        let mut dataset = Self::without_examples(&file.name, vocabulary.clone(), schema.clone(), config);
        if file.channels == 0
            && vocabulary.subwords().is_none()
            && let Some(unknown) = Survey::new(&file.selection(config)).unknown_symbols(vocabulary)?
        {
            dataset.unknown_symbols = unknown.count;
            dataset.notices.push(unknown.notice);
        }
        let kept = dataset.encode(file, config.model.context)?;
        Ok(Self { examples: Examples::Labelled(LabelledExamples { kept, heldout: Vec::new() }), ..dataset })
    }

    fn without_examples(name: &str, vocabulary: Vocabulary, schema: Schema, config: &Config) -> Self {
        Self {
            name: name.into(),
            vocabulary,
            schema,
            sha256: String::new(),
            notices: Vec::new(),
            shortened_prompts: 0,
            unknown_symbols: 0,
            holds_nothing_out: false,
            validation_sha256: None,
            is_shuffled: config.data.shuffle,
            repeated: Vec::new(),
            examples: Examples::Labelled(LabelledExamples::default()),
        }
    }

    /// The file's records as examples of at most `context` positions. It adds the file's notices to the dataset's.
    fn encode(&mut self, file: LabelledFile, context: usize) -> Result<Vec<Example>> {
        let LabelledFile { name, records, notices, .. } = file;
        let classes: HashMap<&str, u32> = self.schema.classes.iter().map(String::as_str).zip(0..).collect();
        let encoded: Vec<Result<_>> = records
            .par_iter()
            .map(|record| {
                self.example(record, &classes, context).with_context(|| format!("{name}:{}", record.line))
            })
            .collect();
        let (examples, lengths): (Vec<Example>, Vec<usize>) = encoded.into_iter().collect::<Result<_>>()?;

        self.notices.extend(notices);
        let shortened = lengths.iter().filter(|&&length| length > context).count();
        if let Some(longest) = lengths.iter().max().filter(|_| shortened > 0) {
            self.shortened_prompts += shortened;
            self.notices.push(format!(
                "{shortened} of the {} examples in {name} are longer than model.context = {context}, and only their \
                 starts are read. To read them whole, train a model with --set model.context={longest}",
                examples.len()
            ));
        }
        Ok(examples)
    }

    /// The record's example, and the context that would hold all of it.
    fn example(
        &self,
        record: &LabelledRecord,
        classes: &HashMap<&str, u32>,
        context: usize,
    ) -> Result<(Example, usize)> {
        let mut example = Example::default();
        let length = match &record.observation {
            Observation::Text(text) => {
                let length;
                (example.tokens, length) = self.vocabulary.tokens_for_head(text, context)?;
                length
            }
            Observation::Readings(values) => {
                let channels = self.schema.channels.len();
                let pairs = values.iter().zip(self.schema.channels.iter().cycle()).take(context * channels);
                example.readings = Readings {
                    channels,
                    values: pairs.map(|(&value, channel)| channel.of_value(value)).collect(),
                };
                values.len() / channels
            }
        };
        match &record.label {
            Some(Label::Class(class)) => {
                let Some(&number) = classes.get(class.as_str()) else {
                    refuse!(
                        "the class {:?} is not one of the model's, which are {}. Correct it, or train a model with all \
                         the classes in data.classes",
                        excerpt(class),
                        excerpt(&self.schema.classes.join(", "))
                    );
                };
                example.targets.push(Some(number));
            }
            Some(Label::Number(number)) => {
                example.number = self.schema.label.map(|label| label.of_value(*number))
            }
            None => {}
        }
        Ok((example, length))
    }
}

/// The plan for a file with labels, and for a model with no vocabulary yet.
fn plan_for<'a>(config: &'a Config, schema: &'a Schema) -> ReadingPlan<'a> {
    let task = config.model.task.expect("only a model with a head reads labels");
    ReadingPlan {
        data: &config.data,
        task,
        context: config.model.context,
        vocabulary: None,
        schema,
        needs_labels: true,
    }
}

/// Whether each record is held out. Without a validation file, one of every ten in a file is, at a place that no
/// period of the classes can match.
fn held_out(file: &LabelledFile, config: &Config) -> Result<Vec<bool>> {
    let count = file.records.len();
    let mut is_held_out = vec![false; count];
    if config.data.validation.is_none() && !file.is_in_memory {
        if count < 2 {
            refuse!("{} is too small to train on and hold some out: it has one example", file.name);
        }
        spread(count, count.div_ceil(HOLD_OUT)).for_each(|number| is_held_out[number] = true);
    }
    Ok(is_held_out)
}

/// The schema for learning `file`. What the model has been `trained` with stays, since its weights rely on it.
fn fit_schema(
    file: &mut LabelledFile,
    is_held_out: &[bool],
    config: &Config,
    trained: &Schema,
) -> Result<Schema> {
    let mut schema = Schema {
        columns: file.columns.clone(),
        label_column: file.label_column.clone(),
        row_length: file.row_length,
        class_type: file.class_type.clone(),
        ..trained.clone()
    };
    let kept = file
        .records
        .iter()
        .zip(is_held_out)
        .filter(|(_, is_held_out)| !**is_held_out)
        .map(|(record, _)| record);
    let mut notices = Vec::new();
    if config.model.task == Some(Task::Classify) {
        schema.classes = choose_classes(file, &config.data, &trained.classes)?;
        notices.extend(twin_notice(&schema.classes));
    } else if schema.label.is_none() {
        let numbers = kept.clone().filter_map(|record| {
            if let Some(Label::Number(number)) = record.label { Some(number) } else { None }
        });
        if is_constant(numbers.clone()) {
            let fix = match file.is_in_memory {
                true => "a regression cannot learn their scale from one sample. Give it two that differ",
                false => "give their column in data.label_column",
            };
            refuse!("all labels of {} are the same number: {fix}", file.name);
        }
        schema.label = Some(Standardizer::fit(numbers));
    }

    let channels = file.channels;
    let mut constant = Vec::new();
    for channel in schema.channels.len()..channels {
        let values = kept.clone().flat_map(|record| {
            let series =
                if let Observation::Readings(series) = &record.observation { &series[..] } else { &[] };
            series.iter().copied().skip(channel).step_by(channels)
        });
        if is_constant(values.clone()) {
            let name = file.columns.get(channel).filter(|_| file.columns.len() >= channels);
            constant.push(name.map_or((channel + 1).to_string(), |name| format!("{name:?}")));
        }
        schema.channels.push(Standardizer::fit(values));
    }
    if !constant.is_empty() {
        notices.push(format!(
            "{} has channels that never change, and so teach nothing: {}",
            file.name,
            excerpt(&constant.join(", "))
        ));
    }
    file.notices.extend(notices);
    Ok(schema)
}

fn is_constant(mut values: impl Iterator<Item = f64>) -> bool {
    let first = values.next();
    values.all(|value| Some(value) == first)
}

/// Fills in the sizes of the model's input and output, and the data's format.
fn take_sizes(config: &mut Config, file: &LabelledFile, schema: &Schema) -> Result<()> {
    let model = &mut config.model;
    let sizes =
        [("inputs", &mut model.inputs, file.channels), ("outputs", &mut model.outputs, schema.classes.len())];
    for (key, size, needed) in sizes {
        if size.is_some_and(|stated| stated != needed) {
            refuse!("{} needs model.{key} to be {needed}: leave the key out", file.name);
        }
        *size = Some(needed).filter(|&needed| needed > 0);
    }
    if !file.is_log {
        config.data.format = DataFormat::Lines;
    }
    Ok(())
}
