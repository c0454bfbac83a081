//! Repeats each head of `x` for the `group` query heads that share it, as grouped-query attention does with keys and
//! values. The gradient of a head is the sum of its copies' gradients.
//!
//! ```text
//! x: [rows, heads * head_width]
//! y: [rows, heads * group * head_width]
//! ```

use anyhow::Result;

use super::{count_heads, fixed, mx};
use crate::graph::{Builder, Class, Span, TensorId};

/// How the columns of `x` and `y` divide into heads.
#[derive(Clone, Copy)]
pub struct HeadGroups {
    /// The heads of `x`.
    pub heads: usize,
    pub head_width: usize,
    pub group: usize,
}

pub fn repeat_heads(graph: &mut Builder, x: TensorId, head_width: usize, group: usize) -> Result<TensorId> {
    let groups = HeadGroups { heads: count_heads(graph, x, head_width)?, head_width, group };
    let is_fixed = graph.arithmetic().is_fixed();
    let matrix = is_fixed.then(|| fixed::heads::RepeatMatrix::new(graph, groups));
    let (rows, shared_width) = graph.shape(x);
    let name = format!("{}.repeated", graph[x].name);
    let y = graph.derived(
        &name,
        (rows, Span::fixed(shared_width.end * group)),
        graph[x].encoding,
        Class::Activations,
    );
    match matrix {
        Some(matrix) => matrix.repeat(graph, y, x)?,
        None => mx::heads::repeat(graph, y, x, groups)?,
    }

    graph.on_backward(y, move |graph, dy| {
        let dx = graph.gradient_part(x)?;
        match matrix {
            Some(matrix) => matrix.sum_copies(graph, dx, dy)?,
            None => mx::heads::sum_copies(graph, dx, dy, groups)?,
        }
        graph.pass_gradient(x, dx)
    });
    Ok(y)
}
