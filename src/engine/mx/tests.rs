//! The plain engine against the float engine.

use super::Plain;
use crate::{
    config::Config,
    data::Example,
    engine::{Engine, Float, Tensors, initial_tensors},
    graph::Graph,
    numerics::random::Random,
};

/// Between them, these use every op and every optimizer. The context is longer than a block.
const MODELS: [&str; 4] = [
    "train.optimizer=sgd train.batch=2 train.weight_decay=0.1 train.learning_rate=0.01",
    "model.activation=gelu model.norm=layernorm model.norm_affine=true model.bias=true model.kind=encoder \
     train.optimizer=momentum train.reduction=mean train.clip=0.5 train.learning_rate=0.05",
    "model.activation=swiglu model.positions=rotary model.kv_heads=2 model.tie_embeddings=true \
     train.optimizer=adam train.learning_rate=0.003",
    "model.activation=exactgelu model.post_norm=true model.token_types=2 model.qk_norm=true model.head_width=6 \
     model.norm_affine=true model.qkv_bias=true train.optimizer=momentum train.learning_rate=0.01",
];
const CONTEXT: usize = 40;
const VOCABULARY: usize = 37;

fn config(format: &str, model: &str) -> Config {
    let settings = format!(
        "numerics.format={format} model.vocab={VOCABULARY} model.context={CONTEXT} model.width=40 model.heads=4 {model}"
    );
    Config::default().with(&Vec::from_iter(settings.split_whitespace())).unwrap()
}

fn random_example(random: &mut Random, length: usize) -> Example {
    let mut token = || random.below(VOCABULARY) as u32;
    let tokens = (0..length).map(|_| token()).collect();
    Example {
        tokens,
        targets: (0..length).map(|position| (position % 5 != 3).then(&mut token)).collect(),
        ..Example::default()
    }
}

fn loaded<E: Engine>(new: fn(&Graph, &crate::config::Train) -> E, config: &Config) -> E {
    let mut engine = new(&Graph::new(config).unwrap(), &config.train);
    engine.load(&initial_tensors(config)).unwrap();
    engine
}

/// The losses of three steps, and the weights after them.
fn trained(mut engine: impl Engine, config: &Config) -> (Vec<f64>, Tensors) {
    let mut random = Random::keyed(&[3]);
    let batch = |length| (0..config.train.batch).map(|_| random_example(&mut random, length)).collect();
    let losses = engine.steps(0, &[CONTEXT, 7, 33].map(batch)).unwrap();
    (losses, engine.read().unwrap())
}

/// The distance between two sets of weights, leaving out the optimizer's state.
fn distance(config: &Config, one: &Tensors, other: &Tensors) -> f64 {
    let names = config.parameters().into_iter().map(|parameter| parameter.name);
    let pairs = names.flat_map(|name| one[&name].iter().zip(other[&name].iter()));
    pairs.map(|(one, other)| (one - other).powi(2)).sum::<f64>().sqrt()
}

#[test]
fn in_real_numbers_the_graphs_of_both_arithmetics_train_alike() {
    for model in MODELS {
        let [(fixed_losses, fixed), (losses, weights)] = ["fixed", "mxint8"].map(|format| {
            let config = config(format, model);
            trained(loaded(Float::new, &config), &config)
        });
        assert!(losses.iter().zip(fixed_losses).all(|(loss, fixed)| (loss - fixed).abs() < 1e-8), "{model}");
        assert!(distance(&config("fixed", model), &weights, &fixed) < 1e-8, "{model}");
    }
}

#[test]
fn each_format_moves_the_weights_as_float_does() {
    for (format, tolerance) in [("mxint8", 0.12), ("mxfp8", 0.3), ("mxfp4", 0.7)] {
        for model in MODELS {
            let config = config(format, model);
            let (float_losses, float) = trained(loaded(Float::new, &config), &config);
            let (losses, weights) = trained(loaded(Plain::new, &config), &config);
            assert!((losses[0] / float_losses[0] - 1.0).abs() < tolerance / 20.0, "{format} {model}");
            let share =
                distance(&config, &weights, &float) / distance(&config, &initial_tensors(&config), &float);
            assert!(share < tolerance, "{format} is off by {share} of the way that float moved: {model}");
        }
    }
}

#[test]
fn a_later_token_changes_no_bit_of_an_earlier_position() {
    for format in ["mxint8", "mxfp8", "mxfp4"] {
        let mut engine = loaded(Plain::new, &config(format, MODELS[2]));
        assert!(engine.graph().is_causal);
        let tokens = random_example(&mut Random::keyed(&[5]), CONTEXT).tokens;
        let whole = engine.logits(&tokens).unwrap();
        for length in [1, 5, 32, 35] {
            assert_eq!(engine.logits(&tokens[..length]).unwrap(), whole[..length * VOCABULARY], "{format}");
        }
    }
}
