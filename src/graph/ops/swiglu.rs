//! `y = gate * sigmoid(gate) * up`. The sigmoid is a softmax of two, so it needs no table of its own.
//!
//! ```text
//! half    = gate * log2(e) / 2                  norm = HEADROOM - log2(2^half + 2^-half)
//! sigmoid = 2^(half + norm - HEADROOM)          1 - sigmoid = 2^(-half + norm - HEADROOM)
//!
//! d_up = dy * silu                              d_gate = dy * up * (sigmoid + silu * (1 - sigmoid))
//! ```
//!
//! `half` saturates where the gate is beyond 11, and the sigmoid within 2^-16 of its limit.

use super::{Backward, softmax::HEADROOM};
use crate::{
    config::Class,
    graph::{Finish, Power, Sum, TensorId, Term, builder::Builder},
    numerics::{Format, SCALE_FRACTION_BITS},
};

pub struct Swiglu {
    name: String,
    gate: TensorId,
    up: TensorId,
    opposite: TensorId,
    norm: TensorId,
    sigmoid: TensorId,
    silu: TensorId,
    output: TensorId,
}

impl Swiglu {
    pub fn forward(graph: &mut Builder, name: &str, gate: TensorId, up: TensorId) -> Self {
        let (shape, log_format, word_bits) =
            (graph.shape(gate), graph.tables.log_format(), graph.word_bits());
        let [half, opposite, norm] = ["half", "opposite", "norm"].map(|part| {
            graph.derived(&format!("{name}.sigmoid.{part}"), shape, log_format, Class::Activations)
        });
        let exponent = Sum::product(gate.each(), graph.constant(std::f64::consts::LOG2_E / 2.0));
        graph.write(half, exponent).quiet();
        graph.write(opposite, exponent.negated()).quiet();

        // Scaling a finely stored 1 keeps the bits that `Term::Exp` would drop from a power near 1.
        let (one, integer) = (graph.constant(1.0), SCALE_FRACTION_BITS as i32 + 2);
        let powers = Format::q(integer, word_bits as i32 - integer);
        let power = graph.derived(&format!("{name}.sigmoid.power"), shape, powers, Class::Activations);
        graph.write(power, Sum::of(Term::Scale, one, opposite.each()));
        let finish = Finish::Log { input: powers, power: Power::One, offset: HEADROOM.into() };
        graph.write(norm, Sum::of(Term::Scale, one, half.each())).plus(power.each()).finished(finish);
        let sigmoid = share(graph, &format!("{name}.sigmoid"), half, norm);

        let [silu, output] =
            ["silu", "swiglu"].map(|part| graph.activation(&format!("{name}.{part}"), shape));
        graph.write(silu, Sum::product(gate.each(), sigmoid.each()));
        graph.write(output, Sum::product(silu.each(), up.each()));
        Self { name: name.into(), gate, up, opposite, norm, sigmoid, silu, output }
    }
}

/// One of the two powers, over their sum. A share of exactly 1 saturates by one unit.
fn share(graph: &mut Builder, name: &str, exponent: TensorId, norm: TensorId) -> TensorId {
    let share = graph.fractions(name, graph.shape(norm), graph.config.numerics.operand_bits());
    graph
        .write(share, Sum::of(Term::Exp, exponent.each(), norm.each()).times_power_of_two(-HEADROOM))
        .quiet();
    share
}

impl Backward for Swiglu {
    fn output(&self) -> TensorId {
        self.output
    }

    fn backward(&self, graph: &mut Builder) {
        let (dy, name, shape) = (graph.gradient_of(self.output), &self.name, graph.shape(self.output));
        graph.add_gradient(self.up, Sum::product(dy.each(), self.silu.each()));
        if !graph.needs_gradient(self.gate) {
            return;
        }
        let complement = share(graph, &format!("{name}.sigmoid.complement"), self.opposite, self.norm);
        let format = Format::holding(1.0, graph.config.numerics.operand_bits());
        let slope = graph.derived(&format!("{name}.silu.slope"), shape, format, Class::Activations);
        graph.write(slope, Sum::product(self.silu.each(), complement.each())).plus(self.sigmoid.each());
        let d_silu = graph.gradient(&format!("{name}.silu"), shape);
        graph.write(d_silu, Sum::product(dy.each(), self.up.each()));
        graph.add_gradient(self.gate, Sum::product(d_silu.each(), slope.each()));
    }
}
