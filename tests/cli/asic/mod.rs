//! `synth`, `tapeout`, `harden` and `setup asic`, with a stand-in for LibreLane.

mod flow;
mod precheck;
mod setup;
mod signoff;
mod stand_in;
mod submission;
