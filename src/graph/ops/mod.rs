//! The model's ops. Each file has an op's forward rule beside its backward rule.

pub mod attention;
pub mod embedding;
pub mod gelu;
pub mod heads;
pub mod linear;
pub mod loss;
pub mod norm;
pub mod rotary;
pub mod scaled;
pub mod softmax;
pub mod swiglu;

use super::{TensorId, builder::Builder};

/// An op that has run forward, with what it saved for its gradient.
pub trait Backward {
    fn output(&self) -> TensorId;

    /// Takes the gradient of the op's output, and adds to those of its inputs and weights.
    fn backward(&self, graph: &mut Builder);
}

/// `value` as a mantissa from 1 to 2 and an exponent. A power of two costs only a shift.
fn split_power_of_two(value: f64) -> (f64, i32) {
    let exponent = value.log2().floor();
    (value / exponent.exp2(), exponent as i32)
}
