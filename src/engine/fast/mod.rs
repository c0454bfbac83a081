//! What the two fast engines share: the one of fixed point in `golden/fast/`, and the block-scaled one in `mx/fast/`.
//!
//! A *kernel* is a function that computes with vectors. `vector` has the operations that kernels are written in,
//! `instructions` and `x86` have the instructions behind them, and `processor` chooses among those. `arena` is the
//! memory of the tensors, and `placement` says which tensors may have the same bytes.

pub mod arena;
pub mod counts;
pub mod instructions;
pub mod placement;
pub mod processor;
pub mod threads;
pub mod vector;
#[cfg(target_arch = "x86_64")]
pub mod x86;

use std::ops::Range;

/// Piece number `index` of `whole`, where each piece but the last has `size` indices.
#[inline(always)]
pub fn piece(whole: &Range<usize>, size: usize, index: usize) -> Range<usize> {
    let start = whole.start + index * size;
    start..whole.end.min(start + size)
}

/// Every [`piece`] of `whole`, in order.
#[inline(always)]
pub fn pieces(whole: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    RangePieces { rest: whole, size }
}

/// The adapters of the standard library are not always inlined into a kernel, and this iterator is.
struct RangePieces {
    rest: Range<usize>,
    size: usize,
}

impl Iterator for RangePieces {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        let Range { start, end } = self.rest;
        self.rest.start = start.wrapping_add(self.size);
        if start < end { Some(start..end.min(self.rest.start)) } else { None }
    }
}

/// The first `count` items of a buffer. If it has fewer, it grows and loses its contents.
#[inline(always)]
pub fn first_of<T: Clone + Default>(buffer: &mut Vec<T>, count: usize) -> &mut [T] {
    #[cold]
    fn grow<T: Clone + Default>(buffer: &mut Vec<T>, count: usize) {
        *buffer = vec![T::default(); count];
    }
    if buffer.len() < count {
        grow(buffer, count);
    }
    &mut buffer[..count]
}
