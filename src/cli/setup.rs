//! `tapegrad setup`: installs the outside tools for simulation or for layout.

use anyhow::Result;

use crate::{asic, cli::console::say, tools};

/// Install the outside tools that are missing or too old
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_enum, default_value = "sim")]
    tools: ToolSet,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ToolSet {
    /// Verilator, Icarus and Yosys, by apt or from conda-forge
    Sim,
    /// The simulation tools, Tiny Tapeout's precheck, and LibreLane from PyPI, which runs its own tools in Docker
    Asic,
}

pub fn run(arguments: Arguments) -> Result<()> {
    match arguments.tools {
        ToolSet::Sim => {
            tools::install(&tools::SIMULATION_TOOLS)?;
            say!("The simulation tools are installed.");
        }
        ToolSet::Asic => {
            let processes = asic::setup()?;
            say!("The layout tools are installed for {}.", processes.join(", "));
        }
    }
    Ok(())
}
