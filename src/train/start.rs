//! Where a job starts: from random weights, from a run that it continues, or from a model that it fine-tunes.
//!
//! A job is the model to train, with its data and first weights. The data's notices are messages for the user, which
//! are shown before training.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Job, PointSource, points};
use crate::{
    checkpoint::Checkpoint,
    config::{Config, DataFormat, Model},
    data::{Corpus, Dataset, Subwords},
    error::refuse,
    text::{counted, excerpt},
};

impl Job {
    /// [`Self::of_corpus`], on the config's own data.
    #[cfg(test)]
    pub fn load(config: Config, from: Option<Checkpoint>) -> Result<Self> {
        Self::of_corpus(Corpus::of(&config)?, config, from)
    }

    /// Prepares the job of learning `corpus`. What the user should know is added to the dataset's notices.
    ///
    /// The run of `from` is continued if it had the same data and optimizer, and has not reached `train.steps`.
    /// Otherwise `from` gives only the first weights, and the schedule starts anew.
    pub fn of_corpus(corpus: Corpus, mut config: Config, from: Option<Checkpoint>) -> Result<Self> {
        let is_built_in = config.data.path.is_none() && !corpus.is_in_memory();
        let is_built_in_stream =
            is_built_in && config.data.format == DataFormat::Stream && config.model.task.is_none();
        let no_text = "no text was given with --data, so the built-in names serve as the stream";
        let mut notices = Vec::from_iter(is_built_in_stream.then(|| no_text.to_string()));
        let Some(mut from) = from else {
            let mut dataset = Dataset::for_training(&corpus, &mut config, None)?;
            let no_base =
                "with no --from, LoRA adapts frozen weights that are random. Name a pretrained model there";
            notices.extend((config.train.lora_rank > 0).then(|| no_base.into()));
            dataset.notices.extend(notices);
            return Self::fresh(config, dataset);
        };
        let is_same_text = corpus.sha256() == from.data_sha256;
        if is_built_in && !is_same_text && !from.is_imported() {
            let source = from.config.data.path.map_or("other data".into(), |path| path.display().to_string());
            refuse!(
                "the checkpoint was trained on {source}, not {}. Give the text to learn from with --data",
                corpus.name
            );
        }
        // If the checkpoint learnt this file as plain text and not as a table of records, go on reading it so.
        config.data.records = config.data.records.or(from.config.data.records.filter(|_| is_same_text));
        notices.extend(take_head(&mut config, &mut from));
        notices.extend(take_model(&mut config, &mut from)?);
        require_same_tokenizer(&config, &from)?;
        let mut dataset =
            Dataset::for_training(&corpus, &mut config, Some((&from.vocabulary, &from.schema)))?;

        let has_automatic_tokens = config.train.trainable_tokens.is_none() && config.train.lora_rank > 0;
        if has_automatic_tokens {
            config.train.trainable_tokens = from.config.train.trainable_tokens.clone();
        }
        let first_step = match why_anew(&config, &dataset, &from) {
            None => {
                notices.push(format!("continuing from step {} to step {}", from.step, config.train.steps));
                if from.config.numerics.is_fixed() && !config.numerics.is_fixed() {
                    from.restore_small_variances();
                }
                from.step
            }
            Some(reason) => {
                let notice = format!(
                    "{reason}: fine-tuning its weights for {}",
                    counted(config.train.steps, "new step")
                );
                notices.extend((!from.is_imported()).then_some(notice));
                from.keep_weights_only();
                if has_automatic_tokens {
                    train_stop_tokens(&mut config, &dataset);
                }
                0
            }
        };
        if from.config.train.lora_rank > 0 && !has_same_adapters(&config, &from.config) {
            notices.push(
                "the checkpoint's adapters are not the config's, so they are merged into its weights".into(),
            );
            from.merge();
        }
        if dataset.vocabulary != from.vocabulary {
            from.grow(&dataset.vocabulary, config.model.vocab.unwrap_or(0));
        }
        let classes = &dataset.schema.classes;
        if !from.schema.classes.is_empty() && *classes != from.schema.classes {
            let new =
                Vec::from_iter(classes.iter().filter(|class| !from.schema.classes.contains(class)).cloned());
            notices.push(format!("the head gets a row for each new class: {}", excerpt(&new.join(", "))));
            from.set_classes(classes);
        }
        dataset.notices.extend(notices);
        let inherited = if first_step > 0 { points::inherited(&config, &from.config)? } else { None };
        let points = if inherited.is_some() {
            PointSource::Rehearsal { loss: None, is_partial: false }
        } else {
            PointSource::Config
        };
        let job = Self::new(inherited.unwrap_or(config), dataset, from.tensors)?;
        Ok(Self { first_step, points, base: from.base, ..job })
    }
}

/// Gives the config the head and the context of `from`, where it leaves them open. Returns a notice if it asks for
/// another task than the head of `from` has, which is then removed.
fn take_head(config: &mut Config, from: &mut Checkpoint) -> Option<String> {
    let trained = &from.config.model;
    let model = &mut config.model;
    model.task = model.task.or(trained.task);
    model.pooling = model.pooling.or(trained.pooling);
    // The data may bring more classes.
    model.outputs = model.outputs.filter(|&outputs| Some(outputs) != trained.outputs);
    if std::mem::take(&mut config.has_automatic_context) {
        let longest = if trained.inputs.is_some() { usize::MAX } else { Dataset::LONGEST_AUTOMATIC_TEXT };
        model.context = trained.context.min(longest);
    }
    (trained.task.is_some() && trained.task != model.task).then(|| {
        from.remove_head();
        "the checkpoint's head has another task, so the model gets a new head".into()
    })
}

/// Settles the config's `[model]` but for its head. If `from` is a pretrained model or LoRA is involved, its shape replaces that
/// table, apart from the context. Otherwise the two must match. Returns a notice if the user's table was overruled.
fn take_model(config: &mut Config, from: &mut Checkpoint) -> Result<Option<String>> {
    let has_lora = config.train.lora_rank > 0 || from.config.train.lora_rank > 0;
    if !(has_lora || from.is_imported() || from.vocabulary.subwords().is_some()) {
        config.model.vocab = config.model.vocab.or(from.config.model.vocab);
        config.model.inputs = config.model.inputs.or(from.config.model.inputs);
        return require_same_model(&config.model, &from.config.model.with_head_of(&config.model))
            .map(|()| None);
    }
    let wanted = config.model.clone();
    let context = config.model.context.min(from.most_context());
    from.set_context(context)?;
    config.model = from.config.model.with_head_of(&wanted);
    *config = config.with(&[])?;
    let is_stated = wanted != Model { context: wanted.context, ..Model::default().with_head_of(&wanted) };
    Ok(if context < wanted.context {
        Some(format!("the model has learnt {context} positions, so model.context is {context}"))
    } else {
        (is_stated
            && Model { vocab: config.model.vocab, inputs: config.model.inputs, ..wanted } != config.model)
            .then(|| "the model that --from names takes the place of the config's [model] table".into())
    })
}

fn require_same_model(wanted: &Model, trained: &Model) -> Result<()> {
    let differences = wanted.changes_to(trained);
    if !differences.is_empty() {
        refuse!("the checkpoint holds another model. To use it, set:\n  {}", differences.join("\n  "));
    }
    Ok(())
}

fn require_same_tokenizer(config: &Config, from: &Checkpoint) -> Result<()> {
    let Some(path) = config.data.tokenizer.as_deref().filter(|_| !from.is_imported()) else { return Ok(()) };
    if from.vocabulary.subwords().map(|own| &own.json) != Some(&Subwords::read(path)?.json) {
        refuse!(
            "the checkpoint's tokens are not those of {}: set data.tokenizer to \"auto\"",
            path.display()
        );
    }
    Ok(())
}

/// Lets the output head's rows for the data's stop tokens, which end a generated text, learn. A model that never met
/// its stop token in pretraining has nearly the same row for it as for every other unused token, and no adapter could
/// then make it the likeliest.
fn train_stop_tokens(config: &mut Config, dataset: &Dataset) {
    let mut tokens = BTreeSet::from_iter(config.train.trainable_tokens.take().into_iter().flatten());
    if config.may_adapt_head() {
        tokens.extend(dataset.stop_targets());
    }
    config.train.trainable_tokens = Some(tokens.into_iter().collect());
}

/// Whether the two configs have the same LoRA adapters. `one` may train the head's rows for more tokens than `other`,
/// since a new row starts unchanged.
fn has_same_adapters(one: &Config, other: &Config) -> bool {
    let names = |config: &Config| Vec::from_iter(config.adapters().into_iter().map(|adapter| adapter.up));
    let size = |config: &Config| (config.train.lora_rank, config.train.lora_alpha);
    let tokens = |config: &Config| BTreeSet::from_iter(config.token_rows().into_iter().map(|row| row.token));
    size(one) == size(other) && names(one) == names(other) && tokens(one).is_superset(&tokens(other))
}

/// Why the checkpoint's run cannot be continued, or `None` if it can.
fn why_anew(config: &Config, dataset: &Dataset, from: &Checkpoint) -> Option<String> {
    let train = &config.train;
    let step = from.step;
    let has_lora = config.train.lora_rank > 0;
    let learns_the_same = config.frozen_names() == from.config.frozen_names()
        && (!has_lora || has_same_adapters(config, &from.config));
    let reasons = [
        (dataset.sha256 != from.data_sha256, "the data is not the checkpoint's".into()),
        (dataset.vocabulary != from.vocabulary, "the symbols are not the checkpoint's".into()),
        (
            dataset.schema != from.schema || config.model.pooling != from.config.model.pooling,
            "the head is not the checkpoint's".into(),
        ),
        (train.optimizer != from.config.train.optimizer, "the optimizer is not the checkpoint's".into()),
        (!learns_the_same, "the weights that learn are not the checkpoint's".into()),
        (
            step >= train.steps,
            format!("the checkpoint has taken {step} steps, and train.steps asks for no more"),
        ),
    ];
    reasons.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason)
}
