//! The instruction of the matrix unit.

use super::{DenseCore, Extent, Window};
use crate::{graph::Cutting, numerics::mx::Dither};

/// Cuts two BF16 matrices into blocks along the depth, and adds each pair's product to its result's accumulator, in
/// the order of the depth. `graph/node.rs` defines that arithmetic. A [`Vector`](super::Vector) reads the sums.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Multiply {
    /// It has a line of blocks for each row of results.
    pub a: Factor,
    /// It has a line of blocks for each column of results.
    pub b: Factor,
    /// At most [`DenseCore::most_rows`].
    pub rows: Extent,
    pub columns: Extent,
    pub depth: Extent,
    pub mask: DepthMask,
    /// Which set of accumulators holds the sums. The vector unit must not read that set meanwhile.
    pub set: usize,
    /// Whether the sums go on from what the accumulators hold. Otherwise they start from zero. The product that
    /// they go on from must have had the same count of rows.
    pub accumulates: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factor {
    pub window: Window,
    /// Whether the depth runs down the window's rows. Otherwise it runs along its columns.
    pub is_transposed: bool,
    pub cutting: Cutting,
    /// The phase of the window's first element, to which the example's key is added.
    pub dither: Dither,
}

/// The elements of `a` that count, by the indices of their depth and their row. The others are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DepthMask {
    None,
    UpToRow,
    FromRow,
}

impl DepthMask {
    pub fn keeps(self, row: usize, depth: usize) -> bool {
        match self {
            Self::None => true,
            Self::UpToRow => depth <= row,
            Self::FromRow => depth >= row,
        }
    }
}

impl DenseCore {
    /// The cell and the accumulator of a result, by its row and column within an instruction whose extent has `rows`.
    pub fn accumulator(&self, rows: usize, row: usize, column: usize) -> (usize, usize) {
        (column % self.cells, column / self.cells * rows + row)
    }
}
