//! RMSNorm and LayerNorm. Each row is normalized on its own.
//!
//! ```text
//! x, y, z:    [rows, width]
//! gain, bias: [width]
//! r:          [rows]
//!
//! x -= mean(x)                              LayerNorm only
//! r  = 1 / sqrt(mean(x * x) + epsilon)      stored as a logarithm
//! y  = x * r
//! z  = y * gain + bias
//!
//! dy = dz * gain - mean(dz * gain)          the mean is for LayerNorm only
//! dx = r * (dy - y * mean(dy * y))
//! ```
//!
//! An *operand* is as wide as a multiplier's input, and a *word* is the widest value that memory holds. The *log
//! format* is the fixed-point format of base-2 logarithms, which runs from -8 to 8.

use anyhow::Result;

use super::{require_shape, split_power_of_two};
use crate::{
    error::refuse,
    graph::{
        Axis::{Column, Depth, Row},
        Builder, Finish, Power, Span, Sum, TensorId, Term, Weight,
    },
    numerics::{Format, GUARD_BITS},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NormKind {
    Rms,
    /// Subtracts each row's mean first.
    Layer,
}

#[derive(Clone, Copy)]
pub struct Normalization {
    pub kind: NormKind,
    pub epsilon: f64,
    pub gain: Option<Weight>,
    /// Needs a gain.
    pub bias: Option<Weight>,
}

/// The tensors of the forward pass that the backward pass reads.
struct SavedNorm {
    name: String,
    options: Normalization,
    x: TensorId,
    y: TensorId,
    /// `log2(r) + shift`, for each row.
    log_scale: TensorId,
    shift: i32,
}

impl Normalization {
    /// The result is called `name` if there is a gain, and otherwise `name.normalized`.
    pub fn apply(self, graph: &mut Builder, name: &str, x: TensorId) -> Result<TensorId> {
        let shape = graph.shape(x);
        let (rows, features) = shape;
        for weight in self.gain.into_iter().chain(self.bias) {
            require_shape(graph, name, weight.value, (Span::ONE, features))?;
        }
        if self.bias.is_some() && self.gain.is_none() {
            refuse!("{name} has a bias but no gain: give it both, or only a gain");
        }
        let centered = if self.kind == NormKind::Layer { subtract_mean(graph, name, x)? } else { x };

        // `finish` takes the logarithm of `width * (mean + epsilon)`, and its offset makes up for the width.
        let width = features.end as f64;
        let log_scale = graph.logarithms(&format!("{name}.scale"), (Span::ONE, rows));
        let shift = scale_shift(graph[centered].format);
        let finish = Finish::Log {
            input: sum_of_squares_format(graph[centered].format, features.end, graph.arithmetic().word_bits),
            power: Power::Half,
            offset: 0.5 * width.log2() + f64::from(shift),
        };
        let epsilon = graph.constant(self.epsilon * width);
        let squares = Sum::product(centered.at(Column, Depth), centered.at(Column, Depth)).over(features);
        graph.write(log_scale, squares).plus(epsilon).finished(finish).add()?;

        let y = graph.activation(&format!("{name}.normalized"), shape)?;
        let scaled = Sum::of(Term::Scale, centered.each(), log_scale.along(Row));
        graph.write(y, scaled.times_power_of_two(-shift)).add()?;

        let mut z = y;
        if let Some(gain) = self.gain {
            z = graph.activation(name, shape)?;
            let bias = self.bias.map(|bias| bias.value.along(Column));
            graph.write(z, Sum::product(y.each(), gain.value.along(Column))).plus(bias).add()?;
        }
        let saved = SavedNorm { name: name.into(), options: self, x, y, log_scale, shift };
        graph.on_backward(z, move |graph, dz| saved.backward(graph, dz));
        Ok(z)
    }
}

/// Gives `x` less the mean of each row.
fn subtract_mean(graph: &mut Builder, name: &str, x: TensorId) -> Result<TensorId> {
    let features = graph[x].columns;
    let minus_mean = graph.row_statistic(&format!("{name}.mean"), x, 0);
    let mean = Sum::product(x.at(Column, Depth), graph.constant(1.0 / features.end as f64)).over(features);
    graph.write(minus_mean, mean.negated()).add()?;
    let centered = graph.activation(&format!("{name}.centered"), graph.shape(x))?;
    graph.set_purpose(centered, graph[x].purpose);
    let one = graph.constant(1.0);
    graph.write(centered, Sum::product(x.each(), one)).plus(minus_mean.along(Row)).add()?;
    Ok(centered)
}

impl SavedNorm {
    fn backward(self, graph: &mut Builder, dz: TensorId) -> Result<()> {
        let rows = graph[dz].rows;
        if graph.needs_gradient(self.x) {
            self.add_input_gradient(graph, dz)?;
        }
        if let Some(gain) = self.options.gain.filter(|gain| gain.learns) {
            let d_gain = Sum::product(dz.at(Depth, Column), self.y.at(Depth, Column)).over(rows);
            gain.add_gradient(graph, "update", d_gain).add()?;
        }
        if let Some(bias) = self.options.bias.filter(|bias| bias.learns) {
            let d_bias = Sum::product(dz.at(Depth, Column), graph.constant(1.0)).over(rows);
            bias.add_gradient(graph, "update", d_bias).add()?;
        }
        Ok(())
    }

    fn add_input_gradient(&self, graph: &mut Builder, dz: TensorId) -> Result<()> {
        let y = self.y;
        let dy = self.normalized_gradient(graph, dz)?;
        // Scaling a row of `x` does not change `y`. So the part of `dy` that points along `y`, the radial
        // part, is taken off, and only the tangent part goes on to `x`.
        let minus_radial =
            self.minus_mean(graph, "radial", Sum::product(dy.at(Column, Depth), y.at(Column, Depth)))?;
        let tangent = graph.gradient(&format!("{}.tangent", self.name), graph.shape(y))?;
        graph.write(tangent, Sum::product(y.each(), minus_radial.along(Row))).plus(dy.each()).add()?;
        let dx = Sum::of(Term::Scale, tangent.each(), self.log_scale.along(Row));
        graph.add_gradient(self.x, dx.times_power_of_two(-self.shift))
    }

    /// Gives `dy` of the formulas above. For RMSNorm with no gain, that is `dz` itself.
    fn normalized_gradient(&self, graph: &mut Builder, dz: TensorId) -> Result<TensorId> {
        let Normalization { kind, gain, .. } = self.options;
        if kind == NormKind::Rms && gain.is_none() {
            return Ok(dz);
        }
        let one = graph.constant(1.0);
        let gain_along = |axis| gain.map_or(one, |gain| gain.value.along(axis));
        let mut minus_mean = None;
        if kind == NormKind::Layer {
            let products = Sum::product(dz.at(Column, Depth), gain_along(Depth));
            minus_mean = Some(self.minus_mean(graph, "mean", products)?.along(Row));
        }
        let dy = graph.gradient(&format!("{}.centered", self.name), graph.shape(dz))?;
        graph.write(dy, Sum::product(dz.each(), gain_along(Column))).plus(minus_mean).add()?;
        Ok(dy)
    }

    /// Gives minus the mean of `products` over the features, for each row. The result is no wider than an
    /// operand, so that it can be multiplied.
    fn minus_mean(&self, graph: &mut Builder, name: &str, products: Sum) -> Result<TensorId> {
        let (rows, features) = graph.shape(self.x);
        let (mantissa, exponent) = split_power_of_two(1.0 / features.end as f64);
        let mean = graph.gradient(&format!("{}.{name}", self.name), (Span::ONE, rows))?;
        graph.write(mean, products.over(features).negated().times_power_of_two(exponent)).add()?;
        if mantissa != 1.0 {
            let mantissa = graph.constant(mantissa);
            graph.write(mean, Sum::product(mean.each(), mantissa)).part("divide").add()?;
        }
        Ok(mean)
    }
}

/// What is added to `log2(r)` to keep it within the log format, for an input of this format.
///
/// The log format alone lets `r` be as small as 1/256, which is too large for a row of very large values.
fn scale_shift(input: Format) -> i32 {
    /// An input with up to this many integer bits needs no shift.
    const MOST_UNSHIFTED_INTEGER_BITS: i32 = 11;
    /// An input that is wider than this has its top integer bits for a few outliers, so the root mean square
    /// of a row stays further below the format's limit.
    const MOST_BITS_WITHOUT_OUTLIERS: u32 = 20;
    const OUTLIER_BITS: i32 = 2;
    let outlier_bits = if input.bits > MOST_BITS_WITHOUT_OUTLIERS { OUTLIER_BITS } else { 0 };
    (input.integer() - outlier_bits - MOST_UNSHIFTED_INTEGER_BITS).max(0)
}

/// The format, `word_bits` wide, of the sum of the squares of `width` elements.
///
/// A short word cannot both hold the largest sum and resolve a small one. It then moves its binary point in
/// favour of small sums, and saturates for a row whose elements are all near their limit.
fn sum_of_squares_format(element: Format, width: usize, word_bits: u32) -> Format {
    /// A word of at least this many bits keeps the whole range.
    const LONG_WORD_BITS: u32 = 20;
    const MOST_BITS_GIVEN_UP: i32 = 3;
    /// The bits that a sum should have beyond its magnitude and its fraction: the sign, and two to spare.
    const EXTRA_BITS: i32 = 3;
    let log_largest_sum = 2 * (element.integer() - 1) + width.next_power_of_two().ilog2() as i32;
    let needed_bits = log_largest_sum + 2 * element.fraction + EXTRA_BITS;
    let missing_bits = needed_bits - (word_bits + GUARD_BITS) as i32;
    let given_up = if word_bits < LONG_WORD_BITS { missing_bits.clamp(0, MOST_BITS_GIVEN_UP) } else { 0 };
    Format { bits: word_bits, fraction: word_bits as i32 - 1 - log_largest_sum + given_up }
}
