//! The engine's memory: the tensors that all threads share, each thread's scratch, and each replica's workspace.
//!
//! A *replica* runs one of the examples that are computed in parallel. A tensor is stored in vectors of eight
//! integers: one coordinate runs across the *lanes* of the vectors, and the other counts *lines*. A *panel* is all
//! the lines of eight lanes. `a` and `b` are the two factors of a sum, and a *plan* describes one matrix operation,
//! or *node*.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{
    lanes::{LANES, Vector},
    matrix::{PackedA, band_vectors},
    place::TensorPlace,
    plan::NodePlan,
    sizes::{MAX_SMALL_SIDE, TileSizes},
};
use crate::engine::Magnitudes;

pub struct TensorMemory {
    pub vectors: Vec<Vector>,
    /// Each tensor's peak: a magnitude that none of its elements exceeds. The peaks prove which sums fit 32 bits.
    peaks: Vec<AtomicU32>,
}

impl TensorMemory {
    /// A memory of `count` vectors that starts with `vectors` and goes on with zeros, and `slots` peaks.
    pub fn new(mut vectors: Vec<Vector>, count: usize, slots: usize) -> Self {
        vectors.reserve_exact(count - vectors.len());
        vectors.resize(count, Vector::default());
        Self { vectors, peaks: (0..slots).map(|_| AtomicU32::new(0)).collect() }
    }

    #[inline(always)]
    pub fn peak(&self, place: &TensorPlace) -> u32 {
        self.peaks[place.slot].load(Relaxed)
    }

    #[inline(always)]
    pub fn set_peak(&self, place: &TensorPlace, peak: u32) {
        self.peaks[place.slot].store(peak, Relaxed);
    }

    /// Sets a tensor's first elements, row after row.
    pub fn set(&self, place: TensorPlace, columns: usize, units: impl Iterator<Item = i32>) {
        let mut row = 0;
        let mut column = 0;
        let mut peak = 0;
        for units in units {
            place.set(&self.vectors, row, column, units);
            peak = units.unsigned_abs().max(peak);
            column += 1;
            if column == columns {
                row += 1;
                column = 0;
            }
        }
        self.set_peak(&place, peak);
    }
}

/// The buffers that one thread's kernels work in.
#[derive(Clone)]
pub struct Scratch {
    pub sums: Vec<Vector>,
    /// Copies of `a` and `b`, for an operand that is not stored in the order in which it is read.
    pub operands: [Vec<Vector>; 2],
    /// The rounding noise of each line.
    pub offsets: Vec<Vector>,
    /// The packed `b` of a matrix product.
    pub band: Vec<Vector>,
}

/// What the engine has counted of one tensor.
#[derive(Clone, Copy, Default)]
pub struct TensorStats {
    /// The largest magnitude that training has written to the tensor, as the stored integer.
    pub range: u32,
    pub saturations: u64,
    /// The saturations in forward passes outside a training step.
    pub scoring_saturations: u64,
}

/// What one replica keeps while it runs its nodes.
#[derive(Clone)]
pub struct Workspace {
    pub packed: PackedA,
    pub counts: Vec<TensorStats>,
    /// A histogram for each tensor during [`Golden::sampled_step`](super::Golden::sampled_step), and empty
    /// otherwise.
    pub magnitudes: Vec<Magnitudes>,
    /// The loss of the replica's last example.
    pub loss: f64,
}

impl Workspace {
    /// A workspace and a thread's scratch, each large enough for every one of `plans`.
    pub fn with_scratch<'a>(
        places: &[TensorPlace],
        plans: impl Iterator<Item = &'a NodePlan>,
        sizes: &TileSizes,
    ) -> (Self, Scratch) {
        // Transposing writes eight lines at a time, so it may write up to seven past the last line.
        let zeros = |count: usize| vec![Vector::default(); count + LANES];
        let longest = places.iter().map(|place| place.lines.max(place.panels * LANES)).max().unwrap_or(0);
        let (packed, sums) = PackedA::new(plans, sizes);
        // A small matrix product packs each group of eight lines of `b`, and one panel of `a`.
        let small_product_vectors = (MAX_SMALL_SIDE / LANES + 1) * (MAX_SMALL_SIDE / 2);
        let scratch = Scratch {
            sums: zeros(sums.max(2 * longest)),
            operands: [zeros(longest), zeros(longest)],
            offsets: zeros(longest),
            band: zeros(band_vectors(sizes).max(small_product_vectors)),
        };
        let counts = vec![TensorStats::default(); places.len()];
        (Self { packed, counts, magnitudes: Vec::new(), loss: 0.0 }, scratch)
    }
}
