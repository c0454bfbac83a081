//! Cross-entropy, summed over the positions that have a target: `dlogits = weight * (p - one_hot)`.
//!
//! Rounded probabilities do not sum to 1, and what is left over would move all logits together without end.
//! So the target gets minus the row's actual sum, and each row of the gradient sums to exactly zero.

use super::softmax::{HEADROOM, Purpose, Softmax};
use crate::{
    config::Class,
    graph::{
        Axis::{Column, Depth, Row},
        Input, Sum, TensorId, Term,
        builder::Builder,
    },
    numerics::{Format, Rounding},
};

const LOSS_FORMAT: Format = Format::q(6, 10);

/// Starts the backward pass at `logits`. Gives the tensor that [`crate::graph::Graph::loss`] describes.
pub fn cross_entropy(graph: &mut Builder, logits: TensorId) -> TensorId {
    let softmax = Softmax::forward(graph, "softmax", logits, 1.0, Purpose::Loss);
    let gradient = graph.gradient("logits", graph.shape(logits));
    graph.pass_gradient(logits, gradient);
    write_balanced(graph, &softmax, gradient);
    log_likelihoods(graph, &softmax)
}

fn write_balanced(graph: &mut Builder, softmax: &Softmax, gradient: TensorId) {
    let (targets, weights) = (graph.input(Input::Targets), graph.input(Input::TargetWeights));
    let (shape @ (_, vocabulary), format) = (graph.shape(gradient), graph[gradient].format);
    let (one, rounding) = (graph.constant(1.0), graph.unbiased_rounding());
    let weighted = graph.derived("gradient.softmax.weighted", shape, format, Class::Gradients);
    graph.write(weighted, Sum::product(softmax.probabilities.each(), weights.along(Row))).rounded(rounding);

    let operand = Format { bits: graph.config.numerics.operand_bits(), ..format };
    let balance = graph.derived("gradient.softmax.balance", graph.shape(weights), operand, Class::Gradients);
    graph.write(balance, Sum::product(weighted.at(Column, Depth), one).over(vocabulary).negated());
    let label = Sum::of(Term::OneHot(Column), targets.along(Row), balance.along(Row));
    graph.write(gradient, label).plus(weighted.each()).rounded(Rounding::Floor);
}

/// `HEADROOM + log2(p)` for each position's target.
fn log_likelihoods(graph: &mut Builder, softmax: &Softmax) -> TensorId {
    let (targets, shape) = (graph.input(Input::Targets), graph.shape(softmax.norm));
    let picked = Sum::of(Term::OneHot(Depth), targets.along(Column), softmax.exponent.at(Column, Depth));
    let (mut picked, mut norm) = (picked.over(graph[softmax.exponent].columns), softmax.norm);
    if softmax.is_rooted {
        picked = picked.times_power_of_two(1);
        norm = graph.derived("softmax.norm.doubled", shape, LOSS_FORMAT, Class::Activations);
        let (two, offset) = (graph.constant(2.0), graph.constant(-f64::from(HEADROOM)));
        graph.write(norm, Sum::product(softmax.norm.each(), two)).plus(offset);
    }
    let loss = graph.derived("loss", shape, LOSS_FORMAT, Class::Activations);
    graph.write(loss, picked).plus(norm.each()).quiet();
    loss
}
