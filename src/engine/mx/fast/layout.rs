//! Where each tensor lies. A tensor is stored row after row, a BF16 in two bytes and any other value in four.
//!
//! What lasts beyond one example lies in the arena that all examples share. Inputs and temporaries lie in an example's
//! own arena, where temporaries that are never live together have the same bytes. That arena is laid out for a
//! *capacity*: a number of positions that no example so far has exceeded.

use super::simd::{BF16_SHIFT, LANES};
use crate::{
    engine::{
        fast::{
            arena::{ALIGNMENT, ArenaView, LARGEST_ACCESS},
            placement::{are_shared, own_offsets},
        },
        pass::Strides,
    },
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

    /// The value of the element at `offset`, which is not in a block.
    #[inline(always)]
    pub fn read(self, arena: ArenaView, offset: usize) -> f32 {
        match self {
            Self::Half => f32::from_bits(u32::from(arena.read::<u16>(offset)) << BF16_SHIFT),
            _ => arena.read(offset),
        }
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
    let mut arena_size = 0;
    let mut frozen_count = 0;
    let site = |(tensor, is_shared): (&Tensor, bool)| match tensor.storage() {
        _ if !is_shared => None,
        Storage::Blocks(_) => {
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
    (graph.tensors.iter().zip(are_shared(graph)).map(site).collect(), arena_size)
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
    let unplaced = |(index, tensor)| match shared.get(index) {
        Some(Some(_)) => None,
        _ => Some(TensorSite::new(tensor, TensorHome::Own, capacity)),
    };
    let own = Vec::from_iter(tensors.iter().enumerate().map(unplaced));
    let sizes = Vec::from_iter(own.iter().map(|own| own.map(|(_, size)| size)));
    let inputs = (0..tensors.len()).map(TensorId).filter(|id| matches!(tensors[id.0].role, Role::Input(_)));
    let (offsets, size) = own_offsets(&sizes, &Vec::from_iter(inputs.chain(lasting.iter().copied())), nodes);
    let site = |index: usize| match own[index] {
        Some((site, _)) => offsets[index].map(|start| TensorSite { start, ..site }),
        None => shared[index],
    };
    ((0..tensors.len()).map(site).collect(), size)
}
