//! Weight decay and Adam's division in fixed point, where both go through logarithms.
//!
//! An *operand* is as wide as a multiplier's input. The *log format* is the fixed-point format of base-2
//! logarithms, which runs from -8 to 8.

use anyhow::Result;

use crate::{
    graph::{Builder, Class, Finish, Input, PEAK_DECAY, Power, Sum, TensorId, Term, Weight, declare::SCALAR},
    numerics::{Format, MIN_WORD_BITS, Rounding, SCALE_FRACTION_BITS},
};

/// `master -= peak_decay * schedule's factor * weight`.
///
/// The product is often too small for an operand, so it is formed as a logarithm. The whole part of
/// `log2(peak_decay)` becomes the node's shift, and the rest is added to the schedule's logarithm.
pub fn decay(graph: &mut Builder, weight: Weight, peak_decay: f64) -> Result<()> {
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

/// Gives `momentum / sqrt(variance)` for the weight called `name`.
pub fn adam_quotient(
    graph: &mut Builder,
    name: &str,
    momentum: TensorId,
    variance: TensorId,
    [beta1, beta2]: [f64; 2],
) -> Result<TensorId> {
    let shape = graph.shape(momentum);
    // `log_scale = offset - log2(variance) / 2`. The offset puts the largest variance at the bottom of the
    // log format, whose 16 octaves then cover 32 octaves of variance.
    let variance_format = graph[variance].format();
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
