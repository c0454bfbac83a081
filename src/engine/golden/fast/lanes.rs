//! Eight integers at a time: the operations that the kernels are written in.
//!
//! Arithmetic wraps. A shift by the width or more leaves only the sign, and a negative count is a huge one.

use std::cell::Cell;

pub const LANES: usize = 8;

/// Eight integers in memory. Cells let a node read the tensor that it writes.
#[derive(Clone, Debug, Default)]
#[repr(C, align(32))]
pub struct Group(pub [Cell<i32>; LANES]);

// SAFETY: threads run the vector kernels on one array of these, which atomics would keep from being vectors. No
// block is written by one thread while another uses it: a node's tasks write apart, examples have tensors of their
// own, and the nodes that `deal` parts share nothing that they write.
unsafe impl Sync for Group {}

/// Eight `i32`. A mask has -1 or 0 in each lane, and a pair is two `i16`, the first in the low half.
pub trait Lanes: Total<Self> {
    type Wide: Total<Self>;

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
    /// The larger of `self` and the magnitude of `other`, both unsigned.
    fn widest(self, other: Self) -> Self;
    /// The largest lane, unsigned.
    fn largest(self) -> u32;
    /// `table[self mod its length]`, which is a power of two.
    fn look_up(self, table: &[i32]) -> Self;
    fn transpose(blocks: [Self; LANES]) -> [Self; LANES];

    /// Pairs of the low halves of `self` and of `second`.
    fn pair_with(self, second: Self) -> Self;
    /// Lane `n` of result `p` pairs lanes `2p` and `2p + 1` of block `n`, each saturated to an `i16`.
    fn transpose_into_pairs(blocks: [Self; LANES]) -> [Self; LANES / 2];
    /// Transposes eight by eight halves. Lane `n` of block `p` is pair `p` of row `n`.
    fn transpose_pairs(blocks: [Self; LANES / 2]) -> [Self; LANES / 2];
    /// The dot product of each lane's two pairs.
    fn multiply_pairs(self, other: Self) -> Self;
    fn add_halves(self, other: Self) -> Self;
    fn rotate_halves_left(self, count: u32) -> Self;

    #[inline(always)]
    fn read(block: &Group) -> Self {
        Self::load(std::slice::from_ref(block))
    }

    #[inline(always)]
    fn write(self, block: &Group) {
        self.store(std::slice::from_ref(block));
    }

    /// `first`, `first + 1` and so on.
    #[inline(always)]
    fn counting_from(first: usize) -> Self {
        Self::from_array([0, 1, 2, 3, 4, 5, 6, 7]).add(Self::splat(first as i32))
    }
}

/// Eight sums: `i32` where bounds prove that enough, and otherwise `i64`.
pub trait Total<V>: Copy {
    /// The blocks that one takes in memory.
    const BLOCKS: usize;
    const IS_NARROW: bool = Self::BLOCKS == 1;

    fn load(blocks: &[Group]) -> Self;
    fn store(self, blocks: &[Group]);
    fn widen(values: V) -> Self;
    fn product(a: V, b: V) -> Self;
    fn add(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn negated(self) -> Self;
    /// Times `sign`, which is 1 or -1 in all lanes.
    fn signed(self, sign: V) -> Self;
    /// These two shift all lanes alike, which some processors do faster.
    fn raised(self, count: u32) -> Self;
    fn lowered(self, count: u32) -> Self;
    fn shift_left(self, count: V) -> Self;
    fn shift_right(self, count: V) -> Self;
    fn select(mask: V, chosen: Self, otherwise: Self) -> Self;
    /// The values held from `low` to `high`, and the mask of those that were there already.
    fn saturate(self, low: V, high: V) -> (V, V);
    /// Whether all fit so many bits, from 1 to 32.
    fn fits(self, bits: u32) -> bool;
    /// The low 32 bits.
    fn wrapped(self) -> V;
    fn to_integers(self) -> [i64; LANES];
}

/// Compiles an expression for the instruction set of `$lanes`, in a function of its own. All that it calls
/// must be `#[inline(always)]`. In one large function, every node would pay for the set-up of every kernel.
/// With `move`, the caller's values may stay in registers.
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
pub trait Task {
    type Output;

    fn run<V: Lanes>(self) -> Self::Output;
}
