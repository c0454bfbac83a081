//! The memory of the tensors, which all threads share. `layout.rs` says where each element lies.
//!
//! A tensor's *peak* is a magnitude that none of its elements exceeds. The peaks prove which sums fit 32 bits.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use bytemuck::Pod;

use super::layout::TensorPlace;
use crate::{
    engine::fast::{
        arena::Arena,
        instructions::{Bits8, InstructionSet, OCTET, Register},
    },
    graph::Tensor,
    numerics::Values,
};

pub struct TensorMemory {
    /// The lanes of a vector.
    lanes: usize,
    arena: Arena,
    peaks: Vec<AtomicU32>,
}

/// The whole memory, as an array of each type that kernels read. A node may read the tensor that it writes, so the
/// arrays are of cells.
pub struct MemoryView<'a, S: InstructionSet> {
    pub vectors: &'a [Cell<Register<S>>],
    pub octets: &'a [Cell<Bits8>],
    pub elements: &'a [Cell<i32>],
    pub narrow_octets: &'a [Cell<[u16; OCTET]>],
    narrow_elements: &'a [Cell<i16>],
}

// SAFETY: as in `TensorMemory::cells`.
unsafe impl<S: InstructionSet> Sync for MemoryView<'_, S> {}

impl<S: InstructionSet> MemoryView<'_, S> {
    #[inline(always)]
    pub fn get(&self, place: &TensorPlace, lane: usize, line: usize) -> i32 {
        let index = place.element(S::LANES, lane, line);
        if place.is_narrow { self.narrow_elements[index].get().into() } else { self.elements[index].get() }
    }
}

impl TensorMemory {
    pub fn new(lanes: usize) -> Self {
        Self { lanes, arena: Arena::new(0), peaks: Vec::new() }
    }

    /// Makes room for so many `vectors` and `slots` of peaks. The first `kept` vectors stay, and the rest become zeros.
    pub fn resize(&mut self, kept: usize, vectors: usize, slots: usize) {
        let vector_bytes = self.lanes * size_of::<i32>();
        self.arena.resize(kept * vector_bytes, vectors * vector_bytes);
        self.peaks.resize_with(slots, AtomicU32::default);
    }

    #[inline(always)]
    fn cells<T: Pod>(&self) -> &[Cell<T>] {
        // SAFETY: no thread writes a vector while another uses it. The threads of a node write different tiles, each
        // replica has its own tensors, and `split::partition` gives no two threads a tensor that one of them writes.
        unsafe { self.arena.cells() }
    }

    pub fn view<S: InstructionSet>(&self) -> MemoryView<'_, S> {
        MemoryView {
            vectors: self.cells(),
            octets: self.cells(),
            elements: self.cells(),
            narrow_octets: self.cells(),
            narrow_elements: self.cells(),
        }
    }

    #[inline(always)]
    pub fn peak(&self, place: &TensorPlace) -> u32 {
        self.peaks[place.slot].load(Relaxed)
    }

    #[inline(always)]
    pub fn set_peak(&self, place: &TensorPlace, peak: u32) {
        self.peaks[place.slot].store(peak, Relaxed);
    }

    #[inline(always)]
    pub fn get(&self, place: &TensorPlace, row: usize, column: usize) -> i32 {
        let (lane, line) = place.lane_and_line(row, column);
        let index = place.element(self.lanes, lane, line);
        if place.is_narrow { self.cells::<i16>()[index].get().into() } else { self.cells()[index].get() }
    }

    #[inline(always)]
    pub fn set(&self, place: &TensorPlace, row: usize, column: usize, units: i32) {
        let (lane, line) = place.lane_and_line(row, column);
        let index = place.element(self.lanes, lane, line);
        if place.is_narrow { self.cells()[index].set(units as i16) } else { self.cells()[index].set(units) }
    }

    /// Sets a whole tensor to the units that are nearest to `values`, and its peak.
    pub fn load(&self, place: &TensorPlace, tensor: &Tensor, values: &Values) {
        let format = tensor.format();
        let zero = tensor.zero;
        let mut row = 0;
        let mut peak = 0;
        values.for_each_row(tensor.columns.end, |values| {
            let units = values.iter().map(move |value| format.quantize(value - zero));
            peak = peak.max(self.set_row(*place, row, units));
            row += 1;
        });
        self.set_peak(place, peak);
    }

    /// Gives the row's peak.
    fn set_row(&self, place: TensorPlace, row: usize, units: impl Iterator<Item = i32>) -> u32 {
        let mut peak = 0;
        let narrow = self.cells::<i16>();
        let lanes = self.lanes;
        let first = place.element(lanes, row, 0);
        for (column, units) in units.enumerate() {
            peak = units.unsigned_abs().max(peak);
            if place.is_narrow {
                // Nearly all of a pretrained model is narrow. Its rows are in the lanes, so its columns are a vector apart.
                narrow[first + column * lanes].set(units as i16);
            } else {
                self.set(&place, row, column, units);
            }
        }
        peak
    }

    /// Sets a tensor's first elements, row after row, and its peak.
    pub fn fill(&self, place: &TensorPlace, columns: usize, units: impl Iterator<Item = i32>) {
        let mut row = 0;
        let mut column = 0;
        let mut peak = 0;
        for units in units {
            self.set(place, row, column, units);
            peak = units.unsigned_abs().max(peak);
            column += 1;
            if column == columns {
                row += 1;
                column = 0;
            }
        }
        self.set_peak(place, peak);
    }
}
