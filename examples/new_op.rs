//! Defines a new op and a model with `tapegrad::graph`, checks the op's gradient, and trains the model on the RTL in both
//! arithmetics: `cargo run --release --example new_op`.
//!
//! The data is made up. An example is a hand of two or three cards, and its class says whether two are of one suit. No
//! sum of the cards' embeddings tells that to a linear layer, but the products of their pairs do.

use anyhow::{Result, ensure};
use tapegrad::{
    Config, EngineKind, Network, NetworkExample,
    graph::{
        Axis::{Column, Depth},
        Builder, Graph, Init, Parameter, Span, Sum, TensorId,
        ops::{self, Linear},
    },
};

const CARDS: u32 = 8;
const SUITS: u32 = 4;
const LARGEST_HAND: usize = 3;
const WIDTH: usize = 8;
const CLASSES: usize = 2;

const STEPS: usize = 150;
const BATCH: usize = 4;
const RECIPE: [&str; 2] = ["train.learning_rate=0.1", "train.init_deviation=0.3"];
/// A small chip of each arithmetic.
const FIXED_POINT: &[&str] = &["hardware.multipliers=4"];
const BLOCK_SCALED: &[&str] = &[
    "numerics.format=mxint8",
    "hardware.memory=axi",
    "hardware.multipliers=32",
    "hardware.scratchpad_bytes=8192",
];

/// The new op sums the products of every two different rows, as a factorization machine does.
///
/// ```text
/// x, others: [positions, width]
/// total, y:  [1, width]
///
/// others[p] = total - x[p]
/// y         = sum over p of x[p] * others[p]
/// dx[p]     = 2 * dy * others[p]
/// ```
fn pair_products(graph: &mut Builder, name: &str, x: TensorId) -> Result<TensorId> {
    let (positions, width) = graph.shape(x);
    let one = graph.constant(1.0);

    let total = graph.activation(&format!("{name}.total"), (Span::ONE, width))?;
    graph.write(total, Sum::product(x.at(Depth, Column), one).over(positions)).add()?;
    let others = graph.activation(&format!("{name}.others"), (positions, width))?;
    graph.write(others, Sum::product(x.each(), one).negated()).plus(total.along(Column)).add()?;
    let y = graph.activation(name, (Span::ONE, width))?;
    graph.write(y, Sum::product(x.at(Depth, Column), others.at(Depth, Column)).over(positions)).add()?;

    let doubled_name = format!("{name}.doubled");
    graph.on_backward(y, move |graph, dy| {
        let two = graph.constant(2.0);
        let doubled = graph.gradient(&doubled_name, (Span::ONE, width))?;
        graph.write(doubled, Sum::product(dy.each(), two)).add()?;
        graph.add_gradient(x, Sum::product(others.each(), doubled.along(Column)))
    });
    Ok(y)
}

type Op = fn(&mut Builder, &str, TensorId) -> Result<TensorId>;

/// The model embeds the cards, pools them with `pool`, and classifies the result.
fn model(mut graph: Builder, pool: Op) -> Result<Graph> {
    let cards = graph.token_input("cards", CARDS as usize)?;
    let class = graph.target_input("class", CLASSES, Span::ONE)?;

    let table = graph.parameter(Parameter::new("table", &[CARDS as usize, WIDTH], Init::Normal))?;
    let weight = graph.parameter(Parameter::new("head.weight", &[CLASSES, WIDTH], Init::Normal))?;
    let bias = graph.parameter(Parameter::new("head.bias", &[CLASSES], Init::Zeros))?;

    let embedded = ops::embedding(&mut graph, "embedded", cards, table, None)?;
    let pooled = pool(&mut graph, "pooled", embedded)?;
    let logits = Linear::new(weight, Some(bias)).apply(&mut graph, "logits", pooled)?;

    graph.output("logits", logits)?;
    graph.finish(|graph| ops::cross_entropy(graph, logits, class))
}

fn network(chip: &[&str], pool: Op) -> Result<Network> {
    let config = Config::load("microgpt", &[&RECIPE, chip].concat())?
        .with(&[&format!("train.steps={STEPS}"), &format!("train.batch={BATCH}")])?;
    Network::new(&config, LARGEST_HAND, move |graph| model(graph, pool))
}

/// The hand with this number, and whether two of its cards are of one suit.
fn hand(number: usize) -> (NetworkExample, bool) {
    /// Multiplying by this scatters consecutive numbers. It is 2^32 divided by the golden ratio.
    const SCATTER: u32 = 0x9e37_79b9;
    let scattered = (number as u32).wrapping_mul(SCATTER);
    let digits = (scattered ^ scattered >> 15).wrapping_mul(SCATTER) >> 16;
    let size = LARGEST_HAND - number % 2;
    let cards = Vec::from_iter((0..size as u32).map(|place| digits / CARDS.pow(place) % CARDS));
    let has_pair =
        (1..size).any(|place| cards[..place].iter().any(|card| card % SUITS == cards[place] % SUITS));
    (NetworkExample::of_tokens(&cards).with_class(has_pair.into()), has_pair)
}

fn batch(step: usize) -> Vec<NetworkExample> {
    (step * BATCH..(step + 1) * BATCH).map(|number| hand(number).0).collect()
}

/// Trains on `engine`, and gives the percentage of the next 100 hands that the model then gets right.
fn train(network: &Network, engine: EngineKind) -> Result<usize> {
    let mut trainer = network.trainer(engine)?;
    for step in 0..STEPS {
        trainer.step(&batch(step))?;
    }
    // On the RTL this fails unless each of the chip's weights equals the golden model's.
    trainer.weights()?;
    let mut right = 0;
    for (example, has_pair) in (STEPS * BATCH..).take(100).map(hand) {
        let logits = trainer.logits(&example)?;
        right += usize::from((logits[1] > logits[0]) == has_pair);
    }
    Ok(right)
}

fn main() -> Result<()> {
    for (arithmetic, chip) in [("fixed point", FIXED_POINT), ("mxint8", BLOCK_SCALED)] {
        let network = network(chip, pair_products)?;
        network.check_gradients(&batch(0))?;
        let compared = network.diff(&[batch(0), batch(1)])?;
        println!(
            "In {arithmetic}, the gradients are right, and {compared} results of two steps are bit-exact."
        );

        let on_chip = train(&network, EngineKind::Rtl)?;
        let in_float = train(&network, EngineKind::Float)?;
        println!("After {STEPS} steps the chip gets {on_chip}% of the hands right, and float {in_float}%.");
        ensure!(on_chip >= 95, "the chip has not learnt");
    }
    Ok(())
}

#[test]
fn the_model_learns_on_the_rtl_in_both_arithmetics() -> Result<()> {
    main()
}

#[test]
fn a_rule_that_forgets_the_factor_two_is_caught() -> Result<()> {
    fn wrong(graph: &mut Builder, name: &str, x: TensorId) -> Result<TensorId> {
        let squares = graph.activation(&format!("{name}.squares"), graph.shape(x))?;
        graph.write(squares, Sum::product(x.each(), x.each())).add()?;
        graph.on_backward(squares, move |graph, dy| graph.add_gradient(x, Sum::product(dy.each(), x.each())));
        pair_products(graph, name, squares)
    }
    for chip in [FIXED_POINT, BLOCK_SCALED] {
        let message = network(chip, wrong)?.check_gradients(&batch(0)).unwrap_err().to_string();
        assert!(message.contains("of table the gradient"), "{message}");
    }
    Ok(())
}
