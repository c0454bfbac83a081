use anyhow::Result;

use crate::{console::say, tools};

/// Install the outside tools that are missing
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_enum, default_value = "sim")]
    tools: ToolSet,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ToolSet {
    /// Verilator, Icarus and Yosys, by apt or from conda-forge
    Sim,
}

pub fn run(arguments: Arguments) -> Result<()> {
    match arguments.tools {
        ToolSet::Sim => {
            tools::install(&tools::SIMULATION_TOOLS)?;
            say!("The simulation tools are installed.");
        }
    }
    Ok(())
}
