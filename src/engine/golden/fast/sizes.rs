//! The sizes into which the fast engine cuts its work. They change its speed, and never its results.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*. A
//! tensor is stored in vectors of eight integers: one coordinate runs across the *lanes* of the vectors, and the
//! other counts *lines*. A *pair* is two 16-bit values from neighbouring depths, packed into one lane.

/// The most lanes, lines and depths that the kernels for small nodes have scratch for.
pub const MAX_SMALL_SIDE: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct TileSizes {
    /// The lines of a matrix product that a thread computes at a time. A multiple of 16, the lines of the widest
    /// kernel.
    pub band: usize,
    /// The depths of a matrix product that are packed at a time. A multiple of 16, so that packing starts on a
    /// vector both in a tensor and in a tensor that is stored in pairs.
    pub piece: usize,
    /// The pairs that are summed in 32 bits at a time, when the sum of a whole piece might overflow.
    pub window: usize,
    /// The lines that any other node computes at a time.
    pub lines: usize,
    /// A node counts as small up to this many lanes, lines and depths. At most [`MAX_SMALL_SIDE`].
    pub small_side: usize,
    /// A sum of fewer pairs does not repay transposing the results of the 16-line kernel.
    pub min_pairs_for_kernel16: usize,
    /// A node with fewer terms than this ends before a second thread has woken, so it stays on one thread.
    pub min_shared_terms: usize,
    /// The same limit for a matrix product, whose terms take less time.
    pub min_shared_matrix_terms: usize,
}

impl TileSizes {
    /// The sizes that are used outside tests. One packed piece of a band takes 32 KB, which stays in a processor
    /// core's own cache.
    pub const REAL: Self = Self {
        band: 64,
        piece: 256,
        window: 32,
        lines: 128,
        small_side: MAX_SMALL_SIDE,
        min_pairs_for_kernel16: 16,
        min_shared_terms: 1 << 15,
        min_shared_matrix_terms: 1 << 20,
    };

    /// Sizes at which even a tiny model is cut into several tiles and shared among threads.
    #[cfg(test)]
    pub const SMALL: Self = Self {
        band: 16,
        piece: 16,
        window: 2,
        lines: 16,
        small_side: 16,
        min_pairs_for_kernel16: 2,
        min_shared_terms: 0,
        min_shared_matrix_terms: 0,
    };
}
