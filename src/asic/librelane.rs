//! Finds, installs and starts the LibreLane that suits a foundry process.

use std::{
    env, fs,
    io::Read,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::container::ContainerEngine;
use crate::{
    process::Process,
    tools::{self, Child, Tool},
};

/// A LibreLane that the user installed. The settings in `openlane/` use variables that it has had since 3.0.
const OWN: Tool =
    Tool { oldest_version: Some("3.0"), ..Tool::for_layout("librelane", "synthesis and layout") };

/// A LibreLane that can run its tools for one process.
pub struct LibreLane {
    process: &'static Process,
    pub program: PathBuf,
    /// The line in which it gives its version.
    pub version: String,
    /// Whether it is too old to fetch the process's PDK, and must take the one under `PDK_ROOT`.
    is_pdk_manual: bool,
    /// The container engine. It is needed only by LibreLane from PyPI, when its tools are not on PATH.
    pub(super) engine: Option<ContainerEngine>,
}

impl LibreLane {
    /// Takes the first of these: the user's own, if it can fetch the process's PDK; the one that [`Self::install`]
    /// made, if its container can run; the user's own with the PDK under `PDK_ROOT`.
    pub fn find(process: &'static Process) -> Result<Self> {
        let fitting = own_for(process);
        let pinned = tools::installed_environment(OWN.program, &[&requirement(process)]);
        let installed = match (fitting.find(), pinned) {
            (Ok(program), _) => return Self::new(process, program, fitting.version()?),
            (_, Some(bin)) => {
                Self::new(process, bin.join(OWN.program), format!("LibreLane v{}", process.librelane.pinned))
            }
            (Err(missing), None) => Err(missing),
        };
        installed.or_else(|problem| Self::older_with_pdk(process, problem))
    }

    /// The user's own, if the process's PDK is at hand. `problem` is why no newer one will serve.
    fn older_with_pdk(process: &'static Process, problem: anyhow::Error) -> Result<Self> {
        let has_pdk = pdk_root().is_some_and(|root| root.join(process.pdk).is_dir());
        let Some(program) = OWN.find().ok().filter(|_| has_pdk) else {
            return Err(problem);
        };
        let older = Self::new(process, program, OWN.version()?)?;
        log::warn!(
            "using {} with the PDK under PDK_ROOT, in place of a newer one: {problem:#}",
            older.version
        );
        Ok(Self { is_pdk_manual: true, ..older })
    }

    /// Fails if the program needs a container engine, and none can run.
    fn new(process: &'static Process, program: PathBuf, version: String) -> Result<Self> {
        // Beside a LibreLane of the user's own, the tools on PATH are those of its version.
        let has_tools = which::which("openroad").is_ok() && OWN.find().ok().is_none_or(|own| own == program);
        let is_bare = is_python_entry_point(&program) && !has_tools;
        let engine = is_bare.then(ContainerEngine::find).transpose()?;
        Ok(Self { process, program, version, is_pdk_manual: false, engine })
    }

    /// Installs the process's release from PyPI, as Tiny Tapeout's guide does, unless the user's own will do. It runs
    /// its tools in Docker, and fetches their container image and the PDK on its first run.
    pub(super) fn install(process: &Process) -> Result<()> {
        if own_for(process).find().is_err() {
            tools::python_environment(OWN.program, &[&requirement(process)])?;
        }
        Ok(())
    }

    /// Starts LibreLane. `prepare` adds the run's own arguments to the command.
    pub(super) fn spawn(&self, prepare: impl FnOnce(&mut Command)) -> Result<Child> {
        let pdk_root_flag = pdk_root().map_or(Vec::new(), |root| vec!["--pdk-root".into(), root]);
        let mut command = tools::command_for(&self.program);
        if self.engine.is_some() {
            // Flags after `--dockerized` go to the LibreLane inside the container. The outer one needs `--pdk-root`
            // too, so that it mounts the PDK.
            command.args(&pdk_root_flag).args(["--docker-no-tty", "--dockerized"]);
        }
        // The user's shell may have these set for another process, and LibreLane would obey them.
        for variable in ["PDK", "STD_CELL_LIBRARY", "PAD_CELL_LIBRARY"] {
            command.env_remove(variable);
        }
        command.args(self.is_pdk_manual.then_some("--manual-pdk"));
        prepare(command.args(&pdk_root_flag).args(["--pdk", self.process.pdk]));
        match &self.engine {
            Some(engine) => engine.spawn(&mut command),
            None => Child::spawn(&mut command),
        }
    }
}

fn own_for(process: &Process) -> Tool {
    Tool { oldest_version: Some(process.librelane.oldest), ..OWN }
}

fn requirement(process: &Process) -> String {
    format!("librelane=={}", process.librelane.pinned)
}

fn pdk_root() -> Option<PathBuf> {
    std::path::absolute(env::var_os("PDK_ROOT")?).ok()
}

fn is_python_entry_point(program: &Path) -> bool {
    let mut start = Vec::new();
    fs::File::open(program).and_then(|file| file.take(1024).read_to_end(&mut start)).is_ok()
        && String::from_utf8_lossy(&start).contains("from librelane.")
}
