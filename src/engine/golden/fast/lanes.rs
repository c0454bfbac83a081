//! Eight integers at a time: the operations that the fast engine's kernels are written in. Each of the eight is a
//! *lane*.
//!
//! Arithmetic wraps. A shift by the integer's width or more gives zero, or -1 for a negative value that is shifted
//! to the right. A negative shift count acts as a count that is larger than the width.

use std::cell::Cell;

pub const LANES: usize = 8;

/// A vector of eight integers in memory. They are cells, so that a node, which is one matrix operation of a
/// training step, can read the tensor that it writes.
#[derive(Clone, Debug, Default)]
#[repr(C, align(32))]
pub struct Vector(pub [Cell<i32>; LANES]);

// SAFETY: all threads share one array of these vectors. Atomic integers would make that safe, but cannot be loaded
// as vectors. No thread writes a vector while another thread uses it: the tasks of a node write different tiles,
// each example that runs in parallel has its own tensors, each thread has its own scratch, and `split::partition`
// gives no two threads a tensor that one of them writes.
unsafe impl Sync for Vector {}

/// Eight `i32` in a register. A *mask* has -1 or 0 in each lane. A *pair* is two `i16` in one lane, with the first
/// in the low half.
pub trait Lanes: Accumulator<Self> {
    /// Eight `i64` in the same instruction set.
    type I64: Accumulator<Self>;

    /// Runs `kernel`, compiled on its own for this instruction set. [`kernel`] calls it.
    fn enter<R>(kernel: impl FnOnce() -> R) -> R;

    fn splat(value: i32) -> Self;
    fn from_array(values: [i32; LANES]) -> Self;
    fn to_array(self) -> [i32; LANES];
    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn min(self, other: Self) -> Self;
    fn equal(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self;
    /// In each lane, the larger of `self` and the magnitude of `other`, compared as unsigned numbers.
    fn max_abs(self, other: Self) -> Self;
    /// The largest lane, unsigned.
    fn max_lane(self) -> u32;
    /// `table[self % table.len()]` in each lane. The table's length must be a power of two.
    fn look_up(self, table: &[i32]) -> Self;
    fn transpose(vectors: [Self; LANES]) -> [Self; LANES];

    /// Pairs of the low halves of `self` and of `second`.
    fn pair_with(self, second: Self) -> Self;
    /// Lane `n` of result `p` is the pair of lanes `2p` and `2p + 1` of vector `n`, each saturated to an `i16`.
    fn transpose_into_pairs(vectors: [Self; LANES]) -> [Self; LANES / 2];
    /// Transposes an eight by eight matrix of `i16`, in which lane `n` of vector `p` is pair `p` of row `n`.
    fn transpose_pairs(vectors: [Self; LANES / 2]) -> [Self; LANES / 2];
    /// The dot product of each lane's two pairs.
    fn multiply_pairs(self, other: Self) -> Self;
    fn add_halves(self, other: Self) -> Self;
    fn rotate_halves_left(self, count: u32) -> Self;

    #[inline(always)]
    fn read(vector: &Vector) -> Self {
        Self::load(std::slice::from_ref(vector))
    }

    #[inline(always)]
    fn write(self, vector: &Vector) {
        self.store(std::slice::from_ref(vector));
    }

    /// `first`, `first + 1` and so on.
    #[inline(always)]
    fn counting_from(first: usize) -> Self {
        Self::from_array([0, 1, 2, 3, 4, 5, 6, 7]).add(Self::splat(first as i32))
    }
}

/// Eight sums. They are `i32` where a bound proves that they fit, and otherwise `i64`.
pub trait Accumulator<V>: Copy {
    /// The number of vectors that the eight sums take in memory.
    const VECTORS: usize;
    const IS_I32: bool = Self::VECTORS == 1;

    fn load(vectors: &[Vector]) -> Self;
    fn store(self, vectors: &[Vector]);
    fn widen(values: V) -> Self;
    fn product(a: V, b: V) -> Self;
    fn add(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn negated(self) -> Self;
    /// Multiplies by `sign`, which is 1 in all lanes or -1 in all lanes.
    fn signed(self, sign: V) -> Self;
    /// Shifts all lanes by the same count, which some processors do faster than a count for each lane.
    fn shl_all(self, count: u32) -> Self;
    fn shr_all(self, count: u32) -> Self;
    fn shl_each(self, count: V) -> Self;
    fn shr_each(self, count: V) -> Self;
    fn select(mask: V, chosen: Self, otherwise: Self) -> Self;
    /// The values clamped from `low` to `high`, and a mask of the lanes that clamping left unchanged.
    fn saturate(self, low: V, high: V) -> (V, V);
    /// Whether every lane fits a signed integer of `bits` bits, from 1 to 32.
    fn fits(self, bits: u32) -> bool;
    /// The low 32 bits.
    fn wrapped(self) -> V;
    fn to_integers(self) -> [i64; LANES];
}

/// Compiles an expression as a function of its own, for the instruction set of `$lanes`. Every function that the
/// expression calls must be `#[inline(always)]`, or it is compiled without that instruction set. Kernels are
/// separate functions because one large function would make every node pay for every kernel's set-up. With `move`,
/// the caller's values are copied, so that they can stay in registers.
macro_rules! kernel {
    ($lanes:ty, move $body:expr) => {
        <$lanes as $crate::engine::golden::fast::lanes::Lanes>::enter(
            #[inline(always)]
            move || $body,
        )
    };
    ($lanes:ty, $body:expr) => {
        <$lanes as $crate::engine::golden::fast::lanes::Lanes>::enter(
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use kernel;

/// Work that can be done with any [`Lanes`].
pub trait VectorTask {
    type Output;

    fn run<V: Lanes>(self) -> Self::Output;
}
