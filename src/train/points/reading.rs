//! Binary points for a model that is only to be scored or sampled, and whose checkpoint records none.
//!
//! They come from a rehearsal: a step in software that shows how large each tensor gets. A bare width is a number
//! format that the config gives as a count of bits, with no binary point.

use anyhow::Result;

use super::{choose::choose, is_automatic, room::Room};
use crate::{
    checkpoint::Checkpoint,
    config::{Config, Model, Optimizer, Reduction, Task, Train, key_of},
    data::{Example, Readings, Standardizer},
    engine::{Elastic, Engine, Fidelity},
    graph::Graph,
    numerics::random::Random,
    train::Job,
};

/// How many examples are rehearsed. A large model gets one, since each takes seconds.
const EXAMPLES: usize = 16;
/// The most tokens in all of them together. More would seldom show a larger value, and would delay the first result.
const MOST_TOKENS: usize = 1024;
/// The most tokens in one of them, since attention's time and memory grow with the square of that.
const MOST_LENGTH: usize = 512;
/// The most tokens in an example for a pretrained model. Its context may be grown to fit a text, and its points
/// must not depend on that.
const PRETRAINED_LENGTH: usize = 64;

/// The checkpoint's config with a point for every tensor of a bare width. The points come from one step on random
/// tokens, so they are the same whatever text is then scored or sampled.
pub fn for_reading(checkpoint: &Checkpoint) -> Result<Config> {
    let config = &checkpoint.config;
    let graph = Graph::new(config)?;
    if !graph.tensors.iter().any(|tensor| is_automatic(config, tensor)) {
        return Ok(config.clone());
    }
    let mut batch = random_examples(checkpoint);
    batch.iter_mut().for_each(|example| example.truncate(MOST_LENGTH));
    batch.truncate(MOST_TOKENS / batch[0].length());
    // A step that changes no weight.
    let train = Train {
        steps: 1,
        batch: batch.len(),
        learning_rate: Some(0.0),
        optimizer: Optimizer::Sgd,
        reduction: Reduction::Sum,
        clip: None,
        weight_decay: 0.0,
        ..config.train.clone()
    };
    let rehearsed = Config { train, ..config.clone() };
    let mut elastic = Elastic::new(&rehearsed, Fidelity::Faithful, &checkpoint.tensors, 0, &batch)?;
    elastic.step(0, &batch)?;
    let room = Room::Reading { is_pretrained: checkpoint.vocabulary.subwords().is_some() };
    Ok(choose(config, &graph, &elastic.into_usage()?, room, |tensor| is_automatic(config, tensor))?.config)
}

/// A checkpoint's config without the recorded points of each class that one of `settings` gives another format.
/// Those points would win over the setting.
pub fn without_overruled_points(config: &Config, settings: &[&str]) -> Result<Config> {
    let keys = Vec::from_iter(settings.iter().map(|setting| key_of(setting)));
    let mut config = config.clone();
    if keys.iter().any(|key| key.starts_with("numerics.")) {
        for tensor in &Graph::new(&config)?.tensors {
            if keys.contains(&format!("numerics.{}", tensor.keyed_class())) {
                config.numerics.tensors.remove(&tensor.name);
            }
        }
    }
    Ok(config)
}

/// A few made-up examples of the form that the model reads.
pub fn random_examples(checkpoint: &Checkpoint) -> Vec<Example> {
    let model = &checkpoint.config.model;
    let vocabulary = &checkpoint.vocabulary;
    let count = if model.parameter_count() > Job::MANY_WEIGHTS { 1 } else { EXAMPLES };
    let length =
        if vocabulary.subwords().is_some() { model.context.min(PRETRAINED_LENGTH) } else { model.context };
    let mut random = Random::keyed(&[]);
    let example = |_| {
        if model.task.is_some() {
            return random_labelled_example(model, length, &mut random);
        }
        let mut tokens = vec![vocabulary.begin().unwrap_or(0)];
        tokens.extend((1..length).map(|_| random.below(vocabulary.size()) as u32));
        Example { targets: tokens.iter().copied().map(Some).collect(), tokens, ..Example::default() }
    };
    (0..count).map(example).collect()
}

/// An example of `length` positions for a model with a head. Its label is the first class, or the mean number.
fn random_labelled_example(model: &Model, length: usize, random: &mut Random) -> Example {
    /// The readings lie within this many deviations of the mean.
    const REACH: f64 = 3.0;
    let mut example = Example::default();
    if let Some(channels) = model.inputs {
        let reading = |_| (REACH * (2.0 * random.fraction() - 1.0) / Standardizer::real(1)) as i32;
        example.readings = Readings { channels, values: (0..length * channels).map(reading).collect() };
    } else {
        example.tokens = (0..length).map(|_| random.below(model.vocab.unwrap_or(1)) as u32).collect();
    }
    match model.task {
        Some(Task::Regress) => example.number = Some(0),
        _ => example.targets.push(Some(0)),
    }
    example
}
