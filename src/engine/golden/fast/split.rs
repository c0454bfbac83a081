//! Rewrites a graph so that the examples of a step can run on separate threads, with the same bits.
//!
//! Examples meet only in nodes of the form `total = round(sum + total)`. The total is a whole number of
//! units, so `round(sum)` can be taken alone, and added later in the examples' order. Two more integer
//! bits than the total has are enough for that part: what saturates it, saturates the total too.

use crate::{
    graph::{Graph, Node, Role, Span, Sum, Tensor, TensorId, Term},
    numerics::{Format, Rounding},
};

/// Makes the backward pass write each part to a new tensor, and gives the nodes that add those to the totals.
/// Gives nothing, and changes nothing, if a part would be wider than any format.
pub fn split_totals(graph: &mut Graph) -> Option<Vec<Node>> {
    let is_total = |tensor: &Tensor| matches!(tensor.role, Role::Step | Role::Parameter(_));
    let Graph { tensors, backward, .. } = graph;
    let mut totals = backward.iter().map(|node| &tensors[node.out.0]).filter(|tensor| is_total(tensor));
    if totals.any(|total| total.format.bits + 2 > Format::MAX_BITS) {
        return None;
    }

    let one = TensorId(tensors.len());
    let (format, role) = (Format::q(8, 0), Role::Constant(1.0));
    tensors.push(Tensor {
        rows: Span::ONE,
        columns: Span::ONE,
        format,
        role,
        zero: 0.0,
        ..tensors[0].clone()
    });
    let mut additions = Vec::new();
    for node in backward {
        let (total, part) = (&tensors[node.out.0], TensorId(tensors.len()));
        if !is_total(total) {
            continue;
        }
        let format = Format { bits: total.format.bits + 2, ..total.format };
        tensors.push(Tensor { format, role: Role::Step, ..total.clone() });
        let sum = Sum::of(Term::Product, part.each(), one.scalar());
        additions.push(Node { sum: Some(sum), rounding: Rounding::Floor, ..node.clone() });
        (node.out, node.addend, node.quiet) = (part, None, true);
    }
    Some(additions)
}
