//! The parts of a chip that every kind of memory shares, written in the HDL.
//!
//! `sequencer` and `datapath` are the core. A kind of memory adds its storage, the walker that suits it, and
//! a host port.

pub mod datapath;
pub mod fields;
pub mod indices;
pub mod link;
pub mod pipeline;
pub mod sequencer;
#[cfg(test)]
mod tests;
pub mod tiny_tapeout;
pub mod uart_top;
pub mod wiring;
