//! `tapegrad completions`: prints a shell's completion script.

use anyhow::Result;
use clap::CommandFactory;

use crate::cli::console::say;

/// Print a script that completes tapegrad's commands in your shell
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut super::Cli::command(), "tapegrad", &mut script);
    say!("{}", String::from_utf8_lossy(&script).trim_end());
    Ok(())
}
