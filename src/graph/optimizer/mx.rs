//! The optimizer's nodes that are particular to block-scaled arithmetic.

use anyhow::Result;

use crate::{
    graph::{
        Axis::{Column, Depth},
        Builder, Class, Finish, Input, Operand, Span, StepFactor, Sum, TensorId, Term, Weight,
        declare::SCALAR,
    },
    numerics::mx::Function,
};

/// `master -= share * weight`. The share arrives with each step, since it follows the learning rate, and an automatic
/// rate depends on the data and on the length of the run.
pub fn decay(graph: &mut Builder, weight: Weight) -> Result<()> {
    let share = graph.input(Input::Factor(StepFactor::Decay))?;
    let change = Sum::product(weight.value.each(), share.scalar()).negated();
    graph.write(weight.master, change).plus(weight.master.each()).part("decay").add()
}

/// Gives `momentum / sqrt(variance)` for the weight called `name`.
pub fn adam_quotient(
    graph: &mut Builder,
    name: &str,
    momentum: TensorId,
    variance: TensorId,
) -> Result<TensorId> {
    let quotient = graph.precise(&format!("adam.{name}"), graph.shape(momentum), Class::Momentum);
    graph.write(quotient, Sum::of(Term::AdamQuotient, momentum.each(), variance.each())).add()?;
    Ok(quotient)
}

/// Turns each summed gradient into a mean over the step's targets, in place.
pub fn average(graph: &mut Builder, gradients: &[TensorId]) -> Result<()> {
    let factor = graph.input(Input::Factor(StepFactor::Mean))?;
    scale_each(graph, gradients, factor.scalar(), "mean")
}

/// Multiplies each gradient by `limit / max(limit, norm)`, in place. The norm is that of all gradients together.
pub fn clipped(graph: &mut Builder, gradients: &[TensorId], limit: f64) -> Result<Vec<TensorId>> {
    let total = sum_of_squares(graph, gradients)?;
    let limit = graph.constant(limit);
    let squared_limit = Sum::product(limit, limit);

    // max(limit^2, total) = limit^2 + relu(total - limit^2)
    let bounded = graph.precise("clip.bounded", SCALAR, Class::WeightGradients);
    graph
        .write(bounded, squared_limit.negated())
        .plus(total.each())
        .finished(Finish::Relu)
        .part("excess")
        .add()?;
    graph.write(bounded, squared_limit).plus(bounded.each()).add()?;

    let factor = graph.precise("clip.factor", SCALAR, Class::WeightGradients);
    graph.write(factor, Sum::times(limit, Function::InverseRoot, bounded.each())).add()?;
    scale_each(graph, gradients, factor.scalar(), "clipped")?;
    Ok(gradients.into())
}

fn scale_each(graph: &mut Builder, gradients: &[TensorId], factor: Operand, suffix: &str) -> Result<()> {
    let scale = |&gradient: &TensorId| {
        graph.write(gradient, Sum::product(gradient.each(), factor)).part(suffix).add()
    };
    gradients.iter().try_for_each(scale)
}

/// Gives the scalar sum of the squares of all elements of `gradients`. A node sums along one axis, so each matrix
/// is first summed down its columns.
fn sum_of_squares(graph: &mut Builder, gradients: &[TensorId]) -> Result<TensorId> {
    let total = graph.precise("clip.total", SCALAR, Class::WeightGradients);
    let one = graph.constant(1.0);
    for (index, &gradient) in gradients.iter().enumerate() {
        let name = graph[gradient].name.clone();
        let (rows, columns) = graph.shape(gradient);
        let column_sums =
            graph.precise(&format!("{name}.sums"), (Span::ONE, columns), Class::WeightGradients);
        let element = gradient.at(Depth, Column);
        graph.write(column_sums, Sum::product(element, element).over(rows)).add()?;

        let along_row = Sum::product(column_sums.along(Depth), one).over(columns);
        graph.write(total, along_row).plus((index > 0).then(|| total.each())).part(&name).add()?;
    }
    Ok(total)
}
