//! The one kind of node, and its exact arithmetic.
//!
//! ```text
//! out[row, column] = finish(round(sum over depth of term(a, b) + addend))
//! ```
//!
//! In fixed point, with G = `GUARD_BITS` and `format` = [`Node::rounded_format`]:
//!
//! 1. The sum is exact. It is negated if the node says so.
//! 2. The sum and the addend are each shifted to `format.fraction + G` fraction bits, by flooring.
//! 3. They are added, with the offset of the node's [`Rounding`].
//! 4. A total outside `format.bits + G` bits saturates. That counts unless the node is `quiet`, or
//!    step 5 gives zero by a ReLU or a mask.
//! 5. [`Finish`] makes the result of it.

use super::{Graph, TensorId};
use crate::numerics::{Format, GUARD_BITS, Rounding, SCALE_FRACTION_BITS};

/// The three loops of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    Row,
    Column,
    Depth,
}

/// The indices `start..end`, and of those only the ones below the example's length if `per_token`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
    pub per_token: bool,
}

impl Span {
    pub const ONE: Self = Self::fixed(1);

    pub const fn fixed(end: usize) -> Self {
        Self { start: 0, end, per_token: false }
    }

    /// The indices for an example of `length` tokens.
    pub fn indices(self, length: usize) -> std::ops::Range<usize> {
        self.start..if self.per_token { self.end.min(length).max(self.start) } else { self.end }
    }
}

/// A tensor, and the loops that index it. A coordinate that follows no loop is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub tensor: TensorId,
    pub row: Option<Axis>,
    pub column: Option<Axis>,
}

impl Operand {
    pub fn follows(self, axis: Axis) -> bool {
        self.row == Some(axis) || self.column == Some(axis)
    }
}

/// Only the points with `index[key] <= index[query]` exist. Other results are neither written nor read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Causal {
    pub key: Axis,
    pub query: Axis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// `a * b`.
    Product,
    /// `a * b`, of which the largest is kept in place of the sum.
    Max,
    /// `b` where the token `a` equals this loop's index, and otherwise zero.
    OneHot(Axis),
    /// `a * 2^b`, with `b` in the log format. With F its fraction bits, and `u = b + (8 << F)`:
    /// `(a * exp2[u mod 2^F] << (u >> F)) >> (F + 2)`.
    Scale,
    /// `2^(a + b)`, both in the log format: `Scale` of the integer 1 by their sum. It is zero for a sum
    /// below that format's range, and a sum above the range saturates.
    Exp,
    /// `a * gelu(b) / b`, by table.
    Gelu,
    /// `a * gelu'(b)`, by table.
    GeluSlope,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sum {
    pub term: Term,
    pub a: Operand,
    pub b: Operand,
    pub depth: Span,
    pub negate: bool,
    /// The sum is multiplied by `2^exponent`.
    pub exponent: i32,
    /// And also by `2^`[`Rates::exponent`](super::Rates::exponent).
    pub by_rate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Addend {
    Add(Operand),
    /// Nothing is added, and the result is zero wherever this operand is zero: the gradient of a ReLU.
    Mask(Operand),
}

impl Addend {
    pub fn operand(self) -> Operand {
        let (Self::Add(operand) | Self::Mask(operand)) = self;
        operand
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finish {
    /// Drop the guard bits.
    Plain,
    /// The same, but zero for a negative total.
    Relu,
    /// `offset - power * log2(total)`, where the total has the format `input` and keeps its guard bits.
    ///
    /// With the total raised to at least 1, `top` its highest set bit and `next` the F + 1 bits below that:
    /// `log = (top << (F + 1)) + log2[next]`, doubled for [`Power::One`]. The result is
    /// `(Node::log_offset - log) >> 2`, saturated to the log format without counting.
    Log { input: Format, power: Power, offset: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    One,
    Half,
    /// `Half`, where the node's sum keeps the total from zero. The float engine leaves the sum out, and adds
    /// [`Rates::adam_epsilon`](super::Rates::adam_epsilon) to the square root.
    HalfWithEpsilon,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Unique in its graph. It salts the rounding noise.
    pub name: String,
    /// An operand may be this tensor too, but then only as [`TensorId::each`].
    pub out: TensorId,
    pub rows: Span,
    pub columns: Span,
    pub causal: Option<Causal>,
    pub sum: Option<Sum>,
    pub addend: Option<Addend>,
    pub rounding: Rounding,
    pub finish: Finish,
    /// Saturation is expected here, and is not counted.
    pub quiet: bool,
}

impl Sum {
    /// The fraction bits of the exact sum, `exponent` included and the rate left out.
    pub fn fraction(&self, graph: &Graph) -> i32 {
        let (a, b) = (graph[self.a.tensor].format.fraction, graph[self.b.tensor].format.fraction);
        let term = match self.term {
            Term::Product | Term::Max => a + b,
            Term::OneHot(_) => b,
            Term::Scale => a + SCALE_FRACTION_BITS as i32,
            Term::Exp => SCALE_FRACTION_BITS as i32,
            Term::Gelu | Term::GeluSlope => a + graph.tables.gelu_format.fraction,
        };
        term - self.exponent
    }
}

impl Node {
    /// The format that the total is rounded and saturated to.
    pub fn rounded_format(&self, graph: &Graph) -> Format {
        match self.finish {
            Finish::Log { input, .. } => input,
            Finish::Plain | Finish::Relu => graph[self.out].format,
        }
    }

    /// The constant of [`Finish::Log`], with F + 2 fraction bits and the offset for rounding to nearest.
    pub fn log_offset(&self, graph: &Graph) -> Option<i32> {
        let Finish::Log { input, power, offset } = self.finish else { return None };
        let power = if power == Power::One { 1.0 } else { 0.5 };
        let octaves = offset + power * f64::from(input.fraction + GUARD_BITS as i32);
        Some((octaves * f64::from(4 << graph.tables.log_fraction)).round() as i32 + 2)
    }

    pub fn span(&self, axis: Axis) -> Span {
        match axis {
            Axis::Row => self.rows,
            Axis::Column => self.columns,
            Axis::Depth => self.sum.map_or(Span::ONE, |sum| sum.depth),
        }
    }

    /// The tensors that the node reads, and the one that it writes.
    pub fn tensors(&self) -> impl Iterator<Item = TensorId> + use<> {
        self.operands().map(|operand| operand.tensor).chain([self.out])
    }

    /// Everything that the node reads.
    pub fn operands(&self) -> impl Iterator<Item = Operand> + use<> {
        let factors = self.sum.into_iter().flat_map(|sum| [sum.a, sum.b]);
        factors.chain(self.addend.map(Addend::operand))
    }
}
