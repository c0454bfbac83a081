//! What the machines that read on-chip RAM share: their walker and banks, their cycle model, and the shape of their
//! array. This folder is no machine itself.
//!
//! A *machine* is a chip's kind of memory, with the units that reach it. The *walker* runs an instruction's loops, the
//! *banks* are the data memory, and the *array* is the multipliers.

pub mod cycles;
pub mod hardware;
mod probes;
pub mod regions;
mod shape;
mod split;

pub use self::{
    cycles::WalkerModel,
    hardware::{RamCore, wishbone},
    probes::probes,
    shape::{peak_bytes_per_cycle, plan, shared_logarithms},
    split::without_padding,
};
