//! Where each tensor lies. A tensor is stored row after row, a BF16 in two bytes and any other value in four.
//!
//! What lasts beyond one example lies in the arena that all examples share. Inputs and temporaries lie in an example's
//! own arena, where temporaries that are never live together have the same bytes. That arena is laid out for a
//! *capacity*: a number of positions that no example so far has exceeded.

use std::ops::Range;

use super::{
    arena::{ALIGNMENT, LARGEST_ACCESS},
    plan::result_mask,
    simd::LANES,
};
use crate::{
    engine::pass::Strides,
    graph::{Graph, Node, Operand, Role, Tensor, TensorId},
    numerics::mx::Storage,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ElementWidth {
    /// An element of a block.
    Byte = 1,
    /// A BF16.
    Half = 2,
    /// An `f32`. Ids are held as floats too.
    Full = 4,
}

impl ElementWidth {
    #[inline(always)]
    pub fn bytes(self) -> usize {
        self as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TensorHome {
    Shared,
    Own,
    /// The frozen matrix with this index. Its offsets count its elements, row after row.
    Frozen(usize),
}

#[derive(Clone, Copy)]
pub struct TensorSite {
    pub home: TensorHome,
    pub width: ElementWidth,
    /// The offset of the first element, in bytes.
    pub start: usize,
    /// The elements from one row to the next.
    pub pitch: usize,
}

/// Where an operand's element lies for each index of a node's loops.
#[derive(Clone, Copy)]
pub struct OperandAddress {
    pub home: TensorHome,
    pub width: ElementWidth,
    start: usize,
    /// In bytes, for the row, the column and the depth.
    pub strides: [usize; 3],
}

impl OperandAddress {
    /// A moved operand's `start` may have wrapped below zero, and the strides then bring it back.
    #[inline(always)]
    pub fn offset(&self, point: [usize; 3]) -> usize {
        (0..3).fold(self.start, |offset, axis| {
            offset.wrapping_add(point[axis].wrapping_mul(self.strides[axis]))
        })
    }
}

impl TensorSite {
    /// The site of a tensor at the start of an arena, and its size in bytes.
    fn new(tensor: &Tensor, home: TensorHome, capacity: usize) -> (Self, usize) {
        let width = if tensor.storage() == Storage::Bf16 { ElementWidth::Half } else { ElementWidth::Full };
        // A vector that starts at any column stays inside its row.
        let pitch = (tensor.columns.indices(capacity).end + LANES - 1).next_multiple_of(LANES);
        let size = tensor.rows.indices(capacity).end * pitch * width.bytes();
        // A read that starts inside the tensor stays clear of the next one, which another thread may be writing.
        (Self { home, width, start: 0, pitch }, (size + LARGEST_ACCESS).next_multiple_of(ALIGNMENT))
    }

    #[inline(always)]
    pub fn offset(&self, row: usize, column: usize) -> usize {
        self.start + (row * self.pitch + column) * self.width.bytes()
    }

    pub fn address(&self, operand: Operand) -> OperandAddress {
        let Strides { row, column, depth, shift } = Strides::with_pitch(operand, self.pitch);
        let bytes = self.width.bytes();
        let start = self.start.wrapping_add_signed(shift * bytes as isize);
        OperandAddress {
            home: self.home,
            width: self.width,
            start,
            strides: [row, column, depth].map(|stride| stride * bytes),
        }
    }
}

/// The site of each tensor that all examples share, and the size of their arena.
pub fn shared_sites(graph: &Graph) -> (Vec<Option<TensorSite>>, usize) {
    let is_read_unwritten = are_read_unwritten(graph);
    let mut arena_size = 0;
    let mut frozen_count = 0;
    let site = |(tensor, is_read_unwritten): (&Tensor, bool)| match (tensor.role, tensor.storage()) {
        (Role::Input(_), _) => None,
        (Role::Temporary | Role::Scores, _) if !is_read_unwritten => None,
        (_, Storage::Blocks(_)) => {
            let home = TensorHome::Frozen(frozen_count);
            frozen_count += 1;
            Some(TensorSite { home, width: ElementWidth::Byte, start: 0, pitch: tensor.columns.end })
        }
        _ => {
            let (site, size) = TensorSite::new(tensor, TensorHome::Shared, graph.positions.end);
            arena_size += size;
            Some(TensorSite { start: arena_size - size, ..site })
        }
    };
    (graph.tensors.iter().zip(is_read_unwritten).map(site).collect(), arena_size)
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

/// The site of every tensor that `nodes` use, and the size of an example's own arena. The inputs and the tensors in
/// `lasting` share their bytes with no other.
pub fn all_sites(
    tensors: &[Tensor],
    shared: &[Option<TensorSite>],
    nodes: &[&Node],
    lasting: &[TensorId],
    capacity: usize,
) -> (Vec<Option<TensorSite>>, usize) {
    let mut sites = shared.to_vec();
    sites.resize(tensors.len(), None);
    let mut space = FreeSpace::default();
    let mut place = |id: TensorId, space: &mut FreeSpace| {
        sites[id.0].is_none().then(|| {
            let (site, size) = TensorSite::new(&tensors[id.0], TensorHome::Own, capacity);
            let bytes = space.take(size);
            sites[id.0] = Some(TensorSite { start: bytes.start, ..site });
            bytes
        })
    };
    let inputs = (0..tensors.len()).map(TensorId).filter(|id| matches!(tensors[id.0].role, Role::Input(_)));
    for id in inputs.chain(lasting.iter().copied()) {
        place(id, &mut space);
    }

    let mut last_uses = vec![0; tensors.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.tensors().for_each(|id| last_uses[id.0] = index);
    }
    let mut borrowed = vec![None; tensors.len()];
    for (index, node) in nodes.iter().enumerate() {
        if let Some(bytes) = place(node.out, &mut space) {
            borrowed[node.out.0] = Some(bytes);
        }
        let ended = node.tensors().filter(|id| last_uses[id.0] == index);
        ended.filter_map(|id| borrowed[id.0].take()).for_each(|bytes| space.give_back(bytes));
    }
    (sites, space.end)
}

/// The bytes of an arena that no live tensor has.
#[derive(Default)]
struct FreeSpace {
    /// In ascending order, and never adjacent.
    gaps: Vec<Range<usize>>,
    end: usize,
}

impl FreeSpace {
    /// Takes the smallest gap that is large enough, or else makes the arena longer.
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

    fn give_back(&mut self, mut bytes: Range<usize>) {
        let mut index = self.gaps.partition_point(|gap| gap.start < bytes.start);
        if self.gaps.get(index).is_some_and(|next| next.start == bytes.end) {
            bytes.end = self.gaps.remove(index).end;
        }
        if index > 0 && self.gaps[index - 1].end == bytes.start {
            index -= 1;
            bytes.start = self.gaps.remove(index).start;
        }
        self.gaps.insert(index, bytes);
    }
}
