//! RMSNorm of each head on its own, as Qwen3 has it for queries and keys. All heads share one gain.
//!
//! ```text
//! x, y, z: [rows, heads * head_width]
//! gain:    [head_width]
//!
//! y = x * r        r = 1 / sqrt(mean(x * x) + epsilon), over a head's columns
//! z = y * gain
//! ```
//!
//! `norm.rs` has the formulas of the gradient.

use anyhow::Result;

use super::{
    count_heads,
    norm::{RowScale, minus_mean},
    repeat_heads, require_shape,
};
use crate::graph::{
    Axis::{Column, Depth, Row},
    Builder, Class, Span, Sum, TensorId, Weight,
};

#[derive(Clone, Copy)]
pub struct HeadNorm {
    pub head_width: usize,
    pub epsilon: f64,
    pub gain: Option<Weight>,
}

impl HeadNorm {
    /// The result is called `name` if there is a gain, and otherwise `name.normalized`.
    pub fn apply(self, graph: &mut Builder, name: &str, x: TensorId) -> Result<TensorId> {
        let heads = count_heads(graph, x, self.head_width)?;
        let y = self.normalize(graph, name, x, heads)?;
        let Some(gain) = self.gain else { return Ok(y) };
        require_shape(graph, name, gain.value, (Span::ONE, Span::fixed(self.head_width)))?;

        let head_gain = as_activation(graph, &format!("{name}.gain"), gain)?;
        let gains = repeat_heads(graph, head_gain, self.head_width, heads)?;
        let z = graph.activation(name, graph.shape(y))?;
        graph.write(z, Sum::product(y.each(), gains.along(Column))).add()?;
        graph.on_backward(z, move |graph, dz| {
            graph.add_gradient(y, Sum::product(dz.each(), gains.along(Column)))?;
            let d_gains = Sum::product(dz.at(Depth, Column), y.at(Depth, Column)).over(graph[y].rows);
            graph.add_gradient(gains, d_gains)
        });
        Ok(z)
    }

    /// Gives `y`.
    fn normalize(self, graph: &mut Builder, name: &str, x: TensorId, heads: usize) -> Result<TensorId> {
        let shape = graph.shape(x);
        let y = graph.activation(&format!("{name}.normalized"), shape)?;
        let mut scales = Vec::new();
        for head in 0..heads {
            let part = format!("heads.{head}");
            let features = Span::part(head, self.head_width);
            let scale = RowScale::new(graph, &format!("{name}.{part}"), x, features, self.epsilon)?;
            graph.write(y, scale.times(x)).only_columns(features).part(&part).add()?;
            scales.push((part, features, scale));
        }

        let name = name.to_owned();
        graph.on_backward(y, move |graph, dy| {
            let tangent = graph.gradient(&format!("{name}.tangent"), shape)?;
            let dx = graph.gradient_part(x)?;
            for (part, features, scale) in scales {
                let products = Sum::product(dy.at(Column, Depth), y.at(Column, Depth)).over(features);
                let minus_radial =
                    minus_mean(graph, &format!("{name}.{part}.radial"), graph[y].rows, products)?;
                let radial_part = Sum::product(y.each(), minus_radial.along(Row));
                graph.write(tangent, radial_part).plus(dy.each()).only_columns(features).part(&part).add()?;
                graph.write(dx, scale.times(tangent)).only_columns(features).part(&part).add()?;
            }
            graph.pass_gradient(x, dx)
        });
        Ok(y)
    }
}

/// Gives an exact copy of a weight, which an op that takes only activations can read. Its gradient goes to the weight.
fn as_activation(graph: &mut Builder, name: &str, weight: Weight) -> Result<TensorId> {
    let copy =
        graph.derived(name, graph.shape(weight.value), graph[weight.value].encoding, Class::Activations);
    let one = graph.constant(1.0);
    graph.write(copy, Sum::product(weight.value.each(), one)).add()?;
    graph.on_backward(copy, move |graph, d_copy| {
        weight.add_gradient(graph, "update", Sum::product(d_copy.each(), one)).add()
    });
    Ok(copy)
}
