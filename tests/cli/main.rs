//! Tests of the `tapegrad` binary, run as a user runs it.

mod points;
mod sandbox;
mod stand_in_hub;

mod architecture;
mod asic;
mod board;
mod data;
mod diff;
mod errors;
mod explore;
mod faults;
mod frame;
mod generate;
mod heads;
mod hub;
mod kept_files;
mod kept_models;
mod library;
mod manual;
mod mx;
mod numerics;
mod pretrained;
mod pretrained_heads;
mod prompts;
mod results;
mod saved_files;
mod soc;
mod soc_boards;
mod tokens;
mod train;
mod tutorial;
mod verdicts;
mod xc7;
