//! The hyperbolic tangent, from the sigmoid that SwiGLU also uses.
//!
//! ```text
//! x, y: [rows, columns]
//!
//! y  = 2 * sigmoid(2 * x) - 1
//! dx = dy * (1 - y * y)
//! ```

use anyhow::Result;

use super::fixed::sigmoid::Sigmoid;
use crate::{
    graph::{Arithmetic, Builder, Sum, TensorId},
    numerics::mx::Function,
};

/// The hyperbolic tangent of each element.
pub fn tanh(graph: &mut Builder, name: &str, x: TensorId) -> Result<TensorId> {
    let shape = graph.shape(x);
    let two = graph.constant(2.0);
    let twice_sigmoid = match graph.arithmetic() {
        Arithmetic::Fixed(_) => {
            let sigmoid = Sigmoid::new(graph, &format!("{name}.sigmoid"), x, 2.0)?;
            Sum::product(sigmoid.value.each(), two)
        }
        Arithmetic::Mx(_) => {
            let doubled = graph.like(&format!("{name}.doubled"), x);
            graph.write(doubled, Sum::product(x.each(), two)).add()?;
            Sum::times(two, Function::Sigmoid, doubled.each())
        }
    };
    let y = graph.activation(name, shape)?;
    let minus_one = graph.constant(-1.0);
    graph.write(y, twice_sigmoid).plus(minus_one).add()?;

    let slope_name = format!("{name}.slope");
    graph.on_backward(y, move |graph, dy| {
        let slope = graph.activation(&slope_name, shape)?;
        let one = graph.constant(1.0);
        graph.write(slope, Sum::product(y.each(), y.each()).negated()).plus(one).add()?;
        graph.add_gradient(x, Sum::product(dy.each(), slope.each()))
    });
    Ok(y)
}
