//! Whole transformers, from random configs.

use std::collections::BTreeMap;

use super::{FORMATS, bits, config, differs, fast_engines};
use crate::{
    config::{Config, Train},
    data::{Example, Readings},
    engine::{
        Engine, initial_tensors,
        mx::{
            Fast, Plain,
            fast::plan::{ColumnSource, NodeWork, PlannedNode, ProductPlan},
        },
    },
    graph::Graph,
    numerics::{Values, random::Random},
};

/// A random config takes one setting from each line.
const CHOICES: &[&[&str]] = &[
    &[
        "model.width=12 model.heads=2",
        "model.width=44 model.heads=2",
        "model.width=72 model.heads=4 model.kv_heads=2",
    ],
    &["model.mlp_width=7", "model.mlp_width=40", "model.mlp_width=130"],
    &["model.vocab=5", "model.vocab=37", "model.vocab=150"],
    &["model.context=6", "model.context=37", "model.context=70"],
    &["model.layers=1", "model.layers=1", "model.layers=2"],
    &["model.activation=relu", "model.activation=gelu", "model.activation=swiglu"],
    &[
        "",
        "model.norm=layernorm model.norm_affine=true model.bias=true",
        "model.norm_affine=true model.qk_norm=true",
    ],
    &["", "model.positions=rotary", "model.kind=encoder"],
    &["model.tie_embeddings=false", "model.tie_embeddings=true"],
    &[
        "train.optimizer=sgd",
        "train.optimizer=momentum train.clip=0.5",
        "train.optimizer=adam train.reduction=mean",
    ],
    &["train.batch=1", "train.batch=3 train.weight_decay=0.1"],
    &["", "train.lora_rank=3"],
];

fn random_config(format: &str, random: &mut Random) -> (String, Config) {
    let settings =
        Vec::from_iter(CHOICES.iter().map(|choices| choices[random.below(choices.len())])).join(" ");
    let config = config(format, &format!("train.learning_rate=0.01 {settings}"));
    (format!("{format} {settings}"), config)
}

fn random_tokens(graph: &Graph, random: &mut Random, length: usize) -> Vec<u32> {
    (0..length).map(|_| random.below(graph.id_count) as u32).collect()
}

fn random_example(graph: &Graph, random: &mut Random, longest: usize) -> Example {
    let length = longest - random.below(longest.min(4));
    let targets =
        random_tokens(graph, random, length).into_iter().map(|target| (target != 3).then_some(target));
    Example { targets: targets.collect(), ..Example::unscored(&random_tokens(graph, random, length)) }
}

fn loaded<E: Engine>(new: fn(&Graph, &Train) -> E, config: &Config) -> E {
    let mut engine = new(&Graph::new(config).unwrap(), &config.train);
    engine.load(&initial_tensors(config)).unwrap();
    engine
}

/// Trains on `batches`, and scores `scored` before and after, in the plain engine and in each fast one.
fn assert_plain_bits(name: &str, config: &Config, batches: &[Vec<Example>], scored: &Example) {
    let graph = Graph::new(config).unwrap();
    let outcome = |engine: &mut dyn Engine| {
        engine.load(&initial_tensors(config)).unwrap();
        let mut numbers = engine.forward(scored).unwrap();
        numbers.extend(engine.steps(0, batches).unwrap());
        numbers.extend(engine.forward(scored).unwrap());
        if graph.logit_rows(scored.length()).len() > 2 {
            numbers.extend(engine.logits_at(&scored.tokens, 2).unwrap());
        }
        (bits(numbers), engine.read().unwrap())
    };
    let (numbers, weights) = outcome(&mut Plain::new(&graph, &config.train));
    for mut fast in fast_engines(&graph, config) {
        let (fast_numbers, fast_weights) = outcome(&mut fast);
        let case = format!("{name}, {:?}", fast.memory.tuning);
        assert_eq!(weights.keys().find(|name| differs(name, &weights, &fast_weights)), None, "{case}");
        assert!(fast_numbers == numbers, "the losses or the logits differ: {case}");
        assert_eq!(fast.parallel_examples, fast.scratches.len().min(config.train.batch), "{case}");
    }
}

#[test]
fn random_models_train_and_score_to_the_plain_bits() {
    let mut random = Random::keyed(&[11]);
    for format in FORMATS.into_iter().cycle().take(12) {
        let (name, config) = random_config(format, &mut random);
        let graph = Graph::new(&config).unwrap();
        let context = graph.positions.end;
        let batch =
            |longest| (0..config.train.batch).map(|_| random_example(&graph, &mut random, longest)).collect();
        let batches = [5, context, context / 2].map(batch);
        assert_plain_bits(
            &name,
            &config,
            &batches,
            &Example::unscored(&random_tokens(&graph, &mut random, context - 1)),
        );
    }
}

#[test]
fn heads_on_readings_train_and_score_to_the_plain_bits() {
    const CHANNELS: usize = 9;
    let mut random = Random::keyed(&[15]);
    for head in [
        "model.task=classify model.outputs=3 model.pooling=mean model.kind=encoder",
        "model.task=classify model.outputs=3 model.pooling=last",
        "model.task=regress model.pooling=first model.kind=encoder",
    ] {
        let config =
            config("mxint8", &format!("model.inputs={CHANNELS} model.context=35 train.batch=2 {head}"));
        let mut example = |length: usize| {
            let values = (0..length * CHANNELS).map(|_| random.below(1 << 13) as i32 - (1 << 12)).collect();
            let unscored =
                Example { readings: Readings { channels: CHANNELS, values }, ..Example::default() };
            if head.contains("regress") {
                Example { number: Some(1000), ..unscored }
            } else {
                Example { targets: vec![Some(length as u32 % 3)], ..unscored }
            }
        };
        let batches = [vec![example(4), example(9)], vec![example(35), example(1)]];
        assert_plain_bits(head, &config, &batches, &example(20));
    }
}

#[test]
fn a_growing_text_gets_the_logits_of_a_whole_pass() {
    let config = config("mxint8", "model.vocab=37 model.context=70 model.layers=2 model.positions=rotary");
    let mut fast = loaded(Fast::new, &config);
    let mut plain = loaded(Plain::new, &config);
    let mut random = Random::keyed(&[12]);
    // The second text starts as the first does.
    let first = random_tokens(fast.graph(), &mut random, 70);
    let second = [&first[..41], &random_tokens(fast.graph(), &mut random, 29)].concat();
    for (tokens, first_position) in [(first, 0), (second, 50)] {
        let whole = plain.logits(&tokens).unwrap();
        for (position, expected) in whole.chunks(37).enumerate().skip(first_position) {
            assert_eq!(fast.logits_at(&tokens[..=position], position).unwrap(), expected, "at {position}");
        }
    }
    let is_growing = |node: &PlannedNode| {
        matches!(node.work, NodeWork::Product(ProductPlan { source: ColumnSource::Growing(_), .. }))
    };
    // The keys and the values of each head.
    let expected = 2 * config.model.layers * config.model.heads;
    assert_eq!(fast.scoring.example.iter().filter(|node| is_growing(node)).count(), expected);
}

#[test]
fn ranges_are_the_largest_magnitudes_that_were_written() {
    let config = config("mxint8", "model.vocab=37 train.optimizer=adam");
    let mut fast = loaded(Fast::new, &config);
    let graph = fast.graph().clone();
    let mut example = random_example(&graph, &mut Random::keyed(&[13]), 9);
    example.targets.fill(Some(1));
    let batch = [example];
    assert!(fast.ranges().is_empty());
    fast.track_ranges();
    fast.step(0, &batch).unwrap();

    let mut expected = BTreeMap::new();
    loaded(Plain::new, &config).watched_step(0, &batch, |node, _, values| {
        let range = expected.entry(graph[node.out].name.clone()).or_insert(0.0);
        *range = values.iter().fold(*range, |range: f64, value| range.max(value.abs().into()));
    });
    assert_eq!(fast.ranges(), expected);
}

#[test]
fn saturations_in_scoring_are_counted_apart() {
    let config = config("mxint8", "model.vocab=37");
    let mut fast = loaded(Fast::new, &config);
    let huge = |(name, values): (String, Values)| (name, values.iter().map(|value| value * 1e14).collect());
    fast.load(&initial_tensors(&config).into_iter().map(huge).collect()).unwrap();
    fast.logits(&[1, 2, 3]).unwrap();
    assert!(fast.scoring_saturations().total > 0);
    assert_eq!(fast.saturations().total, 0);
}

#[test]
fn a_step_allocates_no_memory_and_short_examples_take_little() {
    let config = config("mxint8", "model.vocab=37 model.context=4096 train.optimizer=adam");
    let graph = Graph::new(&config).unwrap();
    let mut fast = fast_engines(&graph, &config).swap_remove(0);
    fast.load(&initial_tensors(&config)).unwrap();
    let batch = [random_example(&graph, &mut Random::keyed(&[14]), 9)];
    fast.step(0, &batch).unwrap();
    assert_eq!(allocation_counter::measure(|| _ = fast.step(1, &batch).unwrap()).count_total, 0);
    // One head's scores at the whole context would take 32 MB.
    assert!(fast.training.arena_size < 1 << 20, "{} bytes", fast.training.arena_size);
}
