//! Multi-head attention, from queries, keys and values to their mix. A head is a span of columns.
//!
//! ```text
//! P = softmax(s Q K^T)     O = P V          s = 1 / sqrt(head width)
//!
//! dS = P * (s dO V^T - rowsum(s dO * O))    dQ = dS K     dK = dS^T Q     dV = P^T dO
//! ```
//!
//! `rowsum(dO * O)` equals the usual `rowsum(dP * P)`, and is a head's width long, not the context's.

use super::{Backward, softmax::Softmax, split_power_of_two};
use crate::{
    config::ModelKind,
    graph::{
        Axis::{Column, Depth, Row},
        Node, Span, Sum, TensorId,
        builder::Builder,
    },
};

pub struct Attention {
    name: String,
    query: TensorId,
    key: TensorId,
    value: TensorId,
    heads: Vec<Head>,
    pub output: TensorId,
}

struct Head {
    name: String,
    index: usize,
    features: Span,
    probabilities: TensorId,
}

impl Head {
    /// Adds the node that writes this head's columns of `out`, summing over positions.
    fn write<'g>(&self, graph: &'g mut Builder, out: TensorId, product: Sum) -> &'g mut Node {
        let node = graph.write(out, product.over(graph.tokens())).part(&format!("heads.{}", self.index));
        node.columns = self.features;
        node
    }
}

fn is_causal(graph: &Builder) -> bool {
    graph.config.model.kind == ModelKind::Decoder
}

fn head_width(graph: &Builder) -> usize {
    graph.config.model.width / graph.config.model.heads
}

/// s, as a mantissa and an exponent.
fn score_scale(graph: &Builder) -> (f64, i32) {
    split_power_of_two((head_width(graph) as f64).sqrt().recip())
}

impl Attention {
    pub fn forward(graph: &mut Builder, name: &str, [query, key, value]: [TensorId; 3]) -> Self {
        let (tokens, causal, width) = (graph.tokens(), is_causal(graph), head_width(graph));
        let (mantissa, exponent) = score_scale(graph);
        let output = graph.activation(&format!("{name}.mixed"), graph.shape(value));
        let mut heads = Vec::new();
        for index in 0..graph.config.model.heads {
            let name = format!("{name}.heads.{index}");
            let features = Span { start: index * width, ..Span::fixed((index + 1) * width) };

            let scores = graph.activation(&format!("{name}.scores"), (tokens, tokens));
            let product = Sum::product(query.at(Row, Depth), key.at(Column, Depth)).over(features);
            graph.write(scores, product.times_power_of_two(exponent)).causal(causal, Column, Row);
            let probabilities = Softmax::forward(graph, &name, scores, mantissa, causal).probabilities;

            let head = Head { name, index, features, probabilities };
            let mix = Sum::product(probabilities.at(Row, Depth), value.at(Depth, Column));
            head.write(graph, output, mix).causal(causal, Depth, Row);
            heads.push(head);
        }
        Self { name: name.into(), query, key, value, heads, output }
    }
}

impl Backward for Attention {
    fn backward(&self, graph: &mut Builder) {
        let (tokens, causal) = (graph.tokens(), is_causal(graph));
        let (mantissa, exponent) = score_scale(graph);
        let d_output = graph.gradient_of(self.output);
        let [d_query, d_key, d_value] = [self.query, self.key, self.value].map(|input| {
            let gradient = graph.gradient(&graph[input].name.clone(), graph.shape(input));
            graph.start_gradient(input, gradient);
            gradient
        });
        let mut d_scaled = d_output;
        if mantissa != 1.0 {
            d_scaled = graph.gradient(&format!("{}.scaled", self.name), graph.shape(d_output));
            let mantissa = graph.constant(mantissa);
            graph.write(d_scaled, Sum::product(d_output.each(), mantissa));
        }

        for head @ Head { name, features, probabilities, .. } in &self.heads {
            let over_head = |a, b| Sum::product(a, b).over(*features).times_power_of_two(exponent);
            let advantage = graph.gradient(&format!("{name}.advantage"), (tokens, tokens));
            let baseline = graph.statistic(&format!("gradient.{name}.baseline"), advantage, 2);
            graph.write(
                baseline,
                over_head(d_scaled.at(Column, Depth), self.output.at(Column, Depth)).negated(),
            );
            let d_probabilities = over_head(d_scaled.at(Row, Depth), self.value.at(Column, Depth));
            graph.write(advantage, d_probabilities).plus(baseline.along(Row)).causal(causal, Column, Row);

            let d_scores = graph.gradient(&format!("{name}.scores"), (tokens, tokens));
            graph
                .write(d_scores, Sum::product(probabilities.each(), advantage.each()))
                .causal(causal, Column, Row);

            let by_keys = Sum::product(d_scores.at(Row, Depth), self.key.at(Depth, Column));
            head.write(graph, d_query, by_keys).causal(causal, Depth, Row);
            for (out, scores, factor) in [(d_key, d_scores, self.query), (d_value, *probabilities, d_output)]
            {
                let by_queries = Sum::product(scores.at(Depth, Row), factor.at(Depth, Column));
                head.write(graph, out, by_queries).causal(causal, Row, Depth);
            }
        }
    }
}
