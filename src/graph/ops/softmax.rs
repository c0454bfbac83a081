//! Softmax over each row, in base 2, so that it needs no division.
//!
//! ```text
//! peak     = top - max(c x)                  c = log2(e) * scale
//! exponent = c x + peak                      at most `top`
//! norm     = HEADROOM - log2(sum(2^exponent))
//! p        = 2^(exponent + norm - HEADROOM)
//! ```
//!
//! A logarithm spans too few octaves for a long row, so there the same steps give square roots:
//!
//! ```text
//! exponent = c x / 2 + peak                  q = 2^(exponent - HEADROOM)
//! norm     = -log2(sum(q * q)) / 2           r = 2^(exponent + norm - HEADROOM)
//! p        = r * r
//! ```
//!
//! Its gradient is folded into those of attention and of the loss.

use crate::{
    config::Class,
    graph::{
        Axis::{Column, Depth, Row},
        Finish, Node, Power, Sum, TensorId, Term,
        builder::Builder,
    },
    numerics::{Format, Rounding},
};

/// The log format spans -8 to 8, so a probability of 1 is placed at `2^HEADROOM`.
pub const HEADROOM: i32 = 7;

/// The powers of a row must sum to less than `2^(HEADROOM + SHORT_ROW_BITS)`, or `norm` underflows.
const SHORT_ROW_BITS: u32 = 8;

/// What the probabilities are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Attention { causal: bool },
    Loss,
}

pub struct Softmax {
    name: String,
    input: TensorId,
    /// The largest input of each row, if [`Self::pull`] will need it.
    largest: Option<TensorId>,
    causal: bool,
    /// Whether `exponent` and `norm` are those of the probabilities' square roots.
    pub is_rooted: bool,
    pub exponent: TensorId,
    pub norm: TensorId,
    pub probabilities: TensorId,
}

impl Softmax {
    /// The softmax of `scale * x`, where `scale` is below 2.
    pub fn forward(graph: &mut Builder, name: &str, x: TensorId, scale: f64, purpose: Purpose) -> Self {
        let shape @ (_, row) = graph.shape(x);
        let (numerics, log_format) = (&graph.config.numerics, graph.tables.log_format());
        let causal = purpose == Purpose::Attention { causal: true };
        // A higher top keeps `norm` below zero. A clamped exponent then gives zero, and its gradient stops.
        let lift: f64 = if purpose == Purpose::Loss { 0.125 } else { 0.0 };
        let is_rooted = row.end as f64 * (1.0 + lift) >= f64::from(1 << SHORT_ROW_BITS);
        let top = f64::from(HEADROOM) + if is_rooted { 0.0 } else { lift };
        let has_pull = purpose != Purpose::Loss;
        let c = graph.constant(scale * std::f64::consts::LOG2_E / if is_rooted { 2.0 } else { 1.0 });

        let peak = graph.statistic(&format!("{name}.peak"), x, (5 - graph[x].format.integer()).max(3));
        let top = graph.constant_in(top, log_format);
        let largest_times = |factor| Sum::of(Term::Max, x.at(Column, Depth), factor).over(row);
        let largest = has_pull.then(|| {
            let (shape, format, one) = (graph.shape(peak), graph[x].format, graph.constant(1.0));
            let largest = graph.derived(&format!("{name}.largest"), shape, format, Class::Activations);
            graph.write(largest, largest_times(one)).causal(causal, Depth, Column);
            largest
        });
        let scaled = largest.map_or(largest_times(c), |largest| Sum::product(largest.each(), c));
        graph.write(peak, scaled.negated()).plus(top).rounded(Rounding::Floor).causal(
            causal && !has_pull,
            Depth,
            Column,
        );
        let exponent = graph.derived(&format!("{name}.exponent"), shape, log_format, Class::Activations);
        graph
            .write(exponent, Sum::product(x.each(), c))
            .plus(peak.along(Row))
            .quiet()
            .causal(causal, Column, Row);

        let norm = graph.logarithms(&format!("{name}.norm"));
        let bits = if purpose == Purpose::Loss { numerics.operand_bits() } else { numerics.activations.bits };
        let probabilities = graph.fractions(&format!("{name}.probabilities"), shape, bits);
        let softmax =
            Self { name: name.into(), input: x, largest, causal, is_rooted, exponent, norm, probabilities };
        // Rounding to nearest would drop the many small probabilities that a gradient or a long row needs.
        let needs_small_ones = purpose == Purpose::Loss || is_rooted || row.end >= 1 << bits;
        let rounding = if needs_small_ones { graph.unbiased_rounding() } else { Rounding::Nearest };
        if is_rooted {
            softmax.by_roots(graph, rounding, purpose == Purpose::Loss && graph.config.has_wide_ids())
        } else {
            softmax.directly(graph, rounding)
        }
        softmax
    }

    fn directly(&self, graph: &mut Builder, rounding: Rounding) {
        let row = graph[self.input].columns;
        let zero = graph.constant_in(0.0, graph.tables.log_format());
        let powers = Sum::of(Term::Exp, self.exponent.at(Column, Depth), zero);
        let integer = HEADROOM + row.end.ilog2() as i32 + 3;
        let input = Format::q(integer, 16 - integer);
        let finish = Finish::Log { input, power: Power::One, offset: HEADROOM.into() };
        graph.write(self.norm, powers.over(row)).finished(finish).causal(self.causal, Depth, Column);
        self.write_fractions(graph, self.probabilities, self.normalized_powers()).rounded(rounding);
    }

    /// Rounding noise adds to a square. In a row that `is_coarse` for its operands that would outweigh the square
    /// itself, so each factor is rounded apart.
    fn by_roots(&self, graph: &mut Builder, rounding: Rounding, is_coarse: bool) {
        let (name, shape @ (_, row)) = (&self.name, graph.shape(self.input));
        let bits = graph.config.numerics.operand_bits();
        let [powers, roots] =
            ["powers", "roots"].map(|part| graph.fractions(&format!("{name}.{part}"), shape, bits));
        let factors = |graph: &mut Builder, first: TensorId, sum: Sum, rounding| {
            self.write_fractions(graph, first, sum).rounded(rounding);
            if !is_coarse {
                return [first; 2];
            }
            let second = graph.like(&format!("{}.again", graph[first].name), first);
            self.write_fractions(graph, second, sum).rounded(rounding);
            [first, second]
        };
        let zero = graph.constant_in(0.0, graph.tables.log_format());
        let power = Sum::of(Term::Exp, self.exponent.each(), zero).times_power_of_two(-HEADROOM);
        let [one, other] =
            factors(graph, powers, power, if is_coarse { rounding } else { Rounding::Nearest })
                .map(|factor| factor.at(Column, Depth));

        let integer = row.end.ilog2() as i32 + 2;
        let finish = Finish::Log { input: Format::q(integer, 16 - integer), power: Power::Half, offset: 0.0 };
        graph.write(self.norm, Sum::product(one, other).over(row)).finished(finish).causal(
            self.causal,
            Depth,
            Column,
        );
        let [one, other] = factors(graph, roots, self.normalized_powers(), rounding).map(TensorId::each);
        self.write_fractions(graph, self.probabilities, Sum::product(one, other)).rounded(rounding);
    }

    fn normalized_powers(&self) -> Sum {
        Sum::of(Term::Exp, self.exponent.each(), self.norm.along(Row)).times_power_of_two(-HEADROOM)
    }

    /// A fraction of exactly 1 saturates by one unit.
    fn write_fractions<'g>(&self, graph: &'g mut Builder, out: TensorId, sum: Sum) -> &'g mut Node {
        graph.write(out, sum).quiet().causal(self.causal, Column, Row)
    }

    /// What to add to the sum of each row's gradient, so that no row drifts into saturation, where a
    /// gradient would push for ever. It is zero while the row's largest input is within three quarters of
    /// its format's range, and always in float: it is what saturation takes off 4/3 of that input.
    pub fn pull(&self, graph: &mut Builder) -> Option<TensorId> {
        /// An input at its limit gets a third of 2 to this power.
        const STRENGTH: i32 = -2;
        let format = graph[self.input].format;
        let exponent = STRENGTH + 1 - format.integer();
        let largest =
            Sum::product(self.largest?.each(), graph.constant(4.0 / 3.0)).times_power_of_two(exponent);
        let mut vector = |part: &str, fraction: i32| {
            let (name, shape) = (format!("gradient.{}.{part}", self.name), graph.shape(self.norm));
            graph.derived(&name, shape, Format { fraction, ..format }, Class::Gradients)
        };
        // The pull is the coarser, so that the rounding error of what is held rounds to nothing.
        let (held, pull) =
            (vector("held", format.fraction - exponent), vector("pull", format.fraction - exponent - 1));
        graph.write(held, largest.negated()).rounded(Rounding::Nearest).quiet();
        graph.write(pull, largest).plus(held.each()).rounded(Rounding::Nearest);
        Some(pull)
    }
}
