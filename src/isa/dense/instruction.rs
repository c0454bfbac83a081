//! The kinds of instruction, how they wait for each other, and those that the sequencer runs itself.
//!
//! The host writes each example into a *slot* of a queue in the chip's memory. The sequencer keeps the number of the
//! current slot, and the [`SlotHeader`] that it last read.

use super::{Coordination, Multiply, Transfer, Vector};

/// One instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Command {
    pub operation: Operation,
    pub waits: Waits,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Load(Transfer),
    Store(Transfer),
    Multiply(Multiply),
    Vector(Vector),
    /// The sequencer runs this itself, once every earlier instruction has finished. It ignores its waits.
    Control(ControlFlow),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Load,
    Store,
    Matrix,
    Vector,
}

impl Unit {
    pub const ALL: [Self; 4] = [Self::Load, Self::Store, Self::Matrix, Self::Vector];
}

impl Operation {
    pub fn unit(&self) -> Option<Unit> {
        match self {
            Self::Load(_) => Some(Unit::Load),
            Self::Store(_) => Some(Unit::Store),
            Self::Multiply(_) => Some(Unit::Matrix),
            Self::Vector(_) => Some(Unit::Vector),
            Self::Control(_) => None,
        }
    }

    /// The count of a [`Coordination::AwaitStores`].
    pub fn awaited_stores(&self) -> Option<usize> {
        match *self {
            Self::Control(ControlFlow::Coordinate(Coordination::AwaitStores { count })) => Some(count),
            _ => None,
        }
    }

    pub fn is_barrier(&self) -> bool {
        *self == Self::Control(ControlFlow::Coordinate(Coordination::Barrier))
    }
}

/// An instruction starts once at most so many earlier instructions of each [`Unit`] are unfinished. An instruction
/// has finished when any later read sees all that it wrote, and it will read nothing more.
///
/// A unit overlaps its own instructions, so one that reads an earlier one's results must wait for its own unit too.
/// Three things need no wait, since a unit keeps them in order: a write after its own earlier write, a write after
/// its own earlier read, and a matrix product that adds to the accumulators of an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waits(pub [u8; Unit::ALL.len()]);

impl Waits {
    /// A unit never has more instructions unfinished than this, so this count waits for nothing.
    pub const MOST: u8 = 63;
    pub const NONE: Self = Self([Self::MOST; Unit::ALL.len()]);
}

/// The indices of one loop of an instruction. An instruction with an empty loop does nothing, but still waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// The first index. Masks, one-hot terms and the example's length see indices. Windows count from zero.
    pub start: usize,
    /// From 1 to [`Self::MOST`].
    pub count: usize,
    /// The indices are positions, so those at or beyond the example's length are left out.
    pub per_token: bool,
}

impl Extent {
    pub const MOST: usize = 1024;
    pub const ONE: Self = Self { start: 0, count: 1, per_token: false };

    /// The loop's turns for an example of `length` tokens.
    pub fn turns(self, length: usize) -> usize {
        if self.per_token { self.count.min(length.saturating_sub(self.start)) } else { self.count }
    }
}

/// What the host asked for with its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunMode {
    Train,
    /// A forward pass.
    Forward,
    /// A forward pass for a decoder's last position alone, from the keys and values that earlier passes kept.
    Newest,
}

/// A `target` is the index of an instruction. The program starts at the start of the chip's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControlFlow {
    /// Jumps if the run is in this mode.
    Jump {
        mode: RunMode,
        target: usize,
    },
    /// Finds the current slot, and reads its header. The queue starts at the byte `queue`, and has `2^queue_bits`
    /// slots of `2^slot_bits` bytes. The slot's number is taken modulo that count. It faults if the header lacks the
    /// mark, or if its length is zero or above `context`. `queue` and a slot's size are multiples of 32.
    BeginExample {
        queue: usize,
        queue_bits: u32,
        slot_bits: u32,
        context: usize,
    },
    /// Unless the example ends its step, moves to the next slot and jumps.
    EndExample {
        target: usize,
    },
    /// Moves to the next slot, and counts down the steps. It jumps if any are left, and otherwise halts.
    EndStep {
        target: usize,
    },
    Halt,
    Coordinate(Coordination),
}

/// The first eight bytes of a slot: four numbers of 16 bits, of which the last is [`Self::MARK`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotHeader {
    /// The example's tokens.
    pub length: u16,
    /// What is added to the phase of each matrix product's rounding noise.
    pub key: u16,
    /// Whether the example is the last of its step, in bit 0.
    pub ends_step: bool,
}

impl SlotHeader {
    /// Shows that the host has filled the slot.
    pub const MARK: u16 = 0x5a3c;
    pub const BYTES: usize = 8;

    pub fn encode(self) -> Vec<u8> {
        [self.length, self.key, self.ends_step.into(), Self::MARK]
            .into_iter()
            .flat_map(u16::to_le_bytes)
            .collect()
    }
}
