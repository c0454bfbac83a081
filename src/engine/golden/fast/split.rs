//! Rewrites a graph so that the examples of a step can run on separate threads, with the same bits.
//!
//! Examples meet only in nodes of the form `total = round(sum + total)`. The total is a whole number of
//! units, so `round(sum)` can be taken alone, and added later in the examples' order. Two more integer
//! bits than the total has are enough for that part: what saturates it, saturates the total too.

use std::{cmp::Reverse, collections::BTreeMap};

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

/// Parts `nodes` into so many `hands` of about equal work. No hand touches a tensor that another writes.
pub fn deal(nodes: &[Node], hands: usize) -> Vec<Vec<&Node>> {
    let mut leaders = BTreeMap::from_iter(nodes.iter().map(|node| (node.out, node.out)));
    let leader = |leaders: &BTreeMap<TensorId, TensorId>, mut id| {
        while *leaders.get(&id)? != id {
            id = leaders[&id];
        }
        Some(id)
    };
    for node in nodes {
        let joined = Vec::from_iter(node.tensors().filter_map(|id| leader(&leaders, id)));
        let first = joined.iter().fold(node.out, |first, &id| first.min(id));
        leaders.extend(joined.into_iter().map(|id| (id, first)));
    }
    let mut sizes = BTreeMap::<_, usize>::new();
    for node in nodes {
        *sizes.entry(leader(&leaders, node.out)).or_default() += node.rows.end * node.columns.end;
    }
    let mut chains = Vec::from_iter(sizes);
    chains.sort_by_key(|&(_, size)| Reverse(size));
    let (mut loads, mut owners) = (vec![0; hands], BTreeMap::new());
    for (chain, size) in chains {
        let hand = (0..hands).min_by_key(|&hand| loads[hand]).unwrap_or(0);
        loads[hand] += size;
        owners.insert(chain, hand);
    }
    // In the graph's order, by which temporaries take over each other's blocks.
    let hand = |hand| nodes.iter().filter(|node| owners[&leader(&leaders, node.out)] == hand).collect();
    (0..hands).map(hand).collect()
}
