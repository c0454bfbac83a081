//! Ops in arrangements that the transformer of `model/` never uses.

use anyhow::Result;

use super::{
    builder, config,
    finite_differences::{SUBTRACT_GRADIENT, TOLERANCE, largest_gradient_error},
    first_weights, random_weight,
};
use crate::{
    data::Example,
    engine::{Engine, Golden, Plain},
    graph::{
        Builder, Graph, Masking, Purpose,
        ops::{self, Attention, Linear, NormKind, Normalization, Rotary},
    },
};

const CONTEXT: usize = 5;
const VOCABULARY: usize = 7;
const WIDTH: usize = 4;

/// Two layers that share all of their weights, and that normalize after the residual as BERT does. The result
/// of a ReLU has several readers, one tensor is both the keys and the values, and one op's result is unused.
fn model(mut graph: Builder, masking: Masking) -> Result<Graph> {
    let tokens = graph.token_input("tokens", VOCABULARY)?;
    let targets = graph.target_input("targets", VOCABULARY, graph.positions())?;
    let table = random_weight(&mut graph, "table", &[VOCABULARY, WIDTH]);
    let mixer = random_weight(&mut graph, "mixer", &[WIDTH, WIDTH]);
    let gain = Some(random_weight(&mut graph, "gain", &[WIDTH]));
    let bias = Some(random_weight(&mut graph, "bias", &[WIDTH]));
    table.set_purpose(&mut graph, Purpose::Vocabulary);

    let mut x = ops::embedding(&mut graph, "embedding", tokens, table, None)?;
    for layer in 0..2 {
        let name = |part: &str| format!("layers.{layer}.{part}");
        let rectified = Linear::new(mixer, bias).with_relu().apply(&mut graph, &name("rectified"), x)?;
        let frequencies = crate::graph::RotaryFrequencies { head_width: 2, theta: 100.0, scaling: None };
        let query = Rotary { frequencies }.apply(&mut graph, rectified)?;
        let attention = Attention { head_width: 2, masking };
        let mixed = attention.apply(&mut graph, &name("attention"), [query, x, x])?;
        let gated = ops::swiglu(&mut graph, &name("gated"), mixed, rectified)?;
        ops::gelu(&mut graph, &name("unused"), gated)?;
        let sum = Linear::new(mixer, bias).with_residual(Some(x)).apply(&mut graph, &name("sum"), gated)?;
        x = Normalization { kind: NormKind::Layer, epsilon: 1e-5, gain, bias }.apply(
            &mut graph,
            &name("norm"),
            sum,
        )?;
    }
    let logits = Linear::new(table, None).apply(&mut graph, "scores", x)?;
    graph.output("scores", logits)?;
    graph.finish(|graph| ops::cross_entropy(graph, logits, targets))
}

fn batch() -> [Example; 2] {
    [
        Example {
            tokens: vec![0, 3, 3, 6, 1],
            targets: vec![Some(3), None, Some(6), Some(1), Some(0)],
            ..Example::default()
        },
        Example { tokens: vec![2, 4, 5], targets: vec![Some(4), Some(5), Some(2)], ..Example::default() },
    ]
}

#[test]
fn gradients_are_summed_over_every_reader_of_a_tensor_or_a_weight() {
    let config = config(&format!("{SUBTRACT_GRADIENT} train.batch=2 train.init_deviation=0.7"));
    for masking in [Masking::Causal, Masking::None] {
        let graph = model(builder(CONTEXT, &config), masking).unwrap();
        assert_eq!(graph.is_causal, masking == Masking::Causal);
        let error = largest_gradient_error(&graph, &config, &batch());
        assert!(error < TOLERANCE, "{error}");

        let train = |engine: &mut dyn Engine| {
            engine.load(&first_weights(&graph, &config)).unwrap();
            (engine.step(0, &batch()).unwrap(), engine.read().unwrap())
        };
        assert!(
            train(&mut Plain::new(&graph, &config.train)) == train(&mut Golden::new(&graph, &config.train))
        );
    }
}

#[test]
fn a_shared_weight_is_refused_where_sgd_would_change_it_between_its_readers() {
    let config = config("train.optimizer=sgd train.batch=1");
    let error = model(builder(CONTEXT, &config), Masking::None).unwrap_err().to_string();
    assert!(error.contains("reads mixer after plain SGD has updated it"), "{error}");
}

#[test]
fn gradients_and_the_optimizers_state_have_the_purpose_of_their_tensor_whatever_its_name() {
    let graph = model(builder(CONTEXT, &config("train.optimizer=adam")), Masking::None).unwrap();
    let names = |purpose| {
        let tensors = graph.tensors.iter().filter(|tensor| tensor.purpose == purpose);
        Vec::from_iter(tensors.map(|tensor| &*tensor.name))
    };
    assert_eq!(names(Purpose::Logits), ["scores", "gradient.scores"]);
    assert_eq!(
        names(Purpose::Vocabulary),
        ["table", "gradient.table", "optimizer.momentum.table", "optimizer.variance.table"]
    );
}
