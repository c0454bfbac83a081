//! Rewrites a graph so that the examples of a step can run on separate threads, with the same bits.
//!
//! The examples of a step interact only in nodes, or matrix operations, of the form `total = round(sum + total)`.
//! The total is a weight's gradient, or with plain SGD the weight itself. It is already a rounded value, so each
//! example can compute its contribution, `round(sum)`, alone. The contributions are added to the total later, in
//! the examples' order.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    graph::{Graph, Node, Role, Span, Sum, Tensor, TensorId, Term},
    numerics::{Format, Rounding},
};

/// A contribution has this many more integer bits than its total. A value that saturates such a contribution is at
/// least twice the total's whole range, so the total saturates either way.
const EXTRA_INTEGER_BITS: u32 = 2;

/// Makes the backward pass write each contribution to a new tensor, and gives the nodes that add those tensors to
/// the totals. Gives `None`, and changes nothing, if a contribution would need more bits than a format can have.
pub fn split_totals(graph: &mut Graph) -> Option<Vec<Node>> {
    let is_total = |tensor: &Tensor| matches!(tensor.role, Role::Step | Role::Parameter(_));
    let Graph { tensors, backward, .. } = graph;
    let mut totals = backward.iter().map(|node| &tensors[node.out.0]).filter(|tensor| is_total(tensor));
    if totals.any(|total| total.format().bits + EXTRA_INTEGER_BITS > Format::MAX_BITS) {
        return None;
    }

    let one = TensorId(tensors.len());
    let format = Format::q(8, 0);
    let role = Role::Constant(1.0);
    tensors.push(Tensor {
        rows: Span::ONE,
        columns: Span::ONE,
        encoding: format.into(),
        role,
        zero: 0.0,
        ..tensors[0].clone()
    });
    let mut additions = Vec::new();
    for node in backward {
        let total = &tensors[node.out.0];
        let contribution = TensorId(tensors.len());
        if !is_total(total) {
            continue;
        }
        let format = Format { bits: total.format().bits + EXTRA_INTEGER_BITS, ..total.format() };
        tensors.push(Tensor { encoding: format.into(), role: Role::Step, ..total.clone() });
        let sum = Sum::of(Term::Product, contribution.each(), one.scalar());
        additions.push(Node { sum: Some(sum), rounding: Rounding::Floor, ..node.clone() });
        node.out = contribution;
        node.addend = None;
        // The addition counts the saturation, so that it is counted once.
        node.quiet = true;
    }
    Some(additions)
}

/// Splits `nodes` among `threads`, so that each thread computes about the same number of results. No thread reads or
/// writes a tensor that another thread writes.
pub fn partition(nodes: &[Node], threads: usize) -> Vec<Vec<&Node>> {
    // A union-find joins the written tensors that share a node into chains, each named by one leading tensor.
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
    // The largest chains are placed first, each on the thread with the least work so far.
    let mut chains = Vec::from_iter(sizes);
    chains.sort_by_key(|&(_, size)| Reverse(size));
    let mut loads = vec![0; threads];
    let mut owners = BTreeMap::new();
    for (chain, size) in chains {
        let thread = (0..threads).min_by_key(|&thread| loads[thread]).unwrap_or(0);
        loads[thread] += size;
        owners.insert(chain, thread);
    }
    // Each thread keeps the graph's order, because temporaries reuse each other's memory in that order.
    let thread = |thread| nodes.iter().filter(|node| owners[&leader(&leaders, node.out)] == thread).collect();
    (0..threads).map(thread).collect()
}
