//! The two ends of a training step. The prologue prepares each weight before the examples, and the epilogue applies
//! weight decay, momentum or Adam after them.
//!
//! Every tensor here has the shape of its weight, but for the rates and the constants.
//!
//! The *master* is the precise copy of a weight, to which updates are added; the forward and backward passes may
//! multiply a narrower copy. The files beside this one have the nodes that differ between the two arithmetics.

mod fixed;
mod fixed_scaling;
mod mx;

use anyhow::Result;

use super::{Builder, Class, GradientTotal, Input, Role, StepFactor, Sum, TensorId, UpdateRule, Weight};
use crate::numerics::{Format, Rounding};

/// Copies each master weight to the tensor that ops read, and clears its gradient.
pub(super) fn begin_step(graph: &mut Builder, weights: &[Weight]) -> Result<()> {
    for weight in weights {
        if weight.value != weight.master {
            // Flooring rounds to nearest here, because of the master's `Tensor::zero`.
            graph.write(weight.value, None).plus(weight.master.each()).rounded(Rounding::Floor).add()?;
        }
        if let Some(gradient) = weight.gradient {
            graph.write(gradient, None).rounded(Rounding::Floor).part("clear").add()?;
        }
    }
    Ok(())
}

/// Applies weight decay, and then momentum or Adam. Plain SGD has made its updates in the backward pass.
pub(super) fn end_step(graph: &mut Builder, weights: &[Weight]) -> Result<()> {
    let is_fixed = graph.arithmetic.is_fixed();
    let summed = weights.iter().filter_map(|weight| weight.gradient).collect();
    let gradients = average_and_clip(graph, summed)?;
    for (index, &weight) in weights.iter().enumerate() {
        if let Some(peak_decay) = graph.training.peak_decay.filter(|_| weight.decays) {
            if is_fixed { fixed::decay(graph, weight, peak_decay) } else { mx::decay(graph, weight) }?;
        }
        let master = weight.master;
        let direction = match graph.training.rule {
            UpdateRule::Sgd => continue,
            UpdateRule::Momentum { beta } => momentum(graph, master, gradients[index], beta)?,
            UpdateRule::Adam { beta1, beta2 } => adam(graph, master, gradients[index], beta1, beta2)?,
        };
        let rate = graph.input(if is_fixed { Input::Rate } else { Input::Factor(StepFactor::Rate) })?;
        let change = graph.times_rate_exponent(Sum::product(direction.each(), rate.scalar()).negated());
        graph.write(master, change).plus(master.each()).part("update").add()?;
    }
    Ok(())
}

/// Takes the summed gradient of each weight, and gives the tensors that the optimizer should read instead. Each is
/// scaled by the same factor: to turn a sum into a mean, and to clip the norm of all of them together.
fn average_and_clip(graph: &mut Builder, gradients: Vec<TensorId>) -> Result<Vec<TensorId>> {
    if gradients.is_empty() {
        return Ok(gradients);
    }
    let is_fixed = graph.arithmetic.is_fixed();
    if graph.training.gradient_total == GradientTotal::Mean {
        let average = if is_fixed { fixed_scaling::average } else { mx::average };
        average(graph, &gradients)?;
    }
    let Some(clip) = graph.training.clip else { return Ok(gradients) };
    let clipped = if is_fixed { fixed_scaling::clipped } else { mx::clipped };
    clipped(graph, &gradients, clip * graph.training.gradient_scale())
}

/// Adds a tensor of the optimizer's state for the weight `master`.
fn state(graph: &mut Builder, master: TensorId, class: Class) -> Result<TensorId> {
    let name = format!("optimizer.{class}.{}", graph[master].name);
    let state = graph.keyed(&name, graph.shape(master), class)?;
    graph.tensors[state.0].role = Role::OptimizerState;
    graph.set_purpose(state, graph[master].purpose);
    Ok(state)
}

/// `momentum = beta * momentum + gradient`. Gives `momentum`.
fn momentum(graph: &mut Builder, master: TensorId, gradient: TensorId, beta: f64) -> Result<TensorId> {
    let momentum = state(graph, master, Class::Momentum)?;
    let beta = if graph.arithmetic.is_fixed() {
        // The optimizer's multipliers take a factor as wide as a weight's gradient, so beta can be that precise.
        let bits = graph.fixed().format(Class::WeightGradients).bits.max(graph.fixed().operand_bits);
        graph.constant_in(beta, Format::holding(1.0, bits))
    } else {
        graph.constant(beta)
    };
    graph.write(momentum, Sum::product(momentum.each(), beta)).plus(gradient.each()).add()?;
    Ok(momentum)
}

/// `variance = beta * variance + gradient^2`. Gives `variance`.
fn variance(graph: &mut Builder, master: TensorId, gradient: TensorId, beta: f64) -> Result<TensorId> {
    let variance = state(graph, master, Class::Variance)?;
    // This subtracts `(1 - beta) * variance`, since a factor holds the small `1 - beta` far more precisely
    // than it would hold beta.
    let forgotten = Sum::product(variance.each(), graph.constant(1.0 - beta));
    graph.write(variance, forgotten.negated()).plus(variance.each()).part("forget").add()?;
    graph.write(variance, Sum::product(gradient.each(), gradient.each())).plus(variance.each()).add()?;
    Ok(variance)
}

/// Gives `momentum / sqrt(variance)`, the direction of Adam's update.
///
/// Both are decayed sums, where Adam's paper has decayed means. The host computer puts the difference into the
/// learning rate, together with the bias correction.
fn adam(
    graph: &mut Builder,
    master: TensorId,
    gradient: TensorId,
    beta1: f64,
    beta2: f64,
) -> Result<TensorId> {
    let momentum = momentum(graph, master, gradient, beta1)?;
    let variance = variance(graph, master, gradient, beta2)?;
    let name = graph[master].name.clone();
    if graph.arithmetic.is_fixed() {
        fixed::adam_quotient(graph, &name, momentum, variance, [beta1, beta2])
    } else {
        mx::adam_quotient(graph, &name, momentum, variance)
    }
}
