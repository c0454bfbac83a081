//! A frozen weight, in a byte for each element and a byte for each block.
//!
//! Its rows are the columns of the forward pass's `b`, so it is stored as the panels of `tile.rs`, which that pass
//! multiplies as they are. The backward pass sums along the other axis, and cuts a few columns anew as it needs them.

use std::ops::Range;

use pulp::cast;
use rayon::prelude::*;

use super::{
    cut::Cutter,
    layout::{ElementWidth, TensorHome, TensorSite},
    reader::OperandReader,
    run::{RUN_LENGTH, RunBuffer, VectorRun},
    simd::{Bits8, LANES, Simd8},
    tile::{ColumnTile, QUADS, TILE_COLUMNS, cut_columns, tile_count, units_of_codes},
};
use crate::{
    engine::fast::{
        arena::Arena,
        piece, pieces,
        processor::{Processor, with_simd},
    },
    graph::{Axis, Cutting, Tensor, TensorId},
    numerics::{
        Values,
        mx::{BLOCK_LENGTH, Dither, Element, limited},
    },
};

/// A thread loads about this many values at a time: few enough for its cache, and enough for a read of a file.
const VALUES_FOR_A_LOAD: usize = 1 << 18;

pub struct FrozenMatrix {
    element: Element,
    columns: usize,
    pub tiles: Vec<ColumnTile>,
}

impl FrozenMatrix {
    /// A matrix of zeros.
    pub fn new(tensor: &Tensor, element: Element) -> Self {
        let tiles = vec![ColumnTile::default(); tile_count(tensor.rows.end, tensor.columns.end)];
        Self { element, columns: tensor.columns.end, tiles }
    }

    /// The tiles of a panel.
    #[inline(always)]
    fn blocks(&self) -> usize {
        self.columns.div_ceil(BLOCK_LENGTH)
    }

    /// The real value of the element at this index, counted row after row.
    #[inline(always)]
    pub fn value(&self, index: usize) -> f32 {
        let row = index / self.columns;
        let column = index % self.columns;
        let tile = &self.tiles[row / TILE_COLUMNS * self.blocks() + column / BLOCK_LENGTH];
        tile.value(self.element, row % TILE_COLUMNS, column % BLOCK_LENGTH)
    }

    pub fn load(&mut self, processor: Processor, values: &Values) {
        let columns = self.columns;
        let rows_at_once = VALUES_FOR_A_LOAD.div_ceil(columns).next_multiple_of(TILE_COLUMNS);
        let cutter = Cutter { element: self.element, cutting: Cutting::Nearest, dither: Dither(0) };
        let site = TensorSite { home: TensorHome::Own, width: ElementWidth::Full, start: 0, pitch: columns };
        let panel_tiles = self.blocks();
        let address = &site.address(TensorId(0).at(Axis::Column, Axis::Depth));
        self.tiles.par_chunks_mut(tile_count(rows_at_once, columns)).enumerate().for_each(
            |(index, tiles)| {
                let values = values.read(piece(&(0..values.len()), rows_at_once * columns, index));
                let mut arena = Arena::new(size_of_val(&*values));
                for (index, &value) in values.iter().enumerate() {
                    arena.set(index * size_of::<f32>(), limited(value));
                }
                let reader = OperandReader { arena: arena.view(), address, frozen: None };
                let loops = [0..values.len() / columns, 0..columns];
                let buffer = &mut [[0; LANES]; RUN_LENGTH];
                with_simd!(processor, |simd| cut_columns(
                    simd,
                    cutter,
                    &reader,
                    loops,
                    buffer,
                    tiles,
                    panel_tiles
                ));
            },
        );
    }

    /// [`cut_columns`] for a `b` that has the matrix's columns, and its rows as the depth. `columns` must start where a
    /// block does.
    #[inline(always)]
    pub fn cut_across<S: Simd8>(
        &self,
        simd: S,
        cutter: Cutter,
        columns: Range<usize>,
        depth: usize,
        buffer: &mut RunBuffer,
        tiles: &mut [ColumnTile],
    ) {
        let blocks = depth.div_ceil(BLOCK_LENGTH);
        // The codes of one stored block in each of 32 rows, and those blocks' units.
        let mut codes = [[[0u8; LANES]; BLOCK_LENGTH / LANES]; BLOCK_LENGTH];
        let mut units = [[0; LANES]; BLOCK_LENGTH / LANES];
        for (block, rows) in pieces(0..depth, BLOCK_LENGTH).enumerate() {
            for (half, columns) in pieces(columns.clone(), LANES).enumerate() {
                let within_block = half % (BLOCK_LENGTH / LANES);
                if within_block == 0 {
                    for (group, rows) in pieces(rows.clone(), LANES).enumerate() {
                        let tile = &self.tiles
                            [rows.start / TILE_COLUMNS * self.blocks() + columns.start / BLOCK_LENGTH];
                        let mut quads = [[0; LANES]; QUADS];
                        for (quad, codes) in quads.iter_mut().enumerate() {
                            *codes = tile.quads[quad][group % 2];
                        }
                        let by_row: [Bits8; LANES] = simd.transpose(quads);
                        codes.as_chunks_mut::<LANES>().0[group] = cast!(by_row);
                        units[group] = tile.units(simd, group % 2).bits();
                    }
                }
                for (row, codes) in codes.iter().enumerate() {
                    let elements =
                        units_of_codes(self.element, simd.vector(simd.widen_bytes(codes[within_block])));
                    buffer[row] =
                        elements.to_floats().multiply_floats(units[row / LANES][row % LANES]).bits();
                }
                let run = VectorRun::new(Axis::Column, columns, Axis::Depth, rows.clone());
                tiles[half / 2 * blocks + block].set(
                    simd,
                    self.element,
                    half % 2,
                    &cutter.cut(simd, &run, buffer),
                );
            }
        }
    }
}
