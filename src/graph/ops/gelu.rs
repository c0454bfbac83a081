//! GELU. A chip looks up `gate` and `slope` in two tables, which hold its tanh form.
//!
//! ```text
//! x, y: [rows, columns]
//!
//! y  = x * gate(x)         gate(x)  = gelu(x) / x
//! dx = dy * slope(x)       slope(x) = gelu'(x)
//! ```

use anyhow::Result;

use crate::graph::{Builder, Sum, TensorId, Term};

/// GELU of each element, in its tanh form.
pub fn gelu(graph: &mut Builder, name: &str, x: TensorId) -> Result<TensorId> {
    let y = graph.activation(name, graph.shape(x))?;
    graph.write(y, Sum::of(Term::Gelu, x.each(), x.each())).add()?;
    graph.on_backward(y, move |graph, dy| {
        graph.add_gradient(x, Sum::of(Term::GeluSlope, dy.each(), x.each()))
    });
    Ok(y)
}
