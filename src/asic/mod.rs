//! Everything between the Verilog and a fabricated chip: synthesis, the Tiny Tapeout project, layout and sign-off.

mod activity;
mod cells;
mod checks;
mod container;
mod design;
mod fit;
mod flow;
mod gate_level;
mod layout;
mod library;
mod librelane;
mod limits;
mod notches;
mod picture;
mod power;
mod precheck;
mod setup;
mod signoff;
mod submission;
mod support_tools;
mod synthesis;
mod vectors;

pub use design::Design;
pub use fit::misfit;
pub use layout::{Hardened, harden};
pub use setup::{ToolFinding, find_tools, setup};
pub use submission::submission;
pub use synthesis::{Synthesis, synthesise};
