//! The memory system of a chip that trains from PSRAM.

pub mod latch_file;
pub mod qspi;
