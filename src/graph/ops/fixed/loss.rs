//! Softmax cross-entropy in fixed point. `ops/loss.rs` has its formulas.
//!
//! Rounded probabilities do not sum to exactly 1. The error would push all logits of a row the same way, step
//! after step, until they saturate. So in place of the 1 in `one_hot`, the target's gradient has the actual
//! sum of its row taken off, and each row of `dlogits` sums to exactly zero.
//!
//! The softmax works in base 2: `exponent + norm` is a probability's logarithm plus the constant `HEADROOM`. Over
//! many classes it gives that for the probability's square root instead. `softmax.rs` has the formulas.

use std::f64::consts::LN_2;

use anyhow::Result;

use super::{
    HEADROOM,
    softmax::{Method, Softmax, SoftmaxOf},
};
use crate::{
    graph::{
        Axis::{Column, Depth, Row},
        Builder, Class, Input, Loss, LossScale, Span, Sum, TensorId, Term,
    },
    numerics::{Format, Rounding},
};

/// Holds `HEADROOM + log2(p)` for a probability down to 2^-39.
const LOSS_FORMAT: Format = Format::q(6, 10);

pub fn cross_entropy(graph: &mut Builder, logits: TensorId) -> Result<Loss> {
    let softmax = Softmax::new(graph, "softmax", logits, 1.0, SoftmaxOf::Logits)?;
    let d_logits = logits_gradient(graph, logits, softmax.probabilities)?;
    graph.pass_gradient(logits, d_logits)?;
    let values = log_likelihoods(graph, &softmax)?;
    Ok(Loss { logits, values, scale: LossScale { origin: HEADROOM.into(), factor: LN_2 } })
}

fn logits_gradient(graph: &mut Builder, logits: TensorId, probabilities: TensorId) -> Result<TensorId> {
    let d_logits = graph.gradient_part(logits)?;
    let targets = graph.input(Input::Targets)?;
    let weights = graph.target_weights()?;
    let one = graph.constant(1.0);
    let (rows, classes) = graph.shape(logits);

    let weighted = graph.like("gradient.softmax.weighted", d_logits);
    let rounding = graph.fixed().unbiased_rounding();
    graph.write(weighted, Sum::product(probabilities.each(), weights.along(Row))).rounded(rounding).add()?;

    // `balance` is minus the sum of each row. It has the gradient's binary point, so neither of the two results
    // below is rounded.
    let format = Format { bits: graph.fixed().operand_bits, ..graph[d_logits].format() };
    let balance = graph.derived("gradient.softmax.balance", (Span::ONE, rows), format, Class::Gradients);
    graph.write(balance, Sum::product(weighted.at(Column, Depth), one).over(classes).negated()).add()?;
    let at_target = Sum::of(Term::OneHot(Column), targets.along(Row), balance.along(Row));
    graph.write(d_logits, at_target).plus(weighted.each()).rounded(Rounding::Floor).add()?;
    Ok(d_logits)
}

/// Gives `HEADROOM + log2(p[target])` for each row, which is the target's exponent plus the row's norm.
fn log_likelihoods(graph: &mut Builder, softmax: &Softmax) -> Result<TensorId> {
    let targets = graph.input(Input::Targets)?;
    let shape = graph.shape(softmax.norm);
    let classes = graph[softmax.exponent].columns;
    let mut exponent =
        Sum::of(Term::OneHot(Depth), targets.along(Column), softmax.exponent.at(Column, Depth)).over(classes);
    let mut norm = softmax.norm;
    if softmax.method == Method::ByRoots {
        // These give the logarithm of a square root, so both are doubled. That doubles the headroom too.
        exponent = exponent.times_power_of_two(1);
        norm = graph.derived("softmax.norm.doubled", shape, LOSS_FORMAT, Class::Activations);
        let two = graph.constant(2.0);
        let minus_headroom = graph.constant(-f64::from(HEADROOM));
        graph.write(norm, Sum::product(softmax.norm.each(), two)).plus(minus_headroom).add()?;
    }
    let loss = graph.derived("loss", shape, LOSS_FORMAT, Class::Activations);
    graph.write(loss, exponent).plus(norm.each()).quiet().add()?;
    Ok(loss)
}
