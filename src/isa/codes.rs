//! The choices that an instruction's fields hold, each with its code.
//!
//! An instruction sums a *term* of its factors `a` and `b` over its depth loop. The unit called *write-back* then
//! adds an *addend*, such as a bias, and rounds the *total*. A *lane* is a column of the array of multipliers.

/// See [`super::Instruction`]. Codes 0 and 7 are what blank or missing memory reads as, and halt the chip with a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    Compute = 1,
    CheckId = 2,
    EndForward = 3,
    EndExample = 4,
    EndStep = 5,
    SkipPrologue = 6,
}

/// An instruction's three loops. A sum runs over `Depth`, and the array works on several rows and lanes at once.
/// The code 0 stands for no loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loop {
    Row = 1,
    Lane = 2,
    Depth = 3,
}

impl Loop {
    pub const ALL: [Self; 3] = [Self::Row, Self::Lane, Self::Depth];
}

/// The place of an operand in an instruction: one of the two factors, the addend or the result.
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

/// What is summed over the depth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Term {
    /// Nothing, so the result is the addend alone.
    #[default]
    Zero = 0,
    /// `a * b`
    Product = 1,
    /// The largest `a * b`, in place of a sum.
    Max = 2,
    /// `(a == row) * b`
    OneHotRow = 3,
    /// `(a == depth) * b`
    OneHotDepth = 4,
    /// `a * 2^b`
    Scale = 5,
    /// `2^(a + b)`
    Exp = 6,
    /// `a * gelu_gate(b)`
    Gelu = 8,
    /// `a * gelu_slope(b)`
    GeluSlope = 9,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddendMode {
    #[default]
    None = 0,
    Add = 1,
    /// The result is zero where the addend is zero. This is the gradient of a ReLU.
    Mask = 2,
    /// The addend is the result's old value, and is loaded but not added. A memory that is written in whole lines of
    /// several elements then gets back the columns that this instruction does not compute.
    Keep = 3,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RoundingMode {
    #[default]
    Floor = 0,
    Nearest = 1,
    Stochastic = 2,
}

/// What write-back does with a total after rounding it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Finish {
    #[default]
    Plain = 0,
    Relu = 1,
    /// `offset - log2(total)`
    Log = 2,
    /// `offset - log2(total) / 2`
    HalfLog = 3,
}

/// On a chip that streams, port A is kept in latches and port B streams. This says which one each factor of the
/// term comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pairing {
    /// The term's `a` comes from port A, and its `b` from port B.
    #[default]
    Plain = 0,
    /// The term's `a` comes from port B, and its `b` from port A.
    Exchanged = 1,
    /// Both factors come from port B, and nothing is loaded for port A.
    Squared = 2,
}

/// The register of the sequencer, the unit with the program counter, that takes a copy of the instruction's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Capture {
    #[default]
    None = 0,
    /// The example's length, less one.
    LastPosition = 1,
    /// The key of the rounding noise.
    Key = 2,
    /// The learning rate's exponent as a shift, and above it the bit that marks a training step's last example.
    Control = 3,
}
