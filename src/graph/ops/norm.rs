//! RMSNorm and LayerNorm. Each row is normalized on its own.
//!
//! ```text
//! x, y, z:    [rows, width]
//! gain, bias: [width]
//! r:          [rows]
//!
//! x -= mean(x)                              LayerNorm only
//! r  = 1 / sqrt(mean(x * x) + epsilon)
//! y  = x * r
//! z  = y * gain + bias
//!
//! dy = dz * gain - mean(dz * gain)          the mean is for LayerNorm only
//! dx = r * (dy - y * mean(dy * y))
//! ```

use anyhow::Result;

use super::{fixed, mx, require_shape, split_power_of_two};
use crate::{
    error::refuse,
    graph::{
        Arithmetic,
        Axis::{Column, Depth, Row},
        Builder, Span, Sum, TensorId, Term, Weight,
    },
};

/// RMSNorm or LayerNorm.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum NormKind {
    Rms,
    /// Subtracts each row's mean first.
    Layer,
}

/// Normalizes each row of a `[rows, width]` tensor. A gain and a bias are `[width]`.
#[derive(Clone, Copy)]
pub struct Normalization {
    pub(crate) kind: NormKind,
    pub(crate) epsilon: f64,
    pub(crate) gain: Option<Weight>,
    /// Needs a gain.
    pub(crate) bias: Option<Weight>,
}

/// The tensors of the forward pass that the backward pass reads.
struct SavedNorm {
    name: String,
    options: Normalization,
    x: TensorId,
    y: TensorId,
    scale: RowScale,
}

/// `r` for each row, in a form that a node can multiply by.
#[derive(Clone, Copy)]
pub enum RowScale {
    Plain(TensorId),
    /// The tensor holds `log2(r) + shift`.
    Logarithm {
        tensor: TensorId,
        shift: i32,
    },
}

impl RowScale {
    /// Adds the nodes that find `r` from the columns `features` of `x`.
    pub(super) fn new(
        graph: &mut Builder,
        name: &str,
        x: TensorId,
        features: Span,
        epsilon: f64,
    ) -> Result<Self> {
        match graph.arithmetic() {
            Arithmetic::Fixed(_) => fixed::norm::row_scale(graph, name, x, features, epsilon),
            Arithmetic::Mx(_) => mx::norm::row_scale(graph, name, x, features, epsilon),
        }
    }

    /// Each row of `x` times its `r`.
    pub(super) fn times(self, x: TensorId) -> Sum {
        match self {
            Self::Plain(tensor) => Sum::product(x.each(), tensor.along(Row)),
            Self::Logarithm { tensor, shift } => {
                Sum::of(Term::Scale, x.each(), tensor.along(Row)).times_power_of_two(-shift)
            }
        }
    }
}

impl Normalization {
    /// `epsilon` is added to the mean of the squares, before its root is taken.
    pub fn new(kind: NormKind, epsilon: f64, gain: Option<Weight>, bias: Option<Weight>) -> Self {
        Self { kind, epsilon, gain, bias }
    }

    /// The result is called `name` if there is a gain, and otherwise `name.normalized`.
    pub fn apply(self, graph: &mut Builder, name: &str, x: TensorId) -> Result<TensorId> {
        let shape = graph.shape(x);
        let (_, features) = shape;
        for weight in self.gain.into_iter().chain(self.bias) {
            require_shape(graph, name, weight.value, (Span::ONE, features))?;
        }
        if self.bias.is_some() && self.gain.is_none() {
            refuse!("{name} has a bias but no gain: give it both, or only a gain");
        }
        let centered = if self.kind == NormKind::Layer { subtract_mean(graph, name, x)? } else { x };

        let scale = RowScale::new(graph, name, centered, features, self.epsilon)?;
        let y = graph.activation(&format!("{name}.normalized"), shape)?;
        graph.write(y, scale.times(centered)).add()?;

        let mut z = y;
        if let Some(gain) = self.gain {
            z = graph.activation(name, shape)?;
            let bias = self.bias.map(|bias| bias.value.along(Column));
            graph.write(z, Sum::product(y.each(), gain.value.along(Column))).plus(bias).add()?;
        }
        let saved = SavedNorm { name: name.into(), options: self, x, y, scale };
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
        graph.add_gradient(self.x, self.scale.times(tangent))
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

    fn minus_mean(&self, graph: &mut Builder, name: &str, products: Sum) -> Result<TensorId> {
        let (rows, features) = graph.shape(self.x);
        minus_mean(graph, &format!("{}.{name}", self.name), rows, products.over(features))
    }
}

/// Gives minus the mean of the terms of `sum`, for each of `rows`. The result is a gradient no wider than a
/// multiplier's input, so that it can be multiplied.
pub(super) fn minus_mean(graph: &mut Builder, name: &str, rows: Span, sum: Sum) -> Result<TensorId> {
    let (mantissa, exponent) = split_power_of_two(graph, 1.0 / sum.depth.width() as f64);
    let mean = graph.gradient(name, (Span::ONE, rows))?;
    graph.write(mean, sum.negated().times_power_of_two(exponent)).add()?;
    if mantissa != 1.0 {
        let mantissa = graph.constant(mantissa);
        graph.write(mean, Sum::product(mean.each(), mantissa)).part("divide").add()?;
    }
    Ok(mean)
}
