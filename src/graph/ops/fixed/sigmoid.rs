//! The sigmoid in fixed point. It is computed as a softmax of two values, so that a chip needs no lookup table of its
//! own for it:
//!
//! ```text
//! half        = x * log2(e) / 2
//! norm        = HEADROOM - log2(2^half + 2^-half)
//! sigmoid     = 2^( half + norm - HEADROOM)
//! 1 - sigmoid = 2^(-half + norm - HEADROOM)
//! ```
//!
//! `half` saturates where the magnitude of `x` is above 11. The sigmoid is within 2^-16 of 0 or 1 there.

use std::f64::consts::LOG2_E;

use anyhow::Result;

use super::HEADROOM;
use crate::{
    graph::{Builder, Class, Finish, Power, Sum, TensorId, Term},
    numerics::{Format, SCALE_FRACTION_BITS},
};

/// A sigmoid, with the tensors that its complement is computed from. It has no rule for a gradient.
#[derive(Clone, Copy)]
pub struct Sigmoid {
    pub value: TensorId,
    minus_half: TensorId,
    norm: TensorId,
}

impl Sigmoid {
    /// Adds the nodes of `sigmoid(factor * input)`.
    pub fn new(graph: &mut Builder, name: &str, input: TensorId, factor: f64) -> Result<Self> {
        let shape = graph.shape(input);
        let half = graph.logarithms(&format!("{name}.half"), shape);
        let minus_half = graph.logarithms(&format!("{name}.opposite"), shape);
        let norm = graph.logarithms(&format!("{name}.norm"), shape);
        let halved = Sum::product(input.each(), graph.constant(factor * LOG2_E / 2.0));
        graph.write(half, halved).quiet().add()?;
        graph.write(minus_half, halved.negated()).quiet().add()?;

        // The powers are `Term::Scale` of a constant 1 with many fraction bits. `Term::Exp` scales the integer 1,
        // and would drop the low bits of a power near 1.
        let one = graph.constant(1.0);
        // A power reaches `2^SCALE_FRACTION_BITS`. One more bit holds the sum of two, and another is the sign.
        let integer_bits = SCALE_FRACTION_BITS as i32 + 2;
        let power_format = Format::q(integer_bits, graph.fixed().word_bits as i32 - integer_bits);
        let power = graph.derived(&format!("{name}.power"), shape, power_format, Class::Activations);
        graph.write(power, Sum::of(Term::Scale, one, minus_half.each())).add()?;
        let finish = Finish::Log { input: power_format, power: Power::One, offset: HEADROOM.into() };
        graph
            .write(norm, Sum::of(Term::Scale, one, half.each()))
            .plus(power.each())
            .finished(finish)
            .add()?;
        Ok(Self { value: normalized_power(graph, name, half, norm)?, minus_half, norm })
    }

    /// Gives `1 - sigmoid`.
    pub fn complement(self, graph: &mut Builder) -> Result<TensorId> {
        let name = format!("{}.complement", graph[self.value].name);
        normalized_power(graph, &name, self.minus_half, self.norm)
    }
}

/// Gives `2^(exponent + norm - HEADROOM)`: one of the two powers, divided by their sum.
fn normalized_power(graph: &mut Builder, name: &str, exponent: TensorId, norm: TensorId) -> Result<TensorId> {
    let fraction = graph.fractions(name, graph.shape(norm), graph.fixed().operand_bits);
    let power = Sum::of(Term::Exp, exponent.each(), norm.each()).times_power_of_two(-HEADROOM);
    graph.write(fraction, power).quiet().add()?;
    Ok(fraction)
}
