//! Installs the layout tools of every foundry process, and says which of them are there.

use std::path::PathBuf;

use anyhow::Result;

use super::{gate_level::icarus_for, librelane::LibreLane, precheck::Precheck, support_tools};
use crate::{
    config::ProcessName,
    process::{self, Process},
    tools,
};

/// Installs what is missing, and gives the names of the processes whose tools are all there. A user needs only one
/// process, so a tool that cannot be installed is an error only if that leaves none.
pub fn setup() -> Result<Vec<&'static str>> {
    tools::install(&tools::SIMULATION_TOOLS)?;
    let mut ready = Vec::new();
    let mut failures = Vec::new();
    for process in ProcessName::ALL.map(process::of) {
        match install_for(process) {
            Ok(()) => ready.push(process.name),
            Err(error) => failures.push((process.name, error)),
        }
    }
    if ready.is_empty() {
        return Err(failures.remove(0).1);
    }
    failures.iter().for_each(|(name, error)| log::warn!("for {name}: {error:#}"));
    Ok(ready)
}

fn install_for(process: &'static Process) -> Result<()> {
    LibreLane::install(process)?;
    support_tools::install(process)?;
    Precheck::install(process, &LibreLane::find(process)?)?;
    tools::install(&[icarus_for(process)])
}

/// A tool for `doctor` to report: its name, and its path and version or why it cannot be used.
pub type ToolFinding = (String, Result<(PathBuf, String)>);

/// Looks for the layout tools. The name of one for another process than the default has that process's PDK after it.
pub fn find_tools() -> Vec<ToolFinding> {
    let mut findings = Vec::new();
    for process_name in ProcessName::ALL {
        let process = process::of(process_name);
        let is_default = process_name == ProcessName::default();
        let name = |tool: &str| if is_default { tool.into() } else { format!("{tool} ({})", process.pdk) };
        let librelane = LibreLane::find(process);
        let precheck = librelane.as_ref().ok().map(|librelane| Precheck::find(process, librelane));
        let precheck = precheck.map(|found| found.map(|found| (found.folder, "tt-support-tools".into())));
        findings.push((name("librelane"), librelane.map(|found| (found.program, found.version))));
        findings.extend(precheck.map(|finding| (name("precheck"), finding)));
        if process.cells.oldest_icarus.is_some() {
            findings.push((name("iverilog"), icarus_for(process).path_and_version()));
        }
    }
    findings
}
