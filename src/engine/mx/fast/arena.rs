//! Memory that holds many tensors, and that several threads read and write at once.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::{layout::ElementWidth, simd::BF16_SHIFT};

/// The most bytes that one access moves: a vector.
pub const LARGEST_ACCESS: usize = 32;
/// A cache line.
pub const ALIGNMENT: usize = 64;

/// Bytes that start as zeros. The operating system gives a page no memory until it is first written.
pub struct Arena {
    /// Owns the bytes, which are reached only through `start`.
    _bytes: Vec<u8>,
    start: *mut u8,
    size: usize,
}

// SAFETY: the arena owns its bytes, and the contract of `ArenaView::write` rules out races.
unsafe impl Send for Arena {}
// SAFETY: as for `Send`.
unsafe impl Sync for Arena {}

impl Arena {
    pub fn new(size: usize) -> Self {
        let mut bytes = vec![0u8; ALIGNMENT + size + LARGEST_ACCESS];
        let unaligned = bytes.as_mut_ptr();
        let start = unaligned.wrapping_add(unaligned.addr().wrapping_neg() % ALIGNMENT);
        Self { _bytes: bytes, start, size }
    }

    /// Makes room for `size` bytes. If the arena must grow, its contents are lost.
    pub fn require(&mut self, size: usize) {
        if size > self.size {
            *self = Self::new(size);
        }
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

    #[inline(always)]
    pub fn read_float(self, offset: usize, width: ElementWidth) -> f32 {
        match width {
            ElementWidth::Half => f32::from_bits(u32::from(self.read::<u16>(offset)) << BF16_SHIFT),
            _ => self.read(offset),
        }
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
