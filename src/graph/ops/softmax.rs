//! Softmax over each row, in base 2, so that it needs no division.
//!
//! ```text
//! peak     = top - max(c x)                  c = log2(e) * scale
//! exponent = c x + peak                      at most `top`
//! norm     = HEADROOM - log2(sum(2^exponent))
//! p        = 2^(exponent + norm - HEADROOM)
//! ```
//!
//! Its gradient is folded into those of attention and of the loss.

use crate::{
    graph::{
        Axis::{Column, Depth, Row},
        Finish, Power, Sum, TensorId, Term,
        builder::Builder,
    },
    numerics::{Format, Rounding},
};

/// The log format spans -8 to 8, so a probability of 1 is placed at `2^HEADROOM`.
pub const HEADROOM: i32 = 7;

/// Rows up to this many bits long cannot overflow a sum of powers or underflow `norm`.
const SHORT_ROW_BITS: u32 = 8;

pub struct Softmax {
    pub exponent: TensorId,
    pub norm: TensorId,
    pub probabilities: TensorId,
}

impl Softmax {
    /// The softmax of `scale * x`, where `scale` is below 2.
    pub fn forward(graph: &mut Builder, name: &str, x: TensorId, scale: f64, causal: bool) -> Self {
        let shape @ (_, row) = graph.shape(x);
        let log_format = graph.tables.log_format();
        let row_bits = row.end.ilog2() + 1;
        let top = HEADROOM - row_bits.saturating_sub(SHORT_ROW_BITS) as i32;
        let c = graph.constant(scale * std::f64::consts::LOG2_E);

        let peak = graph.statistic(&format!("{name}.peak"), x, (5 - graph[x].format.integer()).max(3));
        let top_constant = graph.constant_in(top.into(), log_format);
        let largest = Sum::of(Term::Max, x.at(Column, Depth), c).over(row).negated();
        graph.write(peak, largest).plus(top_constant).rounded(Rounding::Floor).causal(causal, Depth, Column);

        let exponent = graph.derived(&format!("{name}.exponent"), shape, log_format, "activations");
        graph
            .write(exponent, Sum::product(x.each(), c))
            .plus(peak.along(Row))
            .quiet()
            .causal(causal, Column, Row);

        let norm = graph.logarithms(&format!("{name}.norm"));
        let powers = Sum::of(Term::Exp, exponent.at(Column, Depth), graph.constant_in(0.0, log_format));
        let input = Format::q(top + row_bits as i32 + 1, 15 - top - row_bits as i32);
        let finish = Finish::Log { input, power: Power::One, offset: HEADROOM.into() };
        graph.write(norm, powers.over(row)).finished(finish).causal(causal, Depth, Column);

        // A probability of exactly 1 saturates by one unit.
        let format = Format::q(1, graph.config.numerics.activations.bits as i32 - 1);
        let probabilities = graph.derived(&format!("{name}.probabilities"), shape, format, "activations");
        let power = Sum::of(Term::Exp, exponent.each(), norm.along(Row)).times_power_of_two(-HEADROOM);
        graph.write(probabilities, power).quiet().causal(causal, Column, Row);
        Self { exponent, norm, probabilities }
    }
}
