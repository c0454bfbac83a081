//! An instruction that computes: three loops over operands in memory.
//!
//! ```text
//! out[row, lane] = finish(round(sum over depth of term(a, b) + addend))
//! ```
//!
//! `a` and `b` are the *factors*, and the *addend* is a bias, a residual or a weight that is being updated. The
//! *finish* is nothing, a ReLU or a logarithm. The *array* of multipliers works on several rows and *lanes*, its
//! columns, at once. An *issue* is one turn of an instruction's loops, in which each multiplier adds one term to its
//! sum. While it generates text, the host may ask for a forward pass for the *newest position*, the last token,
//! alone.

use super::{AddendMode, Capture, Finish, Loop, Pairing, Placement, Port, RoundingMode, Term};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Compute {
    pub term: Term,
    pub array_use: ArrayUse,
    /// For a one-hot term: the loop whose index would be compared with the token does not run. The token at the row
    /// loop's position is used as that index.
    pub lookup: bool,
    pub rows: LoopRange,
    pub lanes: LoopRange,
    pub depth: LoopRange,
    pub causal: CausalMask,
    /// In the order of [`Port::ALL`].
    pub operands: [Operand; 4],

    /// The sum is negated before the addend is added.
    pub negate: bool,
    /// The sum's shift right, after its shift left by [`super::CoreSpec::lift_bits`].
    pub sum_shift: i32,
    /// The shift of the example's learning rate is added to `sum_shift`.
    pub by_rate: bool,
    pub addend_mode: AddendMode,
    /// The addend's shift right, after the same shift left.
    pub addend_shift: u32,
    pub rounding: RoundingMode,
    pub finish: Finish,
    /// The `offset` in a finish of `offset - log2(x)`. For any other finish, the salt of the hash that gives the
    /// noise for stochastic rounding.
    pub immediate: i64,
    /// The width that the sum plus the addend saturates to, without the guard bits that rounding drops.
    pub bits: u32,
    /// Saturation is expected here, and the chip does not count it.
    pub quiet: bool,
    pub capture: Capture,
    /// The fraction bits of GELU's input.
    pub gelu_shift: u32,

    /// Where instructions overlap, this one starts once fewer than so many earlier ones have results to write.
    pub wait: u32,
    /// In an example of up to so many tokens, it waits for every earlier result instead. Unless this is zero, it
    /// also does so in a pass for the newest position alone.
    pub chain: usize,
    /// `a` and `b` lie in the same RAM, so each issue takes two cycles.
    pub takes_turns: bool,
    /// A chip that does not stream has none of these fields.
    pub streaming: StreamingFields,
}

/// The rows of the array that an instruction uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ArrayUse {
    /// Each row computes a row of results, and has one `a` for all of its lanes.
    #[default]
    AllRows,
    /// Only the first row works, and each of its lanes has its own `a`.
    Lanewise,
    /// The second row works beside the first, on the next lanes of the same row of results.
    Folded,
}

/// The causal mask cuts the row loop or the depth loop at the index of each lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CausalMask {
    #[default]
    None,
    /// This loop runs only up to the lane's index, and includes it.
    UpToLane(Loop),
    /// This loop runs only from the lane's index on.
    FromLane(Loop),
}

/// The indices `start..=last`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoopRange {
    pub start: usize,
    pub last: usize,
    /// The loop also stops at the example's last position.
    pub per_token: bool,
    /// The loop starts at the example's last position if the host asks for the newest position alone.
    pub over_queries: bool,
}

/// A matrix in memory, and the loops that its row and its column follow. A coordinate that follows no loop is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operand {
    pub placement: Placement,
    pub row: Option<Loop>,
    pub column: Option<Loop>,
    /// One bit for each on-chip RAM that the matrix lies in. It is zero if the instruction does not use the operand.
    pub rams: u32,
}

/// For a PSRAM chip that streams: it keeps `a` in latches, and multiplies each byte of `b` as it leaves the bus.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamingFields {
    pub pairing: Pairing,
    /// The instruction's fetch leaves out its rare bits, those that seldom change, since the chip still holds the
    /// same ones from an earlier instruction.
    pub is_brief: bool,
    /// The squares (blocks of `side` by `side` elements) of `a` that the instruction before left in the latches are
    /// this one's first squares too. The chip uses them only if that instruction's rows all fitted the accumulators
    /// at once.
    pub inherits: bool,
    /// Each byte of `b` is a burst of its own, since it starts more work than its time on the bus allows.
    pub cuts_b: bool,
    /// The same for the addend.
    pub cuts_addend: bool,
    /// Each line (`side` elements) of results is a burst of its own, so that no burst overwrites the columns between
    /// them.
    pub cuts_out: bool,
}

impl CausalMask {
    /// The loop that the mask cuts.
    pub fn axis(self) -> Option<Loop> {
        match self {
            Self::None => None,
            Self::UpToLane(axis) | Self::FromLane(axis) => Some(axis),
        }
    }
}

impl LoopRange {
    /// The last index in an example of `length` tokens. It is below `start` if the example ends before the loop.
    pub fn last_in(self, length: usize) -> usize {
        if self.per_token { self.last.min(length - 1) } else { self.last }
    }
}

impl Operand {
    pub fn follows(&self, axis: Loop) -> bool {
        self.row == Some(axis) || self.column == Some(axis)
    }
}

impl StreamingFields {
    /// Whether the port's bursts are cut short.
    pub fn cuts(self, port: Port) -> bool {
        match port {
            Port::A => false,
            Port::B => self.cuts_b,
            Port::Addend => self.cuts_addend,
            Port::Out => self.cuts_out,
        }
    }
}

impl Compute {
    pub fn operand(&self, port: Port) -> &Operand {
        &self.operands[port as usize]
    }

    pub fn range(&self, axis: Loop) -> LoopRange {
        match axis {
            Loop::Row => self.rows,
            Loop::Lane => self.lanes,
            Loop::Depth => self.depth,
        }
    }

    pub fn is_lanewise(&self) -> bool {
        self.array_use == ArrayUse::Lanewise
    }

    pub fn is_folded(&self) -> bool {
        self.array_use == ArrayUse::Folded
    }

    /// One bit for each RAM that `a` or `b` lies in.
    pub fn factor_rams(&self) -> u32 {
        self.operand(Port::A).rams | self.operand(Port::B).rams
    }

    pub fn takes_log(&self) -> bool {
        matches!(self.finish, Finish::Log | Finish::HalfLog)
    }
}
