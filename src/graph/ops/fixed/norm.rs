//! A norm's `r = 1 / sqrt(mean(x * x) + epsilon)` in fixed point, where it is stored as a logarithm.
//!
//! A *word* is the widest value that memory holds. The *log format* is the fixed-point format of base-2 logarithms,
//! which runs from -8 to 8.

use anyhow::Result;

use crate::{
    graph::{
        Axis::{Column, Depth},
        Builder, Finish, Power, Span, Sum, TensorId,
        ops::norm::RowScale,
    },
    numerics::{Format, GUARD_BITS},
};

pub fn row_scale(
    graph: &mut Builder,
    name: &str,
    x: TensorId,
    features: Span,
    epsilon: f64,
) -> Result<RowScale> {
    let rows = graph[x].rows;
    // `finish` takes the logarithm of `width * (mean + epsilon)`, and its offset makes up for the width.
    let width = features.width() as f64;
    let log_scale = graph.logarithms(&format!("{name}.scale"), (Span::ONE, rows));
    let shift = scale_shift(graph[x].format());
    let finish = Finish::Log {
        input: sum_of_squares_format(graph[x].format(), features.width(), graph.fixed().word_bits),
        power: Power::Half,
        offset: 0.5 * width.log2() + f64::from(shift),
    };
    let epsilon = graph.constant(epsilon * width);
    let squares = Sum::product(x.at(Column, Depth), x.at(Column, Depth)).over(features);
    graph.write(log_scale, squares).plus(epsilon).finished(finish).add()?;
    Ok(RowScale::Logarithm { tensor: log_scale, shift })
}

/// What is added to `log2(r)` to keep it within the log format, for an input of this format.
///
/// The log format alone lets `r` be as small as 1/256, which is too large for a row of very large values.
fn scale_shift(input: Format) -> i32 {
    /// An input with up to this many integer bits needs no shift.
    const MOST_UNSHIFTED_INTEGER_BITS: i32 = 11;
    /// An input that is wider than this has its top integer bits for a few outliers, so the root mean square
    /// of a row stays further below the format's limit.
    const MOST_BITS_WITHOUT_OUTLIERS: u32 = 20;
    const OUTLIER_BITS: i32 = 2;
    let outlier_bits = if input.bits > MOST_BITS_WITHOUT_OUTLIERS { OUTLIER_BITS } else { 0 };
    (input.integer() - outlier_bits - MOST_UNSHIFTED_INTEGER_BITS).max(0)
}

/// The format, `word_bits` wide, of the sum of the squares of `width` elements.
///
/// A short word cannot both hold the largest sum and resolve a small one. It then moves its binary point in
/// favour of small sums, and saturates for a row whose elements are all near their limit.
fn sum_of_squares_format(element: Format, width: usize, word_bits: u32) -> Format {
    /// A word of at least this many bits keeps the whole range.
    const LONG_WORD_BITS: u32 = 20;
    const MOST_BITS_GIVEN_UP: i32 = 3;
    /// The bits that a sum should have beyond its magnitude and its fraction: the sign, and two to spare.
    const EXTRA_BITS: i32 = 3;
    let log_largest_sum = 2 * (element.integer() - 1) + width.next_power_of_two().ilog2() as i32;
    let needed_bits = log_largest_sum + 2 * element.fraction + EXTRA_BITS;
    let missing_bits = needed_bits - (word_bits + GUARD_BITS) as i32;
    let given_up = if word_bits < LONG_WORD_BITS { missing_bits.clamp(0, MOST_BITS_GIVEN_UP) } else { 0 };
    Format { bits: word_bits, fraction: word_bits as i32 - 1 - log_largest_sum + given_up }
}
