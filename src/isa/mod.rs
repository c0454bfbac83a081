//! What the compiler and the chip agree on: the chip's description, instructions, addresses and host protocol.

mod chip;
mod encoding;
pub mod host;
mod instruction;
mod memory;

pub use chip::{Chip, MAX_INSTRUCTIONS, PSRAM_BYTES};
pub use encoding::{Encoding, Field, snake_case};
pub use instruction::{
    AddendMode, Capture, Finish, Instruction, Loop, LoopRange, Opcode, Operand, Port, RoundingMode, Term,
};
pub use memory::{Block, Placement, SLOT_LINES, SlotLine};
