//! RMSNorm and LayerNorm, with or without gains.
//!
//! ```text
//! x -= mean(x)                              LayerNorm only
//! y  = x * r,  r = 1 / sqrt(mean(x^2) + epsilon)
//! z  = y * gain + bias
//!
//! dy = dz * gain - mean(dz * gain)          the mean for LayerNorm only
//! dx = r * (dy - y * mean(dy * y))
//! ```

use super::{Backward, split_power_of_two};
use crate::{
    graph::{
        Axis::{Column, Depth, Row},
        Finish, Power, Span, Sum, TensorId, Term,
        builder::Builder,
        optimizer::Weight,
    },
    numerics::{Format, GUARD_BITS},
};

/// A logarithm divides by at most 256. An input with more integer bits than this moves that window up.
const LARGEST_UNSHIFTED_INTEGER: i32 = 11;
/// An input of more bits than this is so wide for the sake of a few outliers. Its window stays lower.
const MOST_BITS_WITHOUT_OUTLIERS: u32 = 20;

pub struct Norm {
    name: String,
    input: TensorId,
    centers: bool,
    gain: Option<Weight>,
    bias: Option<Weight>,
    /// `log2(r) + shift` for each position.
    scale: TensorId,
    shift: i32,
    normalized: TensorId,
    output: TensorId,
}

impl Norm {
    pub fn forward(
        graph: &mut Builder,
        name: &str,
        input: TensorId,
        centers: bool,
        gain: Option<Weight>,
        bias: Option<Weight>,
    ) -> Self {
        let shape @ (_, features) = graph.shape(input);
        let width = features.end as f64;

        let mut x = input;
        if centers {
            let mean = graph.statistic(&format!("{name}.mean"), input, 0);
            let share = Sum::product(input.at(Column, Depth), graph.constant(1.0 / width));
            graph.write(mean, share.over(features).negated());
            x = graph.activation(&format!("{name}.centered"), shape);
            let one = graph.constant(1.0);
            graph.write(x, Sum::product(input.each(), one)).plus(mean.along(Row));
        }

        let scale = graph.logarithms(&format!("{name}.scale"));
        let input_format = sum_of_squares_format(graph[x].format, features.end, graph.word_bits());
        let lowering = if graph[x].format.bits > MOST_BITS_WITHOUT_OUTLIERS { 2 } else { 0 };
        let shift = (graph[x].format.integer() - LARGEST_UNSHIFTED_INTEGER - lowering).max(0);
        let offset = 0.5 * width.log2() + f64::from(shift);
        let finish = Finish::Log { input: input_format, power: Power::Half, offset };
        let epsilon = graph.constant(graph.config.model.norm_epsilon * width);
        let squares = Sum::product(x.at(Column, Depth), x.at(Column, Depth)).over(features);
        graph.write(scale, squares).plus(epsilon).finished(finish);

        let normalized = graph.activation(&format!("{name}.normalized"), shape);
        graph.write(normalized, Sum::of(Term::Scale, x.each(), scale.along(Row)).times_power_of_two(-shift));

        let mut output = normalized;
        if let Some(gain) = gain {
            output = graph.activation(name, shape);
            let scaled = Sum::product(normalized.each(), gain.value.along(Column));
            graph.write(output, scaled).plus(bias.map(|bias| bias.value.along(Column)));
        }
        Self { name: name.into(), input, centers, gain, bias, scale, shift, normalized, output }
    }

    fn add_input_gradient(&self, graph: &mut Builder, dz: TensorId) {
        let (y, name) = (self.normalized, &self.name);
        let (shape, one) = (graph.shape(y), graph.constant(1.0));
        let mut dy = dz;
        if self.centers || self.gain.is_some() {
            let gain = |axis| self.gain.map_or(one, |gain| gain.value.along(axis));
            let products = Sum::product(dz.at(Column, Depth), gain(Depth));
            let mean = self.centers.then(|| self.negative_mean(graph, "mean", products));
            dy = graph.gradient(&format!("{name}.centered"), shape);
            graph.write(dy, Sum::product(dz.each(), gain(Column))).plus(mean.map(|mean| mean.along(Row)));
        }
        let radial =
            self.negative_mean(graph, "radial", Sum::product(dy.at(Column, Depth), y.at(Column, Depth)));
        let tangent = graph.gradient(&format!("{name}.tangent"), shape);
        graph.write(tangent, Sum::product(y.each(), radial.along(Row))).plus(dy.each());
        let scaled = Sum::of(Term::Scale, tangent.each(), self.scale.along(Row));
        graph.add_gradient(self.input, scaled.times_power_of_two(-self.shift));
    }

    /// Minus the mean of `products` for each position, as a tensor that can be multiplied.
    fn negative_mean(&self, graph: &mut Builder, name: &str, products: Sum) -> TensorId {
        let (shape, features) = ((Span::ONE, graph.tokens()), graph[self.input].columns);
        let (mantissa, exponent) = split_power_of_two(1.0 / features.end as f64);
        let mean = graph.gradient(&format!("{}.{name}", self.name), shape);
        graph.write(mean, products.over(features).negated().times_power_of_two(exponent));
        if mantissa != 1.0 {
            let mantissa = graph.constant(mantissa);
            graph.write(mean, Sum::product(mean.each(), mantissa)).part("divide");
        }
        mean
    }
}

impl Backward for Norm {
    fn output(&self) -> TensorId {
        self.output
    }

    fn backward(&self, graph: &mut Builder) {
        let (dz, tokens, one) = (graph.gradient_of(self.output), graph.tokens(), graph.constant(1.0));
        if graph.needs_gradient(self.input) {
            self.add_input_gradient(graph, dz);
        }
        for (weight, factor) in [(self.gain, self.normalized.at(Depth, Column)), (self.bias, one)] {
            if let Some(weight) = weight.filter(|weight| weight.learns) {
                weight.add_gradient(graph, "update", Sum::product(dz.at(Depth, Column), factor).over(tokens));
            }
        }
    }
}

/// The format of the sum of `width` squares. A word that is too short for the exact sum gives up the rows
/// whose every element is near the largest, to resolve small rows.
fn sum_of_squares_format(element: Format, width: usize, bits: u32) -> Format {
    let largest = 2 * (element.integer() - 1) + width.next_power_of_two().ilog2() as i32;
    let exact_bits = largest + 2 * element.fraction + 3;
    let given_up = if bits < 20 { (exact_bits - (bits + GUARD_BITS) as i32).clamp(0, 3) } else { 0 };
    Format { bits, fraction: bits as i32 - 1 - largest + given_up }
}
