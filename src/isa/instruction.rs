//! The kinds of instruction.

use super::{Compute, LineTransfer, Opcode};

/// A jump's `target` is the index of an instruction in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    /// Computes one node of the graph, or a part of one.
    Compute(Compute),
    /// Moves lines between the system's memory and a scratchpad.
    Transfer(LineTransfer),
    /// Halts with a fault unless this is the chip's ID.
    CheckId(u16),
    /// Jumps if the host asked for the newest position alone.
    SkipPrologue { target: usize },
    /// Halts if the host asked for the forward pass alone.
    EndForward,
    /// Goes on to the next example and jumps, unless this example ends the step.
    EndExample { target: usize },
    /// Goes on to the next example and jumps. After the last step it halts.
    EndStep { target: usize },
}

impl Instruction {
    /// The largest [`Compute::wait`], which waits for as little as the walker allows.
    pub const MAX_WAIT: u32 = 7;
    /// The largest [`Compute::chain`].
    pub const MAX_CHAIN: usize = 15;
    /// The most transfers of one direction that are ever unfinished.
    pub const MAX_OPEN: usize = 31;

    pub fn opcode(&self) -> Opcode {
        match self {
            // The sequencer hands both on alike, and the field `transfer` tells them apart.
            Self::Compute(_) | Self::Transfer(_) => Opcode::Compute,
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

    pub fn transfer(&self) -> Option<&LineTransfer> {
        match self {
            Self::Transfer(transfer) => Some(transfer),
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

    /// Whether a chip that has brief fetches leaves out this instruction's rare bits. The sequencer's own
    /// instructions use none of those bits.
    pub fn is_brief(&self) -> bool {
        match self {
            Self::Compute(compute) => compute.streaming().is_brief,
            Self::Transfer(_) => false,
            _ => true,
        }
    }
}
