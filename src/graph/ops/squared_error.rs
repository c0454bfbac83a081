//! The squared error of one predicted number, which is the loss of a regression.
//!
//! ```text
//! prediction, target, weight: [1, 1]
//!
//! error       = prediction - target
//! loss        = error * error
//! dprediction = 2 * weight * error
//! ```

use anyhow::Result;

use super::{require_shape, split_power_of_two};
use crate::{
    graph::{Arithmetic, Builder, Class, Loss, LossScale, Sum, TensorId, declare::SCALAR},
    numerics::Format,
};

/// In fixed point the stored loss stops at the square of an error of 16 deviations. No gradient depends on it.
const LOSS_INTEGER_BITS: i32 = 9;

/// The squared error of a `[1, 1]` prediction.
/// It is meant for [`Builder::finish`], and `target` comes from
/// [`Builder::number_input`].
pub fn squared_error(graph: &mut Builder, prediction: TensorId, target: TensorId) -> Result<Loss> {
    require_shape(graph, "the loss", prediction, SCALAR)?;
    let one = graph.constant(1.0);
    let error = graph.activation("loss.error", SCALAR)?;
    graph.write(error, Sum::product(target.each(), one).negated()).plus(prediction.each()).add()?;

    let values = match graph.arithmetic() {
        Arithmetic::Fixed(fixed) => {
            let format = Format::q(LOSS_INTEGER_BITS, fixed.word_bits as i32 - LOSS_INTEGER_BITS);
            graph.derived("loss", SCALAR, format, Class::Activations)
        }
        Arithmetic::Mx(_) => graph.precise("loss", SCALAR, Class::Activations),
    };
    graph.write(values, Sum::product(error.each(), error.each())).quiet().add()?;

    let (mantissa, exponent) = split_power_of_two(graph, 2.0);
    let mut weight = graph.target_weights()?;
    if mantissa != 1.0 {
        let doubled = graph.precise("loss.doubled_weight", SCALAR, Class::Gradients);
        let mantissa = graph.constant(mantissa);
        graph.write(doubled, Sum::product(weight.each(), mantissa)).add()?;
        weight = doubled;
    }
    graph.add_gradient(prediction, Sum::product(error.each(), weight.each()).times_power_of_two(exponent))?;
    Ok(Loss { logits: prediction, values, scale: LossScale { origin: 0.0, factor: -1.0 } })
}
