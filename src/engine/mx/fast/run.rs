//! A *run* is the unit of a vector kernel's work: a row of vectors through a node's three loops. A kernel looks at
//! the node once for each run, and its inner loops then only compute.
//!
//! A *point* is an index for each loop, in the order row, column, depth.

use std::ops::Range;

use super::simd::{Bits8, LANE_NUMBERS, LANES, Simd8, SimdVector};
use crate::graph::{Axis, Causal};

/// The most vectors in a run that is read or written. A few such runs fit the first cache together.
pub const RUN_LENGTH: usize = 64;
pub type RunBuffer = [Bits8; RUN_LENGTH];

#[derive(Clone, Copy)]
pub struct VectorRun {
    /// The point of the first lane of the first vector.
    pub first: [usize; 3],
    /// The loop that runs across a vector's lanes, and how many of them are in use. The rest hold any bits.
    pub across: Axis,
    pub lanes: usize,
    /// The loop that runs from vector to vector, and the number of vectors. If it is `across` too, each vector
    /// continues the one before, and the run must have no mask.
    pub along: Axis,
    pub count: usize,
}

impl VectorRun {
    /// The lanes have the indices `lanes` of the loop `across`, and the vectors the indices `vectors` of the loop
    /// `along`. The third loop's index is zero.
    #[inline(always)]
    pub fn new(across: Axis, lanes: Range<usize>, along: Axis, vectors: Range<usize>) -> Self {
        let mut first = [0; 3];
        first[across as usize] = lanes.start;
        first[along as usize] = vectors.start;
        Self { first, across, lanes: lanes.len(), along, count: vectors.len() }
    }

    /// How far the loop `along` moves from one vector to the next.
    #[inline(always)]
    pub fn step(&self) -> usize {
        if self.along == self.across { LANES } else { 1 }
    }

    /// The index of one loop at the first lane of a vector.
    #[inline(always)]
    fn index(&self, axis: Axis, vector: usize) -> usize {
        self.first[axis as usize] + if axis == self.along { vector * self.step() } else { 0 }
    }

    /// The run of some of these vectors.
    #[inline(always)]
    pub fn part(&self, vectors: Range<usize>) -> Self {
        let start = vectors.start;
        let first =
            [self.index(Axis::Row, start), self.index(Axis::Column, start), self.index(Axis::Depth, start)];
        Self { first, count: vectors.len(), ..*self }
    }

    /// The index of one loop in each lane of a vector.
    #[inline(always)]
    pub fn indices<S: Simd8>(&self, simd: S, axis: Axis, vector: usize) -> SimdVector<S> {
        let first = simd.vector(self.index(axis, vector) as u32);
        if axis == self.across { first + LANE_NUMBERS } else { first }
    }

    /// The lanes of a vector that are in use, and that `causal` does not hide.
    #[inline(always)]
    pub fn visible_lanes<S: Simd8>(&self, simd: S, causal: Option<Causal>, vector: usize) -> SimdVector<S> {
        let in_use = simd.vector(self.lanes as u32).exceeds(LANE_NUMBERS);
        let Some(Causal { key, query }) = causal else { return in_use };
        in_use & !self.indices(simd, key, vector).exceeds(self.indices(simd, query, vector))
    }

    /// The vectors of which `causal` leaves at least one lane.
    #[inline(always)]
    pub fn partly_visible(&self, causal: Option<Causal>) -> Range<usize> {
        let Some(causal) = causal else { return 0..self.count };
        self.visible_in_lane(causal, if self.across == causal.query { self.lanes - 1 } else { 0 })
    }

    /// The vectors of which `causal` leaves all lanes that are in use.
    #[inline(always)]
    pub fn wholly_visible(&self, causal: Option<Causal>) -> Range<usize> {
        let Some(causal) = causal else { return 0..self.count };
        self.visible_in_lane(causal, if self.across == causal.key { self.lanes - 1 } else { 0 })
    }

    #[inline(always)]
    fn visible_in_lane(&self, Causal { key, query }: Causal, lane: usize) -> Range<usize> {
        let first_key = self.first[key as usize] + if key == self.across { lane } else { 0 };
        let first_query = self.first[query as usize] + if query == self.across { lane } else { 0 };
        if self.along == query {
            first_key.saturating_sub(first_query).min(self.count)..self.count
        } else if self.along == key {
            0..(first_query + 1).saturating_sub(first_key).min(self.count)
        } else {
            0..if first_key <= first_query { self.count } else { 0 }
        }
    }
}
