//! The programs that tapegrad calls, and where they are.

use std::{env, path::PathBuf, process::Command};

use anyhow::Result;

use super::{cache_dir, run};
use crate::error::Failure;

#[derive(Clone, Copy, Debug)]
pub struct Tool {
    pub program: &'static str,
    /// Completes "it is needed for".
    pub purpose: &'static str,
    pub version_flag: &'static str,
    /// The command that installs it.
    pub setup: &'static str,
    pub apt_package: Option<&'static str>,
    pub conda_package: Option<&'static str>,
}

const fn packaged(
    program: &'static str,
    package: &'static str,
    flag: &'static str,
    purpose: &'static str,
) -> Tool {
    let package = Some(package);
    Tool {
        program,
        purpose,
        version_flag: flag,
        setup: "tapegrad setup sim",
        apt_package: package,
        conda_package: package,
    }
}

pub const VERILATOR: Tool = packaged("verilator", "verilator", "--version", "simulating the chip");
pub const MAKE: Tool = packaged("make", "make", "--version", "building Verilator's models");
pub const CXX: Tool =
    Tool { conda_package: Some("gxx"), ..packaged("g++", "g++", "--version", "building Verilator's models") };
pub const ICARUS: Tool = packaged("iverilog", "iverilog", "-V", "four-state simulation");
pub const VVP: Tool = packaged("vvp", "iverilog", "-V", "running Icarus's models");
pub const YOSYS: Tool = packaged("yosys", "yosys", "-V", "proofs and FPGA synthesis");

/// What `setup sim` installs.
pub const SIMULATION_TOOLS: [Tool; 6] = [VERILATOR, MAKE, CXX, ICARUS, VVP, YOSYS];

/// The conda environment that `setup` makes where it cannot use apt.
pub fn private_prefix() -> PathBuf {
    cache_dir().join("tools")
}

impl Tool {
    /// On PATH, or else where `setup` put it.
    pub fn find(&self) -> Result<PathBuf> {
        let private = || which::which_in(self.program, Some(private_prefix().join("bin")), ".");
        which::which(self.program).or_else(|_| private()).map_err(|_| {
            let Self { program, purpose, setup, .. } = self;
            Failure::Tool(format!(
                "{program} is not installed, and is needed for {purpose}. Install it with `{setup}`"
            ))
            .into()
        })
    }

    /// A command that runs it, whatever environment tapegrad itself was started in.
    pub fn command(&self) -> Result<Command> {
        let program = self.find()?;
        // A conda build calls the compiler and the helpers that lie beside it.
        let beside = program.canonicalize()?.parent().map(PathBuf::from);
        let beside = beside.filter(|folder| folder.with_file_name("conda-meta").is_dir());
        let inherited = env::var_os("PATH").unwrap_or_default();
        let folders =
            beside.into_iter().chain(env::split_paths(&inherited)).chain([private_prefix().join("bin")]);
        let mut command = Command::new(program);
        command.env("PATH", env::join_paths(folders).unwrap_or_else(|_| inherited.clone()));
        // The first would send Verilator to another version's files, the rest a make to its parent's jobs.
        for variable in ["VERILATOR_ROOT", "MAKEFLAGS", "MFLAGS", "MAKELEVEL"] {
            command.env_remove(variable);
        }
        Ok(command)
    }

    /// The first line that it prints about its version.
    pub fn version(&self) -> Result<String> {
        let output = run(self.command()?.arg(self.version_flag))?;
        Ok(output.lines().find(|line| !line.trim().is_empty()).unwrap_or_default().trim().into())
    }
}
