//! What the compiler and the chip agree on: the chip's description, instructions, addresses and host protocol.

mod address_map;
mod chip;
mod encoding;
pub mod host;
mod instruction;
mod options;
mod pipeline;
mod placement;
mod walk;

pub use address_map::{AddressMap, Block, Elements};
pub use chip::{Chip, ISA_VERSION, MOST_RAMS};
pub use encoding::{Encoding, Field};
pub use instruction::{
    AddendMode, Capture, Finish, Instruction, Loop, LoopRange, Opcode, Operand, Pairing, Port, RoundingMode,
    Term, Transfer,
};
pub use options::{Link, Options};
pub use pipeline::{Pipeline, WRITE_BACK_LATENCY};
pub use placement::{Half, Placement, SLOT_LINES, SlotLine};
pub use walk::LaneGroup;
