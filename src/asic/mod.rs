//! Everything between the Verilog and a fabricated chip: synthesis, the Tiny Tapeout project, layout and sign-off.

mod activity;
mod cells;
mod checks;
mod container;
mod design;
mod fit;
mod flow;
mod gate_level;
mod install;
mod layout;
mod library;
mod limits;
mod notches;
mod picture;
mod power;
mod signoff;
mod submission;
mod synthesis;
mod vectors;

pub use design::Design;
pub use fit::misfit;
pub use install::{LIBRELANE, LibreLane, setup};
pub use layout::{Hardened, harden};
pub use submission::submission;
pub use synthesis::{Synthesis, synthesise};
