//! The head of a model for `AutoModelForSequenceClassification`: its keys in `config.json`, and its weights.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::config_json::ConfigJson;
use crate::{
    checkpoint::Checkpoint,
    config::{Model, ModelFamily, Task, TaskHead},
    data::{Schema, Standardizer},
    error::refuse,
    numerics::Tensors,
};

/// The count of classes in a `config.json` that states none.
const USUAL_CLASSES: usize = 2;

/// Gives `model` the head that `settings` describe, if they describe one, and returns what its outputs mean.
pub fn read(family: &ModelFamily, settings: ConfigJson, model: &mut Model) -> Result<Schema> {
    let architectures: Vec<String> = settings.get("architectures")?.unwrap_or_default();
    if !architectures.contains(&family.sequence_model) {
        return Ok(Schema::default());
    }
    let classes = classes(settings)?;
    if classes.len() == 1 {
        model.task = Some(Task::Regress);
        // These two numbers have a mean of 0 and a deviation of 1, so a prediction stays as the model gives it.
        let label = Standardizer::fit([-1.0, 1.0].into_iter());
        return Ok(Schema { label: Some(label), ..Schema::default() });
    }
    settings.require_only("problem_type", "\"single_label_classification\"")?;
    model.task = Some(Task::Classify);
    model.outputs = Some(classes.len());
    Ok(Schema { classes, ..Schema::default() })
}

/// The names of the head's outputs, in order.
fn classes(settings: ConfigJson) -> Result<Vec<String>> {
    let Some(mut names) = settings.get::<BTreeMap<String, String>>("id2label")? else {
        let count: Option<u16> = settings.get("num_labels")?;
        return Ok((0..count.map_or(USUAL_CLASSES, usize::from))
            .map(|index| format!("LABEL_{index}"))
            .collect());
    };
    let count = names.len();
    ensure!(BTreeSet::from_iter(names.values()).len() == count, "its id2label gives two classes one name");
    let name = |index: usize| {
        names.remove(&index.to_string()).with_context(|| format!("its id2label lacks {index}"))
    };
    (0..count).map(name).collect()
}

/// The weights of a pooler that passes each feature on as it is. They stand in for those of a BERT that was saved
/// without its pooler. `transformers` draws random ones, but an adapter must find the same base every time.
pub fn identity_pooler(width: usize) -> Tensors {
    let matrix = Vec::from_iter((0..width * width).map(|index| f32::from(index / width == index % width)));
    let named = |part: &str, values: Vec<f32>| (format!("{}.{part}", TaskHead::POOLER), values.into());
    [named("weight", matrix), named("bias", vec![0.0; width])].into()
}

/// Adds the head's keys to a `config.json`.
pub fn write(Checkpoint { config, schema, .. }: &Checkpoint, settings: &mut Value) {
    if config.model.task == Some(Task::Regress) {
        settings["problem_type"] = "regression".into();
        settings["id2label"] = json!({ "0": schema.label_column.as_deref().unwrap_or("LABEL_0") });
        return;
    }
    let classes = || schema.classes.iter().enumerate();
    settings["problem_type"] = "single_label_classification".into();
    settings["id2label"] = Map::from_iter(classes().map(|(id, name)| (id.to_string(), json!(name)))).into();
    settings["label2id"] = Map::from_iter(classes().map(|(id, name)| (name.clone(), json!(id)))).into();
}

/// The checkpoint with its head as `transformers` would hold it. A head that it cannot hold is refused.
pub fn for_export(checkpoint: &Checkpoint) -> Result<Checkpoint> {
    let mut checkpoint = checkpoint.clone();
    let model = &checkpoint.config.model;
    let Some(head) = model.task_head() else { return Ok(checkpoint) };
    let Some(name) = model.family.filter(|_| checkpoint.vocabulary.subwords().is_some()) else {
        refuse!(
            "a head can be exported only on a pretrained model that reads a tokenizer's tokens. `tapegrad predict` \
             and `tapegrad image` take this one as it is"
        );
    };
    if head.pooling != name.family().head.pooling {
        refuse!(
            "the head of {name} in transformers pools in another way: train with model.pooling = \"auto\""
        );
    }
    let Some(label) = checkpoint.schema.label else { return Ok(checkpoint) };

    // A regression learns in deviations from the labels' mean, and `transformers` must give the labels' own unit.
    let mean = label.restored(0.0);
    if head.output.bias.is_none() && mean != 0.0 {
        refuse!(
            "the head of {name} in transformers has no bias to hold the labels' mean, which is {mean}. Use \
             `tapegrad predict`, or regress with an encoder such as BERT"
        );
    }
    for (parameter, offset) in [(head.output.weight, 0.0), (head.output.bias, mean)] {
        let Some(values) = parameter.and_then(|each| checkpoint.tensors.get_mut(&each.name)) else {
            continue;
        };
        *values =
            Vec::from_iter(values.iter().map(|value| (value * label.deviation() + offset) as f32)).into();
    }
    Ok(checkpoint)
}
