//! Runs a matrix product: cuts the rows of `a` into strips, gets the panels of `b` for a band of columns at a time,
//! multiplies them, and writes the results. `strip.rs`, `tile.rs` and `dot.rs` define those words.
//!
//! A *slab* is the rows whose strips exist at once. It is all rows, unless `a` is huge.

use std::{mem::take, ops::Range, sync::MutexGuard};

use pulp::cast;
use rayon::prelude::*;

use super::{
    context::{NodeContext, RunBuffers, ThreadScratch},
    cut::Cutter,
    dot::{BAND_COLUMNS, BAND_PANELS, BAND_ROWS, PanelTotals, ProductBand, row_packing},
    growing::GrowingCut,
    plan::{ColumnSource, PlannedNode, ProductPlan},
    run::{RunBuffer, VectorRun},
    simd::{Bits8, LANES, Simd8},
    strip::RowCutter,
    tile::{ColumnTile, StoredPanels, TILE_COLUMNS, cut_columns, tile_count},
    writer::ResultWriter,
};
use crate::{
    engine::fast::{
        first_of, piece, pieces,
        processor::with_simd,
        threads::{MULTIPLY_ADDS_A_CYCLE, share},
    },
    graph::Axis,
    numerics::mx::BLOCK_LENGTH,
};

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

pub fn run(context: &NodeContext, node: &PlannedNode, plan: &ProductPlan, scratches: &mut [ThreadScratch]) {
    let [rows, columns, depths] = context.loops(node);
    let cycles = (rows.len() + ROWS_FOR_A_FETCH) * columns.len() * depths.len() / MULTIPLY_ADDS_A_CYCLE;
    let scratches = context.memory.tuning.threads.worth(|| cycles, scratches);
    let slab_rows = (context.memory.tuning.slab_elements / depths.len()).max(1).next_multiple_of(BAND_ROWS);
    let product = RunningProduct { context, node, plan, columns, depths };
    let growing = product.update_growing_cut(&mut scratches[0].runs.a);
    let stored = match (&growing, &plan.source) {
        (Some(cut), _) => Some(StoredPanels { tiles: &cut.tiles, panel_tiles: cut.panel_tiles() }),
        (_, ColumnSource::Frozen) => {
            context.reader(&plan.b).frozen.map(|matrix| product.panels(&matrix.tiles))
        }
        (_, &ColumnSource::Kept(index)) => Some(product.panels(&context.kept_tiles[index])),
        _ => None,
    };
    let mut strips = take(&mut scratches[0].strips);
    for slab in pieces(rows, slab_rows) {
        if !(plan.has_previous_a && strips.rows == slab) {
            strips.rows = slab;
            product.cut_rows(&mut strips, scratches);
        }
        product.multiply_slab(&strips, stored, scratches);
    }
    scratches[0].strips = strips;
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

    fn cut_rows(&self, strips: &mut RowStrips, scratches: &mut [ThreadScratch]) {
        let context = self.context;
        let cut = |rows, buffers: &mut ThreadScratch, vectors: &mut [Bits8]| {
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
        if scratches.len() == 1 || rows.len() <= LANES {
            return cut(rows.clone(), &mut scratches[0], vectors);
        }
        let size = rows.len().div_ceil(scratches.len()).next_multiple_of(LANES);
        let parts = vectors.par_chunks_mut(self.strip_vectors(size)).zip(scratches).enumerate();
        parts.for_each(|(part, (vectors, buffers))| cut(piece(rows, size, part), buffers, vectors));
    }

    fn cut_band(&self, columns: Range<usize>, buffer: &mut RunBuffer, tiles: &mut [ColumnTile]) {
        let b = self.context.reader(&self.plan.b);
        let cutter = self.cutter(1);
        let processor = self.context.processor();
        if let (ColumnSource::FrozenAcross, Some(matrix)) = (&self.plan.source, b.frozen) {
            with_simd!(processor, |simd| matrix.cut_across(
                simd,
                cutter,
                columns,
                self.depths.end,
                buffer,
                tiles
            ))
        } else {
            self.cut_columns(
                [columns, self.depths.clone()],
                buffer,
                tiles,
                self.depths.len().div_ceil(BLOCK_LENGTH),
            )
        }
    }

    fn cut_columns(
        &self,
        loops: [Range<usize>; 2],
        buffer: &mut RunBuffer,
        tiles: &mut [ColumnTile],
        panel_tiles: usize,
    ) {
        let b = &self.context.reader(&self.plan.b);
        let cutter = self.cutter(1);
        with_simd!(self.context.processor(), |simd| cut_columns(
            simd,
            cutter,
            b,
            loops,
            buffer,
            tiles,
            panel_tiles
        ))
    }

    /// Panels with no gap between them.
    fn panels<'t>(&self, tiles: &'t [ColumnTile]) -> StoredPanels<'t> {
        StoredPanels { tiles, panel_tiles: self.depths.len().div_ceil(BLOCK_LENGTH) }
    }

    /// If this pass continues a text, and `b` grows with that text, gives all of its tiles. A pass over a new text cuts
    /// as any other product does, since that uses all threads and no memory.
    fn update_growing_cut(&self, buffer: &mut RunBuffer) -> Option<MutexGuard<'_, GrowingCut>> {
        let ColumnSource::Growing(cut) = &self.plan.source else { return None };
        let first = self.context.pass.scoring.as_ref()?.new.start;
        let mut cut = cut.lock().expect("no earlier pass has panicked");
        cut.forget_from(first);
        if first == 0 {
            return None;
        }
        let panel_tiles = cut.panel_tiles();
        let loops = [self.columns.clone(), self.depths.clone()];
        cut.update(loops, |loops, tiles| self.cut_columns(loops, buffer, tiles, panel_tiles));
        Some(cut)
    }

    /// Threads take a band of columns each. If there are too few bands they divide the rows too, though each must
    /// then cut the same columns.
    fn multiply_slab(
        &self,
        strips: &RowStrips,
        stored: Option<StoredPanels>,
        scratches: &mut [ThreadScratch],
    ) {
        let bands = self.columns.len().div_ceil(BAND_COLUMNS);
        let row_parts = if bands >= 2 * scratches.len() { 1 } else { scratches.len() };
        let part_rows = strips.rows.len().div_ceil(row_parts).next_multiple_of(LANES);
        share(scratches, bands * strips.rows.len().div_ceil(part_rows), |task, buffers| {
            let ThreadScratch { runs, totals, tiles, .. } = buffers;
            let columns = piece(&self.columns, BAND_COLUMNS, task % bands);
            let panels = match stored {
                Some(StoredPanels { tiles, panel_tiles }) => {
                    let first = (columns.start - self.columns.start) / TILE_COLUMNS * panel_tiles;
                    StoredPanels { tiles: &tiles[first..], panel_tiles }
                }
                None => {
                    let tiles = first_of(tiles, tile_count(columns.len(), self.depths.len()));
                    self.cut_band(columns.clone(), &mut runs.a, tiles);
                    self.panels(tiles)
                }
            };
            for rows in pieces(piece(&strips.rows, part_rows, task / bands), BAND_ROWS) {
                let strips = &strips.vectors[self.strip_vectors(rows.start - strips.rows.start)..];
                self.multiply_band([rows, columns.clone()], strips, panels, totals, runs);
            }
        });
    }

    fn multiply_band(
        &self,
        [rows, columns]: [Range<usize>; 2],
        strips: &[Bits8],
        panels: StoredPanels,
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
            ProductBand { strips, panels, columns: columns.len(), depth: self.depths.len(), rows: wanted };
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
