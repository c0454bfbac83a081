//! The command line, which parses flags and prints results. Each command has a file of its own.

mod board;
mod calibrate;
mod completions;
mod console;
mod diff;
mod doctor;
mod estimate;
mod eval;
mod export;
mod flags;
mod generate;
mod harden;
mod image;
mod import;
mod init;
mod model;
mod predict;
mod progress;
mod report;
mod sample;
mod setup;
mod sweep;
mod synth;
mod synth_fpga;
mod synth_xc7;
mod tapeout;
mod train;

use std::{env, ffi::OsString, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::{
    cli::console::{note, stdout_error},
    error::Failure,
};

/// Turns a TOML file into a chip that trains a transformer.
#[derive(Parser)]
#[command(name = "tapegrad", version, after_help = "Start with: tapegrad train microgpt")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// Lists the commands. Each module has `Arguments`, whose doc comment is its help, and `run`.
macro_rules! commands {
    ($($name:ident => $module:ident,)+) => {
        #[derive(Subcommand)]
        enum Command { $($name($module::Arguments),)+ }

        impl Command {
            fn run(self) -> Result<()> {
                match self { $(Self::$name(arguments) => $module::run(arguments),)+ }
            }
        }
    };
}

commands! {
    Init => init,
    Generate => generate,
    Train => train,
    Diff => diff,
    Sample => sample,
    Eval => eval,
    Predict => predict,
    Image => image,
    Board => board,
    Import => import,
    Export => export,
    Calibrate => calibrate,
    Estimate => estimate,
    Sweep => sweep,
    Report => report,
    Synth => synth,
    Tapeout => tapeout,
    Harden => harden,
    Setup => setup,
    Doctor => doctor,
    Completions => completions,
}

/// Runs the `tapegrad` program.
pub fn main() -> ExitCode {
    run_command(env::args_os().collect()).into()
}

/// Runs the program with these arguments, of which the first is its name, and gives its exit status. `--help` and a
/// mistake in the arguments end the process.
pub fn run_command(arguments: Vec<OsString>) -> u8 {
    console::print_log();
    let outcome = Cli::parse_from(arguments).command.run().and_then(|()| match stdout_error() {
        Some(error) => anyhow::bail!("cannot write to stdout: {error}"),
        None => Ok(()),
    });
    let Err(error) = outcome else { return 0 };
    note!("error: {error:#}");
    // An error that is not a `Failure` comes from a file that could not be read or written. The user can mend that,
    // so it gets the status of bad input.
    error.downcast_ref().map_or(2, Failure::exit_status)
}
