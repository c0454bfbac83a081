//! What the compiler and the chip agree on: the chip's description, its pipeline, its instructions, its
//! addresses and the host's protocol.

mod address_map;
mod chip;
mod codes;
mod compute;
mod core;
pub mod dense;
mod description;
mod encoding;
mod field;
pub mod host;
mod instruction;
mod machine;
mod pipeline;
mod placement;
mod rules;
mod spec;
mod transfer;
mod walk;

pub use address_map::{AddressMap, Elements, HostBytes};
pub use chip::{Chip, line_ranges};
pub use codes::{AddendMode, Capture, Finish, Loop, Opcode, Pairing, Port, RoundingMode, Term, Transfer};
pub use compute::{
    ArrayUse, CausalMask, Compute, Extension, LoopRange, Operand, StreamingFields, TileFields,
};
pub use description::{Description, ISA_VERSION};
pub use encoding::Encoding;
pub use field::Field;
pub use instruction::Instruction;
pub use machine::{Link, MOST_RAMS, Machine, OnChipRams, PsramWalker, RamPorts};
pub use pipeline::{Pipeline, WRITE_BACK_LATENCY};
pub use placement::{Half, Placement, SLOT_LINES, SlotLine};
pub use rules::{BUS_BITS, FEWEST_SCRATCHPAD_SQUARES, PSRAM_CYCLES_A_BYTE};
pub use spec::{CoreSpec, MAX_SIDE, MIN_SIDE, MIN_SIDE_WITH_MACROS};
pub use transfer::{AddressOffset, LineTransfer, OpenTransfers, TransferDirection};
pub use walk::LaneGroup;

pub use self::core::{ArrayOptions, Core, SequencerOptions, SumStorage, WriteBackOptions};
