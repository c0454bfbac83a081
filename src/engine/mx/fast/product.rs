//! Runs a matrix product: cuts the rows of `a` into strips, gets the panels of `b` for a band of columns at a time,
//! multiplies them, and writes the results. `strip.rs`, `tile.rs` and `dot.rs` define those words.
//!
//! A *slab* is the rows whose strips exist at once. It is all rows, unless `a` is huge.

use std::{mem::take, ops::Range};

use pulp::cast;
use rayon::prelude::*;

use super::{
    context::{NodeContext, RunBuffers, ThreadBuffers, share},
    cut::Cutter,
    dot::{BAND_COLUMNS, BAND_PANELS, BAND_ROWS, PanelTotals, ProductBand, row_packing},
    plan::{ColumnSource, PlannedNode, ProductPlan},
    processor::with_simd,
    run::{RunBuffer, VectorRun, piece, pieces},
    simd::{Bits8, LANES, Simd8},
    strip::RowCutter,
    tile::{ColumnTile, TILE_COLUMNS, cut_columns, tile_count},
    writer::ResultWriter,
};
use crate::{graph::Axis, numerics::mx::BLOCK_LENGTH};

/// About how many multiply-adds take a cycle, for the choice of the number of threads.
const MULTIPLY_ADDS_A_CYCLE: usize = 24;
/// Fetching a column of `b` takes about as long as multiplying it by this many rows.
const ROWS_FOR_A_FETCH: usize = 4;

/// The strips of a slab.
#[derive(Default)]
pub struct RowStrips {
    rows: Range<usize>,
    vectors: Vec<Bits8>,
}

struct RunningProduct<'a> {
    context: &'a NodeContext<'a>,
    node: &'a PlannedNode,
    plan: &'a ProductPlan,
    columns: Range<usize>,
    depths: Range<usize>,
}

pub fn run(context: &NodeContext, node: &PlannedNode, plan: &ProductPlan, team: &mut [ThreadBuffers]) {
    let [rows, columns, depths] = context.loops(node);
    let cycles = (rows.len() + ROWS_FOR_A_FETCH) * columns.len() * depths.len() / MULTIPLY_ADDS_A_CYCLE;
    let team = context.team_for(cycles, team);
    let slab_rows = (context.memory.tuning.slab_elements / depths.len()).max(1).next_multiple_of(BAND_ROWS);
    let product = RunningProduct { context, node, plan, columns, depths };
    let mut strips = take(&mut team[0].strips);
    for slab in pieces(rows, slab_rows) {
        if !(plan.has_previous_a && strips.rows == slab) {
            strips.rows = slab;
            product.cut_rows(&mut strips, team);
        }
        product.multiply_slab(&strips, team);
    }
    team[0].strips = strips;
}

/// Cuts all columns of a product's `b` into `tiles`, which [`ColumnSource::Kept`] then refers to.
pub fn cut_to_keep(
    context: &NodeContext,
    node: &PlannedNode,
    plan: &ProductPlan,
    buffer: &mut RunBuffer,
    tiles: &mut Vec<ColumnTile>,
) {
    let [_, columns, depths] = context.loops(node);
    let product = RunningProduct { context, node, plan, columns, depths };
    let tiles = first_of(tiles, tile_count(product.columns.len(), product.depths.len()));
    let band_tiles = tile_count(BAND_COLUMNS, product.depths.len());
    for (columns, tiles) in pieces(product.columns.clone(), BAND_COLUMNS).zip(tiles.chunks_mut(band_tiles)) {
        product.cut_band(columns, buffer, tiles);
    }
}

/// The first `count` items of a buffer, which grows if it has fewer.
fn first_of<T: Clone + Default>(buffer: &mut Vec<T>, count: usize) -> &mut [T] {
    if buffer.len() < count {
        *buffer = vec![T::default(); count];
    }
    &mut buffer[..count]
}

impl RunningProduct<'_> {
    fn cutter(&self, factor: usize) -> Cutter {
        let dither = self.context.dither(self.plan.salt);
        Cutter { element: self.context.memory.element, cutting: self.plan.cuttings[factor], dither }
    }

    /// The vectors of the strips of so many rows.
    fn strip_vectors(&self, rows: usize) -> usize {
        let packing = row_packing(self.context.processor(), self.context.memory.element);
        rows.div_ceil(LANES) * self.depths.len().div_ceil(BLOCK_LENGTH) * packing.strip_vectors()
    }

    fn cut_rows(&self, strips: &mut RowStrips, team: &mut [ThreadBuffers]) {
        let context = self.context;
        let cut = |rows, buffers: &mut ThreadBuffers, vectors: &mut [Bits8]| {
            let cutter = RowCutter {
                cutter: self.cutter(0),
                packing: row_packing(context.processor(), context.memory.element),
                a: context.reader(&self.plan.a),
                mask: self.node.depth_mask,
                depths: self.depths.clone(),
            };
            with_simd!(context.processor(), |simd| cutter.cut(simd, rows, &mut buffers.runs.a, vectors));
        };
        let rows = &strips.rows;
        let vectors = first_of(&mut strips.vectors, self.strip_vectors(rows.len()));
        if team.len() == 1 || rows.len() <= LANES {
            return cut(rows.clone(), &mut team[0], vectors);
        }
        let size = rows.len().div_ceil(team.len()).next_multiple_of(LANES);
        let parts = vectors.par_chunks_mut(self.strip_vectors(size)).zip(team).enumerate();
        parts.for_each(|(part, (vectors, buffers))| cut(piece(rows, size, part), buffers, vectors));
    }

    fn cut_band(&self, columns: Range<usize>, buffer: &mut RunBuffer, tiles: &mut [ColumnTile]) {
        let b = self.context.reader(&self.plan.b);
        let cutter = self.cutter(1);
        let processor = self.context.processor();
        if let (ColumnSource::FrozenAcross, Some(matrix)) = (self.plan.source, b.frozen) {
            with_simd!(processor, |simd| matrix.cut_across(
                simd,
                cutter,
                columns,
                self.depths.end,
                buffer,
                tiles
            ))
        } else {
            let loops = [columns, self.depths.clone()];
            with_simd!(processor, |simd| cut_columns(simd, cutter, &b, loops, buffer, tiles))
        }
    }

    /// The panels of all columns, if they exist already.
    fn stored_tiles(&self) -> Option<&[ColumnTile]> {
        match self.plan.source {
            ColumnSource::Frozen => self.context.reader(&self.plan.b).frozen.map(|matrix| &matrix.tiles[..]),
            ColumnSource::Kept(index) => Some(&self.context.kept_tiles[index]),
            ColumnSource::FrozenAcross | ColumnSource::Cut => None,
        }
    }

    /// Threads take a band of columns each. If there are too few bands they divide the rows too, though each must
    /// then cut the same columns.
    fn multiply_slab(&self, strips: &RowStrips, team: &mut [ThreadBuffers]) {
        let bands = self.columns.len().div_ceil(BAND_COLUMNS);
        let row_parts = if bands >= 2 * team.len() { 1 } else { team.len() };
        let part_rows = strips.rows.len().div_ceil(row_parts).next_multiple_of(LANES);
        share(team, bands * strips.rows.len().div_ceil(part_rows), &|task, buffers| {
            let ThreadBuffers { runs, totals, tiles, .. } = buffers;
            let columns = piece(&self.columns, BAND_COLUMNS, task % bands);
            let tiles = match self.stored_tiles() {
                Some(stored) => &stored[tile_count(columns.start - self.columns.start, self.depths.len())..],
                None => {
                    let tiles = first_of(tiles, tile_count(columns.len(), self.depths.len()));
                    self.cut_band(columns.clone(), &mut runs.a, tiles);
                    tiles
                }
            };
            for rows in pieces(piece(&strips.rows, part_rows, task / bands), BAND_ROWS) {
                let strips = &strips.vectors[self.strip_vectors(rows.start - strips.rows.start)..];
                self.multiply_band([rows, columns.clone()], strips, tiles, totals, runs);
            }
        });
    }

    fn multiply_band(
        &self,
        [rows, columns]: [Range<usize>; 2],
        strips: &[Bits8],
        tiles: &[ColumnTile],
        totals: &mut [PanelTotals; BAND_PANELS],
        runs: &mut RunBuffers,
    ) {
        let mut wanted = [const { 0..0 }; BAND_PANELS];
        for (panel, columns) in pieces(columns.clone(), TILE_COLUMNS).enumerate() {
            let run = VectorRun::new(Axis::Column, columns, Axis::Row, rows.clone());
            wanted[panel] = run.partly_visible(self.node.result_mask);
        }
        let wanted = &wanted[..columns.len().div_ceil(TILE_COLUMNS)];
        let processor = self.context.processor();
        let band =
            ProductBand { strips, tiles, columns: columns.len(), depth: self.depths.len(), rows: wanted };
        band.multiply(processor, self.context.memory.element, totals);
        with_simd!(processor, |simd| self.write_band(simd, [rows, columns], totals, &mut runs.a));
    }

    #[inline(always)]
    fn write_band<S: Simd8>(
        &self,
        simd: S,
        [rows, columns]: [Range<usize>; 2],
        totals: &[PanelTotals; BAND_PANELS],
        buffer: &mut RunBuffer,
    ) {
        let mut writer = ResultWriter::new(simd, self.context, self.node);
        for (half, columns) in pieces(columns, LANES).enumerate() {
            let run = VectorRun::new(Axis::Column, columns, Axis::Row, rows.clone());
            let visible = run.partly_visible(self.node.result_mask);
            let totals = &totals[half / 2][visible.clone()];
            if !visible.is_empty() {
                writer.write(&run.part(visible), buffer, |row| {
                    cast!(totals[row].as_chunks::<LANES>().0[half % 2])
                });
            }
        }
        writer.finish();
    }
}
