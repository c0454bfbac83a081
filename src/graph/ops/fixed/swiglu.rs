//! SwiGLU in fixed point. `ops/swiglu.rs` has its formulas.

use anyhow::Result;

use super::sigmoid::Sigmoid;
use crate::{
    graph::{Builder, Class, Sum, TensorId},
    numerics::Format,
};

/// The tensors of the forward pass that the backward pass reads.
struct SavedSwiglu {
    name: String,
    gate: TensorId,
    up: TensorId,
    sigmoid: Sigmoid,
    silu: TensorId,
}

pub fn swiglu(graph: &mut Builder, name: &str, gate: TensorId, up: TensorId) -> Result<TensorId> {
    let shape = graph.shape(gate);
    let sigmoid = Sigmoid::new(graph, &format!("{name}.sigmoid"), gate, 1.0)?;

    let silu = graph.activation(&format!("{name}.silu"), shape)?;
    let y = graph.activation(&format!("{name}.swiglu"), shape)?;
    graph.write(silu, Sum::product(gate.each(), sigmoid.value.each())).add()?;
    graph.write(y, Sum::product(silu.each(), up.each())).add()?;

    let saved = SavedSwiglu { name: name.into(), gate, up, sigmoid, silu };
    graph.on_backward(y, move |graph, dy| saved.backward(graph, dy));
    Ok(y)
}

impl SavedSwiglu {
    fn backward(self, graph: &mut Builder, dy: TensorId) -> Result<()> {
        let Self { name, gate, up, sigmoid, silu } = self;
        let shape = graph.shape(dy);
        graph.add_gradient(up, Sum::product(dy.each(), silu.each()))?;
        if !graph.needs_gradient(gate) {
            return Ok(());
        }
        let one_minus_sigmoid = sigmoid.complement(graph)?;
        let slope_format = Format::holding(1.0, graph.fixed().operand_bits);
        let slope = graph.derived(&format!("{name}.silu.slope"), shape, slope_format, Class::Activations);
        graph
            .write(slope, Sum::product(silu.each(), one_minus_sigmoid.each()))
            .plus(sigmoid.value.each())
            .add()?;
        let d_silu = graph.gradient(&format!("{name}.silu"), shape)?;
        graph.write(d_silu, Sum::product(dy.each(), up.each())).add()?;
        graph.add_gradient(gate, Sum::product(d_silu.each(), slope.each()))
    }
}
