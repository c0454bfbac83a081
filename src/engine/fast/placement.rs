//! Which tensors all examples share, and where the others lie in the memory that each example has to itself.

use std::ops::Range;

use crate::{
    engine::pass::result_mask,
    graph::{Addend, Axis, Graph, Node, Operand, Role, Tensor, TensorId},
};

/// For each tensor, whether it lasts beyond one example.
pub fn are_shared(graph: &Graph) -> Vec<bool> {
    let is_shared = |(tensor, is_read_unwritten): (&Tensor, bool)| match tensor.role {
        Role::Input(_) => false,
        Role::Temporary | Role::Scores => is_read_unwritten,
        _ => true,
    };
    graph.tensors.iter().zip(are_read_unwritten(graph)).map(is_shared).collect()
}

/// For each tensor, whether a node may read an element that its own section of the step has not yet written. Such a
/// temporary must keep its zeros or its earlier values, and so needs bytes of its own. No op makes one.
fn are_read_unwritten(graph: &Graph) -> Vec<bool> {
    let mut are_read_unwritten = vec![false; graph.tensors.len()];
    let sections: [[&[Node]; 2]; 3] =
        [[&graph.prologue, &[]], [&graph.forward, &graph.backward], [&graph.epilogue, &[]]];
    for section in sections {
        // How many of each tensor's first columns have been written, in all of its rows.
        let mut written = vec![0; graph.tensors.len()];
        for node in section.into_iter().flatten() {
            for Operand { tensor, column, shift, .. } in node.operands() {
                let end = column.map_or(1, |axis| node.span(axis).end).wrapping_add_signed(shift);
                are_read_unwritten[tensor.0] |= end > written[tensor.0];
            }
            let out = &graph[node.out];
            let fills_its_columns = node.rows == out.rows
                && node.columns.per_token == out.columns.per_token
                && result_mask(node).is_none_or(|mask| out.causal == Some(mask));
            if fills_its_columns && node.columns.start <= written[node.out.0] {
                written[node.out.0] = written[node.out.0].max(node.columns.end);
            }
        }
    }
    are_read_unwritten
}

/// Whether every node of an example that writes a shared tensor only adds to it, and no other node reads it. The
/// examples of a batch can then run at once, and their sums be added later.
pub fn can_split(graph: &Graph, is_shared: &[bool]) -> bool {
    let nodes = || graph.forward.iter().chain(&graph.backward);
    let mut is_total = vec![false; graph.tensors.len()];
    nodes().for_each(|node| is_total[node.out.0] = is_shared[node.out.0]);
    nodes().all(|node| {
        let totals_read = node.operands().filter(|operand| is_total[operand.tensor.0]).count();
        let adds_to_itself = node.addend == Some(Addend::Add(node.out.each()));
        if is_total[node.out.0] { adds_to_itself && totals_read == 1 } else { totals_read == 0 }
    })
}

/// The tensors that must outlast their last reader in an example.
pub fn lasting_tensors(graph: &Graph) -> Vec<TensorId> {
    let is_temporary = |id: &TensorId| matches!(graph[*id].role, Role::Temporary | Role::Scores);
    let mut lasting = Vec::from_iter(graph.ids().filter(|id| !is_temporary(id)));
    lasting.extend(graph.outputs.values().chain([&graph.loss]));
    // Where a token reads the rows of other tokens, as of attention's keys, a pass over a longer text reads them again.
    let operands = graph.forward.iter().filter(|node| node.rows.per_token).flat_map(Node::operands);
    let of_others =
        operands.filter(|operand| graph[operand.tensor].rows.per_token && operand.row != Some(Axis::Row));
    lasting.extend(of_others.map(|operand| operand.tensor));
    lasting
}

/// Gives an offset to each tensor in `lasting` and each that `nodes` write, and the size of the memory that holds them.
/// The tensors in `lasting` share their place with no other. The rest do if they are never live together.
///
/// `sizes` has an entry for each tensor, which is `None` for one that has its place elsewhere.
pub fn own_offsets(
    sizes: &[Option<usize>],
    lasting: &[TensorId],
    nodes: &[&Node],
) -> (Vec<Option<usize>>, usize) {
    let mut offsets = vec![None; sizes.len()];
    let mut space = FreeSpace::default();
    let mut place = |id: TensorId, space: &mut FreeSpace| {
        let taken = space.take(sizes[id.0].filter(|_| offsets[id.0].is_none())?);
        offsets[id.0] = Some(taken.start);
        Some(taken)
    };
    for &id in lasting {
        place(id, &mut space);
    }

    let mut last_uses = vec![0; sizes.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.tensors().for_each(|id| last_uses[id.0] = index);
    }
    let mut borrowed = vec![None; sizes.len()];
    for (index, node) in nodes.iter().enumerate() {
        if let Some(taken) = place(node.out, &mut space) {
            borrowed[node.out.0] = Some(taken);
        }
        let ended = node.tensors().filter(|id| last_uses[id.0] == index);
        ended.filter_map(|id| borrowed[id.0].take()).for_each(|taken| space.give_back(taken));
    }
    (offsets, space.end)
}

/// The parts of a memory that no live tensor has.
#[derive(Default)]
struct FreeSpace {
    /// In ascending order, and never adjacent.
    gaps: Vec<Range<usize>>,
    end: usize,
}

impl FreeSpace {
    /// Takes the smallest gap that is large enough, or else makes the memory longer.
    fn take(&mut self, size: usize) -> Range<usize> {
        let fitting = self.gaps.iter_mut().filter(|gap| gap.len() >= size).min_by_key(|gap| gap.len());
        let start = if let Some(gap) = fitting {
            gap.start += size;
            gap.start - size
        } else {
            let start = self.gaps.pop_if(|gap| gap.end == self.end).map_or(self.end, |gap| gap.start);
            self.end = start + size;
            start
        };
        self.gaps.retain(|gap| !gap.is_empty());
        start..start + size
    }

    fn give_back(&mut self, mut freed: Range<usize>) {
        let mut index = self.gaps.partition_point(|gap| gap.start < freed.start);
        if self.gaps.get(index).is_some_and(|next| next.start == freed.end) {
            freed.end = self.gaps.remove(index).end;
        }
        if index > 0 && self.gaps[index - 1].end == freed.start {
            index -= 1;
            freed.start = self.gaps.remove(index).start;
        }
        self.gaps.insert(index, freed);
    }
}
