//! Moves features between columns, head by head.
//!
//! An operand's column is a loop's index, with no offset. So a move is a product with a matrix of ones and
//! zeros, over the one head that a result comes from.

use super::Backward;
use crate::{
    config::Class,
    graph::{
        Axis::{Column, Depth, Row},
        Operand, Pattern, Span, Sum, TensorId,
        builder::Builder,
    },
};

/// The `index`th run of `width` columns.
fn columns(index: usize, width: usize) -> Span {
    Span { start: index * width, ..Span::fixed((index + 1) * width) }
}

/// Writes each of the equal `parts` of `out` from that part of `input`.
fn move_parts(graph: &mut Builder, out: TensorId, input: TensorId, matrix: Operand, parts: usize) {
    let [to, from] = [out, input].map(|tensor| graph[tensor].columns.end / parts);
    for part in 0..parts {
        let moved = Sum::product(input.at(Row, Depth), matrix).over(columns(part, from));
        graph.write(out, moved).part(&format!("heads.{part}")).columns = columns(part, to);
    }
}

/// `input` with the halves of each head in each other's places.
pub fn swap_halves(graph: &mut Builder, name: &str, input: TensorId) -> TensorId {
    let (head_width, width) = (graph.config.model.head_width(), Span::fixed(graph.config.model.width));
    let matrix = graph.pattern("rotary.swap", (width, width), Pattern::Swap { head_width });
    let swapped = graph.like(name, input);
    move_parts(graph, swapped, input, matrix.at(Column, Depth), graph[input].columns.end / head_width);
    swapped
}

/// Grouped-query attention: each head of keys or values, once for each query that shares it.
pub struct Repeated {
    input: TensorId,
    matrix: TensorId,
    shared_heads: usize,
    output: TensorId,
}

impl Repeated {
    pub fn forward(graph: &mut Builder, input: TensorId) -> Self {
        let (model, (tokens, shared)) = (&graph.config.model, graph.shape(input));
        let (head_width, width) = (model.head_width(), Span::fixed(model.width));
        let pattern = Pattern::Repeat { head_width, group: width.end / shared.end };
        let matrix = graph.pattern("attention.repeat", (width, shared), pattern);
        let name = format!("{}.repeated", graph[input].name);
        let output = graph.derived(&name, (tokens, width), graph[input].format, Class::Activations);
        let shared_heads = shared.end / head_width;
        move_parts(graph, output, input, matrix.at(Column, Depth), shared_heads);
        Self { input, matrix, shared_heads, output }
    }
}

impl Backward for Repeated {
    fn output(&self) -> TensorId {
        self.output
    }

    fn backward(&self, graph: &mut Builder) {
        let dy = graph.gradient_of(self.output);
        let dx = graph.gradient(&graph[self.input].name.clone(), graph.shape(self.input));
        move_parts(graph, dx, dy, self.matrix.at(Depth, Column), self.shared_heads);
        graph.pass_gradient(self.input, dx);
    }
}
