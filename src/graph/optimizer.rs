//! The two ends of a training step. The prologue prepares each weight before the examples, and the epilogue applies
//! weight decay, momentum or Adam after them.
//!
//! Every tensor here has the shape of its weight, but for the rates and the constants.
//!
//! The *master* is the precise copy of a weight, to which updates are added; the forward and backward passes may
//! multiply a narrower copy. An *operand* is as wide as a multiplier's input. The *log format* is the fixed-point
//! format of base-2 logarithms, which runs from -8 to 8.

use anyhow::Result;

use super::{
    Builder, Class, Finish, Input, PEAK_DECAY, Power, Role, Sum, TensorId, Term, UpdateRule, Weight,
    declare::SCALAR, gradient_scale,
};
use crate::numerics::{Format, MIN_WORD_BITS, Rounding, SCALE_FRACTION_BITS};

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
    let summed = weights.iter().filter_map(|weight| weight.gradient).collect();
    let gradients = gradient_scale::average_and_clip(graph, summed)?;
    for (index, &weight) in weights.iter().enumerate() {
        if let Some(peak_decay) = graph.training.peak_decay.filter(|_| weight.decays) {
            decay(graph, weight, peak_decay)?;
        }
        let master = weight.master;
        let direction = match graph.training.rule {
            UpdateRule::Sgd => continue,
            UpdateRule::Momentum { beta } => momentum(graph, master, gradients[index], beta)?,
            UpdateRule::Adam { beta1, beta2 } => adam(graph, master, gradients[index], beta1, beta2)?,
        };
        let rate = graph.input(Input::Rate)?;
        let change = Sum::product(direction.each(), rate.scalar()).negated().times_rate();
        graph.write(master, change).plus(master.each()).part("update").add()?;
    }
    Ok(())
}

/// `master -= peak_decay * schedule's factor * weight`.
///
/// The product is often too small for an operand, so it is formed as a logarithm. The whole part of
/// `log2(peak_decay)` becomes the node's shift, and the rest is added to the schedule's logarithm.
fn decay(graph: &mut Builder, weight: Weight, peak_decay: f64) -> Result<()> {
    /// A shift this long leaves nothing of any weight. It stands in for all longer ones.
    const LOWEST_EXPONENT: f64 = -64.0;
    let log_peak = libm::log2(peak_decay.max(f64::MIN_POSITIVE));
    let exponent = log_peak.floor().max(LOWEST_EXPONENT);

    let log_share = graph.logarithms(&format!("decay.{}", graph[weight.master].name), SCALAR);
    let log_schedule = Sum::product(graph.input(Input::Decay)?.scalar(), graph.constant(1.0));
    let rest = graph.log_constant((log_peak - exponent).max(-graph.log_format().limit()));
    graph.write(log_share, log_schedule).plus(rest).quiet().add()?;

    let share = Sum::of(Term::Scale, weight.value.each(), log_share.scalar());
    let change = share.negated().times_power_of_two(exponent as i32 - PEAK_DECAY);
    graph.write(weight.master, change).plus(weight.master.each()).part("decay").add()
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
    // The optimizer's multipliers take a factor as wide as a weight's gradient, so beta can be that precise.
    let beta_bits = graph.arithmetic.format(Class::WeightGradients).bits.max(graph.arithmetic.operand_bits);
    let beta = graph.constant_in(beta, Format::holding(1.0, beta_bits));
    graph.write(momentum, Sum::product(momentum.each(), beta)).plus(gradient.each()).add()?;
    Ok(momentum)
}

/// `variance = beta * variance + gradient^2`. Gives `variance`.
fn variance(graph: &mut Builder, master: TensorId, gradient: TensorId, beta: f64) -> Result<TensorId> {
    let variance = state(graph, master, Class::Variance)?;
    // This subtracts `(1 - beta) * variance`, since an operand holds the small `1 - beta` far more precisely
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
    let name = graph[master].name.clone();
    let shape = graph.shape(master);
    let momentum = momentum(graph, master, gradient, beta1)?;
    let variance = variance(graph, master, gradient, beta2)?;

    // `log_scale = offset - log2(variance) / 2`. The offset puts the largest variance at the bottom of the
    // log format, whose 16 octaves then cover 32 octaves of variance.
    let variance_format = graph[variance].format;
    let offset = variance_format.integer().div_euclid(2) - SCALE_FRACTION_BITS as i32;
    let log_scale = graph.derived(&format!("adam.scale.{name}"), shape, graph.log_format(), Class::Variance);
    let finish = Finish::Log { input: variance_format, power: Power::HalfWithEpsilon, offset: offset.into() };
    // A small variance often rounds to zero, and dividing by zero would give an update of the largest size. Half of
    // the variance's unit is added in place of Adam's epsilon.
    let one = graph.constant(1.0);
    let half_unit = Sum::product(one, one).times_power_of_two(-variance_format.fraction - 1);
    graph.write(log_scale, half_unit).plus(variance.each()).finished(finish).add()?;

    let format = Format::holding(largest_adam_quotient(beta1, beta2), MIN_WORD_BITS);
    let direction = graph.derived(&format!("adam.{name}"), shape, format, Class::Momentum);
    let quotient = Sum::of(Term::Scale, momentum.each(), log_scale.each()).times_power_of_two(-offset);
    graph.write(direction, quotient).rounded(Rounding::Nearest).quiet().add()?;
    Ok(direction)
}

/// By the Cauchy-Schwarz inequality, `momentum / sqrt(variance)` is at most `1 / sqrt(1 - beta1^2 / beta2)`.
fn largest_adam_quotient(beta1: f64, beta2: f64) -> f64 {
    /// There is no bound once `beta1^2` reaches `beta2`. The quotient is then limited to about this.
    const LIMIT: f64 = 16.0;
    (1.0 - beta1.powi(2) / beta2).max(1.0 / (LIMIT * LIMIT)).sqrt().recip()
}
