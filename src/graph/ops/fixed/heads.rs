//! Moves features from one column to another, a head at a time.
//!
//! In fixed point a node, which is one matrix operation, reads each input's column at a loop's index, with no offset. So no node
//! can copy a column to another column. A move is therefore a product with a matrix of zeros and ones. Each head
//! has a node of its own, so that the sum runs over only that head's columns.

use anyhow::Result;

use crate::graph::{
    Axis::{Column, Depth, Row},
    Builder, Operand, Pattern, Span, Sum, TensorId,
    ops::{count_heads, heads::HeadGroups},
};

/// The matrix whose product with a tensor repeats each of that tensor's heads.
#[derive(Clone, Copy)]
pub struct RepeatMatrix {
    matrix: TensorId,
    heads: usize,
}

impl RepeatMatrix {
    pub fn new(graph: &mut Builder, HeadGroups { heads, head_width, group }: HeadGroups) -> Self {
        let shape = (Span::fixed(heads * group * head_width), Span::fixed(heads * head_width));
        Self {
            matrix: graph.pattern("attention.repeat", shape, Pattern::Repeat { head_width, group }),
            heads,
        }
    }

    pub fn repeat(self, graph: &mut Builder, out: TensorId, input: TensorId) -> Result<()> {
        move_heads(graph, out, input, self.matrix.at(Column, Depth), self.heads)
    }

    /// Writes the sum of each head's copies, which is the product with the transposed matrix.
    pub fn sum_copies(self, graph: &mut Builder, out: TensorId, input: TensorId) -> Result<()> {
        move_heads(graph, out, input, self.matrix.at(Depth, Column), self.heads)
    }
}

/// Gives `x` with the two halves of each head swapped. It gives no rule for a gradient.
pub fn swap_halves(graph: &mut Builder, name: &str, x: TensorId, head_width: usize) -> Result<TensorId> {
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
