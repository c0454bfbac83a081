//! Cuts tensors into tiles. An axis is cut by its length alone, so the tensors of one node are cut alike.

use std::{collections::HashMap, ops::Range};

use anyhow::Result;

use crate::{
    error::refuse,
    graph::{Graph, Span, Tensor, TensorId},
    isa::dense::DenseCore,
    machine::dense::Tile,
    numerics::mx::{BLOCK_LENGTH, Storage},
};

/// A tile of weights takes at most this part of the scratchpad: one in use and two on their way then leave room for
/// all the activations that they multiply.
const LARGEST_TILE_DIVISOR: usize = 8;
/// Wider tiles would save the matrix unit nothing more.
const MOST_FEATURES: usize = 512;
/// The most tiles that one instruction uses.
const TILES_AT_ONCE: usize = 4;

pub struct Grid {
    /// The most positions in a tile, which is also the most rows of a matrix product's results.
    pub positions: usize,
    /// The most of any other axis in a tile.
    features: usize,
    /// The most rows in a tile of 32-bit values.
    wide_rows: usize,
    pub tiles: Vec<Tile>,
    cuts: HashMap<TensorId, Cuts>,
}

/// Where a tensor's tiles start, and where the last ends.
pub struct Cuts {
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
    first_tile: usize,
}

impl Grid {
    /// Chooses the largest tiles that suit the accumulators and the scratchpad.
    pub fn new(core: &DenseCore) -> Result<Self> {
        let lines = |rows: usize, halfwords: usize| rows * halfwords.div_ceil(core.banks());
        let fewest_lines = TILES_AT_ONCE * lines(BLOCK_LENGTH, BLOCK_LENGTH);
        if core.lines < fewest_lines {
            refuse!("hardware.scratchpad_bytes must be at least {}", 2 * core.banks() * fewest_lines);
        }
        let most_lines = core.lines / LARGEST_TILE_DIVISOR;
        let mut positions = core.most_rows();
        while positions > BLOCK_LENGTH && lines(positions, positions) > most_lines {
            positions /= 2;
        }
        let accumulated_columns = core.cells * (DenseCore::ACCUMULATORS / positions);
        let mut features = accumulated_columns.min(MOST_FEATURES) / BLOCK_LENGTH * BLOCK_LENGTH;
        while features > BLOCK_LENGTH && lines(features, features) > most_lines {
            features -= BLOCK_LENGTH;
        }
        let has_room_for_wide = lines(positions, 2 * features) <= most_lines;
        let wide_rows = if has_room_for_wide { positions } else { positions / 2 };
        Ok(Self { positions, features, wide_rows, tiles: Vec::new(), cuts: HashMap::new() })
    }

    pub fn cuts(&mut self, graph: &Graph, id: TensorId) -> &Cuts {
        if !self.cuts.contains_key(&id) {
            let cuts = self.cut(id, &graph[id]);
            self.cuts.insert(id, cuts);
        }
        &self.cuts[&id]
    }

    /// The index of the tile that has this element.
    pub fn tile_at(&mut self, graph: &Graph, id: TensorId, row: usize, column: usize) -> usize {
        let Cuts { rows, columns, first_tile } = self.cuts(graph, id);
        let piece = |cuts: &[usize], index| cuts.partition_point(|&cut| cut <= index) - 1;
        first_tile + piece(rows, row) * (columns.len() - 1) + piece(columns, column)
    }

    fn cut(&mut self, id: TensorId, tensor: &Tensor) -> Cuts {
        let is_wide = !matches!(tensor.storage(), Storage::Bf16 | Storage::Blocks(_));
        let mut rows = self.pieces(tensor.rows);
        if is_wide {
            rows = rows.into_iter().flat_map(|rows| divide(rows, self.wide_rows)).collect();
        }
        let columns = self.pieces(tensor.columns);
        let first_tile = self.tiles.len();
        for rows in &rows {
            let tile = |columns: &Range<usize>| Tile {
                tensor: id,
                rows: rows.clone(),
                columns: columns.clone(),
                is_wide,
            };
            self.tiles.extend(columns.iter().map(tile));
        }
        let ends = |pieces: Vec<Range<usize>>| {
            [0].into_iter().chain(pieces.into_iter().map(|piece| piece.end)).collect()
        };
        Cuts { rows: ends(rows), columns: ends(columns), first_tile }
    }

    /// The pieces of an axis, each of which starts at a multiple of a block's length.
    fn pieces(&self, axis: Span) -> Vec<Range<usize>> {
        let even = axis.end.div_ceil(axis.end.div_ceil(self.features)).next_multiple_of(BLOCK_LENGTH);
        let size = if axis.per_token { self.positions } else { even };
        (0..axis.end).step_by(size).map(|start| start..axis.end.min(start + size)).collect()
    }
}

/// `range` in the fewest pieces of at most `most`, of about equal size.
pub fn divide(range: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let size = range.len().div_ceil(range.len().div_ceil(most));
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}
