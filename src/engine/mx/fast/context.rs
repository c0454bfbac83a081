//! What a node needs to run: the example that it runs for, and a *scratch* of buffers for each thread.

use std::ops::Range;

use super::{
    demand::Demand,
    dot::{BAND_PANELS, BAND_ROWS, PanelTotals},
    layout::{OperandAddress, TensorHome},
    memory::EngineMemory,
    plan::{ColumnSource, NodeWork, PlannedNode},
    product::{self, RowStrips},
    reader::OperandReader,
    run::{RUN_LENGTH, RunBuffer},
    simd::{Bits8, LANES, Simd8, SimdVector},
    terms,
    tile::{ColumnTile, TILE_COLUMNS},
};
use crate::{engine::fast::processor::Processor, numerics::mx::Dither};

#[repr(C, align(64))]
pub struct RunBuffers {
    pub a: RunBuffer,
    pub b: RunBuffer,
    pub terms: RunBuffer,
    pub sums: RunBuffer,
}

/// One thread's buffers. Those that are vectors grow to what the largest node needs, and then stay.
#[repr(C)]
pub struct ThreadScratch {
    pub runs: RunBuffers,
    pub totals: [PanelTotals; BAND_PANELS],
    pub tiles: Vec<ColumnTile>,
    /// The threads that share a node use those of the first.
    pub strips: RowStrips,
}

impl Default for ThreadScratch {
    fn default() -> Self {
        let zeros = [[0; LANES]; RUN_LENGTH];
        Self {
            runs: RunBuffers { a: zeros, b: zeros, terms: zeros, sums: zeros },
            totals: [[[0.0; TILE_COLUMNS]; BAND_ROWS]; BAND_PANELS],
            tiles: Vec::new(),
            strips: RowStrips::default(),
        }
    }
}

/// One pass over one example.
#[derive(Clone)]
pub struct ExamplePass {
    /// The index of the example's own arena.
    pub own: usize,
    pub length: usize,
    /// The key of the example's noise.
    pub key: u16,
    /// `None` in training.
    pub scoring: Option<ScoredPositions>,
}

/// The positions of each [`Demand`].
#[derive(Clone)]
pub struct ScoredPositions {
    pub wanted: Range<usize>,
    pub new: Range<usize>,
}

pub struct NodeContext<'a> {
    pub memory: &'a EngineMemory,
    /// The cuts that [`ColumnSource::Kept`] refers to.
    pub kept_tiles: &'a [Vec<ColumnTile>],
    pub pass: &'a ExamplePass,
}

impl NodeContext<'_> {
    pub fn run(&self, nodes: &[PlannedNode], scratches: &mut [ThreadScratch]) {
        for node in nodes {
            match &node.work {
                NodeWork::Product(plan) => product::run(self, node, plan, scratches),
                _ => terms::run(self, node, scratches),
            }
        }
    }

    /// Cuts the weights that `nodes` expect to find in `kept_tiles`.
    pub fn cut_weights(
        &self,
        nodes: &[PlannedNode],
        buffers: &mut ThreadScratch,
        kept_tiles: &mut Vec<Vec<ColumnTile>>,
    ) {
        for node in nodes {
            if let NodeWork::Product(plan) = &node.work
                && let ColumnSource::Kept(index) = plan.source
            {
                kept_tiles.resize_with(kept_tiles.len().max(index + 1), Vec::new);
                product::cut_to_keep(self, node, plan, &mut buffers.runs.a, &mut kept_tiles[index]);
            }
        }
    }

    #[inline(always)]
    pub fn processor(&self) -> Processor {
        self.memory.tuning.processor
    }

    /// The rows, the columns and the depths that a node must run over.
    #[inline(always)]
    pub fn loops(&self, node: &PlannedNode) -> [Range<usize>; 3] {
        let [rows, columns, depths] = node.spans;
        let length = self.pass.length;
        let mut loops = [rows.indices(length), columns.indices(length), depths.indices(length)];
        if let (Some((axis, demand)), Some(scoring)) = (node.positions, &self.pass.scoring) {
            loops[axis as usize] = if demand == Demand::New { &scoring.new } else { &scoring.wanted }.clone();
        }
        loops
    }

    #[inline(always)]
    pub fn reader<'r>(&'r self, address: &'r OperandAddress) -> OperandReader<'r> {
        let memory = self.memory;
        let arena = if address.home == TensorHome::Own { &memory.own[self.pass.own] } else { &memory.shared };
        let frozen =
            if let TensorHome::Frozen(index) = address.home { Some(&memory.frozen[index]) } else { None };
        OperandReader { arena: arena.view(), address, frozen }
    }

    /// [`Dither::new`], for the node with this salt.
    #[inline(always)]
    pub fn dither(&self, salt: u16) -> Dither {
        Dither(self.pass.key.wrapping_add(salt))
    }

    /// Counts some of a node's results, from the saturations and the largest magnitude in each lane.
    #[inline(always)]
    pub fn count<S: Simd8>(&self, node: &PlannedNode, saturations: Bits8, peaks: SimdVector<S>) {
        let Some(id) = node.counted else { return };
        let is_training = self.pass.scoring.is_none();
        if saturations != [0; LANES] {
            self.memory.counts.add_saturations(id, is_training, saturations.into_iter().map(u64::from).sum());
        }
        self.memory.counts.add_peak(id, is_training, peaks.largest_lane());
    }
}
