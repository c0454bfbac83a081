//! Multi-head attention, from queries, keys and values to the mix of the values. A head is a span of columns.
//!
//! ```text
//! query, key, value, output: [positions, heads * head_width]
//! Q, K, V, O:                [positions, head_width]       one head's columns of those four
//! S, P, advantage:           [queries, keys]               both are positions
//!
//! S = Q K^T        P = softmax(s * S)        O = P V        s = 1 / sqrt(head_width)
//!
//! advantage = s * dO V^T - row_sums(s * dO * O)
//! dS = P * advantage        dQ = dS K        dK = dS^T Q        dV = P^T dO
//! ```
//!
//! `row_sums(dO * O)` equals the usual `row_sums(dP * P)`, but sums over a head's width and not the context.
//!
//! In exact arithmetic each row of `dS` sums to zero. Rounding leaves a remainder, which would make the queries
//! and keys grow without end. So the backward pass measures each row's remainder, and takes it off.
//!
//! A *unit* is the value of a fixed-point format's last bit.

use anyhow::Result;

use super::{
    count_heads, require_shape,
    softmax::{Softmax, SoftmaxOf},
    split_power_of_two,
};
use crate::{
    graph::{
        Axis::{self, Column, Depth, Row},
        Builder, Class, Masking, Span, Sum, TensorId,
    },
    numerics::{Format, Rounding},
};

#[derive(Clone, Copy)]
pub struct Attention {
    pub head_width: usize,
    pub masking: Masking,
}

/// The tensors of the forward pass that the backward pass reads.
struct SavedAttention {
    name: String,
    options: Attention,
    query: TensorId,
    key: TensorId,
    value: TensorId,
    heads: Vec<Head>,
    output: TensorId,
}

struct Head {
    name: String,
    index: usize,
    /// The head's columns.
    features: Span,
    masking: Masking,
    softmax: Softmax,
}

impl Attention {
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
        let (mantissa, exponent) = self.score_scale();

        let output = graph.activation(&format!("{name}.mixed"), (positions, width))?;
        let mut heads = Vec::new();
        for index in 0..head_count {
            let name = format!("{name}.heads.{index}");
            let features = Span::part(index, head_width);

            let scores = graph.activation(&format!("{name}.scores"), (positions, positions))?;
            let product = Sum::product(query.at(Row, Depth), key.at(Column, Depth)).over(features);
            graph.write(scores, product.times_power_of_two(exponent)).masked(masking, Column, Row).add()?;
            let softmax = Softmax::new(graph, &name, scores, mantissa, SoftmaxOf::Scores(masking))?;

            let head = Head { name, index, features, masking, softmax };
            head.sum_over_keys(graph, output, head.softmax.probabilities, value)?;
            heads.push(head);
        }
        // The two products are `Q K^T` and `P V`.
        graph.count_work_for_pairs(masking, 2 * width.end);

        let saved = SavedAttention { name: name.into(), options: self, query, key, value, heads, output };
        graph.on_backward(output, move |graph, d_output| saved.backward(graph, d_output));
        Ok(output)
    }

    /// `s`, as a mantissa and an exponent. The stored scores include the exponent, and the softmax applies the
    /// mantissa.
    fn score_scale(self) -> (f64, i32) {
        split_power_of_two((self.head_width as f64).sqrt().recip())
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

        for head in &self.heads {
            if let Some(d_scaled) = d_scaled {
                let d_scores = self.scores_gradient(graph, head, d_scaled)?;
                if let Some(d_query) = d_query {
                    head.sum_over_keys(graph, d_query, d_scores, self.key)?;
                }
                if let Some(d_key) = d_key {
                    head.sum_over_queries(graph, d_key, d_scores, self.query)?;
                }
            }
            if let Some(d_value) = d_value {
                head.sum_over_queries(graph, d_value, head.softmax.probabilities, d_output)?;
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

    /// Gives `d_output` times the mantissa of `s`.
    fn times_mantissa(&self, graph: &mut Builder, d_output: TensorId) -> Result<TensorId> {
        let (mantissa, _) = self.options.score_scale();
        if mantissa == 1.0 {
            return Ok(d_output);
        }
        let d_scaled = graph.gradient(&format!("{}.scaled", self.name), graph.shape(d_output))?;
        let mantissa = graph.constant(mantissa);
        graph.write(d_scaled, Sum::product(d_output.each(), mantissa)).add()?;
        Ok(d_scaled)
    }

    /// Gives `dS` for one head. `d_scaled` is the result of [`Self::times_mantissa`].
    fn scores_gradient(&self, graph: &mut Builder, head: &Head, d_scaled: TensorId) -> Result<TensorId> {
        /// The baseline, `row_sums(s * dO * O)`, is a weighted average of a row of `s * dO V^T`. The advantage is
        /// only each element's distance from that average, and so may be much smaller.
        const EXTRA_BASELINE_BITS: i32 = 2;
        let name = &head.name;
        let probabilities = head.softmax.probabilities;
        let shape = graph.shape(probabilities);
        let (_, exponent) = self.options.score_scale();
        let dot_product = |a, b| Sum::product(a, b).over(head.features).times_power_of_two(exponent);

        let advantage = graph.gradient(&format!("{name}.advantage"), shape)?;
        let minus_baseline =
            graph.row_statistic(&format!("gradient.{name}.baseline"), advantage, EXTRA_BASELINE_BITS);
        let baseline = dot_product(d_scaled.at(Column, Depth), self.output.at(Column, Depth));
        graph.write(minus_baseline, baseline.negated()).add()?;
        let d_probabilities = dot_product(d_scaled.at(Row, Depth), self.value.at(Column, Depth));
        graph
            .write(advantage, d_probabilities)
            .plus(minus_baseline.along(Row))
            .masked(head.masking, Column, Row)
            .add()?;

        let d_scores = graph.gradient(&format!("{name}.scores"), shape)?;
        let correction = head.correction(graph, advantage, graph[d_scores].format)?;
        let product = Sum::product(probabilities.each(), advantage.each());
        graph.write(d_scores, product).plus(correction.each()).masked(head.masking, Column, Row).add()?;
        Ok(d_scores)
    }
}

impl Head {
    /// Writes this head's columns of `out = weights factor`, where `weights` is `[queries, keys]`.
    fn sum_over_keys(
        &self,
        graph: &mut Builder,
        out: TensorId,
        weights: TensorId,
        factor: TensorId,
    ) -> Result<()> {
        self.write_product(graph, out, weights, factor, [Row, Depth])
    }

    /// Writes this head's columns of `out = weights^T factor`, where `weights` is `[queries, keys]`.
    fn sum_over_queries(
        &self,
        graph: &mut Builder,
        out: TensorId,
        weights: TensorId,
        factor: TensorId,
    ) -> Result<()> {
        self.write_product(graph, out, weights, factor, [Depth, Row])
    }

    /// `query` and `key` are the loops that run over the rows and the columns of `weights`.
    fn write_product(
        &self,
        graph: &mut Builder,
        out: TensorId,
        weights: TensorId,
        factor: TensorId,
        [query, key]: [Axis; 2],
    ) -> Result<()> {
        let product = Sum::product(weights.at(query, key), factor.at(Depth, Column)).over(graph.positions());
        let node = graph.write(out, product).only_columns(self.features).masked(self.masking, key, query);
        node.part(&format!("heads.{}", self.index)).add()
    }

    /// Gives what to add to `P * advantage` so that each row of `dS` sums to its [pull](Self::pull), which is
    /// usually zero. A row's shortfall is shared among its keys in proportion to `P`.
    fn correction(&self, graph: &mut Builder, advantage: TensorId, d_scores: Format) -> Result<TensorId> {
        /// The correction is small, so its unit is this many bits finer than that of `dS`.
        const EXTRA_FRACTION_BITS: i32 = 2;
        let name = &self.name;
        let positions = graph.positions();
        let probabilities = self.softmax.probabilities;
        let pull = self.pull(graph)?;

        // A chip could not shift the pull left to a unit that is any finer than this limit.
        let fraction = d_scores.fraction.min(graph.arithmetic().word_bits as i32) + EXTRA_FRACTION_BITS;
        let format = Format { bits: graph.arithmetic().operand_bits, fraction };
        let shortfall = graph.derived(
            &format!("gradient.{name}.remainder"),
            (Span::ONE, positions),
            format,
            Class::Gradients,
        );
        let correction = graph.derived(
            &format!("gradient.{name}.correction"),
            (positions, positions),
            format,
            Class::Gradients,
        );

        let row_sum =
            Sum::product(probabilities.at(Column, Depth), advantage.at(Column, Depth)).over(positions);
        graph
            .write(shortfall, row_sum.negated())
            .plus(pull.each())
            .quiet()
            .masked(self.masking, Depth, Column)
            .add()?;
        let shared = Sum::product(probabilities.each(), shortfall.along(Row));
        graph.write(correction, shared).masked(self.masking, Column, Row).add()?;
        Ok(correction)
    }

    /// Gives, for each query, a gradient that pulls its scores back from the limit of their format.
    ///
    /// A saturated score no longer responds to its gradient, which would then push the weights further for ever.
    /// The pull is the amount by which 4/3 of the row's largest score exceeds the format's range, found by
    /// subtracting a saturated copy. So it is zero while that score is within three quarters of the range. It is
    /// always zero in floating point, where nothing saturates.
    fn pull(&self, graph: &mut Builder) -> Result<TensorId> {
        /// A score at the very limit gets a pull of a third of 2 to this power.
        const STRENGTH_EXPONENT: i32 = -2;
        let largest = self.softmax.largest.expect("a softmax of scores keeps each row's largest");
        let shape = graph.shape(largest);
        let format = graph[largest].format;
        // This power of two takes the limit of the scores' format to `2^STRENGTH_EXPONENT`.
        let exponent = STRENGTH_EXPONENT - (format.integer() - 1);
        let stretched = Sum::product(largest.each(), graph.constant(4.0 / 3.0)).times_power_of_two(exponent);

        let saturated_format = Format { fraction: format.fraction - exponent, ..format };
        // The pull's unit is twice as large, so that the saturated copy's rounding error rounds to zero in it.
        let pull_format = Format { fraction: saturated_format.fraction - 1, ..format };
        let minus_saturated =
            graph.derived(&format!("gradient.{}.held", self.name), shape, saturated_format, Class::Gradients);
        let pull =
            graph.derived(&format!("gradient.{}.pull", self.name), shape, pull_format, Class::Gradients);
        graph.write(minus_saturated, stretched.negated()).rounded(Rounding::Nearest).quiet().add()?;
        graph.write(pull, stretched).plus(minus_saturated.each()).rounded(Rounding::Nearest).add()?;
        Ok(pull)
    }
}
