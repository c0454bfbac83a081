//! The instruction of the vector unit.

use super::{Extent, Window};
use crate::numerics::mx::Function;

/// Two nested loops, with the lanes along the inner one. `graph/node.rs` defines the arithmetic.
///
/// ```text
/// Combine::Each:  out[outer, inner] = finish(term(a, b) + c)
/// Combine::Sum:   out[inner]        = finish(c + term(a, b) + term(a, b) + ...)     in the order of `outer`
/// Combine::Max:   out[inner]        = finish(max(c, term(a, b), term(a, b), ...))
/// ```
///
/// An operand may be the same elements as `out`, but must not overlap it in any other way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Vector {
    pub outer: Extent,
    pub inner: Extent,
    /// A causal mask, as the loop over the keys. A point where that loop's index is above the other's is skipped: it
    /// has no term, and with `Combine::Each` nothing is written for it.
    pub key: Option<VectorLoop>,
    pub term: VectorTerm,
    /// Whether each term is negated.
    pub negates: bool,
    pub combine: Combine,
    pub a: Source,
    pub b: Source,
    /// With `Sum` or `Max`, neither this nor `out` follows the outer loop, and `addition` is `Add`.
    pub c: Source,
    pub addition: Addition,
    pub has_relu: bool,
    /// It follows the inner loop.
    pub out: Strided,
    /// It agrees with the width of `out`.
    pub precision: Precision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VectorLoop {
    Outer,
    Inner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VectorTerm {
    /// `a * b`, of their leading 12 bits.
    Product,
    /// `a * function(b)`, of their leading 12 bits.
    Times(Function),
    /// All of `b`. It ignores `a`.
    Copy,
    /// All of `b` where `a`, which is a 32-bit id, equals this loop's index, and otherwise zero.
    Select(VectorLoop),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    Each,
    Sum,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addition {
    Add,
    /// Nothing is added, and the result is zero wherever `c` is zero.
    Mask,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// The total is limited, and rounded to BF16.
    Bf16,
    /// The total is limited.
    Float32,
    /// The total is stored as it is, but that a zero is +0, for a later instruction to go on from. It never counts as
    /// a saturation.
    Partial,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// As `a` or `b`, it is within the limits of a stored value.
    Constant(f32),
    Scratchpad(Strided),
    /// Only for the `b` of `Copy` with `Combine::Each`: the sums in this set of accumulators. The outer loop is their
    /// rows, and has the same count as the matrix product's rows had. The inner loop is their columns.
    Accumulators {
        set: usize,
    },
}

/// A window, and the loops that step down its rows and along its columns. They are not the same loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strided {
    pub window: Window,
    pub rows: Option<VectorLoop>,
    pub columns: Option<VectorLoop>,
}

impl Strided {
    /// The row and the column in the window, after so many turns of each loop.
    pub fn element(self, outer: usize, inner: usize) -> (usize, usize) {
        let turns = |stepper: Option<VectorLoop>| stepper.map_or(0, |stepper| stepper.of(outer, inner));
        (turns(self.rows), turns(self.columns))
    }

    pub fn follows(self, stepper: VectorLoop) -> bool {
        self.rows == Some(stepper) || self.columns == Some(stepper)
    }
}

impl VectorLoop {
    /// The one of the two numbers that belongs to this loop.
    pub fn of(self, outer: usize, inner: usize) -> usize {
        if self == Self::Outer { outer } else { inner }
    }
}

impl Vector {
    /// Whether the mask keeps the point with these indices.
    pub fn keeps(&self, outer: usize, inner: usize) -> bool {
        match self.key {
            None => true,
            Some(VectorLoop::Outer) => outer <= inner,
            Some(VectorLoop::Inner) => inner <= outer,
        }
    }

    /// The operands that are read from the scratchpad.
    pub fn reads(&self) -> impl Iterator<Item = Strided> + use<> {
        [self.a, self.b, self.c].into_iter().filter_map(|source| match source {
            Source::Scratchpad(strided) => Some(strided),
            Source::Constant(_) | Source::Accumulators { .. } => None,
        })
    }
}
