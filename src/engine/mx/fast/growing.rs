//! The blocks of attention's keys and values while a text grows. Each new token adds one column to a product's `b`,
//! or one depth, so only the last tiles must be cut again. `tile.rs` says what tiles and panels are.

use std::ops::Range;

use super::tile::{ColumnTile, TILE_COLUMNS, tile_count};
use crate::{engine::fast::first_of, graph::Axis, numerics::mx::BLOCK_LENGTH};

pub struct GrowingCut {
    /// The loop that runs over the positions: the column for keys, and the depth for values.
    along: Axis,
    /// The columns and the depths of `b`, for the longest text that there is room for.
    most: [usize; 2],
    /// The tiles are right for this many positions.
    positions: usize,
    pub tiles: Vec<ColumnTile>,
}

impl GrowingCut {
    pub fn new(along: Axis, most: [usize; 2]) -> Self {
        Self { along, most, positions: 0, tiles: Vec::new() }
    }

    /// The tiles from the start of one panel to the start of the next.
    pub fn panel_tiles(&self) -> usize {
        self.most[1].div_ceil(BLOCK_LENGTH)
    }

    /// Notes that the values from position `first` on have changed.
    pub fn forget_from(&mut self, first: usize) {
        self.positions = self.positions.min(first);
    }

    /// Brings the tiles up to date. `cut` must cut the columns and depths that it is given, into the tiles from the
    /// first of them on.
    pub fn update(
        &mut self,
        mut loops: [Range<usize>; 2],
        cut: impl FnOnce([Range<usize>; 2], &mut [ColumnTile]),
    ) {
        let (side, tile_positions, tile_step) = match self.along {
            Axis::Column => (0, TILE_COLUMNS, self.panel_tiles()),
            _ => (1, BLOCK_LENGTH, 1),
        };
        let kept = self.positions / tile_positions;
        loops[side].start = kept * tile_positions;
        self.positions = loops[side].end;
        cut(
            loops,
            &mut first_of(&mut self.tiles, tile_count(self.most[0], self.most[1]))[kept * tile_step..],
        );
    }
}
