//! A running node, and how its kernels read their operands. `layout.rs` says what lanes, lines and panels are.
//!
//! A kernel works on a *tile*: one panel at eight neighbouring iterations of its inner loop, which runs over the lines
//! or over the depth. A tile's vectors stay in registers. A node of one line has tiles of one vector.

use std::{cell::Cell, ops::Range};

use super::{
    bounds::Shifts,
    memory::MemoryView,
    plan::{NodeLoop, NodePlan, OperandAccess, OperandPlan},
};
use crate::{
    engine::fast::{
        instructions::{InstructionSet, MOST_LANES, OCTET, Register, Simd8},
        processor::{kernel, out_of_line},
        vector::SimdVector,
    },
    numerics::Tables,
};

/// The iterations of a whole tile.
pub const TILE: usize = OCTET;

/// Runs `$body` for each `$index` below `$count`, which is at most [`TILE`], in a kernel for the instruction set `S`.
/// Where the compiler leaves a loop, the arrays that it indexes cannot stay in registers, so this repeats the body.
/// Portable kernels keep the loop, since their long bodies would be slow to compile.
macro_rules! unrolled {
    ($count:expr, |$index:ident| $body:expr) => {
        unrolled!($count, $index, $body, 0 1 2 3 4 5 6 7)
    };
    ($count:expr, $index:ident, $body:expr, $($number:literal)*) => {
        if const { S::IS_PORTABLE } {
            #[allow(clippy::needless_range_loop, reason = "the body is the same as where it is repeated")]
            for $index in 0..$count {
                $body;
            }
        } else {$(
            if const { $number < $count } {
                let $index: usize = $number % $count;
                $body;
            }
        )*}
    };
}
pub(super) use unrolled;

/// Runs `$body` for each of the `N` vectors of some [`TileValues`]. Where they are all the same, so is what `$body`
/// derives from them, which the compiler then computes once.
macro_rules! for_each_vector {
    ($simd:expr, $values:expr, |$index:ident, $vector:ident| $body:expr) => {
        match $values {
            TileValues::Each(cells) => unrolled!(N, |$index| {
                let $vector = SimdVector::new($simd, cells[$index].get());
                $body
            }),
            TileValues::Same(cell) => {
                let $vector = SimdVector::new($simd, cell.get());
                unrolled!(N, |$index| $body)
            }
        }
    };
}
pub(super) use for_each_vector;

/// One run of a node on one example. All threads that work on the node share it.
pub struct NodeRun<'a, S: InstructionSet> {
    pub simd: S,
    pub memory: MemoryView<'a, S>,
    pub tables: &'a Tables,
    /// The key of the example's rounding noise, in both halves.
    pub keys: u32,
    pub plan: &'a NodePlan,
    pub shifts: &'a Shifts,
    /// The node's loops for this example, before any causal mask.
    pub lanes: Range<usize>,
    pub lines: Range<usize>,
    pub depths: Range<usize>,
}

impl<S: InstructionSet> NodeRun<'_, S> {
    /// The panels that the node writes.
    #[inline(always)]
    pub fn panels(&self) -> Range<usize> {
        self.lanes.start / S::LANES..self.lanes.end.wrapping_add(S::LANES - 1) / S::LANES
    }

    /// The lines that any lane of `panel` writes.
    #[inline(always)]
    pub fn lines_of(&self, panel: usize) -> Range<usize> {
        self.unmasked(NodeLoop::Line, &self.lines, panel)
    }

    /// The depths that any lane of `panel` sums over.
    #[inline(always)]
    pub fn depths_of(&self, panel: usize) -> Range<usize> {
        match self.plan.key_loop {
            NodeLoop::Lane => lanes_of::<S>(panel).start..self.depths.end,
            _ => self.unmasked(NodeLoop::Depth, &self.depths, panel),
        }
    }

    #[inline(always)]
    fn unmasked(&self, which: NodeLoop, all: &Range<usize>, panel: usize) -> Range<usize> {
        all.start..if self.plan.key_loop == which { all.end.min(lanes_of::<S>(panel).end) } else { all.end }
    }

    /// Where each lane of `panel` leaves the loop `which`, if the last of them does at `end`.
    #[inline(always)]
    pub fn lane_ends(&self, which: NodeLoop, end: usize, panel: usize) -> LaneEnds<S> {
        let first = lanes_of::<S>(panel).start;
        let each = self.simd.vector(end as u32);
        if self.plan.key_loop == which {
            return LaneEnds { each: each.min(SimdVector::counting_from(self.simd, first) + 1), first };
        }
        LaneEnds { each, first: end }
    }
}

#[inline(always)]
pub fn lanes_of<S: InstructionSet>(panel: usize) -> Range<usize> {
    panel.wrapping_mul(S::LANES)..panel.wrapping_add(1).wrapping_mul(S::LANES)
}

/// The end of a loop in each lane of a panel. The causal mask ends a loop after the lane's own position.
#[derive(Clone, Copy)]
pub struct LaneEnds<S: InstructionSet> {
    each: SimdVector<S>,
    /// No lane ends before this.
    first: usize,
}

impl<S: InstructionSet> LaneEnds<S> {
    /// For a tile of `count` iterations from `start` on: how many each lane has left, unless every lane has them all.
    #[inline(always)]
    pub fn within(self, start: usize, count: usize) -> Option<SimdVector<S>> {
        if start.wrapping_add(count) > self.first { Some(self.each - start as u32) } else { None }
    }
}

/// An operand's values in a tile of `N` vectors.
#[derive(Clone, Copy)]
pub enum TileValues<'a, S: InstructionSet, const N: usize> {
    Each(&'a [Cell<Register<S>>; N]),
    Same(&'a Cell<Register<S>>),
}

/// `N` neighbouring cells.
#[inline(always)]
pub fn cells_from<T, const N: usize>(cells: &[T], first: usize) -> &[T; N] {
    cells[first..].first_chunk().expect("a tensor is followed by padding")
}

/// Holds a tile of an operand that is not stored in the tile's order.
pub type TileBuffer<S> = [Cell<Register<S>>; TILE];

/// The bytes of four such buffers at the widest vectors: for `a`, for `b`, for the addend and for the noise.
#[derive(Default)]
#[repr(align(64))]
pub struct OperandBuffers([[[u32; MOST_LANES]; TILE]; 4]);

impl OperandBuffers {
    #[inline(always)]
    pub fn cells<S: InstructionSet>(&mut self) -> &[TileBuffer<S>; 4] {
        let cells = Cell::from_mut(bytemuck::cast_slice_mut(&mut self.0)).as_slice_of_cells();
        cells_from(cells.as_chunks().0, 0)
    }
}

/// A tile's place in the loops of its node.
#[derive(Clone)]
pub struct TilePosition {
    pub panel: usize,
    pub inner: NodeLoop,
    /// At most [`TILE`] iterations of the inner loop.
    pub iterations: Range<usize>,
    /// If the inner loop is the depth, the line of the result.
    pub line: usize,
}

impl<'a, S: InstructionSet> NodeRun<'a, S> {
    #[inline(always)]
    pub fn read<'b, const N: usize>(
        &'b self,
        operand: &OperandPlan,
        tile: &TilePosition,
        buffer: &'b TileBuffer<S>,
    ) -> TileValues<'b, S, N> {
        let Self { simd, memory, .. } = self;
        let place = &operand.place;
        if operand.access == OperandAccess::Repeated {
            TileValues::Same(&memory.vectors[place.vector(tile.panel, 0)])
        } else if operand.access == OperandAccess::Scalar {
            buffer[0]
                .set(simd.vector(memory.elements[place.first_vector.wrapping_mul(S::LANES)].get()).register);
            TileValues::Same(&buffer[0])
        } else {
            TileValues::Each(self.read_each(operand, tile, buffer))
        }
    }

    /// [`Self::read`], with a vector for each iteration even if they are all the same.
    #[inline(always)]
    pub fn read_each<'b, const N: usize>(
        &'b self,
        operand: &OperandPlan,
        tile: &TilePosition,
        buffer: &'b TileBuffer<S>,
    ) -> &'b [Cell<Register<S>>; N] {
        if operand.access == OperandAccess::InOrder {
            return cells_from(self.memory.vectors, operand.place.vector(tile.panel, tile.iterations.start));
        }
        let tile = tile.clone();
        out_of_line(move || kernel!(self.simd, self.rearrange(operand, &tile, buffer)));
        cells_from(buffer, 0)
    }

    /// Copies a tile of `operand` to `buffer`.
    #[inline(always)]
    fn rearrange(&self, operand: &OperandPlan, tile: &TilePosition, buffer: &TileBuffer<S>) {
        let Self { simd, memory, .. } = self;
        let place = &operand.place;
        let first = tile.iterations.start;
        match operand.access {
            OperandAccess::Row => {
                let row = cells_from::<_, TILE>(memory.elements, place.element(S::LANES, first, 0));
                unrolled!(TILE, |index| buffer[index].set(simd.vector(row[index].get()).register));
            }
            OperandAccess::Transposed => {
                let mut vectors = [simd.vector(0); TILE];
                for octet in 0..S::LANES / OCTET {
                    let line = lanes_of::<S>(tile.panel).start + octet * OCTET;
                    let rows = read_octets::<S, _>(memory.octets, place.element(S::LANES, first, line));
                    let columns = simd.eight().transpose(rows);
                    unrolled!(TILE, |index| vectors[index].set_octet(octet, columns[index]));
                }
                // A tile of one vector may start inside an octet.
                unrolled!(TILE, |index| buffer[index.wrapping_sub(first) % TILE]
                    .set(vectors[index].register));
            }
            OperandAccess::Repeated | OperandAccess::OnLine => {
                let line = if operand.access == OperandAccess::OnLine { tile.line } else { 0 };
                let register = memory.vectors[place.vector(tile.panel, line)].get();
                unrolled!(TILE, |index| buffer[index].set(register));
            }
            OperandAccess::Scalar => {
                let register = simd.vector(memory.get(place, 0, 0)).register;
                unrolled!(TILE, |index| buffer[index].set(register));
            }
            _ => {
                let mut point = [0, tile.line, 0, 0];
                for iteration in tile.iterations.clone() {
                    point[tile.inner as usize] = iteration;
                    let units = memory.get(place, point[operand.lane as usize], point[operand.line as usize]);
                    buffer[iteration - first].set(simd.vector(units).register);
                }
            }
        }
    }
}

/// The octet of lanes that holds element number `element` of the memory, and the same lanes of the next seven lines.
#[inline(always)]
pub fn read_octets<S: InstructionSet, Octet: Copy>(octets: &[Cell<Octet>], element: usize) -> [Octet; OCTET] {
    let step = S::LANES / OCTET;
    let lines = &octets[element / OCTET..][..(OCTET - 1) * step + 1];
    let mut rows = [lines[0].get(); OCTET];
    unrolled!(OCTET, |line| rows[line] = lines[line * step].get());
    rows
}
