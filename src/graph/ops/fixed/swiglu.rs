//! SwiGLU in fixed point. `ops/swiglu.rs` has its formulas.
//!
//! The sigmoid is computed as a softmax of two values, so that a chip needs no lookup table of its own for it:
//!
//! ```text
//! half        = gate * log2(e) / 2
//! norm        = HEADROOM - log2(2^half + 2^-half)
//! sigmoid     = 2^( half + norm - HEADROOM)
//! 1 - sigmoid = 2^(-half + norm - HEADROOM)
//! ```
//!
//! `half` saturates where the gate's magnitude is above 11. The sigmoid is within 2^-16 of 0 or 1 there.

use std::f64::consts::LOG2_E;

use anyhow::Result;

use super::HEADROOM;
use crate::{
    graph::{Builder, Class, Finish, Power, Sum, TensorId, Term},
    numerics::{Format, SCALE_FRACTION_BITS},
};

/// The tensors of the forward pass that the backward pass reads.
struct SavedSwiglu {
    name: String,
    gate: TensorId,
    up: TensorId,
    minus_half: TensorId,
    norm: TensorId,
    sigmoid: TensorId,
    silu: TensorId,
}

pub fn swiglu(graph: &mut Builder, name: &str, gate: TensorId, up: TensorId) -> Result<TensorId> {
    let shape = graph.shape(gate);

    let half = graph.logarithms(&format!("{name}.sigmoid.half"), shape);
    let minus_half = graph.logarithms(&format!("{name}.sigmoid.opposite"), shape);
    let norm = graph.logarithms(&format!("{name}.sigmoid.norm"), shape);
    let halved = Sum::product(gate.each(), graph.constant(LOG2_E / 2.0));
    graph.write(half, halved).quiet().add()?;
    graph.write(minus_half, halved.negated()).quiet().add()?;

    // The powers are `Term::Scale` of a constant 1 with many fraction bits. `Term::Exp` scales the integer 1,
    // and would drop the low bits of a power near 1.
    let one = graph.constant(1.0);
    // A power reaches `2^SCALE_FRACTION_BITS`. One more bit holds the sum of two, and another is the sign.
    let integer_bits = SCALE_FRACTION_BITS as i32 + 2;
    let power_format = Format::q(integer_bits, graph.fixed().word_bits as i32 - integer_bits);
    let power = graph.derived(&format!("{name}.sigmoid.power"), shape, power_format, Class::Activations);
    graph.write(power, Sum::of(Term::Scale, one, minus_half.each())).add()?;
    let finish = Finish::Log { input: power_format, power: Power::One, offset: HEADROOM.into() };
    graph.write(norm, Sum::of(Term::Scale, one, half.each())).plus(power.each()).finished(finish).add()?;
    let sigmoid = normalized_power(graph, &format!("{name}.sigmoid"), half, norm)?;

    let silu = graph.activation(&format!("{name}.silu"), shape)?;
    let y = graph.activation(&format!("{name}.swiglu"), shape)?;
    graph.write(silu, Sum::product(gate.each(), sigmoid.each())).add()?;
    graph.write(y, Sum::product(silu.each(), up.each())).add()?;

    let saved = SavedSwiglu { name: name.into(), gate, up, minus_half, norm, sigmoid, silu };
    graph.on_backward(y, move |graph, dy| saved.backward(graph, dy));
    Ok(y)
}

/// Gives `2^(exponent + norm - HEADROOM)`: one of the two powers, divided by their sum.
fn normalized_power(graph: &mut Builder, name: &str, exponent: TensorId, norm: TensorId) -> Result<TensorId> {
    let fraction = graph.fractions(name, graph.shape(norm), graph.fixed().operand_bits);
    let power = Sum::of(Term::Exp, exponent.each(), norm.each()).times_power_of_two(-HEADROOM);
    graph.write(fraction, power).quiet().add()?;
    Ok(fraction)
}

impl SavedSwiglu {
    fn backward(self, graph: &mut Builder, dy: TensorId) -> Result<()> {
        let Self { name, gate, up, minus_half, norm, sigmoid, silu } = self;
        let shape = graph.shape(dy);
        graph.add_gradient(up, Sum::product(dy.each(), silu.each()))?;
        if !graph.needs_gradient(gate) {
            return Ok(());
        }
        let one_minus_sigmoid =
            normalized_power(graph, &format!("{name}.sigmoid.complement"), minus_half, norm)?;
        let slope_format = Format::holding(1.0, graph.fixed().operand_bits);
        let slope = graph.derived(&format!("{name}.silu.slope"), shape, slope_format, Class::Activations);
        graph.write(slope, Sum::product(silu.each(), one_minus_sigmoid.each())).plus(sigmoid.each()).add()?;
        let d_silu = graph.gradient(&format!("{name}.silu"), shape)?;
        graph.write(d_silu, Sum::product(dy.each(), up.each())).add()?;
        graph.add_gradient(gate, Sum::product(d_silu.each(), slope.each()))
    }
}
