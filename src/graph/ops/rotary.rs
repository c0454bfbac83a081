//! Rotary positions, as Hugging Face's Llama has them: feature `i` of a head turns with feature `i + half`.
//!
//! ```text
//! y  = x * cos + swap(x) * sin          sin is negated in each head's first half
//! dx = dy * cos - swap(dy) * sin
//! ```

use super::{Backward, heads::swap_halves};
use crate::graph::{Pattern, Span, Sum, TensorId, builder::Builder};

pub struct Rotary {
    input: TensorId,
    output: TensorId,
}

impl Rotary {
    pub fn forward(graph: &mut Builder, input: TensorId) -> Self {
        let output = graph.activation(&format!("{}.rotated", graph[input].name), graph.shape(input));
        turn(graph, input, output, false);
        Self { input, output }
    }
}

impl Backward for Rotary {
    fn output(&self) -> TensorId {
        self.output
    }

    fn backward(&self, graph: &mut Builder) {
        let dx = graph.gradient(&graph[self.input].name.clone(), graph.shape(self.input));
        turn(graph, graph.gradient_of(self.output), dx, true);
        graph.pass_gradient(self.input, dx);
    }
}

fn turn(graph: &mut Builder, input: TensorId, output: TensorId, is_backward: bool) {
    let (model, name) = (&graph.config.model, graph[output].name.clone());
    let (head_width, theta) = (model.head_width(), model.rope_theta);
    let shape = (graph.tokens(), Span::fixed(model.width));
    let cosines = graph.pattern("rotary.cosines", shape, Pattern::Cosines { head_width, theta });
    let sines = graph.pattern("rotary.sines", shape, Pattern::Sines { head_width, theta });

    let swapped = swap_halves(graph, &format!("{name}.swapped"), input);
    let across = graph.like(&format!("{name}.across"), input);
    graph.write(across, Sum { negate: is_backward, ..Sum::product(swapped.each(), sines.each()) });
    graph.write(output, Sum::product(input.each(), cosines.each())).plus(across.each());
}
