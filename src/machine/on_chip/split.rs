//! Cuts a node whose result does not fill the lanes into parts that lie differently on the array.
//!
//! For example, 88 by 88 results on 8 rows of 32 lanes are 33 sets of sums. If the last 24 columns are turned
//! sideways, to lie along the array's rows, there are 31.
//!
//! The *array* is the multipliers, in rows and *lanes* (columns). A *set of sums* is the results that it computes at
//! once. A *node* of the graph computes one matrix of results.

use crate::{
    compiler::{Lowering, Task},
    graph::{Axis, Node, Span},
};

/// Roughly the cycles that one more instruction may wait for results. A cut must save more than this.
const INSTRUCTION_CYCLES: u64 = 16;

pub fn without_padding(tasks: Vec<Task>, lowering: &Lowering) -> Vec<Task> {
    let cycles = |node: &Node| lowering.cycles(node);
    let parts = |task: Task| {
        let (_, nodes) = cheapest(task.node.clone(), lowering.chip.lanes, &cycles);
        nodes.into_iter().map(move |node| Task { node, ..task })
    };
    tasks.into_iter().flat_map(parts).collect()
}

/// The fewest cycles in which a node can run, and its parts for that. A cut leaves a body that fills the lanes, and an
/// edge that may be cut again along its other axis.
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
