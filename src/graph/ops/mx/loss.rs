//! Softmax cross-entropy in block-scaled arithmetic. `ops/loss.rs` has its formulas, and `softmax.rs` those of
//! `exponent`, `offset` and `sum`.
//!
//! A target's gradient is `weight * (p - 1)`. As `p` nears 1, its rounding error would outweigh that difference. So
//! the gradient is computed from the other classes instead, as `-weight * others / sum`, where `others` is `sum`
//! without the target's power.

use std::f64::consts::LN_2;

use anyhow::Result;

use super::softmax::Softmax;
use crate::{
    graph::{
        Axis::{Column, Depth, Row},
        Builder, Input, Loss, LossScale, Masking, Sum, TensorId, Term,
    },
    numerics::mx::Function,
};

pub fn cross_entropy(graph: &mut Builder, logits: TensorId) -> Result<Loss> {
    let targets = graph.input(Input::Targets)?;
    let classes = graph[logits].columns;
    let target_logit = graph.row_statistic("loss.logit", logits, 0);
    let picked = Sum::of(Term::OneHot(Depth), targets.along(Column), logits.at(Column, Depth));
    graph.write(target_logit, picked.over(classes)).add()?;
    let softmax = Softmax::new(graph, "softmax", logits, 1.0, Masking::None)?;

    // log2(p[target]) = exponent[target] - log2(sum)
    let one = graph.constant(1.0);
    let values = graph.like("loss", target_logit);
    let scaled = Sum::product(target_logit.each(), softmax.c);
    graph.write(values, scaled).plus(softmax.offset.each()).part("exponent").add()?;
    // This is rounded as the target's element of `softmax.exponent` was, and so equals it.
    let target_exponent = graph.activation("loss.rounded_exponent", graph.shape(values))?;
    graph.write(target_exponent, None).plus(values.each()).add()?;
    graph
        .write(values, Sum::times(one, Function::Log2, softmax.sum.each()).negated())
        .plus(values.each())
        .add()?;

    let d_logits = logits_gradient(graph, logits, &softmax, target_exponent)?;
    graph.pass_gradient(logits, d_logits)?;
    Ok(Loss { logits, values, scale: LossScale { origin: 0.0, factor: LN_2 } })
}

fn logits_gradient(
    graph: &mut Builder,
    logits: TensorId,
    softmax: &Softmax,
    target_exponent: TensorId,
) -> Result<TensorId> {
    let targets = graph.input(Input::Targets)?;
    let weights = graph.target_weights()?;
    let one = graph.constant(1.0);
    let share = softmax.share(graph, "gradient.softmax.share", weights.each())?;
    let minus_target_power = |factor| Sum::times(factor, Function::Exp2, target_exponent.each()).negated();

    let others = graph.like("gradient.softmax.others", softmax.sum);
    graph.write(others, minus_target_power(one)).plus(softmax.sum.each()).add()?;

    // `correction` turns the target's `weight * p`, as it is stored below, into the target's gradient.
    let minus_stored = graph.gradient("softmax.target", graph.shape(share))?;
    graph.write(minus_stored, minus_target_power(share.each())).add()?;
    let correction = graph.like("gradient.softmax.correction", share);
    let gradient = Sum::product(share.each(), others.each()).negated();
    graph.write(correction, gradient).plus(minus_stored.each()).add()?;

    let d_logits = graph.gradient_part(logits)?;
    graph.write(d_logits, softmax.probabilities_times(share)).part("weighted").add()?;
    let at_target = Sum::of(Term::OneHot(Column), targets.along(Row), correction.along(Row));
    graph.write(d_logits, at_target).plus(d_logits.each()).add()?;
    Ok(d_logits)
}
