//! An instruction: one node of the graph, as three loops over operands in memory.

use super::Placement;

/// Codes 0 and 7 are what blank or missing memory reads as. They halt the chip with a fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Opcode {
    #[default]
    Compute = 1,
    /// Halt with a fault unless the immediate is the chip's ID.
    CheckId = 2,
    /// Halt if the host asked for the forward pass alone.
    EndForward = 3,
    /// Unless this example ends the step, go on to the next one and jump to the immediate.
    EndExample = 4,
    /// Go on to the next example and jump to the immediate. Halt after the last step.
    EndStep = 5,
    /// Jump to the immediate if the host asked for the newest position alone.
    SkipPrologue = 6,
}

/// `Lane` is outermost and `Depth` innermost. The array works on several rows and lanes at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loop {
    Row = 1,
    Lane = 2,
    Depth = 3,
}

impl Loop {
    pub const ALL: [Self; 3] = [Self::Row, Self::Lane, Self::Depth];
}

/// `start..=last`, cut at the example's last position if `per_token`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoopRange {
    pub start: usize,
    pub last: usize,
    pub per_token: bool,
    /// It starts at that position if the host asks for the newest alone.
    pub over_queries: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Port {
    A = 0,
    B = 1,
    Addend = 2,
    Out = 3,
}

impl Port {
    pub const ALL: [Self; 4] = [Self::A, Self::B, Self::Addend, Self::Out];
}

/// A matrix in memory, and the loops that its row and column follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operand {
    pub placement: Placement,
    pub row: Option<Loop>,
    pub column: Option<Loop>,
    /// One bit for each on-chip RAM that it lies in, and none if it is not read.
    pub rams: u32,
    /// On a chip that streams, its bursts are cut: to a byte if that starts more work than its time on the bus
    /// allows, and for the result to a line if other nodes write the rest of that line.
    pub is_cut: bool,
}

impl Operand {
    pub fn follows(&self, axis: Loop) -> bool {
        self.row == Some(axis) || self.column == Some(axis)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Term {
    #[default]
    Zero = 0,
    Product = 1,
    Max = 2,
    OneHotRow = 3,
    OneHotDepth = 4,
    Scale = 5,
    Exp = 6,
    Gelu = 8,
    GeluSlope = 9,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddendMode {
    #[default]
    None = 0,
    Add = 1,
    Mask = 2,
    /// The addend is the output, and is only loaded, for a memory that is written in whole lines.
    Keep = 3,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RoundingMode {
    #[default]
    Floor = 0,
    Nearest = 1,
    Stochastic = 2,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Finish {
    #[default]
    Plain = 0,
    Relu = 1,
    Log = 2,
    HalfLog = 3,
}

/// Which operand each side of the term gets, on a chip that streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pairing {
    #[default]
    Plain = 0,
    /// The term's `a` is what streams.
    Exchanged = 1,
    /// Both are, and no square is loaded.
    Squared = 2,
}

/// The register of the sequencer that also takes the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Capture {
    #[default]
    None = 0,
    LastPosition = 1,
    Key = 2,
    /// The rate's shift, and above it the bit that ends a step.
    Control = 3,
}

/// In place of any arithmetic, one half of some lines is moved between the system's memory and the scratchpad.
///
/// The result's operand is their place in the scratchpad. They are the row loop's rows of as many panels as the lane
/// loop counts. `a` has their pitch in the system's memory, and says whether they lie in the current slot. A
/// `lookup` adds the captured key to the address, as a token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transfer {
    #[default]
    None = 0,
    Load = 1,
    Store = 2,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    pub opcode: Opcode,
    /// The noise's salt, a logarithm's offset, a jump's target or the chip's ID.
    pub immediate: i64,
    pub term: Term,
    /// Only the array's first row works, and each of its lanes has its own `a`.
    pub lanewise: bool,
    /// The array's second row works beside the first, on the next lanes of the same row of results.
    pub folded: bool,
    /// The one-hot term's own loop takes only the value of the token at the row loop's position.
    pub lookup: bool,
    /// Start once fewer than this many earlier instructions have results still to write.
    pub wait: u32,
    /// If this is above the example's last position, or is not zero in a pass for the newest position, wait for all.
    pub chain: usize,
    /// `a` and `b` share a RAM, so each issue takes two cycles.
    pub takes_turns: bool,
    pub rows: LoopRange,
    pub lanes: LoopRange,
    pub depth: LoopRange,
    /// This loop runs only up to the lane's index, or with `causal_from` only from it.
    pub causal: Option<Loop>,
    pub causal_from: bool,
    /// By [`Port`].
    pub operands: [Operand; 4],
    pub pairing: Pairing,
    /// Its fetch leaves out the rare bits, since the chip holds the same already or needs none.
    pub is_brief: bool,
    /// If the instruction before had one block of rows, the squares of `a` that it left are this one's first.
    pub inherits: bool,
    pub negate: bool,
    /// The shift right after [`super::Chip::lift_bits`]. With `by_rate`, the rate's shift is added.
    pub sum_shift: i32,
    pub by_rate: bool,
    pub addend_mode: AddendMode,
    pub addend_shift: u32,
    pub rounding: RoundingMode,
    pub finish: Finish,
    /// The width that the total saturates to, without guard bits.
    pub bits: u32,
    pub quiet: bool,
    pub capture: Capture,
    /// The fraction bits of GELU's input.
    pub gelu_shift: u32,
    pub transfer: Transfer,
    /// Of a transfer, in half lines from the base address.
    pub address: usize,
    /// Start once at most so many of the earlier loads, and of the earlier stores, are unfinished.
    pub open_loads: usize,
    pub open_stores: usize,
    /// Its one block of sums goes on from where the instruction before paused.
    pub continues: bool,
    /// It writes no result.
    pub pauses: bool,
}

impl Instruction {
    pub const MAX_WAIT: u32 = 7;
    pub const MAX_CHAIN: usize = 15;
    /// No more transfers of one direction are ever unfinished.
    pub const MAX_OPEN: usize = 31;

    pub fn operand(&self, port: Port) -> &Operand {
        &self.operands[port as usize]
    }

    pub fn factor_rams(&self) -> u32 {
        self.operand(Port::A).rams | self.operand(Port::B).rams
    }

    pub fn takes_log(&self) -> bool {
        matches!(self.finish, Finish::Log | Finish::HalfLog)
    }

    pub fn range(&self, axis: Loop) -> LoopRange {
        match axis {
            Loop::Row => self.rows,
            Loop::Lane => self.lanes,
            Loop::Depth => self.depth,
        }
    }
}
