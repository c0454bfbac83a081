//! How a node's totals are lined up, and how large its sums may be in 32 and in 64 bits.

use super::plan::{Kernel, Loop, Terms};
use crate::{
    graph::{Addend, Graph, Node, Term},
    numerics::{GUARD_BITS, Rounding, SCALE_FRACTION_BITS, Tables},
};

pub const NARROW_LIMIT: i64 = i32::MAX as i64;
/// One less than the most, which stands for any bound that overflowed.
const WIDE_LIMIT: i64 = i64::MAX - 1;

/// How the addend joins the sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Joining {
    None,
    /// Before the guard bits are dropped.
    Early,
    /// After, since it has no bits below the result's unit.
    Late,
    Mask,
}

/// Totals keep only the guard bits that can be other than zero, so that more of them fit 32 bits.
#[derive(Clone, Copy, Debug)]
pub struct Shifts {
    /// 1 or -1.
    pub sign: i32,
    pub guard: i32,
    /// To the left, as is `addend`.
    pub sum: i32,
    pub addend: i32,
    /// `sum`, if it is to the right.
    pub right: u32,
    /// What rounding adds, unless it is noise.
    pub offset: i32,
    pub joining: Joining,
    /// The largest sum for which every total fits an `i32`. Negative if there is none.
    pub narrow_room: i64,
    /// The same for an `i64`.
    pub wide_room: i64,
}

impl Shifts {
    /// For a step whose rate has this exponent.
    pub fn new(graph: &Graph, node: &Node, rate_exponent: i32) -> Self {
        let (fraction, is_log) = (node.rounded_format(graph).fraction, node.log_offset(graph).is_some());
        let sum = node
            .sum
            .map_or(0, |sum| fraction - sum.fraction(graph) + if sum.by_rate { rate_exponent } else { 0 });
        let (joining, addend, addend_bits) = match node.addend {
            None => (Joining::None, 0, 0),
            Some(Addend::Mask(_)) => (Joining::Mask, 0, 0),
            Some(Addend::Add(addend)) => {
                let format = graph[addend.tensor].format;
                let is_late = fraction >= format.fraction && !is_log;
                (
                    if is_late { Joining::Late } else { Joining::Early },
                    fraction - format.fraction,
                    format.bits as i32,
                )
            }
        };
        let guard = if is_log { GUARD_BITS as i32 } else { (-sum.min(addend)).clamp(0, GUARD_BITS as i32) };
        let (sum, addend) = (sum + guard, if joining == Joining::Early { addend + guard } else { addend });

        // The addend and the rounding offset take their share first, and each floor may cost a unit.
        let taken = (1i128 << (addend_bits - 1 + addend).clamp(0, 64)) + (2 << GUARD_BITS);
        let room = |limit: i64| {
            let left = (i128::from(limit) - taken).max(-1);
            let room = if sum >= 0 { left.unbounded_shr(sum as u32) } else { left << (-sum).min(63) };
            room.clamp(-1, limit.into()) as i64
        };
        Self {
            sign: if node.sum.is_some_and(|sum| sum.negate) { -1 } else { 1 },
            right: (-sum).max(0) as u32,
            offset: if node.rounding == Rounding::Nearest { 1 << guard >> 1 } else { 0 },
            guard,
            sum,
            addend,
            joining,
            narrow_room: room(NARROW_LIMIT),
            wide_room: room(WIDE_LIMIT),
        }
    }
}

/// A bound on the sum and on every value on the way to it, from the peaks of its operands.
#[inline(always)]
pub fn largest_sum(terms: &Terms, peaks: [u32; 2], tables: &Tables, length: usize) -> i64 {
    let ([a, b], depth) = (peaks.map(i64::from), terms.depth.indices(length).len() as i64);
    let term = match terms.term {
        Term::Product => a * b,
        Term::Max => return a * b,
        Term::OneHot(_) if terms.kernel == Kernel::OneHot(Loop::Depth) => return b,
        Term::OneHot(_) => b,
        Term::Scale => {
            a << ((SCALE_FRACTION_BITS + (peaks[1] >> tables.log_fraction)).max(tables.exp2_fraction()) + 1)
        }
        Term::Exp => 1 << (2 * SCALE_FRACTION_BITS),
        Term::Gelu | Term::GeluSlope => a << (tables.gelu_format.bits - 1),
    };
    term.saturating_mul(depth)
}
