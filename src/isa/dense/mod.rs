//! The dense core's instruction set. That core computes in block-scaled arithmetic, and keeps its program and its
//! data in the system's memory.
//!
//! It has four units that work at the same time, and a *scratchpad*, which is its own RAM:
//!
//! ```text
//! memory ─► load unit ─► scratchpad ─► matrix unit ─► accumulators
//! memory ◄─ store unit ◄─┘  ▲   └────► vector unit ◄──────┘
//!                           └──────────────┘
//! ```
//!
//! The sequencer fetches instructions in order, and puts each in the queue of its unit. A unit starts and finishes
//! its own instructions in order. Nothing else orders them but their [`Waits`], which the compiler works out.

mod coordination;
mod core;
mod encoding;
mod instruction;
mod layout;
mod matrix;
pub mod timing;
mod transfer;
mod vector;
mod window;

pub use self::{
    coordination::Coordination,
    core::DenseCore,
    encoding::{BitField, INSTRUCTION_BYTES, Opcode, fields},
    instruction::{Command, ControlFlow, Extent, Operation, RunMode, SlotHeader, Unit, Waits},
    layout::{MemoryMatrix, PANEL_BYTES, PANEL_HALFWORDS},
    matrix::{DepthMask, Factor, Multiply},
    transfer::Transfer,
    vector::{Addition, Combine, Precision, Source, Strided, Vector, VectorLoop, VectorTerm},
    window::Window,
};
