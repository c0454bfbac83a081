//! A running node and its tiles. A *tile* is a range of lines of one panel of the result. This file also reads a
//! tile's operands in the order that the tile needs them.
//!
//! A node computes a matrix, and each result is a sum over a loop called the *depth*. A tensor is stored in vectors
//! of eight integers: one coordinate runs across the *lanes* of the vectors, and the other counts *lines*. A
//! *panel* is all the lines of eight lanes.

use std::ops::Range;

use super::{
    bounds::Shifts,
    finish::{ResultStats, SummedTile, finish},
    lanes::{Accumulator, LANES, Lanes, Vector, kernel},
    memory::Scratch,
    place::TensorPlace,
    plan::{NodeLoop, NodePlan, OperandPlan},
    replicas::Kernels,
};
use crate::numerics::Tables;

/// One run of a node on one example. All threads that work on the node share it.
pub struct NodeRun<'a> {
    pub plan: &'a NodePlan,
    pub vectors: &'a [Vector],
    pub tables: &'a Tables,
    pub shifts: &'a Shifts,
    pub kernels: &'a Kernels,
    /// The example's number of tokens.
    pub length: usize,
    /// The key of the example's rounding noise.
    pub key: u16,
    pub panels: Range<usize>,
    /// The number of lanes that hold results, over all panels.
    pub lane_count: usize,
    /// A bound on the magnitude of every sum.
    pub bound: i64,
}

impl<'a> NodeRun<'a> {
    #[inline(always)]
    pub fn tile(
        &'a self,
        index: usize,
        lines: Range<usize>,
        scratch: &'a Scratch,
        sums: &'a [Vector],
    ) -> PanelTile<'a> {
        PanelTile { work: self, scratch, sums, index, lines }
    }
}

/// The `lines` of panel number `index`, with the buffer for their sums.
pub struct PanelTile<'a> {
    work: &'a NodeRun<'a>,
    pub scratch: &'a Scratch,
    pub sums: &'a [Vector],
    pub index: usize,
    pub lines: Range<usize>,
}

impl<'a> std::ops::Deref for PanelTile<'a> {
    type Target = NodeRun<'a>;

    #[inline(always)]
    fn deref(&self) -> &NodeRun<'a> {
        self.work
    }
}

/// An operand's values over the iterations of a loop.
#[derive(Clone, Copy)]
pub enum OperandValues<'a, V> {
    /// Exactly one vector for each iteration.
    Each(&'a [Vector]),
    /// The same vector in every iteration.
    Same(V),
}

impl<'a, V: Lanes> OperandValues<'a, V> {
    /// One vector for each of `iterations`. A vector that is the same in every iteration is repeated in `buffer`.
    #[inline(always)]
    pub fn to_slice(self, iterations: usize, buffer: &'a [Vector]) -> &'a [Vector] {
        match self {
            Self::Each(vectors) => &vectors[..iterations],
            Self::Same(values) => {
                for vector in &buffer[..iterations] {
                    values.write(vector);
                }
                &buffer[..iterations]
            }
        }
    }
}

impl<'a> PanelTile<'a> {
    #[inline(always)]
    pub fn first_lane(&self) -> usize {
        self.index * LANES
    }

    #[inline(always)]
    pub fn depths(&self) -> Range<usize> {
        self.plan.depths_of(self.index, self.length)
    }

    /// Rounds and stores the tile's results. Its sums must be complete.
    #[inline(always)]
    pub fn finish<V: Lanes, T: Accumulator<V>>(&self) -> ResultStats {
        kernel!(V, finish::<V, T>(self.summed::<V>()))
    }

    #[inline(always)]
    fn summed<V: Lanes>(&self) -> SummedTile<'a> {
        let buffer = &self.scratch.operands[1];
        let count = self.lines.len();
        SummedTile {
            work: self.work,
            first_lane: self.first_lane(),
            first_line: self.lines.start,
            results: &self.vectors[self.plan.out.address(self.index, self.lines.start)..][..count],
            sums: self.sums,
            addends: match &self.plan.addend {
                Some(addend) => self.along_lines::<V>(addend, buffer).to_slice(count, buffer),
                None => buffer,
            },
            offsets: &self.scratch.offsets,
        }
    }

    /// Reads `source` along the tile's lines. It is copied to `buffer` if it is not stored in that order.
    #[inline(always)]
    pub fn along_lines<V: Lanes>(&self, source: &OperandPlan, buffer: &'a [Vector]) -> OperandValues<'a, V> {
        self.along(source, NodeLoop::Line, self.lines.clone(), 0, buffer)
    }

    /// Reads `source` along the depth, for one line of the tile.
    #[inline(always)]
    pub fn along_depth<V: Lanes>(
        &self,
        source: &OperandPlan,
        line: usize,
        buffer: &'a [Vector],
    ) -> OperandValues<'a, V> {
        self.along(source, NodeLoop::Depth, self.depths(), line, buffer)
    }

    /// Reads `source` over the `iterations` of the loop `inner`. If that loop is the depth, `line` is the line of the
    /// tile.
    #[inline(always)]
    fn along<V: Lanes>(
        &self,
        source: &OperandPlan,
        inner: NodeLoop,
        iterations: Range<usize>,
        line: usize,
        buffer: &'a [Vector],
    ) -> OperandValues<'a, V> {
        let place = source.place;
        let vectors = self.vectors;
        // The operand is stored as it is needed.
        if source.lane == NodeLoop::Lane && source.line == inner {
            return OperandValues::Each(
                &vectors[place.address(self.index, iterations.start)..][..iterations.len()],
            );
        }
        let coordinate = |follows, iteration| match follows {
            _ if follows == inner => iteration,
            NodeLoop::Line => line,
            _ => 0,
        };
        // The operand follows the lanes, and not the inner loop.
        if source.lane == NodeLoop::Lane {
            return OperandValues::Same(V::read(
                &vectors[place.address(self.index, coordinate(source.line, 0))],
            ));
        }
        // The operand is stored transposed.
        if source.line == NodeLoop::Lane {
            debug_assert_eq!(source.lane, inner);
            let first = self.first_lane();
            let panels = iterations.start / LANES..iterations.end.div_ceil(LANES);
            kernel!(V, {
                for (panel, buffer) in panels.clone().zip(&buffer.as_chunks::<LANES>().0[panels]) {
                    let transposed = V::transpose(read_eight(&vectors[place.address(panel, first)..]));
                    for line in 0..LANES {
                        transposed[line].write(&buffer[line]);
                    }
                }
            });
            return OperandValues::Each(&buffer[iterations]);
        }
        // In the remaining cases the operand does not follow the tile's lanes, so one element goes to all of them.
        if source.lane == inner {
            return spread::<V>(vectors, &place, coordinate(source.line, 0), iterations, buffer);
        }
        let lane = coordinate(source.lane, 0);
        if source.line != inner {
            return OperandValues::Same(V::splat(
                place.cell(vectors, lane, coordinate(source.line, 0)).get(),
            ));
        }
        let lines = &vectors[place.address(lane / LANES, iterations.start)..][..iterations.len()];
        for (line, vector) in lines.iter().zip(buffer) {
            V::splat(line.0[lane % LANES].get()).write(vector);
        }
        OperandValues::Each(&buffer[..iterations.len()])
    }
}

/// Gives one vector for each of the `lanes` of one line of a tensor, with that lane's element copied to all lanes.
#[inline(always)]
pub fn spread<'a, V: Lanes>(
    vectors: &[Vector],
    place: &TensorPlace,
    line: usize,
    lanes: Range<usize>,
    buffer: &'a [Vector],
) -> OperandValues<'a, V> {
    let panels = lanes.start / LANES..lanes.end.div_ceil(LANES);
    for (panel, buffer) in panels.clone().zip(&buffer.as_chunks::<LANES>().0[panels]) {
        for (cell, vector) in vectors[place.address(panel, line)].0.iter().zip(buffer) {
            V::splat(cell.get()).write(vector);
        }
    }
    OperandValues::Each(&buffer[lanes])
}

#[inline(always)]
pub fn read_eight<V: Lanes>(vectors: &[Vector]) -> [V; LANES] {
    let mut values = [V::splat(0); LANES];
    for (values, vector) in values.iter_mut().zip(&vectors[..LANES]) {
        *values = V::read(vector);
    }
    values
}
