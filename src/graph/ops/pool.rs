//! Pooling, which makes one vector of those at an example's positions: their mean, the first or the last.
//!
//! ```text
//! x:       [positions, width]
//! weights: [positions]
//! y:       [1, width]
//!
//! y     = sum over p of weights[p] * x[p]
//! dx[p] = weights[p] * dy
//! ```
//!
//! The weights depend on the example's length, so the host supplies them with each example.

use anyhow::Result;

use super::require_shape;
use crate::graph::{
    Axis::{Column, Depth, Row},
    Builder, Pooling, Span, Sum, TensorId,
};

/// Takes `[positions, width]` to `[1, width]`: the mean of the rows, the first or the last.
pub fn pool(graph: &mut Builder, name: &str, x: TensorId, pooling: Pooling) -> Result<TensorId> {
    let positions = graph.positions();
    let width = graph[x].columns;
    require_shape(graph, name, x, (positions, width))?;
    let weights = graph.pooling_input(&format!("{name}.weights"), pooling)?;
    let y = graph.activation(name, (Span::ONE, width))?;
    graph.write(y, Sum::product(weights.along(Depth), x.at(Depth, Column)).over(positions)).add()?;
    graph.on_backward(y, move |graph, dy| {
        graph.add_gradient(x, Sum::product(weights.along(Row), dy.along(Column)))
    });
    Ok(y)
}
