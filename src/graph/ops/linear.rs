//! `y = x W^T + bias + residual`, with an optional ReLU.

use super::Backward;
use crate::config::Class;
use crate::graph::{
    Axis::{Column, Depth, Row},
    Finish, Sum, TensorId,
    builder::Builder,
    optimizer::Weight,
};

#[derive(Clone, Copy)]
pub struct Linear {
    /// Positions by inputs.
    pub input: TensorId,
    /// Outputs by inputs.
    pub weight: Weight,
    pub bias: Option<Weight>,
    /// False where the bias cannot change the loss, so that its gradient is exactly zero.
    pub bias_learns: bool,
    pub residual: Option<TensorId>,
    pub relu: bool,
    /// Positions by outputs.
    pub output: TensorId,
}

impl Linear {
    pub fn forward(self, graph: &mut Builder) -> Self {
        let bias = self.bias.map(|bias| bias.value.along(Column));
        let addend = match (bias, self.residual) {
            // A node has one addend.
            (Some(bias), Some(residual)) => {
                let name = format!("{}.shortcut", graph[self.output].name);
                let shortcut = graph.derived(
                    &name,
                    graph.shape(residual),
                    graph[self.output].format,
                    Class::Activations,
                );
                let one = graph.constant(1.0);
                graph.write(shortcut, Sum::product(residual.each(), one)).plus(bias);
                Some(shortcut.each())
            }
            _ => bias.or(self.residual.map(TensorId::each)),
        };
        let product = Sum::product(self.input.at(Row, Depth), self.weight.value.at(Column, Depth));
        let product = product.over(graph[self.input].columns);
        let finish = if self.relu { Finish::Relu } else { Finish::Plain };
        graph.write(self.output, product).plus(addend).finished(finish);
        graph.useful.for_each_token += graph[self.weight.value].len();
        self
    }
}

impl Backward for Linear {
    fn output(&self) -> TensorId {
        self.output
    }

    fn backward(&self, graph: &mut Builder) {
        let (dy, tokens) = (graph.gradient_of(self.output), graph.tokens());
        if let Some(residual) = self.residual {
            graph.pass_gradient(residual, dy);
        }
        let dx = Sum::product(dy.at(Row, Depth), self.weight.value.at(Depth, Column));
        graph.add_gradient(self.input, dx.over(graph[dy].columns));
        if self.weight.learns {
            let dw = Sum::product(dy.at(Depth, Row), self.input.at(Depth, Column));
            self.weight.add_gradient(graph, "update", dw.over(tokens));
        }
        let products = usize::from(graph.needs_gradient(self.input)) + usize::from(self.weight.learns);
        graph.useful.for_each_token += products * graph[self.weight.value].len();
        if let Some(bias) = self.bias.filter(|bias| bias.learns && self.bias_learns) {
            let column_sums = Sum::product(dy.at(Depth, Column), graph.constant(1.0));
            bias.add_gradient(graph, "update", column_sums.over(tokens));
        }
    }
}
