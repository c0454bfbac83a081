//! A norm's `r = 1 / sqrt(mean(x * x) + epsilon)` in block-scaled arithmetic.

use anyhow::Result;

use crate::{
    graph::{
        Axis::{Column, Depth},
        Builder, Span, Sum, TensorId,
        ops::norm::RowScale,
    },
    numerics::mx::Function,
};

pub fn row_scale(
    graph: &mut Builder,
    name: &str,
    x: TensorId,
    features: Span,
    epsilon: f64,
) -> Result<RowScale> {
    let width = features.width() as f64;
    // `total` is `width * (mean + epsilon)`, and the root of the width makes up for that.
    let total = graph.row_statistic(&format!("{name}.squares"), x, 0);
    let squares = Sum::product(x.at(Column, Depth), x.at(Column, Depth)).over(features);
    let epsilon = graph.constant(epsilon * width);
    graph.write(total, squares).plus(epsilon).add()?;

    let scale = graph.like(&format!("{name}.scale"), total);
    let root_width = graph.constant(width.sqrt());
    graph.write(scale, Sum::times(root_width, Function::InverseRoot, total.each())).add()?;
    Ok(RowScale::Plain(scale))
}
