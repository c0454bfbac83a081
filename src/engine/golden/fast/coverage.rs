//! Which nodes the vector kernels can run.
//!
//! The kernels cover every node of the transformer. A graph may have other valid nodes, and those are computed one
//! result at a time.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*. A
//! tensor is stored in vectors of eight integers: one coordinate runs across the *lanes* of the vectors, and the
//! other counts *lines*. A *tile* is the part of the result that a kernel computes at once.

use super::plan::{Kernel, NodeLoop, NodePlan, OperandPlan, SumPlan};
use crate::graph::{Span, Tensor};

/// `out` is the tensor that the node writes.
pub fn has_kernel(plan: &NodePlan, out: &Tensor) -> bool {
    let (all_lanes, _) = plan.out.lane_and_line(out.rows, out.columns);
    let has_known_mask = plan.causal.is_none_or(|(key, query)| {
        query == NodeLoop::Lane || (key, query) == (NodeLoop::Lane, NodeLoop::Depth)
    });
    plan.lanes == all_lanes
        && has_known_mask
        && plan.addend.is_none_or(|addend| can_read(addend, NodeLoop::Line))
        && plan.terms.is_none_or(|terms| can_sum(plan, terms))
}

fn can_sum(plan: &NodePlan, terms: SumPlan) -> bool {
    let can_read_both = |inner| can_read(terms.a, inner) && can_read(terms.b, inner);
    match terms.kernel {
        Kernel::Matrix => true,
        Kernel::Elementwise => terms.depth == Span::ONE && can_read_both(NodeLoop::Line),
        Kernel::Reduction => can_read_both(NodeLoop::Depth),
        Kernel::OneHot(hot) => plan.lines.start == 0 && is_known_lookup(terms, hot),
    }
}

/// Whether a tile can read `operand` along the loop `inner`. If the operand's lines follow the result's lanes,
/// the tile transposes it, which gives the operand's lanes as the iterations of `inner`.
fn can_read(operand: OperandPlan, inner: NodeLoop) -> bool {
    operand.line != NodeLoop::Lane || operand.lane == inner
}

/// The cases of [`one_hot`](super::sums::one_hot).
fn is_known_lookup(terms: SumPlan, hot: NodeLoop) -> bool {
    use NodeLoop::{Depth, Lane, Line, None};
    let SumPlan { a, b, depth, .. } = terms;
    match (a.lane, a.line, hot) {
        // The gradient of an embedding.
        (Depth, None, Line) => !b.follows(Line) && can_read(b, Depth),
        // A one-hot target.
        (Lane, None, Line) => (b.lane, b.line) == (Lane, None) && depth == Span::ONE,
        // An embedding, or a gather from each lane's own row.
        (Lane, None, Depth) => b.place.is_packed || matches!((b.lane, b.line), (Line | Lane, Depth)),
        _ => false,
    }
}
