//! Cross-entropy, summed over the positions that have a target: `dlogits = weight * (p - one_hot)`.

use super::softmax::Softmax;
use crate::{
    graph::{
        Axis::{Column, Depth, Row},
        Input, Sum, TensorId, Term,
        builder::Builder,
    },
    numerics::Format,
};

/// Starts the backward pass at `logits`. Gives the tensor that [`crate::graph::Graph::loss`] describes.
pub fn cross_entropy(graph: &mut Builder, logits: TensorId) -> TensorId {
    let shape @ (_, vocabulary) = graph.shape(logits);
    let (targets, weights) = (graph.input(Input::Targets), graph.input(Input::TargetWeights));
    let softmax = Softmax::forward(graph, "softmax", logits, 1.0, false);

    let labels = graph.derived("labels", shape, graph[weights].format, "activations");
    graph.write(labels, Sum::of(Term::OneHot(Column), targets.along(Row), weights.along(Row)).negated());
    let weighted = Sum::product(softmax.probabilities.each(), weights.along(Row));
    graph.add_gradient(logits, weighted).plus(labels.each());

    let loss = graph.derived("loss", graph.shape(softmax.norm), Format::q(6, 10), "activations");
    let picked = Sum::of(Term::OneHot(Depth), targets.along(Column), softmax.exponent.at(Column, Depth));
    graph.write(loss, picked.over(vocabulary)).plus(softmax.norm.each());
    loss
}
