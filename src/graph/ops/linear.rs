//! A linear layer. A bias, a residual and a ReLU are optional, and are computed in the same node, or graph
//! operation, as the matrix product.
//!
//! ```text
//! x:           [rows, inputs]
//! weight:      [outputs, inputs]
//! bias:        [outputs]
//! residual, y: [rows, outputs]
//!
//! y = relu(x weight^T + bias + residual)
//!
//! dx = dy weight      dweight = dy^T x      dbias = column_sums(dy)      dresidual = dy
//! ```
//!
//! With a ReLU, the builder has already set `dy` to zero wherever `y` is zero.

use anyhow::Result;

use super::require_shape;
use crate::graph::{
    Axis::{Column, Depth, Row},
    Builder, Class, Finish, Operand, Span, Sum, TensorId, Weight,
};

/// A linear layer: `y = x weight^T + bias`.
#[derive(Clone, Copy)]
pub struct Linear {
    pub(crate) weight: Weight,
    pub(crate) bias: Option<Weight>,
    residual: Option<TensorId>,
    finish: Finish,
}

impl Linear {
    /// As in PyTorch, `weight` is `[outputs, inputs]` and `bias` is `[outputs]`.
    pub fn new(weight: Weight, bias: Option<Weight>) -> Self {
        Self { weight, bias, residual: None, finish: Finish::Plain }
    }

    /// Also adds a tensor of the result's shape.
    pub fn with_residual(self, residual: Option<TensorId>) -> Self {
        Self { residual, ..self }
    }

    /// Ends in a ReLU, which takes no node of its own.
    pub fn with_relu(self) -> Self {
        Self { finish: Finish::Relu, ..self }
    }

    /// Takes `[rows, inputs]` to `[rows, outputs]`.
    pub fn apply(self, graph: &mut Builder, name: &str, x: TensorId) -> Result<TensorId> {
        let weight = self.weight.value;
        let (rows, inputs) = graph.shape(x);
        let outputs = graph[weight].rows;
        require_shape(graph, name, weight, (outputs, inputs))?;
        if let Some(bias) = self.bias {
            require_shape(graph, name, bias.value, (Span::ONE, outputs))?;
        }
        if let Some(residual) = self.residual {
            require_shape(graph, name, residual, (rows, outputs))?;
        }

        let y = graph.activation(name, (rows, outputs))?;
        let addend = self.addend(graph, y)?;
        let product = Sum::product(x.at(Row, Depth), weight.at(Column, Depth)).over(inputs);
        graph.write(y, product).plus(addend).finished(self.finish).add()?;
        graph.count_work_for_rows(rows, graph[weight].len());
        graph.on_backward(y, move |graph, dy| self.backward(graph, x, dy));
        Ok(y)
    }

    /// What to add to the product. A node can add only one tensor to its sum, so a bias and a residual are first
    /// added to each other by a node of their own.
    fn addend(self, graph: &mut Builder, y: TensorId) -> Result<Option<Operand>> {
        let bias = self.bias.map(|bias| bias.value.along(Column));
        let (Some(bias), Some(residual)) = (bias, self.residual) else {
            return Ok(bias.or(self.residual.map(TensorId::each)));
        };
        let name = format!("{}.shortcut", graph[y].name);
        let shortcut = graph.derived(&name, graph.shape(y), graph[y].encoding, Class::Activations);
        let one = graph.constant(1.0);
        graph.write(shortcut, Sum::product(residual.each(), one)).plus(bias).add()?;
        Ok(Some(shortcut.each()))
    }

    fn backward(self, graph: &mut Builder, x: TensorId, dy: TensorId) -> Result<()> {
        let weight = self.weight.value;
        let (rows, outputs) = graph.shape(dy);
        if let Some(residual) = self.residual {
            graph.pass_gradient(residual, dy)?;
        }
        if graph.needs_gradient(x) {
            let dx = Sum::product(dy.at(Row, Depth), weight.at(Depth, Column)).over(outputs);
            graph.add_gradient(x, dx)?;
            graph.count_work_for_rows(rows, graph[weight].len());
        }
        if self.weight.learns {
            let d_weight = Sum::product(dy.at(Depth, Row), x.at(Depth, Column)).over(rows);
            self.weight.add_gradient(graph, "update", d_weight).add()?;
            graph.count_work_for_rows(rows, graph[weight].len());
        }
        if let Some(bias) = self.bias.filter(|bias| bias.learns) {
            let column_sums = Sum::product(dy.at(Depth, Column), graph.constant(1.0)).over(rows);
            bias.add_gradient(graph, "update", column_sums).add()?;
        }
        Ok(())
    }
}
