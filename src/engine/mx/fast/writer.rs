//! Turns a node's sums into its results and stores them: the sign of step 3 in `graph/node.rs`, and steps 4 to 6.
//! `run.rs` says what a run is.
//!
//! Nearly all vectors are *ordinary*: every lane is written, none saturates, and the addend is no mask. They get a
//! shorter loop than the rest.

use std::ops::Range;

use super::{
    context::NodeContext,
    layout::ElementWidth,
    plan::PlannedNode,
    reader::OperandReader,
    run::{RUN_LENGTH, RunBuffer, VectorRun},
    simd::{BF16_SHIFT, Bits8, LANES, SIGN, Simd8, SimdVector},
};
use crate::{
    engine::fast::arena::ArenaView,
    numerics::mx::{LARGEST, SMALLEST},
};

/// The addends of a node that has none.
static ZEROS: RunBuffer = [[0; LANES]; RUN_LENGTH];

/// The bounds of a result's *size*, which is its magnitude, or with a ReLU the result itself.
#[derive(Clone, Copy)]
pub struct ResultLimits {
    /// The bits of a result that are its size.
    size_mask: u32,
    /// A smaller size becomes zero.
    smallest: f32,
    largest: f32,
}

impl ResultLimits {
    pub const SIGNED: Self = Self { size_mask: !SIGN, smallest: SMALLEST, largest: LARGEST };
    pub const RECTIFIED: Self = Self { size_mask: u32::MAX, ..Self::SIGNED };
    /// For a sum that is stored as it is, because a later node finishes it.
    pub const NONE: Self = Self { smallest: 0.0, largest: f32::MAX, ..Self::SIGNED };
}

pub struct ResultWriter<'a, S: Simd8> {
    simd: S,
    context: &'a NodeContext<'a>,
    node: &'a PlannedNode,
    arena: ArenaView<'a>,
    addend: Option<OperandReader<'a>>,
    /// Each lane's largest size, and its number of saturations.
    peaks: SimdVector<S>,
    saturations: SimdVector<S>,
}

impl<'a, S: Simd8> ResultWriter<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, context: &'a NodeContext<'a>, node: &'a PlannedNode) -> Self {
        Self {
            simd,
            context,
            node,
            arena: context.reader(&node.out).arena,
            addend: node.addend.as_ref().map(|addend| context.reader(addend)),
            peaks: simd.vector(0),
            saturations: simd.vector(0),
        }
    }

    /// Writes the results of a run whose lanes are columns. `sum` gives the sums of each of its vectors.
    #[inline(always)]
    pub fn write(&mut self, run: &VectorRun, buffer: &mut RunBuffer, sum: impl Fn(usize) -> Bits8 + Copy) {
        let node = self.node;
        let addends = match &self.addend {
            Some(addend) => {
                addend.fetch(self.simd, run, buffer);
                &*buffer
            }
            None => &ZEROS,
        };
        let mut others = 0..run.count;
        if run.lanes == LANES && !node.addend_is_mask {
            let whole = run.wholly_visible(node.result_mask);
            let rest = if whole.start == 0 { whole.end..run.count } else { 0..whole.start };
            let peaks = match node.out.width {
                ElementWidth::Half => {
                    self.write_vectors::<true>(run, whole, ElementWidth::Half, addends, sum)
                }
                _ => self.write_vectors::<true>(run, whole, ElementWidth::Full, addends, sum),
            };
            // If a result should have saturated, all are written again, from the same sums and fetched addends.
            if self.simd.vector(node.limits.largest).exceeds(peaks).bits() == [u32::MAX; LANES] {
                self.peaks = self.peaks.max(peaks);
                others = rest;
            }
        }
        if !others.is_empty() {
            let peaks = self.write_vectors::<false>(run, others, node.out.width, addends, sum);
            self.peaks = self.peaks.max(peaks);
        }
    }

    /// Gives the largest size in each lane.
    #[inline(always)]
    fn write_vectors<const ARE_ORDINARY: bool>(
        &mut self,
        run: &VectorRun,
        vectors: Range<usize>,
        width: ElementWidth,
        addends: &RunBuffer,
        sum: impl Fn(usize) -> Bits8,
    ) -> SimdVector<S> {
        let Self { simd, node, arena, .. } = *self;
        let PlannedNode { limits, addend_is_mask, result_mask, .. } = *node;
        let sign = simd.vector(if node.negate { -1.0 } else { 1.0 });
        let step = node.out.strides[run.along as usize] * run.step();
        let mut offset = node.out.offset(run.first) + vectors.start * step;
        let mut peaks = simd.vector(0);
        for vector in vectors {
            let addend = simd.vector(addends[vector % RUN_LENGTH]);
            let mut result = sign.multiply_add(sum(vector), addend);
            let mut visible = None;
            if !ARE_ORDINARY {
                if addend_is_mask {
                    result = sign.multiply_floats(sum(vector)) & !addend.magnitude().equals(0);
                }
                result = result.max_floats(-limits.largest).min_floats(limits.largest);
                result = result & *visible.insert(run.visible_lanes(simd, result_mask, vector));
                // A comparison gives -1 where it holds.
                self.saturations = self.saturations - (result & limits.size_mask).equals(limits.largest);
            }
            // As integers, the bits of negative floats are below those of all others.
            let size = result & limits.size_mask;
            peaks = peaks.max(size);
            store(simd, arena, offset, width, result & !simd.vector(limits.smallest).exceeds(size), visible);
            offset = offset.wrapping_add(step);
        }
        peaks
    }

    /// Adds the results' saturations and sizes to their tensor's counts.
    #[inline(always)]
    pub fn finish(self) {
        self.context.count(self.node, self.saturations.bits(), self.peaks);
    }
}

/// Stores the `visible` lanes of `results`, or with `None` all of them.
#[inline(always)]
fn store<S: Simd8>(
    simd: S,
    arena: ArenaView,
    offset: usize,
    width: ElementWidth,
    mut results: SimdVector<S>,
    visible: Option<SimdVector<S>>,
) {
    if width == ElementWidth::Half {
        // Adding just under half of the last place, and one more to an odd number, rounds ties to even.
        results = results + ((1 << (BF16_SHIFT - 1)) - 1) + ((results >> BF16_SHIFT) & 1);
        if let Some(visible) = visible {
            results =
                visible.select(results, simd.vector(simd.widen_halves(arena.read(offset))) << BF16_SHIFT);
        }
        // SAFETY: threads divide a node's results by rows or by whole vectors, a row has room for its last vector,
        // and a node reads its own tensor only at the result that it is computing.
        unsafe { arena.write(offset, simd.high_halves(results.bits())) };
    } else {
        if let Some(visible) = visible {
            results = visible.select(results, simd.vector(arena.read::<Bits8>(offset)));
        }
        // SAFETY: as above.
        unsafe { arena.write(offset, results.bits()) };
    }
}
