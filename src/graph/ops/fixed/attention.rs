//! One head of attention in fixed point. `ops/attention.rs` has the formulas and their symbols.
//!
//! `row_sums(dP * P)` is computed as `row_sums(dO * O)`, which is equal, but sums over a head's width and not the
//! context.
//!
//! In exact arithmetic each row of `dS` sums to zero. Rounding leaves a remainder, which would make the queries
//! and keys grow without end. So the backward pass measures each row's remainder, and takes it off.
//!
//! A *unit* is the value of a fixed-point format's last bit.

use anyhow::Result;

use super::softmax::{Softmax, SoftmaxOf};
use crate::{
    graph::{
        Axis::{Column, Depth, Row},
        Builder, Class, Span, Sum, TensorId,
        ops::attention::{Attended, Head},
    },
    numerics::{Format, Rounding},
};

/// Writes the head's columns of `output` from its scores.
pub fn attend(
    graph: &mut Builder,
    head: &Head,
    scores: TensorId,
    value: TensorId,
    output: TensorId,
) -> Result<Attended> {
    let Softmax { probabilities, largest, .. } =
        Softmax::new(graph, &head.name, scores, head.mantissa, SoftmaxOf::Scores(head.masking))?;
    head.sum_over_keys(graph, output, probabilities, value)?;
    Ok(Attended { probabilities, largest })
}

/// Gives `dS`. `d_scaled` is `dO` times the mantissa of `s`.
pub fn scores_gradient(
    graph: &mut Builder,
    head: &Head,
    attended: Attended,
    [d_scaled, value, output]: [TensorId; 3],
) -> Result<TensorId> {
    /// The baseline, `row_sums(s * dO * O)`, is a weighted average of a row of `s * dO V^T`. The advantage is
    /// only each element's distance from that average, and so may be much smaller.
    const EXTRA_BASELINE_BITS: i32 = 2;
    let name = &head.name;
    let probabilities = attended.probabilities;
    let shape = graph.shape(probabilities);
    let dot_product = |a, b| Sum::product(a, b).over(head.features).times_power_of_two(head.exponent);

    let advantage = graph.gradient(&format!("{name}.advantage"), shape)?;
    let minus_baseline =
        graph.row_statistic(&format!("gradient.{name}.baseline"), advantage, EXTRA_BASELINE_BITS);
    let baseline = dot_product(d_scaled.at(Column, Depth), output.at(Column, Depth));
    graph.write(minus_baseline, baseline.negated()).add()?;
    let d_probabilities = dot_product(d_scaled.at(Row, Depth), value.at(Column, Depth));
    graph
        .write(advantage, d_probabilities)
        .plus(minus_baseline.along(Row))
        .masked(head.masking, Column, Row)
        .add()?;

    let d_scores = graph.gradient(&format!("{name}.scores"), shape)?;
    let correction = correction(graph, head, attended, advantage, graph[d_scores].format())?;
    let product = Sum::product(probabilities.each(), advantage.each());
    graph.write(d_scores, product).plus(correction.each()).masked(head.masking, Column, Row).add()?;
    Ok(d_scores)
}

/// Gives what to add to `P * advantage` so that each row of `dS` sums to its [`pull`], which is
/// usually zero. A row's shortfall is shared among its keys in proportion to `P`.
fn correction(
    graph: &mut Builder,
    head: &Head,
    attended: Attended,
    advantage: TensorId,
    d_scores: Format,
) -> Result<TensorId> {
    /// The correction is small, so its unit is this many bits finer than that of `dS`.
    const EXTRA_FRACTION_BITS: i32 = 2;
    let name = &head.name;
    let positions = graph.positions();
    let probabilities = attended.probabilities;
    let pull = pull(graph, head, attended)?;

    // A chip could not shift the pull left to a unit that is any finer than this limit.
    let fraction = d_scores.fraction.min(graph.fixed().word_bits as i32) + EXTRA_FRACTION_BITS;
    let format = Format { bits: graph.fixed().operand_bits, fraction };
    let shortfall = graph.derived(
        &format!("gradient.{name}.remainder"),
        (Span::ONE, positions),
        format,
        Class::Gradients,
    );
    let correction = graph.derived(
        &format!("gradient.{name}.correction"),
        (positions, positions),
        format,
        Class::Gradients,
    );

    let row_sum = Sum::product(probabilities.at(Column, Depth), advantage.at(Column, Depth)).over(positions);
    graph
        .write(shortfall, row_sum.negated())
        .plus(pull.each())
        .quiet()
        .masked(head.masking, Depth, Column)
        .add()?;
    let shared = Sum::product(probabilities.each(), shortfall.along(Row));
    graph.write(correction, shared).masked(head.masking, Column, Row).add()?;
    Ok(correction)
}

/// Gives, for each query, a gradient that pulls its scores back from the limit of their format.
///
/// A saturated score no longer responds to its gradient, which would then push the weights further for ever.
/// The pull is the amount by which 4/3 of the row's largest score exceeds the format's range, found by
/// subtracting a saturated copy. So it is zero while that score is within three quarters of the range. It is
/// always zero in floating point, where nothing saturates.
fn pull(graph: &mut Builder, head: &Head, attended: Attended) -> Result<TensorId> {
    /// A score at the very limit gets a pull of a third of 2 to this power.
    const STRENGTH_EXPONENT: i32 = -2;
    let largest = attended.largest.expect("a softmax of scores keeps each row's largest");
    let shape = graph.shape(largest);
    let format = graph[largest].format();
    // This power of two takes the limit of the scores' format to `2^STRENGTH_EXPONENT`.
    let exponent = STRENGTH_EXPONENT - (format.integer() - 1);
    let stretched = Sum::product(largest.each(), graph.constant(4.0 / 3.0)).times_power_of_two(exponent);

    let saturated_format = Format { fraction: format.fraction - exponent, ..format };
    // The pull's unit is twice as large, so that the saturated copy's rounding error rounds to zero in it.
    let pull_format = Format { fraction: saturated_format.fraction - 1, ..format };
    let minus_saturated =
        graph.derived(&format!("gradient.{}.held", head.name), shape, saturated_format, Class::Gradients);
    let pull = graph.derived(&format!("gradient.{}.pull", head.name), shape, pull_format, Class::Gradients);
    graph.write(minus_saturated, stretched.negated()).rounded(Rounding::Nearest).quiet().add()?;
    graph.write(pull, stretched).plus(minus_saturated.each()).rounded(Rounding::Nearest).add()?;
    Ok(pull)
}
