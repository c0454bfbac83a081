//! The way to silicon: synthesis, the Tiny Tapeout project, layout and sign-off.

pub mod tiles;
