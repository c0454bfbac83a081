//! Imported models against the logits and gradients of Hugging Face `transformers`, which `pretrained.py` and
//! `classifiers.py` in `tests/oracle/` wrote to files.

use std::path::{Path, PathBuf};

use crate::{
    checkpoint::{Checkpoint, tensor_file},
    config::Config,
    data::Example,
    engine::{Engine, Float, Tensors, initial_tensors},
    graph::Graph,
    hub,
    numerics::Values,
};

/// `transformers` computes Llama's norms and rotations in f32.
const TOLERANCE: f64 = 1e-5;
const FAMILIES: [&str; 5] = ["gpt2", "llama", "llama3", "qwen2", "qwen3"];
const CLASSIFIERS: [&str; 4] =
    ["bert-classifier", "distilbert-classifier", "roberta-classifier", "gpt2-classifier"];
/// The class of each classifier's example.
const CLASS: u32 = 1;

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/oracle/hub").join(name)
}

/// A test model with `settings`, one example, and the logits and gradients that `transformers` gave for that
/// example.
fn case(family: &str, settings: &str) -> (Checkpoint, Example, Tensors) {
    let mut model = hub::open(&file(family), None, &Config::default()).unwrap().checkpoint;
    // After one step, the momentum is the gradient.
    let settings = format!("train.optimizer=momentum train.reduction=sum train.trainable=* {settings}");
    model.config = model.config.with(&Vec::from_iter(settings.split_whitespace())).unwrap();
    let bytes = std::fs::read(file(&format!("{family}.safetensors"))).unwrap();
    let expected = tensor_file::decode(&bytes, |_| true).unwrap().values;
    let run = Vec::from_iter(expected["tokens"].iter().map(|token| token as u32));
    let example = match model.config.model.task {
        Some(_) => Example::of_tokens(run, vec![Some(CLASS)]),
        None => Example::of_tokens(run[..run.len() - 1].into(), run[1..].iter().copied().map(Some).collect()),
    };
    (model, example, expected)
}

fn engine(model: &Checkpoint) -> Float {
    let mut engine = Float::new(&Graph::new(&model.config).unwrap(), &model.config.train);
    engine.load(&model.tensors).unwrap();
    engine
}

fn gradients(model: &Checkpoint, example: &Example) -> Tensors {
    let mut engine = engine(model);
    engine.step(0, std::slice::from_ref(example)).unwrap();
    let state = engine.read().unwrap().into_iter();
    state
        .filter_map(|(name, values)| Some((name.strip_prefix("optimizer.momentum.")?.into(), values)))
        .collect()
}

#[track_caller]
fn assert_close(name: &str, actual: &[f64], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len(), "{name}");
    let error =
        actual.iter().zip(expected).map(|(actual, expected)| (actual - expected).abs()).fold(0.0, f64::max);
    assert!(error < TOLERANCE, "{name} is off by {error}");
}

#[test]
fn float_gives_transformers_logits_at_once_and_token_by_token() {
    for family in FAMILIES {
        let (model, Example { tokens, .. }, expected) = case(family, "");
        assert_close(family, &engine(&model).logits(&tokens).unwrap(), &expected["logits"].to_vec());
        let mut engine = engine(&model);
        let rows = (0..tokens.len()).flat_map(|last| engine.logits_at(&tokens[..=last], last).unwrap());
        assert_close(family, &Vec::from_iter(rows), &expected["logits"].to_vec());
    }
}

#[test]
fn a_classifier_has_transformers_tokens_classes_and_logits() {
    for family in CLASSIFIERS {
        let (model, Example { tokens, .. }, expected) = case(family, "");
        assert_eq!(model.schema.classes, ["up", "down", "left"]);
        let subwords = model.vocabulary.subwords().unwrap();
        let own = subwords.encode("Kalé, ß minoru").unwrap();
        // An encoder's text has a special token at each end.
        let marks = usize::from(family != "gpt2-classifier");
        assert_eq!(own.get_ids(), &tokens[marks..tokens.len() - marks], "{family}");
        assert_close(family, &engine(&model).logits(&tokens).unwrap(), &expected["logits"].to_vec());
    }
}

#[test]
fn float_gives_transformers_gradients_which_export_puts_under_its_names() {
    // The float engine runs the graph of either arithmetic in real numbers.
    let in_both = |family| ["", "numerics.format=mxint8"].map(|settings| (family, settings));
    for (family, settings) in FAMILIES.into_iter().chain(CLASSIFIERS).flat_map(in_both) {
        let (model, example, expected) = case(family, settings);
        let files = hub::export(&Checkpoint { tensors: gradients(&model, &example), ..model }).unwrap();
        let actual = tensor_file::decode(&files[1].1.to_vec(), |_| true).unwrap().values;
        // The gradients are sums over the targets. They are compared as means, which is the scale that the
        // tolerance is for.
        let of_mean =
            |sums: &Values| Vec::from_iter(sums.iter().map(|sum| sum / example.target_count() as f64));
        assert_eq!(actual.len() + 2, expected.len());
        for (name, gradient) in actual {
            assert_close(&name, &of_mean(&gradient), &of_mean(&expected[&name]));
        }
    }
}

#[test]
fn freezing_the_rest_leaves_a_weights_gradient_as_it_was_and_shortens_the_backward_pass() {
    for family in FAMILIES {
        let (whole, example, _) = case(family, "");
        for (name, expected) in gradients(&whole, &example) {
            let (model, ..) = case(family, &format!("train.trainable={name}"));
            let actual = gradients(&model, &example);
            assert_eq!(actual.len(), 1);
            assert_close(&name, &actual[&name].to_vec(), &expected.to_vec());
            let backward = Graph::new(&model.config).unwrap().backward;
            let reaches_first_layer = backward.iter().any(|node| node.name.contains("layers.0."));
            assert_eq!(
                reaches_first_layer,
                name.starts_with("layers.0.") || name.contains("embedding"),
                "{name}"
            );
        }
    }
}

#[test]
fn an_adapters_gradient_is_that_of_the_merged_weight_by_the_chain_rule() {
    const RANK: usize = 3;
    for family in FAMILIES.into_iter().chain(CLASSIFIERS) {
        let (mut model, example, _) =
            case(family, "train.lora_rank=3 train.lora_alpha=2 train.lora_targets=all-linear");
        for (name, values) in
            initial_tensors(&model.config).into_iter().filter(|(name, _)| name.contains("lora"))
        {
            model
                .tensors
                .insert(name, (0..values.len()).map(|index| (index * 7 % 5) as f64 / 16.0 - 0.125).collect());
        }
        let mut merged = model.clone();
        merged.merge();
        let whole = gradients(&merged, &example);
        let mut expected = std::collections::BTreeMap::new();
        for adapter in model.config.adapters() {
            let [down, up, weight] = [adapter.down, adapter.up, adapter.projection.module(adapter.layer)]
                .map(|module| module + ".weight");
            let a = &model.tensors[&down];
            let b = &model.tensors[&up];
            let inputs = a.len() / RANK;
            for (index, gradient) in whole[&weight].iter().enumerate() {
                for inner in 0..RANK {
                    let in_a = inner * inputs + index % inputs;
                    let in_b = index / inputs * RANK + inner;
                    let share = model.config.lora_scale() * gradient;
                    expected.entry(down.clone()).or_insert_with(|| vec![0.0; a.len()])[in_a] +=
                        share * b.get(in_b);
                    expected.entry(up.clone()).or_insert_with(|| vec![0.0; b.len()])[in_b] +=
                        share * a.get(in_a);
                }
            }
        }
        expected.extend(
            model.config.model.head_names().into_iter().map(|name| (name.clone(), whole[&name].to_vec())),
        );
        let actual = gradients(&model, &example);
        assert!(actual.keys().eq(expected.keys()));
        actual.iter().for_each(|(name, gradient)| assert_close(name, &gradient.to_vec(), &expected[name]));
    }
}
