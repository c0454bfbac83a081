//! Multiplies a tensor by a constant.
//!
//! ```text
//! x, y: [rows, columns]
//!
//! y  = factor * x
//! dx = factor * dy
//! ```

use anyhow::Result;

use crate::graph::{Builder, Sum, TensorId};

/// Multiplies each element by `factor`. The result is named after `x`.
pub fn scale(graph: &mut Builder, x: TensorId, factor: f64) -> Result<TensorId> {
    let y = graph.activation(&format!("{}.scaled", graph[x].name), graph.shape(x))?;
    let factor = graph.constant(factor);
    graph.write(y, Sum::product(x.each(), factor)).add()?;
    graph.on_backward(y, move |graph, dy| graph.add_gradient(x, Sum::product(dy.each(), factor)));
    Ok(y)
}
