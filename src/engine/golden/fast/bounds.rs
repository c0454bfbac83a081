//! The shifts that align a node's sum and addend, and the bounds that tell whether its totals fit 32 or 64 bits.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*, plus
//! an optional *addend*, such as a bias. That is its *total*. *Guard bits* are kept below a result's last bit until
//! it is rounded. A *peak* is a bound on the magnitudes of a set of values.

use super::plan::SumPlan;
use crate::{
    graph::{Addend, Axis, Graph, Node, Term},
    numerics::{GUARD_BITS, Rounding, SCALE_FRACTION_BITS, Tables},
};

pub const I32_LIMIT: i64 = i32::MAX as i64;
/// `i64::MAX` itself stands for a bound that overflowed, so it must not count as fitting.
const I64_LIMIT: i64 = i64::MAX - 1;
/// The rounding offset of so many guard bits takes little of the range of an `i32`.
const MOST_GUARD_BITS: i32 = 24;
/// Shifting 64 bits further to the right changes nothing.
const LONGEST_SHIFT: i32 = 63;

/// When the addend is added to the sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddendStage {
    None,
    /// Before the guard bits are dropped.
    Early,
    /// After the guard bits are dropped. That gives the same result when the addend has no bits below the result's
    /// last bit.
    Late,
    Mask,
}

/// How a node's total is formed. The total keeps only the guard bits that can be other than zero, so that more
/// totals fit 32 bits.
#[derive(Clone, Copy, Debug)]
pub struct Shifts {
    /// Whether the sum is negated or shifted, or has an early addend.
    pub needs_aligning: bool,
    pub negates: bool,
    /// The number of guard bits that the total keeps.
    pub guard: i32,
    /// The sum's shift to the left. A negative shift is to the right.
    pub sum: i32,
    /// The addend's shift to the left.
    pub addend: i32,
    /// What rounding adds to the total. Stochastic rounding adds noise in its place.
    pub offset: i32,
    pub adds_noise: bool,
    pub addend_stage: AddendStage,
    /// The largest sum for which every total fits an `i32`. Negative if there is none.
    pub max_i32_sum: i64,
    /// The largest sum for which every total fits an `i64`.
    pub max_i64_sum: i64,
}

impl Shifts {
    /// The shifts of `node` in a step whose learning rate has the exponent `rate_exponent`.
    pub fn new(graph: &Graph, node: &Node, rate_exponent: i32) -> Self {
        let fraction = node.rounded_format(graph).fraction;
        let is_log = node.log_offset(graph).is_some();
        let sum = node
            .sum
            .map_or(0, |sum| fraction - sum.fraction(graph) + if sum.by_rate { rate_exponent } else { 0 });
        let (addend_stage, addend, addend_bits) = match node.addend {
            None => (AddendStage::None, 0, 0),
            Some(Addend::Mask(_)) => (AddendStage::Mask, 0, 0),
            Some(Addend::Add(addend)) => {
                let format = graph[addend.tensor].format();
                let is_late = fraction >= format.fraction && !is_log;
                (
                    if is_late { AddendStage::Late } else { AddendStage::Early },
                    fraction - format.fraction,
                    format.bits as i32,
                )
            }
        };
        // Without noise or an early addend, further guard bits change nothing, and spare the sum a shift.
        let needs_exact_guard = node.rounding == Rounding::Stochastic || addend_stage == AddendStage::Early;
        let most_guard = if needs_exact_guard { GUARD_BITS as i32 } else { MOST_GUARD_BITS };
        let guard = if is_log { GUARD_BITS as i32 } else { (-sum.min(addend)).clamp(0, most_guard) };
        let sum = sum + guard;
        let addend = if addend_stage == AddendStage::Early { addend + guard } else { addend };

        // Of the integer's range, the largest addend takes its part. Twice the largest rounding offset covers that
        // offset and the unit that each flooring shift may lose. The sum may have what is left.
        let taken = (1i128 << (addend_bits - 1 + addend).clamp(0, 64)) + (2 << guard);
        let max_sum = |limit: i64| {
            let left = (i128::from(limit) - taken).max(-1);
            let max_sum =
                if sum >= 0 { left.unbounded_shr(sum as u32) } else { left << (-sum).min(LONGEST_SHIFT) };
            max_sum.clamp(-1, limit.into()) as i64
        };
        let negates = node.sum.is_some_and(|sum| sum.negate);
        Self {
            needs_aligning: negates || sum != 0 || addend_stage == AddendStage::Early,
            negates,
            adds_noise: node.rounding == Rounding::Stochastic && guard > 0,
            offset: if node.rounding == Rounding::Nearest { 1 << guard >> 1 } else { 0 },
            guard,
            sum: sum.max(-LONGEST_SHIFT),
            addend: addend.max(-LONGEST_SHIFT),
            addend_stage,
            max_i32_sum: max_sum(I32_LIMIT),
            max_i64_sum: max_sum(I64_LIMIT),
        }
    }
}

/// A bound on the magnitude of a sum and of every intermediate value, from the `peaks` of `a` and `b`.
#[inline(always)]
pub fn largest_sum(sum: &SumPlan, peaks: [u32; 2], tables: &Tables, depth: usize) -> i64 {
    let a = i64::from(peaks[0]);
    let b = i64::from(peaks[1]);
    let term = match sum.term {
        Term::Product => a * b,
        Term::Max => return a * b,
        Term::OneHot(Axis::Depth) => return b,
        Term::OneHot(_) => b,
        Term::Scale => {
            a << ((SCALE_FRACTION_BITS + (peaks[1] >> tables.log_fraction)).max(tables.exp2_fraction()) + 1)
        }
        Term::Exp => 1 << (2 * SCALE_FRACTION_BITS),
        Term::Gelu | Term::GeluSlope => a << (tables.gelu_format.bits - 1),
        _ => unreachable!("fixed point has no such term"),
    };
    term.saturating_mul(depth as i64)
}
