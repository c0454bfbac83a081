//! The values of all tensors, which threads share, and what each thread has to itself.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{
    lanes::{Group, LANES},
    matrix::{BAND_BLOCKS, Packed},
    place::Place,
    plan::Plan,
};
use crate::engine::Magnitudes;

pub struct Memory {
    pub blocks: Vec<Group>,
    /// For each tensor, a magnitude that none of its elements exceeds. It proves which sums fit 32 bits.
    peaks: Vec<AtomicU32>,
}

impl Memory {
    /// Zeros, after the given `blocks`.
    pub fn new(mut blocks: Vec<Group>, count: usize, slots: usize) -> Self {
        blocks.reserve_exact(count - blocks.len());
        blocks.resize(count, Group::default());
        Self { blocks, peaks: (0..slots).map(|_| AtomicU32::new(0)).collect() }
    }

    #[inline(always)]
    pub fn peak(&self, place: &Place) -> u32 {
        self.peaks[place.slot].load(Relaxed)
    }

    #[inline(always)]
    pub fn set_peak(&self, place: &Place, peak: u32) {
        self.peaks[place.slot].store(peak, Relaxed);
    }

    /// Sets a tensor's first elements, row after row.
    pub fn set(&self, place: Place, columns: usize, units: impl Iterator<Item = i32>) {
        let (mut row, mut column, mut peak) = (0, 0, 0);
        for units in units {
            place.set(&self.blocks, row, column, units);
            peak = units.unsigned_abs().max(peak);
            (row, column) = if column + 1 == columns { (row + 1, 0) } else { (row, column + 1) };
        }
        self.set_peak(&place, peak);
    }
}

/// Room for the kernels of one task.
#[derive(Clone)]
pub struct Scratch {
    pub sums: Vec<Group>,
    /// For an operand that is not stored in the order that it is read.
    pub operands: [Vec<Group>; 2],
    pub offsets: Vec<Group>,
    /// The packed lines of a matrix product.
    pub band: Vec<Group>,
}

/// What has been seen of one tensor.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// The largest that its peak has been.
    pub range: u32,
    pub saturations: u64,
    /// Those of forward passes that are no part of a step.
    pub scoring_saturations: u64,
}

/// What it takes to run nodes, one after another.
#[derive(Clone)]
pub struct Worker {
    pub packed: Packed,
    pub counts: Vec<Counts>,
    /// One for each tensor during a sampled step, and otherwise none.
    pub magnitudes: Vec<Magnitudes>,
    /// Of its last example.
    pub loss: f64,
}

impl Worker {
    /// Both have room for each of `plans`.
    pub fn with_scratch<'a>(places: &[Place], plans: impl Iterator<Item = &'a Plan>) -> (Self, Scratch) {
        // Transposing writes eight lines at a time.
        let zeros = |count: usize| vec![Group::default(); count + LANES];
        let longest = places.iter().map(|place| place.lines.max(place.panels * LANES)).max().unwrap_or(0);
        let (packed, sums) = Packed::new(plans);
        let scratch = Scratch {
            sums: zeros(sums.max(2 * longest)),
            operands: [zeros(longest), zeros(longest)],
            offsets: zeros(longest),
            band: zeros(BAND_BLOCKS),
        };
        (
            Self { packed, counts: vec![Counts::default(); places.len()], magnitudes: Vec::new(), loss: 0.0 },
            scratch,
        )
    }
}
