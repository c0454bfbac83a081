//! Multi-head attention, from queries, keys and values to the mix of the values. A head is a span of columns.
//!
//! ```text
//! query, key, value, output: [positions, heads * head_width]
//! Q, K, V, O:                [positions, head_width]       one head's columns of those four
//! S, P, advantage:           [queries, keys]               both are positions
//!
//! S = Q K^T        P = softmax(s * S)        O = P V        s = 1 / sqrt(head_width)
//!
//! advantage = s * (dP - row_sums(dP * P))        dP = dO V^T
//! dS = P * advantage        dQ = dS K        dK = dS^T Q        dV = P^T dO
//! ```

use anyhow::Result;

use super::{count_heads, fixed, mx, require_shape, split_power_of_two};
use crate::graph::{
    Arithmetic,
    Axis::{self, Column, Depth, Row},
    Builder, Masking, Span, Sum, TensorId,
};

/// Multi-head attention, from queries, keys and values to the mix of the values. All four are
/// `[positions, heads * head_width]`.
#[derive(Clone, Copy)]
pub struct Attention {
    pub(crate) head_width: usize,
    pub(crate) masking: Masking,
}

/// The tensors of the forward pass that the backward pass reads.
struct SavedAttention {
    name: String,
    options: Attention,
    query: TensorId,
    key: TensorId,
    value: TensorId,
    heads: Vec<(Head, Attended)>,
    output: TensorId,
}

pub struct Head {
    pub name: String,
    index: usize,
    /// The head's columns.
    pub features: Span,
    pub masking: Masking,
    /// The mantissa of `s`, which the softmax applies.
    pub mantissa: f64,
    /// The exponent of `s`, which the stored scores include.
    pub exponent: i32,
}

/// What a head's softmax leaves for the backward pass.
#[derive(Clone, Copy)]
pub struct Attended {
    pub probabilities: TensorId,
    /// In fixed point, each query's largest score.
    pub largest: Option<TensorId>,
}

impl Attention {
    pub fn new(head_width: usize, masking: Masking) -> Self {
        Self { head_width, masking }
    }

    /// The names of the op's tensors start with `name`, and its result is `name.mixed`.
    pub fn apply(
        self,
        graph: &mut Builder,
        name: &str,
        [query, key, value]: [TensorId; 3],
    ) -> Result<TensorId> {
        let Self { head_width, masking } = self;
        let positions = graph.positions();
        let width = graph[query].columns;
        for input in [query, key, value] {
            require_shape(graph, name, input, (positions, width))?;
        }
        let head_count = count_heads(graph, query, head_width)?;
        let (mantissa, exponent) = self.score_scale(graph);

        let output = graph.activation(&format!("{name}.mixed"), (positions, width))?;
        let mut heads = Vec::new();
        for index in 0..head_count {
            let name = format!("{name}.heads.{index}");
            let features = Span::part(index, head_width);

            let scores = graph.activation(&format!("{name}.scores"), (positions, positions))?;
            let product = Sum::product(query.at(Row, Depth), key.at(Column, Depth)).over(features);
            graph.write(scores, product.times_power_of_two(exponent)).masked(masking, Column, Row).add()?;

            let head = Head { name, index, features, masking, mantissa, exponent };
            let attended = match graph.arithmetic() {
                Arithmetic::Fixed(_) => fixed::attention::attend(graph, &head, scores, value, output)?,
                Arithmetic::Mx(_) => mx::attention::attend(graph, &head, scores, value, output)?,
            };
            heads.push((head, attended));
        }
        // The two products are `Q K^T` and `P V`.
        graph.count_work_for_pairs(masking, 2 * width.end);

        let saved = SavedAttention { name: name.into(), options: self, query, key, value, heads, output };
        graph.on_backward(output, move |graph, d_output| saved.backward(graph, d_output));
        Ok(output)
    }

    /// `s`, as a mantissa and an exponent.
    fn score_scale(self, graph: &Builder) -> (f64, i32) {
        split_power_of_two(graph, (self.head_width as f64).sqrt().recip())
    }
}

impl SavedAttention {
    fn backward(self, graph: &mut Builder, d_output: TensorId) -> Result<()> {
        let mut gradient_if_needed =
            |input| graph.needs_gradient(input).then(|| graph.gradient_part(input)).transpose();
        let d_query = gradient_if_needed(self.query)?;
        let d_key = gradient_if_needed(self.key)?;
        let d_value = gradient_if_needed(self.value)?;
        let needs_d_scores = d_query.is_some() || d_key.is_some();
        let d_scaled = if needs_d_scores { Some(self.times_mantissa(graph, d_output)?) } else { None };

        for (head, attended) in &self.heads {
            if let Some(d_scaled) = d_scaled {
                let d_scores = if graph.arithmetic().is_fixed() {
                    fixed::attention::scores_gradient(
                        graph,
                        head,
                        *attended,
                        [d_scaled, self.value, self.output],
                    )?
                } else {
                    mx::attention::scores_gradient(graph, head, attended.probabilities, d_scaled, self.value)?
                };
                if let Some(d_query) = d_query {
                    head.sum_over_keys(graph, d_query, d_scores, self.key)?;
                }
                if let Some(d_key) = d_key {
                    head.sum_over_queries(graph, d_key, d_scores, self.query)?;
                }
            }
            if let Some(d_value) = d_value {
                head.sum_over_queries(graph, d_value, attended.probabilities, d_output)?;
            }
        }
        for (input, gradient) in [(self.query, d_query), (self.key, d_key), (self.value, d_value)] {
            if let Some(gradient) = gradient {
                graph.pass_gradient(input, gradient)?;
            }
        }
        // Each of these four tensors, where it exists, costs one matrix product.
        let products = [d_scaled, d_query, d_key, d_value].iter().flatten().count();
        graph.count_work_for_pairs(self.options.masking, products * graph[d_output].columns.end);
        Ok(())
    }

    /// Gives `d_output` times the mantissa of `s`. Block-scaled arithmetic applies all of `s` later, at no cost.
    fn times_mantissa(&self, graph: &mut Builder, d_output: TensorId) -> Result<TensorId> {
        let (mantissa, _) = self.options.score_scale(graph);
        if mantissa == 1.0 || !graph.arithmetic().is_fixed() {
            return Ok(d_output);
        }
        let d_scaled = graph.gradient(&format!("{}.scaled", self.name), graph.shape(d_output))?;
        let mantissa = graph.constant(mantissa);
        graph.write(d_scaled, Sum::product(d_output.each(), mantissa)).add()?;
        Ok(d_scaled)
    }
}

impl Head {
    /// Writes this head's columns of `out = weights factor`, where `weights` is `[queries, keys]`.
    pub fn sum_over_keys(
        &self,
        graph: &mut Builder,
        out: TensorId,
        weights: TensorId,
        factor: TensorId,
    ) -> Result<()> {
        self.write_product(
            graph,
            out,
            Sum::product(weights.at(Row, Depth), factor.at(Depth, Column)),
            [Row, Depth],
        )
    }

    /// Writes this head's columns of `out = weights^T factor`, where `weights` is `[queries, keys]`.
    fn sum_over_queries(
        &self,
        graph: &mut Builder,
        out: TensorId,
        weights: TensorId,
        factor: TensorId,
    ) -> Result<()> {
        self.write_product(
            graph,
            out,
            Sum::product(weights.at(Depth, Row), factor.at(Depth, Column)),
            [Depth, Row],
        )
    }

    /// Writes this head's columns of `out`, summing `product` over the positions. `query` and `key` are the loops
    /// that run over the rows and the columns of its `a`.
    pub fn write_product(
        &self,
        graph: &mut Builder,
        out: TensorId,
        product: Sum,
        [query, key]: [Axis; 2],
    ) -> Result<()> {
        let product = product.over(graph.positions());
        let node = graph.write(out, product).only_columns(self.features).masked(self.masking, key, query);
        node.part(&format!("heads.{}", self.index)).add()
    }
}
