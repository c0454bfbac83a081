//! Cuts a node whose result does not fill the lanes into parts that lie differently on the array.
//!
//! 88 by 88 results on 8 rows of 32 lanes take 33 passes. With the last 24 columns turned sideways they take 31.

use crate::{
    compiler::Task,
    graph::{Axis, Node, Span},
};

/// About what a further instruction can cost in waiting.
const INSTRUCTION_CYCLES: u64 = 16;

pub fn avoid_padding(task: Task, lanes: usize, cycles: &impl Fn(&Node) -> u64) -> Vec<Task> {
    let (_, parts) = cheapest(task.node.clone(), lanes, cycles);
    parts.into_iter().map(|node| Task { node, ..task }).collect()
}

fn cheapest(node: Node, lanes: usize, cycles: &impl Fn(&Node) -> u64) -> (u64, Vec<Node>) {
    let cuts = [Axis::Column, Axis::Row].into_iter().filter_map(|axis| {
        let span = node.span(axis);
        let cut = span.end / lanes * lanes;
        let part = |span: Span| match axis {
            Axis::Row => Node { rows: span, ..node.clone() },
            _ => Node { columns: span, ..node.clone() },
        };
        (!span.per_token && span.start < cut && cut < span.end).then(|| {
            let body = part(Span { end: cut, ..span });
            let (edge_cycles, edge) = cheapest(part(Span { start: cut, ..span }), lanes, cycles);
            (cycles(&body) + INSTRUCTION_CYCLES + edge_cycles, [vec![body], edge].concat())
        })
    });
    let whole = (cycles(&node), vec![node.clone()]);
    cuts.fold(whole, |best, cut| if cut.0 < best.0 { cut } else { best })
}
