//! The one kind of node that a training step is made of, and its exact arithmetic. A node computes a matrix:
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
//! 4. A total outside `format.bits + G` bits saturates. The saturation is counted, unless the node is
//!    `quiet` or step 5 gives zero by a ReLU or a mask.
//! 5. The node's [`Finish`] turns the total into the result.
//!
//! The *log format* is the fixed-point format of base-2 logarithms, which runs from -8 to 8. A *unit* is the value
//! of a fixed-point format's last bit. The lookup tables `exp2` and `log2` are in `numerics/tables.rs`.
//!
//! In block-scaled arithmetic, each addition is that of IEEE binary32, to nearest with ties to even:
//!
//! 1. A [matrix product](Sum::is_matrix_product) cuts each row of `a` and each column of `b` into blocks of 32, from
//!    the start of the depth loop. An element beyond the loop's end, or behind the causal mask, is zero. A
//!    gradient is rounded with [noise](mx::dither), and all else to nearest. A pair of blocks gives one term,
//!    [`Block::dot`](mx::Block::dot).
//! 2. In any other sum, `a` and `b` keep their leading 12 bits, so each term is exact.
//! 3. The terms are added to zero in the order of the depth. The sum is negated if the node says so.
//! 4. The addend is added last. So an example's part of a gradient does not depend on the total so far, and several
//!    cores can each compute one.
//! 5. A ReLU or a mask applies. A magnitude below 2^-50 then becomes +0, and one of 2^50 or more becomes
//!    2^50, which is counted as a saturation.
//! 6. A BF16 result is rounded to nearest, with ties to even.
//!
//! Within those limits no subnormal number, infinity or NaN can arise. `numerics/mx/` has the blocks and the
//! functions. [`Node::rounding`], [`Node::quiet`] and a sum's powers of two belong to fixed point.

use std::fmt;

use super::{Class, Graph, TensorId};
use crate::numerics::{Format, GUARD_BITS, Rounding, SCALE_FRACTION_BITS, mx};

/// The fraction bits that [`Node::log_offset`] has beyond those of the log format.
const LOG_OFFSET_EXTRA_BITS: u32 = 2;

/// The three loops of a node. `Row` and `Column` run over its results, and `Depth` over the terms of one sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    Row,
    Column,
    Depth,
}

impl fmt::Display for Axis {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Row => "row",
            Self::Column => "column",
            Self::Depth => "depth",
        })
    }
}

/// The indices of a loop, or of a tensor's rows or columns: a fixed range, or an example's
/// [positions](super::Builder::positions).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub(crate) start: usize,
    pub(crate) end: usize,
    /// The indices are positions, so those at or beyond the example's length are left out.
    pub(crate) per_token: bool,
}

impl Span {
    /// The one row of a vector.
    pub const ONE: Self = Self::fixed(1);

    /// The indices `0..end`.
    pub const fn fixed(end: usize) -> Self {
        Self { start: 0, end, per_token: false }
    }

    /// Part number `index`, where each part has `width` indices. A head's columns are such a part.
    pub(crate) const fn part(index: usize, width: usize) -> Self {
        Self { start: index * width, end: (index + 1) * width, per_token: false }
    }

    /// The number of indices, for an example that fills the context.
    #[inline]
    pub const fn width(self) -> usize {
        self.end - self.start
    }

    /// Whether this span has every index of `other`, however short the example is.
    pub(crate) fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end && (other.per_token || !self.per_token)
    }

    /// The indices for an example of `length` tokens.
    #[inline]
    pub(crate) fn indices(self, length: usize) -> std::ops::Range<usize> {
        self.start..if self.per_token { self.end.min(length).max(self.start) } else { self.end }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.per_token { "positions " } else { "" };
        write!(formatter, "{prefix}{}..{}", self.start, self.end)
    }
}

/// A tensor, and the loops whose indices are its row and its column. With no loop, that coordinate is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub(crate) tensor: TensorId,
    pub(crate) row: Option<Axis>,
    pub(crate) column: Option<Axis>,
    /// What is added to the column. Only block-scaled arithmetic allows other than zero.
    pub(crate) shift: isize,
}

impl Operand {
    /// Reads the columns `from` where the loop runs over the columns `to`.
    pub(crate) fn moved(self, from: Span, to: Span) -> Self {
        Self { shift: from.start as isize - to.start as isize, ..self }
    }

    /// Whether the element that is read changes along this loop.
    pub(crate) fn follows(self, axis: Axis) -> bool {
        self.row == Some(axis) || self.column == Some(axis)
    }
}

/// Which keys a query sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Masking {
    /// The keys at its own position and at earlier ones, as in a decoder.
    Causal,
    /// All keys, as in an encoder.
    None,
}

/// A causal mask on two of a node's loops. The node skips every point where the `key` loop's index is above
/// the `query` loop's. A result that is skipped is not written, so a later node must skip it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Causal {
    pub key: Axis,
    pub query: Axis,
}

/// What one turn of the depth loop computes from the operands `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    /// `a * b`.
    Product,
    /// `a * b`, but the node keeps the largest term instead of the sum.
    Max,
    /// `b` where the id `a` equals this loop's index, and otherwise zero. It reads all bits of `b`.
    OneHot(Axis),
    /// `a * 2^b`, with `b` in the log format. Let F be that format's fraction bits, and let `u = b + (8 << F)`,
    /// which is never negative. The table `exp2` gives the power of `u`'s fraction, and the term is
    /// `(a * exp2[u mod 2^F] << (u >> F)) >> (F + 2)`.
    Scale,
    /// `2^(a + b)`, with both in the log format. It is computed as `Scale` of the integer 1 by `a + b`. The term
    /// is zero if `a + b` is below the log format's range, and `a + b` saturates if it is above that range.
    Exp,
    /// `a * gelu(b) / b`, by table.
    Gelu,
    /// `a * gelu'(b)`, by table.
    GeluSlope,
    /// `a * function(b)`. In block-scaled arithmetic, this and the next two variants take the place of `Scale`,
    /// `Exp` and [`Finish::Log`].
    Times(mx::Function),
    /// `a / sqrt(b)`, in Adam's node. The floor under the table's input serves as Adam's epsilon. To agree with
    /// PyTorch, the float engine adds [`Rates::adam_epsilon`](super::Rates::adam_epsilon) to the root instead.
    AdamQuotient,
    /// `a * b` in a matrix product whose `b` is already within the range of a block's elements. Each block of `b`
    /// has the scale 1, so that no element of `b` changes how another is rounded.
    Prescaled,
}

impl Term {
    /// In block-scaled arithmetic, the function of `b` by which `a` is multiplied.
    pub fn function(self) -> Option<mx::Function> {
        match self {
            Self::Times(function) => Some(function),
            Self::AdamQuotient => Some(mx::Function::InverseRoot),
            Self::Gelu => Some(mx::Function::GeluGate),
            Self::GeluSlope => Some(mx::Function::GeluSlope),
            Self::Product | Self::Max | Self::OneHot(_) | Self::Scale | Self::Exp | Self::Prescaled => None,
        }
    }
}

/// The sum of a term over the depth loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sum {
    pub(crate) term: Term,
    pub(crate) a: Operand,
    pub(crate) b: Operand,
    pub(crate) depth: Span,
    pub(crate) negate: bool,
    /// The sum is multiplied by `2^exponent`.
    pub(crate) exponent: i32,
    /// Whether the sum is also multiplied by 2 to the power of [`Rates::exponent`](super::Rates::exponent).
    pub(crate) by_rate: bool,
}

/// How a factor of a matrix product is cut into blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cutting {
    Nearest,
    Dithered,
    /// To nearest, at the scale 1.
    Prescaled,
}

/// A node's third operand, which is read once for each result.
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

/// How a node turns the total of its sum and its addend into its result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finish {
    /// Drop the guard bits.
    Plain,
    /// Drop the guard bits, and give zero for a negative total.
    Relu,
    /// `offset - power * log2(total)`, where the total has the format `input` and keeps its guard bits.
    ///
    /// The total is read as an integer, and one below 1 counts as 1. Let F be the log format's fraction bits, `top`
    /// the place of the total's highest set bit, and `next` the F + 1 bits below that one. Then
    /// `log = (top << (F + 1)) + log2[next]`, doubled for [`Power::One`]. The result is
    /// `(Node::log_offset - log) >> 2`. It saturates to the log format, and that saturation is not counted.
    Log { input: Format, power: Power, offset: f64 },
}

/// The factor on the logarithm in [`Finish::Log`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    /// For a division: the result is the logarithm of a reciprocal.
    One,
    /// For a division by a square root.
    Half,
    /// `Half`, in Adam's node, whose sum only keeps the total above zero. To agree with PyTorch, the float
    /// engine leaves that sum out, and adds [`Rates::adam_epsilon`](super::Rates::adam_epsilon) to the
    /// square root instead.
    HalfWithEpsilon,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Unique in its graph. The rounding noise is a hash of this name, so renaming a node changes the bits.
    pub name: String,
    /// The tensor that the node writes. The node may also read it, but only as [`TensorId::each`].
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
    /// A single term. [`Sum::over`] gives it a depth loop.
    pub(crate) fn of(term: Term, a: Operand, b: Operand) -> Self {
        Self { term, a, b, depth: Span::ONE, negate: false, exponent: 0, by_rate: false }
    }

    /// `a * b`. [`Sum::over`] sums it over a depth loop.
    pub fn product(a: Operand, b: Operand) -> Self {
        Self::of(Term::Product, a, b)
    }

    /// `a * function(b)`. Only the block-scaled formats have this term.
    pub fn times(a: Operand, function: mx::Function, b: Operand) -> Self {
        Self::of(Term::Times(function), a, b)
    }

    /// Sums the term over these indices of [`Axis::Depth`].
    pub fn over(self, depth: Span) -> Self {
        Self { depth, ..self }
    }

    /// The sum with the opposite sign.
    pub fn negated(self) -> Self {
        Self { negate: !self.negate, ..self }
    }

    pub(crate) fn times_power_of_two(self, exponent: i32) -> Self {
        Self { exponent: self.exponent + exponent, ..self }
    }

    /// Whether `a` follows the row and the depth, and `b` the column and the depth.
    pub(crate) fn is_matrix_product(&self) -> bool {
        let spans = |operand: Operand, axis| operand.follows(axis) && operand.follows(Axis::Depth);
        matches!(self.term, Term::Product | Term::Prescaled)
            && spans(self.a, Axis::Row)
            && spans(self.b, Axis::Column)
    }

    /// How a matrix product in block-scaled arithmetic cuts `a`, and how it cuts `b`.
    pub(crate) fn cutting(&self, graph: &Graph) -> [Cutting; 2] {
        let by_class = |factor: Operand| match graph[factor.tensor].class {
            Class::Gradients => Cutting::Dithered,
            _ => Cutting::Nearest,
        };
        [by_class(self.a), if self.term == Term::Prescaled { Cutting::Prescaled } else { by_class(self.b) }]
    }

    /// The fraction bits of the exact sum, in fixed point. They allow for `exponent`, but not for the learning rate's exponent.
    pub(crate) fn fraction(&self, graph: &Graph) -> i32 {
        let a = graph[self.a.tensor].format().fraction;
        let b = graph[self.b.tensor].format().fraction;
        let term = match self.term {
            Term::Product | Term::Max => a + b,
            Term::OneHot(_) => b,
            Term::Scale => a + SCALE_FRACTION_BITS as i32,
            Term::Exp => SCALE_FRACTION_BITS as i32,
            Term::Gelu | Term::GeluSlope => a + graph.tables().gelu_format.fraction,
            term => unreachable!("fixed point has no term {term:?}"),
        };
        term - self.exponent
    }
}

impl Node {
    /// The format that the total is rounded and saturated to.
    pub fn rounded_format(&self, graph: &Graph) -> Format {
        match self.finish {
            Finish::Log { input, .. } => input,
            Finish::Plain | Finish::Relu => graph[self.out].format(),
        }
    }

    /// The constant from which [`Finish::Log`] subtracts the logarithm of the total's units.
    ///
    /// It is the node's offset, plus what converts units to a real value. It has two more fraction bits than
    /// the result, and includes half of the result's unit so that dropping those bits rounds to nearest.
    pub fn log_offset(&self, graph: &Graph) -> Option<i32> {
        let Finish::Log { input, power, offset } = self.finish else { return None };
        let power = if power == Power::One { 1.0 } else { 0.5 };
        let octaves = offset + power * f64::from(input.fraction + GUARD_BITS as i32);
        let result_unit = 1 << LOG_OFFSET_EXTRA_BITS;
        let units = octaves * f64::from(result_unit << graph.tables().log_fraction);
        Some(units.round() as i32 + result_unit / 2)
    }

    /// The indices of one of the node's loops.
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
