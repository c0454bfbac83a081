//! `y = factor * x`.

use super::Backward;
use crate::graph::{Operand, Sum, TensorId, builder::Builder};

pub struct Scaled {
    input: TensorId,
    factor: Operand,
    output: TensorId,
}

impl Scaled {
    pub fn forward(graph: &mut Builder, input: TensorId, factor: f64) -> Self {
        let output = graph.activation(&format!("{}.scaled", graph[input].name), graph.shape(input));
        let factor = graph.constant(factor);
        graph.write(output, Sum::product(input.each(), factor));
        Self { input, factor, output }
    }
}

impl Backward for Scaled {
    fn output(&self) -> TensorId {
        self.output
    }

    fn backward(&self, graph: &mut Builder) {
        graph.add_gradient(self.input, Sum::product(graph.gradient_of(self.output).each(), self.factor));
    }
}
