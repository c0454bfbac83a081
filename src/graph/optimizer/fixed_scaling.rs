//! Scales all of a step's gradients by one factor, in fixed point: to turn their sum into a mean,
//! and to clip their norm.
//!
//! An *operand* is as wide as a multiplier's input, and a *word* is the widest value that memory holds. A *unit* is
//! the value of a fixed-point format's last bit. An *octave* is a factor of two.

use anyhow::Result;

use crate::graph::{
    Axis::{Column, Depth},
    Builder, Class, Finish, Input, Power, SHARE_OFFSET, Span, Sum, TensorId, Term,
    declare::{SCALAR, WHOLE_NUMBERS},
    ops::HEADROOM,
};
use crate::numerics::{Format, GUARD_BITS, Rounding};

/// Multiplies each gradient, in place, by the *share*: a factor that the host computer works out from the step's
/// count of targets, and supplies as a logarithm.
pub fn average(graph: &mut Builder, gradients: &[TensorId]) -> Result<()> {
    // The share is the input's second element. A node cannot read a tensor at a fixed offset, so a sum over that
    // one element copies it to a scalar.
    let input = graph.input(Input::Share)?;
    let second_element = Span { start: 1, ..Span::fixed(2) };
    let copy = Sum::product(input.along(Depth), graph.constant(1.0)).over(second_element);
    let log_share = graph.logarithms("mean.share", SCALAR);
    graph.write(log_share, copy).add()?;
    for &gradient in gradients {
        let mean = Sum::of(Term::Scale, gradient.each(), log_share.scalar());
        graph.write(gradient, mean.times_power_of_two(-SHARE_OFFSET)).part("mean").add()?;
    }
    Ok(())
}

/// Gives `gradient * min(1, limit / norm)` for each gradient. The norm is that of all gradients together.
pub fn clipped(graph: &mut Builder, gradients: &[TensorId], limit: f64) -> Result<Vec<TensorId>> {
    /// The most fraction bits that a clipped gradient gains over the summed one.
    const MOST_EXTRA_FRACTION_BITS: i32 = 8;
    let log_factor = log_clip_factor(graph, gradients, limit)?;
    let clip = |&gradient: &TensorId| {
        // No clipped element is above the limit, so a finer format that holds twice the limit is enough.
        let Format { bits, fraction } = graph[gradient].format();
        let finest = Format::holding(2.0 * limit, bits).fraction;
        let format = Format { bits, fraction: finest.clamp(fraction, fraction + MOST_EXTRA_FRACTION_BITS) };
        let name = format!("{}.clipped", graph[gradient].name);
        let clipped = graph.derived(&name, graph.shape(gradient), format, Class::WeightGradients);
        let scaled = Sum::of(Term::Scale, gradient.each(), log_factor.scalar());
        graph.write(clipped, scaled.times_power_of_two(-HEADROOM)).add()?;
        Ok(clipped)
    };
    gradients.iter().map(clip).collect()
}

/// Gives the scalar `HEADROOM + log2(min(1, limit / norm))`.
fn log_clip_factor(graph: &mut Builder, gradients: &[TensorId], limit: f64) -> Result<TensorId> {
    /// A term this many octaves below the largest total changes nothing in fixed point. It keeps the float
    /// engine from taking the logarithm of zero.
    const TINY_OCTAVES: i32 = 64;
    let total = sum_of_squares(graph, gradients, limit)?;
    let total_format = graph[total].format();
    let one = graph.constant(1.0);
    let ratio = graph.logarithms("clip.ratio", SCALAR);
    let excess = graph.logarithms("clip.excess", SCALAR);
    let factor = graph.logarithms("clip.factor", SCALAR);

    // ratio = HEADROOM + log2(limit / norm)
    let offset = libm::log2(limit) + f64::from(HEADROOM);
    let finish = Finish::Log { input: total_format, power: Power::Half, offset };
    let tiny = Sum::product(one, one).times_power_of_two(total_format.integer() - TINY_OCTAVES);
    graph.write(ratio, tiny).plus(total.each()).finished(finish).add()?;

    // factor = min(ratio, HEADROOM), computed as ratio - relu(ratio - HEADROOM)
    let minus_headroom = graph.log_constant(-f64::from(HEADROOM));
    graph.write(excess, Sum::product(ratio.each(), one)).plus(minus_headroom).finished(Finish::Relu).add()?;
    graph.write(factor, Sum::product(excess.each(), one).negated()).plus(ratio.each()).add()?;
    Ok(factor)
}

/// Gives the scalar sum of the squares of all elements of `gradients`.
///
/// The squares are stored before they are summed, because a chip's accumulator has room for only one product
/// of two words. Each matrix is then summed down its columns, and that vector is added to the total.
fn sum_of_squares(graph: &mut Builder, gradients: &[TensorId], limit: f64) -> Result<TensorId> {
    let rounding = graph.fixed().unbiased_rounding();
    let sum_format = sum_format(graph, limit);
    let square_format = square_format(graph, gradients, limit);
    let whole_one = graph.constant_in(1.0, WHOLE_NUMBERS);
    let total = graph.derived("clip.total", SCALAR, sum_format, Class::WeightGradients);
    for (index, &gradient) in gradients.iter().enumerate() {
        let name = graph[gradient].name.clone();
        let (rows, columns) = graph.shape(gradient);
        let squares =
            graph.derived(&format!("{name}.squares"), (rows, columns), square_format, Class::WeightGradients);
        graph.write(squares, Sum::product(gradient.each(), gradient.each())).rounded(rounding).add()?;

        let mut column_sums = squares;
        if rows != Span::ONE {
            column_sums = graph.derived(
                &format!("{name}.sums"),
                (Span::ONE, columns),
                sum_format,
                Class::WeightGradients,
            );
            let down_columns = Sum::product(squares.at(Depth, Column), whole_one).over(rows);
            graph.write(column_sums, down_columns).rounded(rounding).add()?;
        }
        let along_row = Sum::product(column_sums.along(Depth), whole_one).over(columns);
        let earlier_total = (index > 0).then(|| total.each());
        graph.write(total, along_row).plus(earlier_total).rounded(rounding).part(&name).add()?;
    }
    Ok(total)
}

/// The format of sums of squares. It must resolve a total near the limit's square, and hold much larger ones.
fn sum_format(graph: &Builder, limit: f64) -> Format {
    /// The unit lies this many octaves below the limit's square, which leaves the norm within about 2%.
    const RESOLUTION_OCTAVES: i32 = 9;
    let bits = graph.fixed().word_bits;
    // A short word keeps more than half of its bits for totals above the limit.
    let resolution = RESOLUTION_OCTAVES.min(bits as i32 / 2 - 2);
    Format { bits, fraction: resolution - libm::ilogb(limit * limit) }
}

/// The format of single squares. At the limit, the mean square is the limit's square over the number of
/// elements, and rounding must not lose a square of that size.
fn square_format(graph: &Builder, gradients: &[TensorId], limit: f64) -> Format {
    /// Stochastic rounding keeps the mean of values below the unit, as far down as the guard bits reach, which are
    /// the extra low bits of a result before rounding. The lowest four of those are left to give such a value some
    /// precision.
    const OCTAVES_KEPT_BY_NOISE: i32 = GUARD_BITS as i32 - 4;
    let has_noise = graph.fixed().unbiased_rounding() == Rounding::Stochastic;
    let octaves_below_unit = if has_noise { OCTAVES_KEPT_BY_NOISE } else { 0 };
    let elements: usize = gradients.iter().map(|&gradient| graph[gradient].len()).sum();
    let needed_fraction = elements.ilog2() as i32 - octaves_below_unit - libm::ilogb(limit * limit);
    let Format { bits, fraction } = sum_format(graph, limit);
    Format { bits, fraction: fraction.max(needed_fraction) }
}
