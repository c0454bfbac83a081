//! Rewrites a decoder's forward pass so that it computes only the example's last position.
//!
//! Each node's loop over its own positions, its *query loop*, shrinks to one turn. A tensor that such a loop indexes
//! is replaced by its *slice*, which has the last position alone. A tensor that another loop reads at every
//! position, as attention reads its keys, is *kept*: it stays in memory from pass to pass, and its slice is stored
//! into it. A vector that is read so is computed again whole, since a transfer cannot store a single element.

use std::collections::{HashMap, HashSet};

use super::segments::{Segments, SourcedNode, View, add_tensor};
use crate::graph::{Addend, Axis, Graph, Node, Operand, Span, Sum, Tensor, TensorId, Term};

/// Gives the nodes of each segment, or `None` for a graph that cannot be rewritten so.
pub fn derive(segments: &mut Segments, forward: &[SourcedNode]) -> Option<Vec<Vec<SourcedNode>>> {
    let graph = &segments.graph;
    if !graph.is_causal || !graph.outputs.values().all(|&output| graph[output].rows.per_token) {
        return None;
    }
    let computed = HashSet::from_iter(forward.iter().map(|(_, node)| node.out));
    let whole = read_at_every_position(graph, forward, &computed);
    let kept: HashSet<TensorId> =
        HashSet::from_iter(whole.iter().copied().filter(|&id| graph[id].rows.per_token));
    // Scores have positions on both sides, so an earlier pass cannot have left all of one that a later pass needs.
    if kept.iter().any(|&id| graph[id].columns.per_token) {
        return None;
    }

    let mut slicer = Slicer { segments, computed, kept, slices: HashMap::new() };
    let mut list = vec![Vec::new()];
    let mut unstored = HashSet::<TensorId>::new();
    for (source, node) in forward {
        let is_repeated_whole = whole.contains(&node.out) && !slicer.kept.contains(&node.out);
        for rewritten in
            [Some(slicer.node(node)?), is_repeated_whole.then(|| node.clone())].into_iter().flatten()
        {
            // A slice reaches its kept tensor through memory, when its segment ends.
            if rewritten.operands().any(|operand| unstored.contains(&operand.tensor)) {
                list.push(Vec::new());
                unstored.clear();
            }
            list.last_mut()?.push((*source, rewritten));
        }
        unstored.extend(slicer.kept.get(&node.out));
    }
    slicer.segments.kept = slicer.kept;
    Some(list)
}

fn query_loop(node: &Node) -> Option<Axis> {
    [Axis::Row, Axis::Column].into_iter().find(|&axis| node.span(axis).per_token)
}

/// The tensors over positions that the forward pass computes, and of which the newest position needs all.
fn read_at_every_position(
    graph: &Graph,
    forward: &[SourcedNode],
    computed: &HashSet<TensorId>,
) -> HashSet<TensorId> {
    let mut whole = HashSet::new();
    for (_, node) in forward.iter().rev() {
        let is_repeated_whole = whole.contains(&node.out) && !graph[node.out].rows.per_token;
        for Operand { tensor, row, column, .. } in node.operands() {
            let positions = if graph[tensor].rows.per_token {
                row
            } else {
                column.filter(|_| graph[tensor].columns.per_token)
            };
            if computed.contains(&tensor)
                && positions.is_some()
                && (is_repeated_whole || positions != query_loop(node))
            {
                whole.insert(tensor);
            }
        }
    }
    whole
}

struct Slicer<'a> {
    segments: &'a mut Segments,
    /// The tensors that the forward pass writes.
    computed: HashSet<TensorId>,
    kept: HashSet<TensorId>,
    slices: HashMap<TensorId, TensorId>,
}

impl Slicer<'_> {
    fn node(&mut self, node: &Node) -> Option<Node> {
        let Some(query) = query_loop(node) else { return Some(node.clone()) };
        let selects_query = node.sum.is_some_and(|sum| sum.term == Term::OneHot(query));
        if selects_query || node.causal.is_some_and(|causal| causal.query != query) {
            return None;
        }
        let sum = match node.sum {
            Some(sum) => Some(Sum { a: self.operand(sum.a, query)?, b: self.operand(sum.b, query)?, ..sum }),
            None => None,
        };
        let addend = match node.addend {
            Some(Addend::Add(addend)) => Some(Addend::Add(self.operand(addend, query)?)),
            Some(Addend::Mask(mask)) => Some(Addend::Mask(self.operand(mask, query)?)),
            None => None,
        };
        let out = self.operand(node.out.each(), query)?.tensor;
        let span = |axis| if axis == query { Span::ONE } else { node.span(axis) };
        // The last position sees every key, so it needs no mask.
        Some(Node {
            out,
            rows: span(Axis::Row),
            columns: span(Axis::Column),
            causal: None,
            sum,
            addend,
            ..node.clone()
        })
    }

    /// The operand for the last position. It is `None` if that would be one column of a tensor in memory.
    fn operand(&mut self, operand: Operand, query: Axis) -> Option<Operand> {
        if !operand.follows(query) {
            return Some(operand);
        }
        let id = operand.tensor;
        let is_row = operand.row == Some(query);
        let tensor = &self.segments.graph[id];
        let is_computed = self.computed.contains(&id);
        if !is_row && (!is_computed || tensor.rows.per_token) {
            return None;
        }
        if let Some(&slice) = self.slices.get(&id) {
            return Some(Operand { tensor: slice, ..operand });
        }
        let (rows, columns) = if is_row { (Span::ONE, tensor.columns) } else { (tensor.rows, Span::ONE) };
        let slice =
            Tensor { name: format!("{}.newest", tensor.name), rows, columns, causal: None, ..tensor.clone() };
        let slice = add_tensor(&mut self.segments.graph, slice);
        if !is_computed || self.kept.contains(&id) || self.segments.graph.is_output(id) {
            let whole = View { of: id, ids: None, is_at_last_position: false };
            let view = self.segments.views.get(&id).copied().unwrap_or(whole);
            self.segments.views.insert(slice, View { is_at_last_position: true, ..view });
        }
        self.slices.insert(id, slice);
        Some(Operand { tensor: slice, ..operand })
    }
}
