//! Memory that holds many tensors, and that several threads read and write at once.

use std::{cell::Cell, marker::PhantomData, slice};

use bytemuck::Pod;

/// The most bytes that one access moves: a vector.
pub const LARGEST_ACCESS: usize = 32;
/// A cache line.
pub const ALIGNMENT: usize = 64;

/// Bytes that start as zeros. The operating system gives a page no memory until it is first written.
pub struct Arena {
    /// Owns the bytes, which kernels reach only through `start`.
    bytes: Vec<u8>,
    start: *mut u8,
    size: usize,
}

// SAFETY: the arena owns its bytes, and the contracts of `ArenaView::write` and `Arena::cells` rule out races.
unsafe impl Send for Arena {}
// SAFETY: as for `Send`.
unsafe impl Sync for Arena {}

impl Arena {
    pub fn new(size: usize) -> Self {
        Self::in_bytes(vec![0; ALIGNMENT + size + LARGEST_ACCESS], size)
    }

    fn in_bytes(mut bytes: Vec<u8>, size: usize) -> Self {
        let unaligned = bytes.as_mut_ptr();
        let start = unaligned.wrapping_add(unaligned.addr().wrapping_neg() % ALIGNMENT);
        Self { bytes, start, size }
    }

    /// Makes room for `size` bytes. If the arena must grow, its contents are lost.
    pub fn require(&mut self, size: usize) {
        if size > self.size {
            *self = Self::new(size);
        }
    }

    /// The number of bytes that lie before `start`.
    fn skipped(&self) -> usize {
        self.start.addr() - self.bytes.as_ptr().addr()
    }

    /// Gives the arena `size` bytes: the first `kept` of its present ones, and then zeros. A large arena is not copied,
    /// since the allocator moves its pages.
    pub fn resize(&mut self, kept: usize, size: usize) {
        let old_start = self.skipped();
        let mut bytes = std::mem::take(&mut self.bytes);
        let length = ALIGNMENT + size + LARGEST_ACCESS;
        bytes.reserve_exact(length.saturating_sub(bytes.len()));
        bytes.resize(length, 0);
        let start = bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        if start != old_start {
            bytes.copy_within(old_start..old_start + kept, start);
        }
        bytes[start + kept..].fill(0);
        *self = Self::in_bytes(bytes, size);
    }

    /// The whole arena, as cells of any plain type.
    ///
    /// # Safety
    ///
    /// No thread may set a cell while another thread uses any of its bytes.
    #[inline(always)]
    pub unsafe fn cells<T: Pod>(&self) -> &[Cell<T>] {
        const { assert!(align_of::<T>() <= ALIGNMENT) };
        // SAFETY: the cells are aligned and inside the arena, and any bytes are a `T`.
        unsafe { slice::from_raw_parts(self.start.cast(), self.size / size_of::<T>()) }
    }

    #[inline(always)]
    pub fn set<T: Pod>(&mut self, offset: usize, value: T) {
        // SAFETY: the borrow is exclusive.
        unsafe { self.view().write(offset, value) }
    }

    #[inline(always)]
    pub fn view(&self) -> ArenaView<'_> {
        ArenaView { start: self.start, size: self.size, arena: PhantomData }
    }
}

/// A copy of an arena's bounds, which a kernel can keep in registers.
#[derive(Clone, Copy)]
pub struct ArenaView<'a> {
    start: *mut u8,
    size: usize,
    arena: PhantomData<&'a Arena>,
}

#[repr(C, packed)]
struct Unaligned<T>(T);

impl ArenaView<'_> {
    #[inline(always)]
    fn pointer<T>(self, offset: usize) -> *mut Unaligned<T> {
        const { assert!(size_of::<T>() <= LARGEST_ACCESS) };
        assert!(offset <= self.size);
        self.start.wrapping_add(offset).cast()
    }

    #[inline(always)]
    pub fn read<T: Pod>(self, offset: usize) -> T {
        // SAFETY: the arena has `LARGEST_ACCESS` bytes beyond any offset that `pointer` allows, and any bytes are a `T`.
        unsafe { (*self.pointer(offset)).0 }
    }

    /// # Safety
    ///
    /// No other thread may read or write these bytes meanwhile.
    #[inline(always)]
    pub unsafe fn write<T: Pod>(self, offset: usize, value: T) {
        // SAFETY: the bytes are inside the arena as in `read`, and the caller has them to itself.
        unsafe { *self.pointer(offset) = Unaligned(value) }
    }
}
