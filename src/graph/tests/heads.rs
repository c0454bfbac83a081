//! Transformers that classify or regress, on tokens or on readings, in every engine and on every kind of chip.

use super::{
    config,
    finite_differences::{SUBTRACT_GRADIENT, TOLERANCE, largest_gradient_error},
    first_weights,
};
use crate::{
    config::{Config, Task},
    data::{Example, Readings},
    engine::{Engine, Float, Golden, Plain, mx},
    graph::{Graph, Pooling},
    machine::compile,
    numerics::random::Random,
    sim::{Options, Session, plain_engine},
};

const SMALL: &str = "model.width=8 model.heads=2 model.mlp_width=6 train.batch=2 train.init_deviation=0.3 \
                     train.learning_rate=0.005";

/// Between them, these use each task, pooling and kind of input. Nine channels take more than a slot's rows.
const MODELS: [&str; 4] = [
    "model.task=classify model.outputs=3 model.inputs=9 model.context=11 model.kind=encoder model.bias=true",
    "model.task=regress model.inputs=19 model.context=1",
    "model.task=regress model.vocab=7 model.context=6 model.pooling=last",
    "model.task=classify model.outputs=5 model.inputs=1 model.context=5 model.pooling=first model.kind=encoder \
     model.positions=rotary",
];

/// Steps of random examples, of every length.
fn batches(config: &Config, steps: usize) -> Vec<Vec<Example>> {
    /// Standardised numbers are drawn from within two deviations.
    const REACH: usize = 2 << 16;
    let model = &config.model;
    let mut random = Random::keyed(&[]);
    let mut example = |_| {
        let length = 1 + random.below(model.context);
        let channels = model.inputs.unwrap_or(0);
        let tokens = model.vocab.map(|vocab| (0..length).map(|_| random.below(vocab) as u32).collect());
        let class = (model.task == Some(Task::Classify)).then(|| random.below(model.logit_count()) as u32);
        let mut number = |_| random.below(2 * REACH) as i32 - REACH as i32;
        Example {
            tokens: tokens.unwrap_or_default(),
            readings: Readings { channels, values: (0..length * channels).map(&mut number).collect() },
            targets: class.into_iter().map(Some).collect(),
            number: class.is_none().then(|| number(0)),
        }
    };
    (0..steps).map(|_| (0..config.train.batch).map(&mut example).collect()).collect()
}

/// The losses of a few steps, and then the logits of one example.
fn outcome<E: Engine>(new: fn(&Graph, &crate::config::Train) -> E, config: &Config) -> Vec<f64> {
    let graph = Graph::new(config).unwrap();
    let batches = batches(config, 6);
    let mut engine = new(&graph, &config.train);
    engine.load(&first_weights(&graph, config)).unwrap();
    [engine.steps(0, &batches).unwrap(), engine.forward(&batches[0][0]).unwrap()].concat()
}

#[test]
fn gradients_equal_finite_differences_in_both_arithmetics() {
    // The keys' bias has no gradient to check, so the biases are left out.
    for model in [&MODELS[0].replace("model.bias=true", ""), MODELS[2]] {
        for format in ["fixed", "mxint8"] {
            let config = config(&format!("{SMALL} {model} {SUBTRACT_GRADIENT} numerics.format={format}"));
            let error =
                largest_gradient_error(&Graph::new(&config).unwrap(), &config, &batches(&config, 1)[0]);
            assert!(error < TOLERANCE, "{model} {format}: {error}");
        }
    }
}

#[test]
fn every_engine_follows_float() {
    for model in MODELS {
        for recipe in
            ["", "train.optimizer=adam train.reduction=mean train.learning_rate=0.003 train.lora_rank=2"]
        {
            let fixed = config(&format!("{SMALL} {model} {recipe}"));
            let blocks = fixed.with(&["numerics.format=mxint8"]).unwrap();
            let float = outcome(Float::new, &fixed);
            let plain = outcome(Plain::new, &fixed);
            assert_eq!(plain, outcome(Golden::new, &fixed), "{model} {recipe}");
            for found in [plain, outcome(mx::Plain::new, &blocks)] {
                let is_near =
                    |(found, float): (&f64, &f64)| (found - float).abs() < 0.06 * float.abs().max(1.0);
                let agrees = found.len() == float.len() && found.iter().zip(&float).all(is_near);
                assert!(agrees, "{model} {recipe}: {found:?} {float:?}");
            }
        }
    }
}

#[test]
fn the_weights_of_a_mean_add_up_to_one_in_a_narrow_format() {
    for length in [1, 29, 64, 200] {
        let weights = (0..length).map(|position| Pooling::Mean.weight_in_units(position, length, 64));
        assert_eq!(weights.sum::<i32>(), 64);
    }
}

#[test]
fn heads_are_bit_exact_on_each_kind_of_chip() {
    let chips = [
        ("tinytapeout-small", ""),
        ("tinytapeout-ihp", ""),
        ("microgpt", "hardware.multipliers=4 hardware.memory_bytes=65536"),
        ("microgpt", super::ON_AXI),
    ];
    for (preset, hardware) in chips {
        for model in MODELS {
            let settings = format!("{SMALL} {model} {hardware} train.batch=1");
            let config = Config::load(preset, &Vec::from_iter(settings.split_whitespace())).unwrap();
            let graph = Graph::new(&config).unwrap();
            let weights = first_weights(&graph, &config);
            let program = compile(&config, &graph, None).unwrap();
            let mut chip = Session::new(&config, &graph, program, &Options::default()).unwrap();
            let mut golden = plain_engine(&graph, &config.train);
            chip.load(&weights).unwrap();
            golden.load(&weights).unwrap();
            let batches = batches(&config, 3);
            let compared = chip.lock_step(&mut *golden, 0, &batches).unwrap();
            assert!(compared > 3 * graph.parameter_count() as u64, "{preset} {model}");
            let example = &batches[0][0];
            assert_eq!(chip.forward(example).unwrap(), golden.forward(example).unwrap(), "{preset} {model}");
        }
    }
}
