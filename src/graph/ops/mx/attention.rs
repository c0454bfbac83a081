//! One head of attention in block-scaled arithmetic. `ops/attention.rs` has the formulas and their symbols.
//!
//! `P V` sums along the positions, so a block of `V` would span 32 of them, and a later token would change its scale
//! and thereby an earlier token's result. A decoder therefore scales each position's values on their own, to fill
//! the range of a block's elements, and takes that factor out of `P` again:
//!
//! ```text
//! gain: [positions]
//!
//! gain = largest element / max(|V|)        over the head's features
//! O    = (P / gain) (V * gain)
//! ```

use anyhow::Result;

use super::softmax::Softmax;
use crate::{
    graph::{
        Axis::{Column, Depth, Row},
        Builder, Masking, Span, Sum, TensorId, Term,
        ops::attention::{Attended, Head},
    },
    numerics::mx::Function,
};

/// Writes the head's columns of `output` from its scores.
pub fn attend(
    graph: &mut Builder,
    head: &Head,
    scores: TensorId,
    value: TensorId,
    output: TensorId,
) -> Result<Attended> {
    let name = &head.name;
    let softmax = Softmax::new(graph, name, scores, head.mantissa, head.masking)?;
    let one = graph.constant(1.0);
    let share = softmax.share(graph, &format!("{name}.share"), one)?;
    let probabilities = graph.like(&format!("{name}.probabilities"), scores);
    graph.write(probabilities, softmax.probabilities_times(share)).masked(head.masking, Column, Row).add()?;
    match head.masking {
        Masking::None => head.sum_over_keys(graph, output, probabilities, value)?,
        Masking::Causal => mix_causally(graph, head, probabilities, value, output)?,
    }
    Ok(Attended { probabilities, largest: None })
}

/// Writes the head's columns of `output = (P / gain) (V * gain)`.
fn mix_causally(
    graph: &mut Builder,
    head: &Head,
    probabilities: TensorId,
    value: TensorId,
    output: TensorId,
) -> Result<()> {
    let name = &head.name;
    let element = graph.arithmetic().element().expect("the arithmetic is block-scaled");
    let largest_square = graph.row_statistic(&format!("{name}.values.largest_square"), value, 0);
    let feature = value.at(Column, Depth);
    graph.write(largest_square, Sum::of(Term::Max, feature, feature).over(head.features)).add()?;
    let gain = graph.like(&format!("{name}.values.gain"), largest_square);
    let largest_element = graph.constant(element.largest());
    graph.write(gain, Sum::times(largest_element, Function::InverseRoot, largest_square.each())).add()?;

    let own_columns = Span::fixed(head.features.end - head.features.start);
    let prescaled =
        graph.activation(&format!("{name}.values.prescaled"), (graph.positions(), own_columns))?;
    graph
        .write(prescaled, Sum::product(value.each().moved(head.features, own_columns), gain.along(Row)))
        .add()?;

    let weights = graph.like(&format!("{name}.weights"), probabilities);
    let quotient = Sum::times(probabilities.each(), Function::Reciprocal, gain.along(Column));
    graph.write(weights, quotient).masked(head.masking, Column, Row).add()?;
    let values = prescaled.at(Depth, Column).moved(own_columns, head.features);
    head.write_product(graph, output, Sum::of(Term::Prescaled, weights.at(Row, Depth), values), [Row, Depth])
}

/// Gives `dS`.
///
/// `row_sums(dP * P)` is taken from the stored `dP`, whose rounding errors it then shares, so that each row of `dS`
/// sums to nearly zero. A remainder there would make the queries and keys grow without end.
pub fn scores_gradient(
    graph: &mut Builder,
    head: &Head,
    probabilities: TensorId,
    d_output: TensorId,
    value: TensorId,
) -> Result<TensorId> {
    let name = &head.name;
    let shape = graph.shape(probabilities);
    let scale = graph.constant(head.mantissa);

    let d_probabilities = graph.gradient(&format!("{name}.probabilities"), shape)?;
    let product = Sum::product(d_output.at(Row, Depth), value.at(Column, Depth)).over(head.features);
    graph.write(d_probabilities, product).masked(head.masking, Column, Row).add()?;

    let minus_baseline = graph.row_statistic(&format!("gradient.{name}.baseline"), d_probabilities, 0);
    let baseline = Sum::product(probabilities.at(Column, Depth), d_probabilities.at(Column, Depth));
    graph
        .write(minus_baseline, baseline.over(graph.positions()).negated())
        .masked(head.masking, Depth, Column)
        .add()?;
    graph.write(minus_baseline, Sum::product(minus_baseline.each(), scale)).part("scaled").add()?;

    let advantage = graph.gradient(&format!("{name}.advantage"), shape)?;
    let scaled = Sum::product(d_probabilities.each(), scale);
    graph.write(advantage, scaled).plus(minus_baseline.along(Row)).masked(head.masking, Column, Row).add()?;

    let d_scores = graph.gradient(&format!("{name}.scores"), shape)?;
    graph
        .write(d_scores, Sum::product(probabilities.each(), advantage.each()))
        .masked(head.masking, Column, Row)
        .add()?;
    Ok(d_scores)
}
