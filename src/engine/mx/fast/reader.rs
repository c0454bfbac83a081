//! Reads an operand as vectors of `f32`, whatever its storage and whichever way its loops run through it. `run.rs`
//! says what a run and a point are.

use std::ops::Range;

use super::{
    frozen::FrozenMatrix,
    layout::{ElementWidth, OperandAddress},
    run::{RunBuffer, VectorRun},
    simd::{BF16_SHIFT, Bits8, LANES, Simd8},
};
use crate::engine::fast::arena::ArenaView;

#[derive(Clone, Copy)]
pub struct OperandReader<'a> {
    pub arena: ArenaView<'a>,
    pub address: &'a OperandAddress,
    /// The tensor, if it is stored in blocks and so is in no arena.
    pub frozen: Option<&'a FrozenMatrix>,
}

impl OperandReader<'_> {
    #[inline(always)]
    pub fn get(&self, point: [usize; 3]) -> f32 {
        self.value_at(self.address.offset(point))
    }

    #[inline(always)]
    fn value_at(&self, offset: usize) -> f32 {
        match self.frozen {
            Some(matrix) => matrix.value(offset),
            None => self.address.width.read(self.arena, offset),
        }
    }

    /// Reads the vectors of `run` into `buffer`.
    #[inline(always)]
    pub fn fetch<S: Simd8>(&self, simd: S, run: &VectorRun, buffer: &mut RunBuffer) {
        let distinct = self.fetch_distinct(simd, run, buffer);
        repeat_first(simd, buffer, distinct..run.count);
    }

    /// [`Self::fetch`], but if the vectors are all the same, it reads only the first. Gives how many it has read.
    #[inline(always)]
    pub fn fetch_distinct<S: Simd8>(&self, simd: S, run: &VectorRun, buffer: &mut RunBuffer) -> usize {
        let Self { arena, address, .. } = *self;
        let width = address.width;
        let first = address.offset(run.first);
        let lane_stride = address.strides[run.across as usize];
        let step = address.strides[run.along as usize] * run.step();
        let count = if step == 0 { 1 } else { run.count };
        let vectors = buffer[..count].iter_mut();
        let mut offset = first;
        match (width, lane_stride) {
            (ElementWidth::Half, 2) => {
                for vector in vectors {
                    *vector = (simd.vector(simd.widen_halves(arena.read(offset))) << BF16_SHIFT).bits();
                    offset = offset.wrapping_add(step);
                }
            }
            (ElementWidth::Full, 4) => {
                for vector in vectors {
                    *vector = simd.vector(arena.read::<Bits8>(offset)).bits();
                    offset = offset.wrapping_add(step);
                }
            }
            (ElementWidth::Half, 0) => {
                for vector in vectors {
                    *vector = simd.vector(ElementWidth::Half.read(arena, offset)).bits();
                    offset = offset.wrapping_add(step);
                }
            }
            (ElementWidth::Full, 0) => {
                for vector in vectors {
                    *vector = simd.vector(ElementWidth::Full.read(arena, offset)).bits();
                    offset = offset.wrapping_add(step);
                }
            }
            _ => {
                // Lanes that are not in use repeat the last one that is, so that they stay inside the tensor.
                let mut starts = [0; LANES];
                for (lane, start) in starts.iter_mut().enumerate() {
                    *start = first + lane.min(run.lanes - 1) * lane_stride;
                }
                if self.frozen.is_none() && step == width.bytes() {
                    transpose(simd, arena, width, &starts, count, buffer);
                } else {
                    self.gather(&starts, step, &mut buffer[..count]);
                }
            }
        }
        count
    }

    /// Reads one element at a time. Each lane begins at its offset in `starts`.
    fn gather(&self, starts: &[usize; LANES], step: usize, vectors: &mut [Bits8]) {
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = starts.map(|start| self.value_at(start + index * step).to_bits());
        }
    }
}

/// Copies the buffer's first vector to `others`. That costs less than a kernel's asking which vector to read.
#[inline(always)]
pub fn repeat_first<S: Simd8>(simd: S, buffer: &mut RunBuffer, others: Range<usize>) {
    let first = simd.vector(buffer[0]);
    for vector in &mut buffer[others] {
        *vector = first.bits();
    }
}

/// Reads `count` vectors, of which each lane's elements lie side by side from its offset in `starts`.
#[inline(always)]
fn transpose<S: Simd8>(
    simd: S,
    arena: ArenaView,
    width: ElementWidth,
    starts: &[usize; LANES],
    count: usize,
    buffer: &mut RunBuffer,
) {
    // A function of its own keeps this long body out of each kernel that reads an operand.
    simd.run(
        #[inline(always)]
        move || {
            for square in 0..(count * width.bytes()).div_ceil(size_of::<Bits8>()) {
                let mut rows = [[0; LANES]; LANES];
                for lane in 0..LANES {
                    rows[lane] = arena.read(starts[lane].wrapping_add(square * size_of::<Bits8>()));
                }
                let columns = simd.transpose(rows);
                if width == ElementWidth::Full {
                    buffer.as_chunks_mut().0[square] = columns;
                    continue;
                }
                let vectors: &mut [Bits8; 2 * LANES] = &mut buffer.as_chunks_mut().0[square];
                for column in 0..LANES {
                    let pairs = simd.vector(columns[column]);
                    vectors[2 * column] = (pairs << BF16_SHIFT).bits();
                    vectors[2 * column + 1] = (pairs & (u32::MAX << BF16_SHIFT)).bits();
                }
            }
        },
    )
}
