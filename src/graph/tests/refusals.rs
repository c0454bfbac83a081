//! The builder's messages for mistakes in a model or in an op.

use anyhow::Result;

use super::{builder, config, random_weight};
use crate::{
    graph::{
        Axis::{Column, Depth, Row},
        Builder, Class, Finish, Init, Input, Masking, Parameter, Power, Span, Sum, TensorId, Term,
        ops::{self, Attention, Linear, NormKind, Normalization, Rotary},
    },
    numerics::Format,
};

const CONTEXT: usize = 5;
const VOCABULARY: usize = 7;
const WIDTH: usize = 6;

/// A builder for 8-bit multipliers and stored values of up to 16 bits, and its embedding `x`, which is
/// `[positions, WIDTH]`.
fn started() -> (Builder, TensorId) {
    let mut graph = builder(CONTEXT, &config("numerics.bits=8"));
    let tokens = graph.token_input("tokens", VOCABULARY).unwrap();
    let table = random_weight(&mut graph, "table", &[VOCABULARY, WIDTH]);
    let x = ops::embedding(&mut graph, "x", tokens, table, None).unwrap();
    (graph, x)
}

/// `mistake` gets the builder, `x`, and a tensor `y` of the same shape that no node has written.
#[track_caller]
fn refused<T>(expected: &str, mistake: impl FnOnce(&mut Builder, TensorId, TensorId) -> Result<T>) {
    let (mut graph, x) = started();
    let y = graph.like("y", x);
    let error = mistake(&mut graph, x, y).err().expect("the mistake was accepted").to_string();
    assert!(error.contains(expected), "{error}");
}

fn square(x: TensorId) -> Sum {
    Sum::product(x.each(), x.each())
}

#[test]
fn a_loop_must_stay_inside_each_tensor() {
    refused("the node y runs its column loop over 0..7, but the columns of y are 0..6", |graph, x, y| {
        graph.write(y, square(x)).only_columns(Span::fixed(WIDTH + 1)).add()
    });
    refused("runs its column loop over 0..6, but the rows of x are positions 0..5", |graph, x, y| {
        graph.write(y, Sum::product(x.each(), x.at(Column, Row))).add()
    });
    // A short example has no values in the later rows.
    refused("runs its depth loop over 0..5, but the rows of x are positions 0..5", |graph, x, y| {
        graph.write(y, Sum::product(x.each(), x.at(Depth, Column)).over(Span::fixed(CONTEXT))).add()
    });
    refused("gives no loop for the rows of x", |graph, x, y| {
        graph.write(y, None).plus(x.along(Column)).add()
    });
    refused("gives one loop for both the rows and the columns of w", |graph, _, y| {
        let weight = random_weight(graph, "w", &[WIDTH, WIDTH]).master;
        graph.write(y, None).plus(weight.at(Column, Column)).add()
    });
    refused("has the row loop positions 1..5, which leaves out positions", |graph, x, y| {
        let later = Span { start: 1, ..graph.positions() };
        graph.write(y, square(x)).only_rows(later).add()
    });
    refused("which must run over all 7 ids", |graph, x, y| {
        let tokens = graph.input(Input::Tokens)?;
        graph.write(y, Sum::of(Term::OneHot(Column), tokens.along(Row), x.each())).add()
    });
    refused("a depth loop that neither of its factors follows", |graph, x, y| {
        graph.write(y, square(x).over(Span::fixed(WIDTH))).add()
    });
    refused("has an empty depth loop", |graph, x, y| graph.write(y, square(x).over(Span::fixed(0))).add());
    refused("has the depth loop positions 0..6, and the context is 5", |graph, x, y| {
        let too_long = Span { end: CONTEXT + 1, ..graph.positions() };
        graph.write(y, square(x).over(too_long)).add()
    });
    refused("needs two different loops over positions", |graph, x, y| {
        graph.write(y, square(x)).masked(Masking::Causal, Column, Row).add()
    });
    refused("addend that follows the depth loop", |graph, x, y| {
        graph.write(y, square(x)).plus(x.at(Row, Depth)).add()
    });
}

#[test]
fn a_node_reads_only_what_is_written_and_writes_only_what_is_its_to_write() {
    refused("reads y, which no earlier node has written", |graph, x, y| {
        graph.write(x, square(y)).part("again").add()
    });
    refused("reads other elements of x while it writes them", |graph, x, _| {
        let row_sum = Sum::product(x.at(Row, Depth), graph.constant(1.0)).over(Span::fixed(WIDTH));
        graph.write(x, row_sum).part("again").add()
    });
    refused("reads all of scores, which was written under a causal mask", |graph, x, y| {
        let positions = graph.positions();
        let scores = graph.activation("scores", (positions, positions))?;
        graph.write(scores, None).masked(Masking::Causal, Column, Row).add()?;
        graph.write(y, Sum::product(scores.at(Row, Depth), x.at(Depth, Column)).over(positions)).add()
    });
    refused("writes tokens, which only the host may write", |graph, _, _| {
        let tokens = graph.input(Input::Tokens)?;
        graph.write(tokens, None).add()
    });
    refused("the node x has the name of an earlier node", |graph, x, _| graph.write(x, square(x)).add());
}

#[test]
fn formats_must_suit_the_term_and_the_chip() {
    for term in [Term::Scale, Term::Exp] {
        refused("needs x in the log format, Q4.4, and not in Q5.3", |graph, x, y| {
            graph.write(y, Sum::of(term, x.each(), x.each())).add()
        });
    }
    refused("needs y in the log format", |graph, x, y| {
        let finish = Finish::Log { input: Format::q(8, 8), power: Power::One, offset: 0.0 };
        graph.write(y, square(x)).finished(finish).add()
    });
    refused("sums several scaled terms", |graph, x, y| {
        let scaled = Sum::of(Term::Scale, x.at(Row, Depth), graph.log_constant(1.0));
        graph.write(y, scaled.over(Span::fixed(WIDTH))).add()
    });
    refused("takes a maximum over the queries", |graph, x, y| {
        let maximum = Sum::of(Term::Max, x.at(Depth, Column), x.each()).over(graph.positions());
        graph.write(y, maximum).masked(Masking::Causal, Row, Depth).add()
    });
    refused("takes ids from x", |graph, x, y| {
        graph.write(y, Sum::of(Term::OneHot(Column), x.each(), x.each())).add()
    });
    refused("multiplies mean, which has 16 bits, but an operand has 8", |graph, x, y| {
        let mean = graph.row_statistic("mean", x, 0);
        graph.write(mean, None).add()?;
        graph.write(y, Sum::product(x.each(), mean.along(Row))).add()
    });
    refused("uses wide in Q9.8, but a tensor has from 4 to 16 bits", |graph, x, _| {
        let wide = graph.derived("wide", graph.shape(x), Format::q(9, 8), Class::Activations);
        graph.write(wide, square(x)).add()
    });
}

#[test]
fn ops_check_their_shapes() {
    refused("up needs w to have the shape [0..3, 0..6], but it has [0..3, 0..7]", |graph, x, _| {
        let weight = random_weight(graph, "w", &[3, WIDTH + 1]);
        Linear::new(weight, None).apply(graph, "up", x)
    });
    refused("up needs b to have the shape [0..1, 0..3], but it has [0..1, 0..4]", |graph, x, _| {
        let layer =
            Linear::new(random_weight(graph, "w", &[3, WIDTH]), Some(random_weight(graph, "b", &[4])));
        layer.apply(graph, "up", x)
    });
    refused("up needs x to have the shape [positions 0..5, 0..3]", |graph, x, _| {
        let weight = random_weight(graph, "w", &[3, WIDTH]);
        Linear::new(weight, None).with_residual(Some(x)).apply(graph, "up", x)
    });
    refused("the 6 columns of x do not divide into heads of 4", |graph, x, _| {
        Attention { head_width: 4, masking: Masking::None }.apply(graph, "attention", [x, x, x])
    });
    refused("a head cannot have 3", |graph, x, _| {
        Rotary { frequencies: crate::graph::RotaryFrequencies { head_width: 3, theta: 100.0, scaling: None } }
            .apply(graph, x)
    });
    refused("norm has a bias but no gain", |graph, x, _| {
        let bias = Some(random_weight(graph, "b", &[WIDTH]));
        Normalization { kind: NormKind::Layer, epsilon: 1e-5, gain: None, bias }.apply(graph, "norm", x)
    });
    refused("the loss needs x to have the shape [0..1, 0..6]", |graph, x, _| {
        let label = graph.target_input("label", WIDTH, Span::ONE)?;
        ops::cross_entropy(graph, x, label)
    });
}

#[test]
fn parameters_inputs_and_outputs_are_declared_once() {
    let parameter = |name, shape: &[usize]| Parameter::new(name, shape, Init::Zeros);
    refused("two parameters called table", |graph, _, _| graph.parameter(parameter("table", &[2])));
    refused("give one or two sizes above 0", |graph, _, _| graph.parameter(parameter("w", &[2, 0])));
    refused("give one or two sizes above 0", |graph, _, _| graph.parameter(parameter("w", &[2, 2, 2])));
    refused("the inputs tokens and more are both", |graph, _, _| graph.token_input("more", 2));
    refused("the input Targets, which was not declared", |graph, _, _| graph.input(Input::Targets));
    refused("a target for each position, or only one", |graph, _, _| {
        graph.target_input("t", 2, Span::fixed(2))
    });
    refused("y cannot be the output result", |graph, _, y| graph.output("result", y));
    refused("two outputs called result", |graph, x, _| {
        graph.output("result", x)?;
        graph.output("result", x)
    });
}

#[test]
fn a_graph_needs_an_output_and_a_gradient_rule_for_each_op() {
    for (names_output, expected) in
        [(false, "the loss reads y, which is no output"), (true, "the gradient of y reaches no weight")]
    {
        let (mut graph, x) = started();
        let targets = graph.target_input("targets", WIDTH, graph.positions()).unwrap();
        let y = graph.like("y", x);
        graph.write(y, square(x)).add().unwrap();
        if names_output {
            graph.output("y", y).unwrap();
        }
        let error = graph.finish(|graph| ops::cross_entropy(graph, y, targets)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
