//! The kinds of instruction.
//!
//! The *sequencer*, the unit with the program counter, runs the checks and jumps itself, and hands the others on. A
//! *step* is one update of the weights, from a batch of examples. While it generates text, the host may ask for a
//! forward pass for the *newest position*, the last token, alone.

use super::{Compute, Opcode};

/// A jump's `target` is the index of an instruction in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "nearly all instructions compute, so a box would save nothing")]
pub enum Instruction {
    /// Computes one node of the step's graph, which is a matrix of results, or a part of one.
    Compute(Compute),
    /// Halts with a fault unless this is the chip's ID.
    CheckId(u16),
    /// Jumps over the instructions that prepare a step, if the host asked for the newest position alone.
    SkipPrologue { target: usize },
    /// Halts if the host asked for the forward pass alone.
    EndForward,
    /// Goes on to the next example and jumps, unless this example ends the step.
    EndExample { target: usize },
    /// Goes on to the next example and jumps. After the last step it halts.
    EndStep { target: usize },
}

impl Instruction {
    /// The largest [`Compute::wait`], with which an instruction waits least.
    pub const MAX_WAIT: u32 = 7;
    /// The largest [`Compute::chain`].
    pub const MAX_CHAIN: usize = 15;

    pub fn opcode(&self) -> Opcode {
        match self {
            Self::Compute(_) => Opcode::Compute,
            Self::CheckId(_) => Opcode::CheckId,
            Self::SkipPrologue { .. } => Opcode::SkipPrologue,
            Self::EndForward => Opcode::EndForward,
            Self::EndExample { .. } => Opcode::EndExample,
            Self::EndStep { .. } => Opcode::EndStep,
        }
    }

    pub fn compute(&self) -> Option<&Compute> {
        match self {
            Self::Compute(compute) => Some(compute),
            _ => None,
        }
    }

    pub fn compute_mut(&mut self) -> Option<&mut Compute> {
        match self {
            Self::Compute(compute) => Some(compute),
            _ => None,
        }
    }

    pub fn jump_target(&self) -> Option<usize> {
        match *self {
            Self::SkipPrologue { target } | Self::EndExample { target } | Self::EndStep { target } => {
                Some(target)
            }
            _ => None,
        }
    }

    /// Whether this instruction's fetch is brief, on a chip that allows that: it leaves out the bits that seldom
    /// change. The sequencer's own instructions use none of those bits.
    pub fn is_brief(&self) -> bool {
        match self {
            Self::Compute(compute) => compute.streaming.is_brief,
            _ => true,
        }
    }
}
