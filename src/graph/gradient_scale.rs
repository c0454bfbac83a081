//! What happens to a step's gradients as a whole before an optimizer sees them: the mean, and clipping.

use super::{
    Axis::{Column, Depth},
    Finish, Input, Power, Span, Sum, TensorId, Term,
    builder::Builder,
    feed::{SHARE_OFFSET, gradient_scale},
    ops::softmax::HEADROOM,
};
use crate::{
    config::{Class, Reduction},
    numerics::{Format, GUARD_BITS, Rounding},
};

/// The tensors that hold `gradients` as the optimizer takes them.
pub fn prepare(graph: &mut Builder, gradients: Vec<TensorId>) -> Vec<TensorId> {
    let train = &graph.config.train;
    if gradients.is_empty() {
        return gradients;
    }
    if train.reduction == Reduction::Mean {
        average(graph, &gradients);
    }
    match train.clip {
        Some(clip) => clipped(graph, &gradients, clip * gradient_scale(train)),
        None => gradients,
    }
}

fn average(graph: &mut Builder, gradients: &[TensorId]) {
    let (input, one) = (graph.input(Input::Share), graph.constant(1.0));
    let share = graph.derived("mean.share", (Span::ONE, Span::ONE), graph[input].format, Class::Activations);
    graph.write(share, Sum::product(input.along(Depth), one).over(Span { start: 1, ..Span::fixed(2) }));
    for &gradient in gradients {
        let mean = Sum::of(Term::Scale, gradient.each(), share.scalar()).times_power_of_two(-SHARE_OFFSET);
        graph.write(gradient, mean).part("mean");
    }
}

/// `gradient * min(1, limit / norm)`, where the norm is that of all gradients together.
fn clipped(graph: &mut Builder, gradients: &[TensorId], limit: f64) -> Vec<TensorId> {
    let (total, one) = (sum_of_squares(graph, gradients, limit), graph.constant(1.0));
    let [ratio, excess, factor] = ["ratio", "excess", "factor"].map(|name| {
        graph.derived(
            &format!("clip.{name}"),
            (Span::ONE, Span::ONE),
            graph.tables.log_format(),
            Class::Activations,
        )
    });
    // These are logarithms in which 1 is at HEADROOM. The tiny term keeps a float's finite.
    let offset = libm::log2(limit) + f64::from(HEADROOM);
    let finish = Finish::Log { input: graph[total].format, power: Power::Half, offset };
    let tiny = Sum::product(one, one).times_power_of_two(graph[total].format.integer() - 64);
    graph.write(ratio, tiny).plus(total.each()).finished(finish);
    let headroom = graph.constant_in(-f64::from(HEADROOM), graph.tables.log_format());
    graph.write(excess, Sum::product(ratio.each(), one)).plus(headroom).finished(Finish::Relu);
    graph.write(factor, Sum::product(excess.each(), one).negated()).plus(ratio.each());

    let clip = |&gradient: &TensorId| {
        // No element is left above the limit, so a finer unit may do.
        let format = graph[gradient].format;
        let fraction =
            Format::holding(2.0 * limit, format.bits).fraction.clamp(format.fraction, format.fraction + 8);
        let (name, shape) = (format!("{}.clipped", graph[gradient].name), graph.shape(gradient));
        let clipped = graph.derived(&name, shape, Format { fraction, ..format }, Class::WeightGradients);
        graph.write(
            clipped,
            Sum::of(Term::Scale, gradient.each(), factor.scalar()).times_power_of_two(-HEADROOM),
        );
        clipped
    };
    gradients.iter().map(clip).collect()
}

/// Squares are stored before they are summed, since a chip's accumulator holds only one product of words.
fn sum_of_squares(graph: &mut Builder, gradients: &[TensorId], limit: f64) -> TensorId {
    /// The unit of the sums, in octaves below the limit's square. It leaves the norm within about 2%.
    const RESOLUTION: i32 = 9;
    let (bits, rounding) = (graph.word_bits(), graph.unbiased_rounding());
    let limit_octave = libm::ilogb(limit * limit);
    let sums = Format { bits, fraction: RESOLUTION.min(bits as i32 / 2 - 2) - limit_octave };
    // An element's share of the limit must not fall below the guard bits, or below the unit without noise.
    let elements: usize = gradients.iter().map(|&gradient| graph[gradient].len()).sum();
    let reach = if rounding == Rounding::Stochastic { GUARD_BITS as i32 - 4 } else { 0 };
    let squares =
        Format { bits, fraction: sums.fraction.max(elements.ilog2() as i32 - reach - limit_octave) };

    let whole_one = graph.constant_in(1.0, Format::q(8, 0));
    let total = graph.derived("clip.total", (Span::ONE, Span::ONE), sums, Class::WeightGradients);
    for (index, &gradient) in gradients.iter().enumerate() {
        let (name, shape @ (rows, columns)) = (graph[gradient].name.clone(), graph.shape(gradient));
        let mut parts = graph.derived(&format!("{name}.squares"), shape, squares, Class::WeightGradients);
        graph.write(parts, Sum::product(gradient.each(), gradient.each())).rounded(rounding);
        if rows.end > 1 {
            let down_columns = Sum::product(parts.at(Depth, Column), whole_one).over(rows);
            parts =
                graph.derived(&format!("{name}.sums"), (Span::ONE, columns), sums, Class::WeightGradients);
            graph.write(parts, down_columns).rounded(rounding);
        }
        let earlier = (index > 0).then(|| total.each());
        graph
            .write(total, Sum::product(parts.along(Depth), whole_one).over(columns))
            .plus(earlier)
            .rounded(rounding)
            .part(&name);
    }
    total
}
