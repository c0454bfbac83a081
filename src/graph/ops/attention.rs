//! Multi-head attention, from queries, keys and values to their mix. A head is a span of columns.
//!
//! ```text
//! P = softmax(s Q K^T)     O = P V          s = 1 / sqrt(head width)
//!
//! dS = P * (s dO V^T - rowsum(s dO * O))    dQ = dS K     dK = dS^T Q     dV = P^T dO
//! ```
//!
//! `rowsum(dO * O)` equals the usual `rowsum(dP * P)`, and is a head's width long, not the context's.
//! It leaves a row of `dS` summing to zero only if `P` and `O` are exact. What rounding leaves over would make
//! queries and keys grow without end, so it is measured and taken off.

use super::{
    Backward,
    softmax::{Purpose, Softmax},
    split_power_of_two,
};
use crate::{
    config::{Class, ModelKind},
    graph::{
        Axis::{Column, Depth, Row},
        Node, Span, Sum, TensorId,
        builder::Builder,
    },
    numerics::Format,
};

pub struct Attention {
    name: String,
    query: TensorId,
    key: TensorId,
    value: TensorId,
    heads: Vec<Head>,
    output: TensorId,
}

struct Head {
    name: String,
    index: usize,
    features: Span,
    softmax: Softmax,
}

impl Head {
    /// Adds the node that writes this head's columns of `out`, summing over positions.
    fn write<'g>(&self, graph: &'g mut Builder, out: TensorId, product: Sum) -> &'g mut Node {
        let node = graph.write(out, product.over(graph.tokens())).part(&format!("heads.{}", self.index));
        node.columns = self.features;
        node
    }

    /// What to add to `P * advantage`, whose format is `d_scores`, so that each row sums to its pull.
    fn correction(&self, graph: &mut Builder, advantage: TensorId, d_scores: Format) -> TensorId {
        let (name, probabilities) = (&self.name, self.softmax.probabilities);
        let (tokens, causal) = (graph.tokens(), is_causal(graph));
        let pull = self.softmax.pull(graph).expect("the softmax of attention has a pull");
        // It is small, so it gets a finer unit, as far as a chip can shift the pull.
        let fraction = (d_scores.fraction + 2).min(graph.word_bits() as i32 + 2);
        let format = Format { bits: graph.config.numerics.operand_bits(), fraction };
        let [remainder, correction] =
            [("remainder", Span::ONE), ("correction", tokens)].map(|(part, rows)| {
                graph.derived(&format!("gradient.{name}.{part}"), (rows, tokens), format, Class::Gradients)
            });
        let row_sum = Sum::product(probabilities.at(Column, Depth), advantage.at(Column, Depth)).over(tokens);
        graph.write(remainder, row_sum.negated()).plus(pull.each()).quiet().causal(causal, Depth, Column);
        graph
            .write(correction, Sum::product(probabilities.each(), remainder.along(Row)))
            .causal(causal, Column, Row);
        correction
    }
}

fn is_causal(graph: &Builder) -> bool {
    graph.config.model.kind == ModelKind::Decoder
}

/// s, as a mantissa and an exponent.
fn score_scale(graph: &Builder) -> (f64, i32) {
    split_power_of_two((graph.config.model.head_width() as f64).sqrt().recip())
}

impl Attention {
    pub fn forward(graph: &mut Builder, name: &str, [query, key, value]: [TensorId; 3]) -> Self {
        let (tokens, causal, width) = (graph.tokens(), is_causal(graph), graph.config.model.head_width());
        let (mantissa, exponent) = score_scale(graph);
        let output = graph.activation(&format!("{name}.mixed"), graph.shape(value));
        let mut heads = Vec::new();
        for index in 0..graph.config.model.heads {
            let name = format!("{name}.heads.{index}");
            let features = Span { start: index * width, ..Span::fixed((index + 1) * width) };

            let scores = graph.activation(&format!("{name}.scores"), (tokens, tokens));
            let product = Sum::product(query.at(Row, Depth), key.at(Column, Depth)).over(features);
            graph.write(scores, product.times_power_of_two(exponent)).causal(causal, Column, Row);
            let softmax = Softmax::forward(graph, &name, scores, mantissa, Purpose::Attention { causal });

            let mix = Sum::product(softmax.probabilities.at(Row, Depth), value.at(Depth, Column));
            let head = Head { name, index, features, softmax };
            head.write(graph, output, mix).causal(causal, Depth, Row);
            heads.push(head);
        }
        graph.useful.for_each_pair += 2 * graph.config.model.width;
        Self { name: name.into(), query, key, value, heads, output }
    }

    /// `dS` of one head, from `s dO`.
    fn scores_gradient(&self, graph: &mut Builder, head: &Head, d_scaled: TensorId) -> TensorId {
        let (tokens, causal, (_, exponent)) = (graph.tokens(), is_causal(graph), score_scale(graph));
        let (Head { name, features, .. }, probabilities) = (head, head.softmax.probabilities);
        let over_head = |a, b| Sum::product(a, b).over(*features).times_power_of_two(exponent);
        let advantage = graph.gradient(&format!("{name}.advantage"), (tokens, tokens));
        let baseline = graph.statistic(&format!("gradient.{name}.baseline"), advantage, 2);
        graph.write(baseline, over_head(d_scaled.at(Column, Depth), self.output.at(Column, Depth)).negated());
        let d_probabilities = over_head(d_scaled.at(Row, Depth), self.value.at(Column, Depth));
        graph.write(advantage, d_probabilities).plus(baseline.along(Row)).causal(causal, Column, Row);

        let d_scores = graph.gradient(&format!("{name}.scores"), (tokens, tokens));
        let correction = head.correction(graph, advantage, graph[d_scores].format);
        graph
            .write(d_scores, Sum::product(probabilities.each(), advantage.each()))
            .plus(correction.each())
            .causal(causal, Column, Row);
        d_scores
    }
}

impl Backward for Attention {
    fn output(&self) -> TensorId {
        self.output
    }

    fn backward(&self, graph: &mut Builder) {
        let (causal, (mantissa, _)) = (is_causal(graph), score_scale(graph));
        let d_output = graph.gradient_of(self.output);
        let [d_query, d_key, d_value] = [self.query, self.key, self.value].map(|input| {
            graph.needs_gradient(input).then(|| {
                let gradient = graph.gradient(&graph[input].name.clone(), graph.shape(input));
                graph.pass_gradient(input, gradient);
                gradient
            })
        });
        let needs_scores = d_query.is_some() || d_key.is_some();
        let products = [d_query, d_key, d_value].iter().flatten().count() + usize::from(needs_scores);
        graph.useful.for_each_pair += products * graph.config.model.width;
        let mut d_scaled = d_output;
        if mantissa != 1.0 && needs_scores {
            d_scaled = graph.gradient(&format!("{}.scaled", self.name), graph.shape(d_output));
            let mantissa = graph.constant(mantissa);
            graph.write(d_scaled, Sum::product(d_output.each(), mantissa));
        }

        for head in &self.heads {
            let d_scores = needs_scores.then(|| self.scores_gradient(graph, head, d_scaled));
            if let (Some(out), Some(d_scores)) = (d_query, d_scores) {
                let by_keys = Sum::product(d_scores.at(Row, Depth), self.key.at(Depth, Column));
                head.write(graph, out, by_keys).causal(causal, Depth, Row);
            }
            let probabilities = Some(head.softmax.probabilities);
            for (out, scores, factor) in [(d_key, d_scores, self.query), (d_value, probabilities, d_output)] {
                let (Some(out), Some(scores)) = (out, scores) else { continue };
                let by_queries = Sum::product(scores.at(Depth, Row), factor.at(Depth, Column));
                head.write(graph, out, by_queries).causal(causal, Row, Depth);
            }
        }
    }
}
