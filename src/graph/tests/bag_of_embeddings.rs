//! A classifier that is no transformer, written with the builder alone: it sums the embeddings of an example's
//! tokens, and gives the sum to a perceptron.

use anyhow::Result;

use super::{
    ON_AXI, builder, config,
    finite_differences::{SUBTRACT_GRADIENT, TOLERANCE, largest_gradient_error},
    first_weights, with_psram,
};
use crate::{
    config::Config,
    data::Example,
    engine::{Engine, Float, Golden, Plain},
    graph::{
        Axis::{Column, Depth},
        Builder, Graph, Init, Parameter, Span, Sum, TensorId,
        ops::{self, Linear},
    },
    machine::compile,
    numerics::random::Random,
    sim::{Options, PlainEngine, Session, plain_engine},
};

/// Longer than the context of the config's unused `[model]` table, so that reading that table would show.
const CONTEXT: usize = 19;
const VOCABULARY: usize = 12;
const WIDTH: usize = 6;
const HIDDEN: usize = 10;
const CLASSES: usize = 3;

const RECIPE: &str = "train.steps=100 train.batch=2 train.learning_rate=0.25 train.init_deviation=0.4";

type Pooling = fn(&mut Builder, &str, TensorId) -> Result<TensorId>;
type HiddenLayer = fn(&mut Builder, Linear, TensorId) -> Result<TensorId>;

/// An op of our own. It takes `x`, which is `[positions, width]`, to a `[1, width]` sum divided by the context.
fn pool(graph: &mut Builder, name: &str, x: TensorId) -> Result<TensorId> {
    let (positions, width) = graph.shape(x);
    let y = graph.activation(name, (Span::ONE, width))?;
    let share = graph.constant(1.0 / positions.end as f64);
    graph.write(y, Sum::product(x.at(Depth, Column), share).over(positions)).add()?;
    graph.on_backward(y, move |graph, dy| graph.add_gradient(x, Sum::product(dy.along(Column), share)));
    Ok(y)
}

/// [`pool`], with a gradient rule that forgets the division.
fn pool_with_wrong_gradient(graph: &mut Builder, name: &str, x: TensorId) -> Result<TensorId> {
    let y = pool(graph, name, x)?;
    let one = graph.constant(1.0);
    graph.on_backward(y, move |graph, dy| graph.add_gradient(x, Sum::product(dy.along(Column), one)));
    Ok(y)
}

fn relu(graph: &mut Builder, layer: Linear, x: TensorId) -> Result<TensorId> {
    layer.with_relu().apply(graph, "hidden", x)
}

fn gelu(graph: &mut Builder, layer: Linear, x: TensorId) -> Result<TensorId> {
    let x = layer.apply(graph, "hidden", x)?;
    ops::gelu(graph, "hidden.gelu", x)
}

fn classifier(mut graph: Builder, pool: Pooling, activation: HiddenLayer) -> Result<Graph> {
    let words = graph.token_input("words", VOCABULARY)?;
    let label = graph.target_input("label", CLASSES, Span::ONE)?;

    let table = graph.parameter(Parameter::new("table", &[VOCABULARY, WIDTH], Init::Normal))?;
    let weight = graph.parameter(Parameter::new("hidden.weight", &[HIDDEN, WIDTH], Init::Normal))?;
    let bias = graph.parameter(Parameter::new("hidden.bias", &[HIDDEN], Init::Zeros))?;
    let head = graph.parameter(Parameter::new("head.weight", &[CLASSES, HIDDEN], Init::Normal))?;

    let embedded = ops::embedding(&mut graph, "embedded", words, table, None)?;
    let pooled = pool(&mut graph, "pooled", embedded)?;
    let hidden = activation(&mut graph, Linear::new(weight, Some(bias)), pooled)?;
    let logits = Linear::new(head, None).apply(&mut graph, "logits", hidden)?;

    graph.output("embedded", embedded)?;
    graph.output("logits", logits)?;
    graph.finish(|graph| ops::cross_entropy(graph, logits, label))
}

fn graph(config: &Config, activation: HiddenLayer) -> Graph {
    classifier(builder(CONTEXT, config), pool, activation).unwrap()
}

/// A word belongs to the class `word % CLASSES`. Three in four of an example's words are drawn from its class,
/// and the others from all words.
fn example(number: usize) -> Example {
    let mut random = Random::keyed(&[number as u64]);
    let class = random.below(CLASSES);
    let length = CONTEXT - random.below(CONTEXT / 2);
    let mut word = || match random.below(4) {
        0 => random.below(VOCABULARY),
        _ => class + CLASSES * random.below(VOCABULARY / CLASSES),
    };
    let tokens = (0..length).map(|_| word() as u32).collect();
    let mut targets = vec![None; length];
    targets[0] = Some(class as u32);
    Example { tokens, targets, ..Example::default() }
}

fn batches(steps: usize, batch: usize) -> Vec<Vec<Example>> {
    (0..steps).map(|step| (step * batch..(step + 1) * batch).map(example).collect()).collect()
}

/// The mean cross-entropy of `logits` on examples that no test trains on.
fn heldout_loss(mut logits: impl FnMut(&[u32]) -> Result<Vec<f64>>) -> f64 {
    const FIRST: usize = 1_000_000;
    const COUNT: usize = 20;
    let loss = |Example { tokens, targets, .. }| {
        let logits = logits(&tokens).unwrap();
        assert_eq!(logits.len(), CLASSES);
        logits.iter().map(|logit| logit.exp()).sum::<f64>().ln() - logits[targets[0].unwrap() as usize]
    };
    (FIRST..FIRST + COUNT).map(example).map(loss).sum::<f64>() / COUNT as f64
}

/// Trains on the RTL, and compares each result that the chip stores with the plain golden engine's.
/// Gives the two, trained.
fn train_in_lock_step(graph: &Graph, config: &Config, steps: usize) -> (Session, Box<dyn PlainEngine>) {
    let weights = first_weights(graph, config);
    let program = compile(config, graph, None).unwrap();
    let mut chip = Session::new(config, graph, program, &Options::default()).unwrap();
    let mut golden = plain_engine(graph, &config.train);
    chip.load(&weights).unwrap();
    golden.load(&weights).unwrap();
    let compared = chip.lock_step(&mut *golden, 0, &batches(steps, config.train.batch)).unwrap();
    assert!(compared > (steps * graph.parameter_count()) as u64);

    // The output `embedded` is dead long before the forward pass ends, but for being an output.
    let tokens = example(0).tokens;
    assert_eq!(chip.forward(&example(0)).unwrap(), golden.logits(&tokens).unwrap());
    let embedded = graph.outputs["embedded"];
    let expected = Vec::from_iter(golden.present_units(embedded).into_iter().map(Some));
    let written = tokens.len() * WIDTH;
    assert_eq!(chip.units(embedded).unwrap()[..written], expected[..written]);
    (chip, golden)
}

#[test]
fn its_gradients_equal_finite_differences_and_a_wrong_rule_does_not() {
    let config = config(&format!("{RECIPE} {SUBTRACT_GRADIENT}"));
    let batch = &batches(1, 2)[0];
    for activation in [relu, gelu] {
        let error = largest_gradient_error(&graph(&config, activation), &config, batch);
        assert!(error < TOLERANCE, "{error}");
    }
    let wrong = classifier(builder(CONTEXT, &config), pool_with_wrong_gradient, relu).unwrap();
    assert!(largest_gradient_error(&wrong, &config, batch) > 0.01);
}

#[test]
fn it_learns_in_float_and_the_two_golden_engines_agree() {
    for optimizer in
        ["", "train.optimizer=adam train.learning_rate=0.03 train.clip=1 train.weight_decay=0.01"]
    {
        let config = config(&format!("{RECIPE} {optimizer}"));
        let graph = graph(&config, relu);
        let train = |engine: &mut dyn Engine| {
            engine.load(&first_weights(&graph, &config)).unwrap();
            let losses = engine.steps(0, &batches(100, 2)).unwrap();
            (losses, engine.read().unwrap(), heldout_loss(|tokens| engine.logits(tokens)))
        };
        let plain = train(&mut Plain::new(&graph, &config.train));
        assert!(plain == train(&mut Golden::new(&graph, &config.train)));
        let (.., float_loss) = train(&mut Float::new(&graph, &config.train));
        let (.., golden_loss) = plain;
        assert!(float_loss < 0.2 && (golden_loss - float_loss).abs() < 0.01, "{golden_loss} {float_loss}");
    }
}

/// The chip is sized to the graph, and gets a GELU unit because the graph has a GELU.
#[test]
fn it_trains_bit_exact_on_the_rtl_and_its_loss_falls() {
    let config = config(&format!("{RECIPE} hardware.multipliers=4"));
    let graph = graph(&config, gelu);
    let mut untrained = Plain::new(&graph, &config.train);
    untrained.load(&first_weights(&graph, &config)).unwrap();
    let before = heldout_loss(|tokens| untrained.logits(tokens));

    let (mut chip, mut golden) = train_in_lock_step(&graph, &config, 100);
    let after = heldout_loss(|tokens| chip.forward(&Example::unscored(tokens)));
    assert_eq!(after, heldout_loss(|tokens| golden.logits(tokens)));
    assert!(before > 1.0 && after < 0.2, "the loss went from {before} to {after}");
}

#[test]
fn it_is_bit_exact_on_chips_with_psram_and_on_axi() {
    for chip in [config(ON_AXI), with_psram()] {
        let config = chip.with(&Vec::from_iter(RECIPE.split_whitespace())).unwrap();
        train_in_lock_step(&graph(&config, relu), &config, 2);
    }
}
