//! Turns a node's sums into its results and stores them: the sign of step 3 in `graph/node.rs`, and steps 4 to 6.
//! `run.rs` says what a run is.

use super::{
    arena::ArenaView,
    context::NodeContext,
    layout::ElementWidth,
    plan::PlannedNode,
    reader::{Fetched, OperandReader},
    run::{RunBuffer, VectorRun},
    simd::{BF16_SHIFT, Bits8, LANES, SIGN, Simd8, Vector8},
};
use crate::numerics::mx::{LARGEST, SMALLEST};

/// The bounds of a node's results.
#[derive(Clone, Copy)]
pub struct ResultLimits {
    lowest: f32,
    highest: f32,
    /// A smaller magnitude becomes zero.
    smallest: f32,
}

impl ResultLimits {
    pub const SIGNED: Self = Self { lowest: -LARGEST, highest: LARGEST, smallest: SMALLEST };
    pub const RECTIFIED: Self = Self { lowest: 0.0, ..Self::SIGNED };
    /// For a sum that is stored as it is, because a later node finishes it.
    pub const NONE: Self = Self { lowest: f32::MIN, highest: f32::MAX, smallest: 0.0 };
}

pub struct ResultWriter<'a, S> {
    simd: S,
    context: &'a NodeContext<'a>,
    node: &'a PlannedNode,
    arena: ArenaView<'a>,
    addend: Option<OperandReader<'a>>,
    /// Each lane's largest magnitude, and its number of saturations.
    peaks: Vector8<S>,
    saturations: Vector8<S>,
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
    pub fn write(&mut self, run: &VectorRun, buffer: &mut RunBuffer, sum: impl Fn(usize) -> Bits8) {
        let Self { simd, node, arena, mut peaks, mut saturations, .. } = *self;
        let addends = match &self.addend {
            Some(addend) => addend.fetch(simd, run, buffer),
            None => Fetched::zeros(buffer),
        };
        let PlannedNode { limits, addend_is_mask, result_mask, out, .. } = *node;
        let sign = simd.vector(if node.negate { SIGN } else { 0 });
        let whole = if run.lanes == LANES { run.wholly_visible(result_mask) } else { 0..0 };
        let step = out.strides[run.along as usize] * run.step();
        let mut offset = out.offset(run.first);
        for vector in 0..run.count {
            let sum = sign ^ sum(vector);
            let addend = simd.vector(addends.get(vector));
            let total =
                if addend_is_mask { sum & !addend.magnitude().equals(0) } else { sum.add_floats(addend) };
            let mut result = total.max_floats(limits.lowest).min_floats(limits.highest);
            let mut visible = None;
            if !whole.contains(&vector) {
                result = result & *visible.insert(run.visible_lanes(simd, result_mask, vector));
            }
            let magnitude = result.magnitude();
            peaks = peaks.max(magnitude);
            // A mask's lane is -1 where it is set.
            saturations = saturations - magnitude.equals(LARGEST);
            let result = result & !simd.vector(limits.smallest).exceeds(magnitude);
            store(simd, arena, offset, out.width, result, visible);
            offset = offset.wrapping_add(step);
        }
        self.peaks = peaks;
        self.saturations = saturations;
    }

    /// Adds what the results had of saturations and magnitudes to their tensor's counts.
    #[inline(always)]
    pub fn finish(self) {
        self.context.count(self.node, self.saturations.bits(), self.peaks.bits());
    }
}

/// Stores the `visible` lanes of `results`, or with `None` all of them. The other lanes must be zero.
#[inline(always)]
fn store<S: Simd8>(
    simd: S,
    arena: ArenaView,
    offset: usize,
    width: ElementWidth,
    mut results: Vector8<S>,
    visible: Option<Vector8<S>>,
) {
    if width == ElementWidth::Half {
        // Adding just under half of the last place, and one more to an odd number, rounds ties to even.
        results = (results + ((1 << (BF16_SHIFT - 1)) - 1) + ((results >> BF16_SHIFT) & 1)) >> BF16_SHIFT;
        if let Some(visible) = visible {
            results = results | (!visible & simd.widen_halves(arena.read(offset)));
        }
        // SAFETY: threads divide a node's results by rows or by whole vectors, a row has room for its last vector,
        // and a node reads its own tensor only at the result that it is computing.
        unsafe { arena.write(offset, simd.narrow_to_halves(results.bits())) };
    } else {
        if let Some(visible) = visible {
            results = results | (!visible & arena.read::<Bits8>(offset));
        }
        // SAFETY: as above.
        unsafe { arena.write(offset, results.bits()) };
    }
}
