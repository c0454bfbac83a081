//! SwiGLU, with its sigmoid and its slope from tables. `ops/swiglu.rs` has its formulas.

use anyhow::Result;

use crate::{
    graph::{Builder, Sum, TensorId},
    numerics::mx::Function,
};

pub fn swiglu(graph: &mut Builder, name: &str, gate: TensorId, up: TensorId) -> Result<TensorId> {
    let shape = graph.shape(gate);
    let silu_name = format!("{name}.silu");
    let silu = graph.activation(&silu_name, shape)?;
    let y = graph.activation(&format!("{name}.swiglu"), shape)?;
    graph.write(silu, Sum::times(gate.each(), Function::Sigmoid, gate.each())).add()?;
    graph.write(y, Sum::product(silu.each(), up.each())).add()?;

    graph.on_backward(y, move |graph, dy| {
        graph.add_gradient(up, Sum::product(dy.each(), silu.each()))?;
        if !graph.needs_gradient(gate) {
            return Ok(());
        }
        let d_silu = graph.gradient(&silu_name, shape)?;
        graph.write(d_silu, Sum::product(dy.each(), up.each())).add()?;
        graph.add_gradient(gate, Sum::times(d_silu.each(), Function::SiluSlope, gate.each()))
    });
    Ok(y)
}
