//! The ops that models are made of. An op is a layer, such as a norm, and a node is one of its matrix operations.
//!
//! An op adds the nodes of its forward pass, gives the builder a rule for its gradient, and returns its output. That
//! output is called `name`, unless the op says otherwise, and the names of the op's other tensors start with it. In a
//! shape, `rows` is usually the example's positions. Every op here works in both arithmetics.

// Each file starts with the op's formulas and shapes. There `dx` is the gradient of the loss with respect to `x`, and `*`
// is the product of matching elements. `fixed/` and `mx/` have the nodes that differ between the arithmetics.

mod attention;
mod embedding;
mod fixed;
mod gelu;
mod head_norm;
mod heads;
mod linear;
mod loss;
mod mx;
mod norm;
mod pool;
mod rotary;
mod scale;
mod squared_error;
mod swiglu;
mod tanh;
mod token_row;
mod token_type;

use anyhow::Result;

pub use attention::Attention;
pub use embedding::{add_positions, embedding};
pub(super) use fixed::HEADROOM;
pub use gelu::gelu;
pub(crate) use head_norm::HeadNorm;
pub(crate) use heads::repeat_heads;
pub use linear::Linear;
pub use loss::cross_entropy;
pub use norm::{NormKind, Normalization};
pub use pool::pool;
pub(crate) use rotary::Rotary;
pub use scale::scale;
pub use squared_error::squared_error;
pub use swiglu::swiglu;
pub use tanh::tanh;
pub(crate) use token_row::RowChange;
pub(crate) use token_type::add_token_type;

use super::{Builder, Shape, TensorId, source_of};
use crate::error::refuse;

/// `value` as a mantissa and an exponent. In fixed point a node applies the exponent as a shift, which is free, so
/// only a mantissa other than 1 needs a multiplication. Block-scaled arithmetic has no shifts, and so no exponent.
fn split_power_of_two(graph: &Builder, value: f64) -> (f64, i32) {
    if !graph.arithmetic().is_fixed() {
        return (value, 0);
    }
    let exponent = value.log2().floor();
    (value / exponent.exp2(), exponent as i32)
}

/// Refuses a tensor that does not have the shape which the op called `op` needs.
fn require_shape(graph: &Builder, op: &str, tensor: TensorId, needed: Shape) -> Result<()> {
    let found = graph.shape(tensor);
    if found != needed {
        let describe = |(rows, columns): Shape| format!("[{rows}, {columns}]");
        refuse!(
            "{op} needs {} to have the shape {}, but it has {}",
            source_of(&graph[tensor].name),
            describe(needed),
            describe(found)
        );
    }
    Ok(())
}

/// The number of heads of `head_width` features that the columns of `tensor` make.
fn count_heads(graph: &Builder, tensor: TensorId, head_width: usize) -> Result<usize> {
    let width = graph[tensor].columns.end;
    if !width.is_multiple_of(head_width) {
        refuse!("the {width} columns of {} do not divide into heads of {head_width}", graph[tensor].name);
    }
    Ok(width / head_width)
}
