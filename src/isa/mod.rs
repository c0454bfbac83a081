//! What the compiler and the chip agree on: the chip's description, its pipeline, its instructions, its
//! addresses and the host's protocol.
//!
//! `dense/` and `dense_chip.rs` are the dense core's, which computes in block-scaled arithmetic. `host.rs` is every
//! chip's. The other files describe the chips that compute in fixed point.

mod address_map;

mod codes;
mod compute;
mod core;
pub mod dense;
mod dense_chip;
mod description;
mod encoding;
mod field;
mod fixed_chip;
pub mod host;
mod instruction;
mod machine;
mod pipeline;
mod placement;
mod rules;
mod spec;
mod walk;

pub use address_map::{AddressMap, Elements, HostBytes};
pub use codes::{AddendMode, Capture, Finish, Loop, Opcode, Pairing, Port, RoundingMode, Term};
pub use compute::{ArrayUse, CausalMask, Compute, LoopRange, Operand, StreamingFields};
pub use dense_chip::{DENSE_ISA_VERSION, DenseChip, DenseDescription};
pub use description::{Description, ISA_VERSION};
pub use encoding::Encoding;
pub use field::Field;
pub use fixed_chip::{FixedChip, line_ranges};
pub use instruction::Instruction;
pub use machine::{Link, MOST_RAMS, Machine, OnChipRams, PsramWalker, RamPorts};
pub use pipeline::{Pipeline, WRITE_BACK_LATENCY};
pub use placement::{Half, Placement, SLOT_LINES, SlotLine};
pub use rules::PSRAM_CYCLES_A_BYTE;
pub use spec::{CoreSpec, MAX_SIDE, MIN_SIDE, MIN_SIDE_WITH_MACROS};
pub use walk::LaneGroup;

pub use self::core::{ArrayOptions, Core, SequencerOptions, SumStorage, WriteBackOptions};
