//! The softmax of each row. It works in base 2 and subtracts logarithms, so that it needs no division.
//!
//! ```text
//! x, exponent, p: [rows, columns]
//! peak, norm:     [rows]
//!
//! peak     = HEADROOM - max(c * x)           c = log2(e) * scale
//! exponent = c * x + peak                    so the largest exponent of a row is HEADROOM
//! norm     = HEADROOM - log2(sum(2^exponent))
//! p        = 2^(exponent + norm - HEADROOM)
//! ```
//!
//! The log format, which is the fixed-point format of base-2 logarithms, runs from -8 to 8. That is too few octaves
//! for the small probabilities of a long row. For such a row, nearly the same formulas give the square roots of the
//! probabilities, which span half as many octaves:
//!
//! ```text
//! exponent = c * x / 2 + peak                peak = HEADROOM - max(c * x / 2)
//! power    = 2^(exponent - HEADROOM)
//! norm     = -log2(sum(power * power)) / 2
//! root     = 2^(exponent + norm - HEADROOM)
//! p        = root * root
//! ```
//!
//! The softmax has no gradient rule of its own. Attention and the loss each include its gradient in theirs.

use std::f64::consts::LOG2_E;

use anyhow::Result;

use super::HEADROOM;
use crate::{
    graph::{
        Axis::{Column, Depth, Row},
        Builder, Class, Finish, Masking, Power, Span, Sum, TensorId, Term,
    },
    numerics::{Format, Rounding},
};

/// The direct method works while a row's powers sum to less than this many times `2^HEADROOM`. A larger sum
/// would put `norm` below the log format's range.
const SHORT_ROW_LIMIT: f64 = 256.0;

/// The *lift*: the loss's softmax raises its exponents by this, which keeps `norm` below zero.
///
/// The exponent of a very unlikely class saturates at the bottom of the log format. With a negative `norm`
/// added it falls out of that format, so its probability is exactly zero. Otherwise the class would keep a
/// small probability, and a gradient that lowered its logit without end.
const LOSS_LIFT: f64 = 0.125;

/// The width of the format in which a row's sum is rounded before its logarithm is taken.
const SUM_BITS: i32 = 16;

/// What the rows of a softmax are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SoftmaxOf {
    /// Each query's scores for the keys, in attention.
    Scores(Masking),
    Logits,
}

/// Which of the two sets of formulas above is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Direct,
    ByRoots,
}

/// The tensors of one softmax.
pub struct Softmax {
    name: String,
    of: SoftmaxOf,
    pub method: Method,
    /// For scores, the largest `x` of each row. Attention's gradient reads it.
    pub largest: Option<TensorId>,
    pub exponent: TensorId,
    pub norm: TensorId,
    pub probabilities: TensorId,
}

impl SoftmaxOf {
    fn masking(self) -> Masking {
        match self {
            Self::Scores(masking) => masking,
            Self::Logits => Masking::None,
        }
    }
}

impl Softmax {
    /// Adds the nodes of the softmax of `scale * x`. `scale` must be below 2.
    pub fn new(graph: &mut Builder, name: &str, x: TensorId, scale: f64, of: SoftmaxOf) -> Result<Self> {
        let shape = graph.shape(x);
        let (rows, columns) = shape;
        let lift = if of == SoftmaxOf::Logits { LOSS_LIFT } else { 0.0 };
        // The lift multiplies each power by `2^lift`, which is less than `1 + lift`.
        let is_short = columns.end as f64 * (1.0 + lift) < SHORT_ROW_LIMIT;
        let method = if is_short { Method::Direct } else { Method::ByRoots };
        let c = graph.constant(scale * LOG2_E / if is_short { 1.0 } else { 2.0 });

        let peak = graph.row_statistic(&format!("{name}.peak"), x, extra_peak_bits(graph[x].format()));
        let largest_exponent = graph.log_constant(f64::from(HEADROOM) + if is_short { lift } else { 0.0 });
        let largest = match of {
            SoftmaxOf::Scores(masking) => Some(row_maxima(graph, name, x, masking)?),
            SoftmaxOf::Logits => None,
        };
        let scaled_maximum = match largest {
            Some(largest) => Sum::product(largest.each(), c),
            None => Sum::of(Term::Max, x.at(Column, Depth), c).over(columns),
        };
        graph.write(peak, scaled_maximum.negated()).plus(largest_exponent).rounded(Rounding::Floor).add()?;

        let exponent = graph.logarithms(&format!("{name}.exponent"), shape);
        let scaled = Sum::product(x.each(), c);
        graph
            .write(exponent, scaled)
            .plus(peak.along(Row))
            .quiet()
            .masked(of.masking(), Column, Row)
            .add()?;

        let norm = graph.logarithms(&format!("{name}.norm"), (Span::ONE, rows));
        let bits = match of {
            SoftmaxOf::Scores(_) => graph.fixed().format(Class::Activations).bits,
            SoftmaxOf::Logits => graph.fixed().operand_bits,
        };
        let probabilities = graph.fractions(&format!("{name}.probabilities"), shape, bits);
        // Rounding to nearest turns every probability below half of its format's last bit into zero. The loss's
        // gradient needs those small probabilities, and in a long row they are most of the total.
        let needs_small_ones = of == SoftmaxOf::Logits || !is_short || columns.end >= 1 << bits;
        let rounding = if needs_small_ones { graph.fixed().unbiased_rounding() } else { Rounding::Nearest };

        let softmax = Self { name: name.into(), of, method, largest, exponent, norm, probabilities };
        match method {
            Method::Direct => softmax.normalize_directly(graph, rounding)?,
            Method::ByRoots => softmax.normalize_by_roots(graph, rounding)?,
        }
        Ok(softmax)
    }

    /// Writes `norm` and `probabilities` by the first set of formulas.
    fn normalize_directly(&self, graph: &mut Builder, rounding: Rounding) -> Result<()> {
        let columns = graph[self.exponent].columns;
        let zero = graph.log_constant(0.0);
        let powers = Sum::of(Term::Exp, self.exponent.at(Column, Depth), zero).over(columns);
        // With the loss's lift, a power is below `2^(HEADROOM + 1)`.
        let input = sum_format(HEADROOM + 1, columns);
        let finish = Finish::Log { input, power: Power::One, offset: HEADROOM.into() };
        graph.write(self.norm, powers).finished(finish).masked(self.of.masking(), Depth, Column).add()?;
        self.write_fractions(graph, self.probabilities, self.normalized_powers(), rounding)
    }

    /// Writes `norm` and `probabilities` by the second set of formulas.
    fn normalize_by_roots(&self, graph: &mut Builder, rounding: Rounding) -> Result<()> {
        let shape = graph.shape(self.exponent);
        let columns = graph[self.exponent].columns;
        let bits = graph.fixed().operand_bits;
        let powers = graph.fractions(&format!("{}.powers", self.name), shape, bits);
        let roots = graph.fractions(&format!("{}.roots", self.name), shape, bits);

        let zero = graph.log_constant(0.0);
        let power = Sum::of(Term::Exp, self.exponent.each(), zero).times_power_of_two(-HEADROOM);
        let power_rounding = if self.rounds_factors_apart(graph) { rounding } else { Rounding::Nearest };
        let [first, second] = self.write_factors(graph, powers, power, power_rounding)?;
        let squares = Sum::product(first.at(Column, Depth), second.at(Column, Depth)).over(columns);
        let finish = Finish::Log { input: sum_format(0, columns), power: Power::Half, offset: 0.0 };
        graph.write(self.norm, squares).finished(finish).masked(self.of.masking(), Depth, Column).add()?;

        let [first, second] = self.write_factors(graph, roots, self.normalized_powers(), rounding)?;
        self.write_fractions(graph, self.probabilities, Sum::product(first.each(), second.each()), rounding)
    }

    /// Whether the two factors of a square are computed twice, each with rounding noise of its own.
    ///
    /// Squaring a rounded value adds the variance of its rounding error. With more classes than a multiplier's
    /// input can count, that would outweigh the true square. Two independent errors add nothing on average.
    fn rounds_factors_apart(&self, graph: &Builder) -> bool {
        self.of == SoftmaxOf::Logits && graph.fixed().needs_wide_ids(graph[self.exponent].columns.end)
    }

    /// Writes `value` to `first`, and gives the two tensors whose product is the square of `value`.
    fn write_factors(
        &self,
        graph: &mut Builder,
        first: TensorId,
        value: Sum,
        rounding: Rounding,
    ) -> Result<[TensorId; 2]> {
        self.write_fractions(graph, first, value, rounding)?;
        if !self.rounds_factors_apart(graph) {
            return Ok([first, first]);
        }
        let second = graph.like(&format!("{}.again", graph[first].name), first);
        self.write_fractions(graph, second, value, rounding)?;
        Ok([first, second])
    }

    /// `2^(exponent + norm - HEADROOM)`.
    fn normalized_powers(&self) -> Sum {
        Sum::of(Term::Exp, self.exponent.each(), self.norm.along(Row)).times_power_of_two(-HEADROOM)
    }

    /// Saturations are not counted here: a fraction of exactly 1 saturates to the largest value below 1, which does
    /// no harm.
    fn write_fractions(
        &self,
        graph: &mut Builder,
        out: TensorId,
        value: Sum,
        rounding: Rounding,
    ) -> Result<()> {
        graph.write(out, value).rounded(rounding).quiet().masked(self.of.masking(), Column, Row).add()
    }
}

/// Gives the largest element of each row of `x`.
fn row_maxima(graph: &mut Builder, name: &str, x: TensorId, masking: Masking) -> Result<TensorId> {
    let (rows, columns) = graph.shape(x);
    let maximum = Sum::of(Term::Max, x.at(Column, Depth), graph.constant(1.0)).over(columns);
    let largest =
        graph.derived(&format!("{name}.largest"), (Span::ONE, rows), graph[x].format(), Class::Activations);
    graph.write(largest, maximum).masked(masking, Depth, Column).add()?;
    Ok(largest)
}

/// The integer bits that `peak` needs beyond those of `x`.
fn extra_peak_bits(x: Format) -> i32 {
    /// Two bits for the factor `c`, which is below 4, and one for adding `HEADROOM`.
    const LEAST_EXTRA_BITS: i32 = 3;
    /// However small `x` is, `peak` must hold `HEADROOM` with that much added.
    const LEAST_INTEGER_BITS: i32 = 5;
    LEAST_EXTRA_BITS.max(LEAST_INTEGER_BITS - x.integer())
}

/// The format of the sum of a row of `columns` terms, each at most `2^log_largest_term`.
fn sum_format(log_largest_term: i32, columns: Span) -> Format {
    let bits_to_count_terms = columns.end.ilog2() as i32 + 1;
    let sign_bit = 1;
    let integer = log_largest_term + bits_to_count_terms + sign_bit;
    Format::q(integer, SUM_BITS - integer)
}
