//! Moves features from one column to another, a head at a time.
//!
//! A node, which is one matrix operation, reads each input's column at a loop's index, with no offset. So no node
//! can copy a column to another column. A move is therefore a product with a matrix of zeros and ones. Each head
//! has a node of its own, so that the sum runs over only that head's columns.

use anyhow::Result;

use super::count_heads;
use crate::graph::{
    Axis::{Column, Depth, Row},
    Builder, Class, Operand, Pattern, Span, Sum, TensorId,
};

/// Repeats each head of `x` for the `group` query heads that share it, as grouped-query attention does with
/// keys and values. The gradient of a head is the sum of its copies' gradients.
///
/// ```text
/// x: [rows, heads * head_width]
/// y: [rows, heads * group * head_width]
/// ```
pub fn repeat_heads(graph: &mut Builder, x: TensorId, head_width: usize, group: usize) -> Result<TensorId> {
    let heads = count_heads(graph, x, head_width)?;
    let (rows, shared_width) = graph.shape(x);
    let width = Span::fixed(shared_width.end * group);
    let matrix =
        graph.pattern("attention.repeat", (width, shared_width), Pattern::Repeat { head_width, group });
    let name = format!("{}.repeated", graph[x].name);
    let y = graph.derived(&name, (rows, width), graph[x].format, Class::Activations);
    move_heads(graph, y, x, matrix.at(Column, Depth), heads)?;

    graph.on_backward(y, move |graph, dy| {
        let dx = graph.gradient_part(x)?;
        move_heads(graph, dx, dy, matrix.at(Depth, Column), heads)?;
        graph.pass_gradient(x, dx)
    });
    Ok(y)
}

/// Gives `x` with the two halves of each head swapped. It gives no rule for a gradient.
pub(super) fn swap_halves(
    graph: &mut Builder,
    name: &str,
    x: TensorId,
    head_width: usize,
) -> Result<TensorId> {
    let heads = count_heads(graph, x, head_width)?;
    let width = graph[x].columns;
    let matrix = graph.pattern("rotary.swap", (width, width), Pattern::Swap { head_width });
    let swapped = graph.like(name, x);
    move_heads(graph, swapped, x, matrix.at(Column, Depth), heads)?;
    Ok(swapped)
}

/// Writes `out = input matrix`. The columns of `out` and of `input` are each cut into `heads` equal parts, and
/// each part of `out` must depend only on the same part of `input`.
fn move_heads(
    graph: &mut Builder,
    out: TensorId,
    input: TensorId,
    matrix: Operand,
    heads: usize,
) -> Result<()> {
    let input_width = graph[input].columns.end / heads;
    let out_width = graph[out].columns.end / heads;
    for head in 0..heads {
        let moved = Sum::product(input.at(Row, Depth), matrix).over(Span::part(head, input_width));
        graph
            .write(out, moved)
            .only_columns(Span::part(head, out_width))
            .part(&format!("heads.{head}"))
            .add()?;
    }
    Ok(())
}
